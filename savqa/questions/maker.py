"""Questions about any scene graph. A skill draws a meaning and finds its answer, and the grammar words it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from random import Random

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.questions import queries, statements
from savqa.questions.knowledge import Knowledge
from savqa.questions.meanings import Meaning, Query, Sense, Unaskable, require
from savqa.questions.references import Describer
from savqa.questions.taxonomy import CUES, HYPERNYMS, KINDS, RELATIONS, SCALES
from savqa.questions.wording.grammar import GROUPS, Sentence, Speaker, Style, fixed_words
from savqa.questions.world import World

LONGEST = 28  # tokens
TRIES = 6  # at one skill on one graph
FRAMED, INDIRECT, TERSE, CONTRACTED = 0.07, 0.22, 0.07, 0.3  # shares of the questions
NEGATING = {"not", "no", "n't", "none", "neither", "nothing", "nobody", "without", "non"}
LOGICAL = (statements.two_exist, statements.two_negated, statements.two_conditions, statements.two_subjects)
COMPARING = (statements.alike, statements.one_kind, statements.outnumbers, statements.compares)

Skill = Callable[[Describer], Query] | statements.Claim
SKILLS: Mapping[Skill, float] = {  # with their weights
    queries.name_by_category: 11,
    queries.name_by_condition: 3,
    queries.name_of_target: 6,
    queries.where: 2,
    queries.superlative: 4,
    queries.attribute: 7,
    queries.action: 1.5,
    queries.missing: 1.5,
    queries.position: 3,
    queries.choose_relation: 3,
    queries.choose_target: 1.5,
    queries.choose_one: 0.7,
    queries.choose_attribute: 2,
    queries.choose_name: 2,
    queries.choose_subject: 3,
    queries.choose_commoner: 1,
    queries.choose_setting: 0.5,
    queries.compare_names: 0.5,
    queries.common: 1.5,
    queries.how_many: 7,
    statements.exists: 5,
    statements.absent: 5,
    statements.two_exist: 4,
    statements.two_negated: 6,
    statements.has_attribute: 3,
    statements.has_relation: 4,
    statements.lacks: 3,
    statements.two_conditions: 3,
    statements.two_subjects: 2.5,
    statements.joined: 6,
    statements.denied: 2,
    statements.every: 5,
    statements.some: 3,
    statements.only: 2.5,
    statements.numbered: 4,
    statements.outnumbers: 2.5,
    statements.compares: 2,
    statements.alike: 2.5,
    statements.one_kind: 2,
    statements.setting: 0.7,
}
# What GQA asks. Sides have more than their share there: with less, a model drops the boxes before it learns their use.
LIKE_GQA: Mapping[Skill, float] = {
    queries.name_by_category: 30,
    queries.who: 5,
    queries.name_by_condition: 4,
    queries.name_of_target: 10,
    queries.where: 1.5,
    queries.attribute: 9,
    queries.action: 0.5,
    queries.position: 18,
    queries.choose_relation: 7,
    queries.choose_attribute: 3,
    queries.choose_name: 2,
    queries.choose_subject: 2,
    queries.choose_setting: 0.3,
    queries.common: 1,
    statements.exists: 8,
    statements.two_exist: 6,
    statements.has_attribute: 4,
    statements.has_relation: 5,
    statements.two_conditions: 2,
    statements.alike: 1.5,
    statements.setting: 0.3,
}
# For a model that sees the photo and not its graph. Annotators miss too much for counts, "all" or "only" to hold there.
VISIBLE: Mapping[Skill, float] = {
    queries.name_by_category: 11,
    queries.name_by_condition: 3,
    queries.name_of_target: 8,
    queries.where: 1,
    queries.attribute: 4,
    queries.choose_attribute: 1,
    statements.exists: 2,
    statements.two_exist: 1,
    statements.has_attribute: 2,
    statements.has_relation: 2,
}
# These need several things of one kind, which few graphs have.
CROWDED: tuple[Skill, ...] = (queries.how_many, queries.choose_commoner, statements.outnumbers)
CROWDED += (statements.every, statements.some, statements.numbered)


@dataclass(frozen=True)
class MadeQuestion:
    sentence: Sentence
    answer: str
    structural: str  # GQA's type
    skill: str
    focus: tuple[Sense, ...]  # the words whose objects hold the answer, or whose claims decide it

    @cached_property
    def text(self) -> str:
        return str(self.sentence)


class QuestionMaker:
    """A `plain` style keeps to wordings like GQA's, and an `unseen` one has those that `varied` never uses."""

    def __init__(
        self,
        knowledge: Knowledge,
        seed: int = 0,
        depth: int = 2,
        skills: Mapping[Skill, float] = SKILLS,
        style: Style = "varied",
    ) -> None:
        self.knowledge, self.rng, self.depth, self.style = knowledge, Random(seed), depth, style
        self.skills, self.weights = skills, list(accumulate(skills.values()))
        self.speaker = Speaker(self.rng, style)

    @classmethod
    def like_gqa(cls, knowledge: Knowledge) -> "QuestionMaker":
        return cls(knowledge, depth=1, skills=LIKE_GQA, style="plain")

    def without(self, skill: Skill) -> "QuestionMaker":
        skills = {other: weight for other, weight in self.skills.items() if other is not skill}
        return QuestionMaker(self.knowledge, depth=self.depth, skills=skills, style=self.style)

    def __call__(self, scene: SceneGraph, count: int) -> list[MadeQuestion]:
        """`count` different questions, or fewer where the graph has few to ask."""
        world, made = World(scene, self.knowledge), dict[str, MadeQuestion]()
        for _ in range(3 * count):
            if question := self.ask(world, self.skill()):
                made[question.text] = question
            if len(made) == count:
                break
        return list(made.values())

    def skill(self) -> Skill:
        return self.rng.choices(list(self.skills), cum_weights=self.weights)[0]

    def ask(self, world: World, skill: Skill) -> MadeQuestion | None:
        """None if a few tries find no such question. Yes and no are equally likely."""
        true = self.rng.random() < 0.5
        for _ in range(TRIES):
            try:
                query = self._mean(Describer(world, self.rng, self.depth, self.style == "plain"), skill, true)
                sentence = self._word(query)
            except Unaskable:
                continue
            claims = tuple(sense for sense in sentence.senses if sense.truth is not None)
            focus = claims if query.answer in ("yes", "no") else query.focus
            return MadeQuestion(sentence, query.answer, query.structural, skill.__name__, focus)
        return None

    def _mean(self, describer: Describer, skill: Callable[..., Query | Meaning], true: bool) -> Query:
        found = skill(describer, true) if skill.__module__ == statements.__name__ else skill(describer)
        if isinstance(found, Query):
            return found
        require(found.truth == true)
        structural = (
            "logical" if skill in (*LOGICAL, statements.joined) else "compare" if skill in COMPARING else "verify"
        )
        return Query(found, "yes" if true else "no", structural)

    def _word(self, query: Query) -> Sentence:
        rng, form = self.rng, query.meaning.form
        draw = 1 if self.style == "plain" else rng.random()
        polar = form in GROUPS["STATEMENTS"]
        indirect = "indirect yes or no" if polar else "indirect choice" if form in GROUPS["CHOICES"] else "indirect"
        frame = (
            "framed" if draw < FRAMED else indirect if draw < FRAMED + INDIRECT * (1.5 if polar else 0.7) else "direct"
        )
        sentence = self.speaker(Meaning(frame, {"question": query.meaning}))
        tokens = sentence.tokens
        require(len(tokens) <= LONGEST and sentence.unseen == (self.style == "unseen"))
        if "not" in tokens[1:] and tokens[(at := tokens.index("not", 1)) - 1] in ("is", "are", "does", "do"):
            tokens[at] = "n't" if rng.random() < CONTRACTED else "not"
        if self.style == "plain":
            return sentence
        for n in range(1, len(tokens) - 2):
            if tokens[n] == "is" and tokens[n - 1] in ("there", "it", "that") and tokens[n + 1] != "n't":
                tokens[n] = "'s" if rng.random() < CONTRACTED else "is"
        if polar and tokens[0] in ("is", "are", "does") and not NEGATING & {*tokens} and rng.random() < 0.05:
            sentence.insert(1, "n't", 0)  # "Isn't there a cat?" negates nothing.
        draw = rng.random()
        return (
            sentence.without({"the", "a", "an", "?", "."} if draw < TERSE else {"?", "."}) if draw < 0.14 else sentence
        )


def words_for(labels: Iterable[str], style: Style | None = None) -> list[str]:
    """Every word that a made-up question about these labels can hold. `prepare` gives each a vector."""
    phrases = [*labels, *english.ALSO, *HYPERNYMS, "thing", "object", "item"]
    texts = [*phrases, *map(english.plural, phrases), *KINDS, *RELATIONS, *queries.ANSWERS, *english.NUMERALS]
    texts += [words for table in (SCALES, CUES, queries.COMPARED) for row in table.values() for words in row]
    texts += ["indoors outdoors", *(member for members in KINDS.values() for member in members)]
    fixed = fixed_words(style) if style else fixed_words() | fixed_words("unseen")
    return sorted(fixed.union(*map(english.tokens, texts)))
