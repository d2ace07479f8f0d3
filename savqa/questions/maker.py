"""GQA-style questions about any scene graph, in all five structural types."""

from collections.abc import Callable, Mapping
from random import Random

from savqa.data.scene import SceneGraph
from savqa.questions import objects, properties
from savqa.questions.references import Describer, Knowledge, MadeQuestion, Unaskable, require

LONGEST = 20  # words; GQA has few longer questions
TRIES = 6  # at one template, before another is drawn


Template = Callable[[Describer], MadeQuestion]
TEMPLATES: Mapping[Template, float] = {  # with weights; the comparisons fit few graphs, so they are tried often
    objects.name_by_category: 16,
    objects.name_by_condition: 5,
    objects.name_of_target: 14,
    objects.choose_name: 3,
    properties.query_attribute: 7,
    properties.choose_attribute: 2,
    properties.verify_attribute: 5,
    properties.two_attributes: 3,
    properties.two_objects: 3,
    properties.position: 10,
    objects.choose_side: 3,
    objects.choose_depth: 2,
    objects.verify_relation: 7,
    objects.exists: 10,
    objects.exist_two: 7,
    properties.compare_attribute: 7,
    properties.compare_types: 10,
    properties.compare_names: 8,
    properties.compare_genders: 4,
    properties.setting: 4,
}


class QuestionMaker:
    def __init__(
        self, knowledge: Knowledge, seed: int = 0, depth: int = 2, templates: Mapping[Template, float] = TEMPLATES
    ) -> None:
        self.knowledge, self.rng, self.depth, self.templates = knowledge, Random(seed), depth, templates

    def __call__(self, scene: SceneGraph, count: int) -> list[MadeQuestion]:
        """`count` different questions, or fewer where the graph has few to ask."""
        describer, made = Describer(scene, self.knowledge, self.rng, self.depth), dict[str, MadeQuestion]()
        for template in self.rng.choices(list(self.templates), list(self.templates.values()), k=3 * count):
            if len(made) == count:
                break
            for _ in range(TRIES):
                try:
                    question = template(describer)
                    require(question.text.count(" ") < LONGEST)
                except Unaskable:
                    continue
                text = " ".join(question.text.split()).replace(" ?", "?")
                if self.rng.random() < 0.25:
                    text = text.replace(" is not ", " isn't ").replace("What is ", "What's ")
                made[text] = MadeQuestion(text[0].upper() + text[1:], question.answer, question.structural)
                break
        return list(made.values())
