"""GQA-style questions about any scene graph."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from random import Random

from savqa.data.scene import SceneGraph

KINDS = {
    "color": ("black", "blue", "brown", "gray", "green", "orange", "pink", "purple", "red", "white", "yellow"),
    "size": ("large", "small"),
    "material": ("brick", "concrete", "glass", "leather", "metal", "plastic", "wood"),
}


@dataclass(frozen=True)
class MadeQuestion:
    text: str
    answer: str
    structural: str
    semantic: str


class QuestionMaker:
    """`names` supplies objects that a scene lacks, and `kinds` says which attributes exclude one another."""

    def __init__(self, names: Sequence[str], kinds: Mapping[str, Sequence[str]] = KINDS, seed: int = 0) -> None:
        self.names, self.kinds, self.rng = names, kinds, Random(seed)

    def __call__(self, scene: SceneGraph, count: int) -> list[MadeQuestion]:
        """Up to `count` questions, with the templates taking turns."""
        templates = [self._attributes, self._names, self._verify, self._choose, self._exists, self._relations]
        pools = [list(template(scene)) for template in self.rng.sample(templates, len(templates))]
        turns = zip_longest(*(self.rng.sample(pool, len(pool)) for pool in pools))
        return list(islice((question for turn in turns for question in turn if question), count))

    def _attributes(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        for name, kind, value, _ in self._facts(scene):
            text = self.rng.choice([f"What {kind} is the {name}?", f"What is the {kind} of the {name}?"])
            yield MadeQuestion(text, value, "query", "attr")

    def _verify(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        for name, _, value, other in self._facts(scene):
            yield MadeQuestion(f"Is the {name} {value}?", "yes", "verify", "attr")
            yield MadeQuestion(f"Is the {name} {other}?", "no", "verify", "attr")

    def _choose(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        for name, _, value, other in self._facts(scene):
            first, second = self.rng.sample([value, other], 2)
            yield MadeQuestion(f"Is the {name} {first} or {second}?", value, "choose", "attr")

    def _names(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        uses = Counter(scene.attributes[:, 1].tolist())
        for n, attribute in scene.attributes:
            if uses[attribute] == 1:
                yield MadeQuestion(f"What is the {scene.words[attribute]} object?", scene.name(n), "query", "cat")

    def _exists(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        present = dict.fromkeys(map(scene.name, range(len(scene.names))))
        absent = [name for name in self.names if name not in present]
        for name in present if len(absent) >= 2 else ():
            missing, other = self.rng.sample(absent, 2)
            for asked, answer in ((name, "yes"), (missing, "no")):
                yield MadeQuestion(f"Is there {_a(asked)}?", answer, "verify", "obj")
                first, second = self.rng.sample([asked, other], 2)
                yield MadeQuestion(f"Is there {_a(first)} or {_a(second)}?", answer, "logical", "obj")

    def _relations(self, scene: SceneGraph) -> Iterator[MadeQuestion]:
        unique, subjects = _unique(scene), Counter(map(tuple, scene.edges[:, 1:].tolist()))
        for subject, predicate, target in scene.edges.tolist():
            if target in unique and subjects[predicate, target] == 1:
                text = f"What is {scene.words[predicate]} the {unique[target]}?"
                yield MadeQuestion(text, scene.name(subject), "query", "rel")

    def _facts(self, scene: SceneGraph) -> Iterator[tuple[str, str, str, str]]:
        """An object's name, a kind of attribute, its one value of that kind, and a value that it does not have."""
        for n, name in _unique(scene).items():
            for kind, values in self.kinds.items():
                own = [value for value in values if value in scene.attributes_of(n)]
                if len(own) == 1 and len(values) > 1:
                    yield name, kind, own[0], self.rng.choice([value for value in values if value not in own])


def _unique(scene: SceneGraph) -> dict[int, str]:
    """The objects that their name alone picks out."""
    names = [scene.name(n) for n in range(len(scene.names))]
    return {n: name for n, name in enumerate(names) if names.count(name) == 1}


def _a(name: str) -> str:
    return f"{'an' if name[:1] in 'aeiou' else 'a'} {name}"
