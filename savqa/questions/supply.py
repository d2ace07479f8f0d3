"""Made-up questions as examples. Each is a function of its number, so whichever process wants one makes it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from savqa.config import MadeUp
from savqa.data.examples import Example, Examples
from savqa.data.scene import SIDES, SceneGraph
from savqa.questions import queries
from savqa.questions.maker import CROWDED, MadeQuestion, QuestionMaker
from savqa.questions.world import World
from savqa.scene_graphs.noise import keep, sample_world
from savqa.scene_graphs.oracle import names_in, with_wrong_names

GRAPHS, SKILL_TRIES = 5, 4  # that one skill is tried on, and skills that are tried for one number
FEWEST, MOST = 3, 12  # objects in a part of a graph
UNSIDED = 0.3  # share of those parts without left and right edges, as graphs written by hand have none
SET = 0.15  # share that is given a location. Few of GQA's graphs have one, and it must not be counted as an object.


@dataclass(frozen=True)
class Drawn:
    image: str
    example: Example
    question: MadeQuestion
    asked_of: SceneGraph  # whose objects the question's senses number


class Supply:
    """A share `varied` of the questions is asked of a part of a true graph, where a thing may have more namesakes."""

    def __init__(
        self,
        examples: Examples,
        images: Sequence[str],
        maker: QuestionMaker,
        settings: MadeUp,
        worlds: Mapping[str, SceneGraph] | None = None,
    ) -> None:
        """`worlds` are predicted graphs, from which definite ones are drawn to ask of."""
        self.worlds, self.plain = worlds, settings.plain if worlds else 0
        self.examples, self.images, self.varied, self.renamed = examples, images, settings.varied, settings.renamed
        # What a detector has missed is still there to be guessed at.
        self.maker = maker.without(queries.missing) if worlds or examples.config.generated else maker
        self.names = names_in(examples.split) if examples.config.wrong_names else None
        self.sides, self.settings = examples.lexicon.rows(SIDES), examples.lexicon.rows(["indoors", "outdoors"])

    def draw(self, seed: int, number: int) -> Drawn | None:
        """None where the graphs have next to nothing to ask."""
        maker, rng, lexicon = self.maker, np.random.default_rng([seed, number]), self.examples.lexicon
        maker.rng.seed(seed << 64 | number)
        for skill in (maker.skill() for _ in range(SKILL_TRIES if self.images else 0)):
            for _ in range(GRAPHS):
                image = maker.rng.choice(self.images)
                scene, shown = self._scene(image, number < self.plain, skill in CROWDED, rng)
                if not (question := maker.ask(World(scene, maker.knowledge), skill)):
                    continue
                tokens, heads = lexicon.rows(question.sentence.tokens), np.array(question.sentence.heads, np.int16)
                if tokens.min() >= 0:  # The store may have no vector for another run's category.
                    example = self.examples.about(image, question.text, tokens.astype(np.int32), heads)
                    shown = shown and "graph" in self.examples.config.reads
                    seen, answers = self._as_seen(scene, rng) if shown else example.scene, [(question.answer, 1.0)]
                    example = dataclasses.replace(example, scene=seen, answers=answers, made_up=True)
                    return Drawn(image, example, question, scene)
        return None

    def _scene(self, image: str, plain: bool, crowded: bool, rng: np.random.Generator) -> tuple[SceneGraph, bool]:
        """The graph to ask of, and whether the model is shown that very one."""
        true, worlds = self.examples.split.graphs, self.worlds
        if worlds and not plain:
            # Asked of the true graph and answered from the predicted one, a question teaches what to trust.
            exact = image in true and (image not in worlds or rng.random() < 0.5)
            return true[image] if exact else sample_world(worlds[image], rng), False
        scene = sample_world(worlds[image], rng) if worlds else true[image]
        if not (plain or self.examples.config.reads_true_graphs_alone):
            return scene, False
        if rng.random() < self.varied:
            scene = self._part(scene, rng)
            scene = _with_namesakes(scene, rng) if crowded and len(scene.boxes) > 2 else scene
        if self.renamed and rng.random() < self.renamed:
            scene = self._renamed(scene, rng)
        return scene, True

    def _as_seen(self, scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
        share = self.examples.config.wrong_names
        return scene if self.names is None else with_wrong_names(scene, self.names, share, rng)

    def _renamed(self, scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
        """A rare name is then the answer as often as a common one, so a model must read it and cannot guess it."""
        siblings, names = self.maker.knowledge.siblings, [scene.name(n) for n in range(len(scene.boxes))]
        choices = {name: siblings.get(name, [name]) for name in names}
        new = {name: among[int(rng.random() * len(among))] for name, among in choices.items()}
        return dataclasses.replace(scene, names=self.examples.lexicon.ids(map(new.__getitem__, names))[:, None])

    def _part(self, scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
        size, telling = rng.integers(FEWEST, MOST + 1), (scene.edges[:, 1:2] != self.sides).all(1)
        order = rng.random(len(scene.boxes))
        order[rng.permutation(scene.edges[telling])[: size // 3, ::2]] -= 1  # Objects drawn blindly are seldom related.
        if rng.random() < UNSIDED:
            edges, confidences = scene.edges[telling], scene.edge_confidences[telling]
            scene = dataclasses.replace(scene, edges=edges, edge_confidences=confidences)
        if rng.random() < SET and self.settings.min() >= 0:
            scene = dataclasses.replace(scene, context=rng.choice(self.settings, 1))
        return keep(scene, order.argsort()[:size])


def _with_namesakes(scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
    """Some objects take another's name, and about half of those its attributes too."""
    model, *others = rng.permutation(len(scene.boxes))[: min(1 + rng.geometric(0.35), len(scene.boxes) - 1)]
    names, looks = scene.names.copy(), np.arange(len(scene.boxes))
    names[others] = names[model]
    looks[[n for n in others if rng.random() < 0.5]] = model
    owner, row = np.nonzero(looks[:, None] == scene.attributes[:, 0])
    attributes, confidences = np.stack([owner, scene.attributes[row, 1]], 1), scene.attribute_confidences[row]
    return dataclasses.replace(scene, names=names, attributes=attributes, attribute_confidences=confidences)
