"""What is true in one graph. Each lookup gives the objects that it holds of, and those that are in doubt."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.questions.knowledge import Knowledge
from savqa.questions.meanings import key, members
from savqa.questions.taxonomy import RELATIONS, action

NO, DOUBTFUL, YES = range(3)
X, Y = 0, 1
SIDES = {"left": (X, -1), "right": (X, 1), "top": (Y, -1), "bottom": (Y, 1)}
DIRECTIONS = {"left": (X, -1), "right": (X, 1), key("above"): (Y, -1), key("below"): (Y, 1)}
CLEAR = 0.08  # of the image, by which centres must differ for their order to be plain
NOT_ITS_HEAD = {"hot dog", "hot dogs", "teddy bear", "teddy bears", "stuffed bear", "stuffed dog", "stuffed animal"}
Found = tuple[int, int]


@cache
def fit(asked: str, label: str) -> int:
    """A dress shirt is a shirt, and no polo shirt. Whether a shirt is a dress shirt, the graph does not say."""
    ours, theirs = (
        {key(word) for word in english.tokens(phrase) if word not in english.GLUE} for phrase in (asked, label)
    )
    if label in english.ALSO.get(asked, ()) or ours == theirs:
        return YES
    if key(asked) != key(label):
        return DOUBTFUL if ours < theirs and "and" in theirs else NO
    if ours < theirs or (asked in english.ALSO and len(theirs) > 1 and label not in english.ALSO):
        return DOUBTFUL if label in NOT_ITS_HEAD else YES
    return DOUBTFUL if theirs < ours or asked in english.ALSO else NO


@cache
def implies(label: str, asked: str) -> tuple[int, int]:
    """Whether an edge with this label makes `asked` true: from its subject, and from its other end."""
    forward, backward = next((ends for name, ends in RELATIONS.items() if fit(name, asked) == YES), ([], []))
    if " " in asked and asked not in RELATIONS and asked not in english.ALSO:  # "sitting on" says more than "on".
        forward, backward = [], []
    same = fit(asked, label)
    return max([same, *(fit(other, label) for other in forward)]), max([NO, *(fit(other, label) for other in backward)])


def _found(fits: Iterable[tuple[int, int]]) -> Found:
    sets = [0, 0, 0]
    for n, verdict in fits:
        sets[verdict] |= 1 << n
    return sets[YES], sets[DOUBTFUL] & ~sets[YES]


class World:
    def __init__(self, scene: SceneGraph, knowledge: Knowledge) -> None:
        self.scene, self.knowledge, words = scene, knowledge, scene.words
        self.names = [words[name] for name in scene.names[:, 0].tolist()]
        self.objects, self.everything = range(len(self.names)), (1 << len(self.names)) - 1
        self.boxes: list[list[float]] = scene.boxes.tolist()
        self.centres = [((left + right) / 2, (top + bottom) / 2) for left, top, right, bottom in self.boxes]
        self.context = [words[word] for word in scene.context.tolist()]
        self.attributes: list[list[str]] = [[] for _ in self.names]
        for n, attribute in scene.attributes.tolist():
            self.attributes[n].append(words[attribute])
        self.described = [n for n in self.objects if self.attributes[n]]

    @cached_property
    def edges(self) -> dict[str, list[tuple[int, int]]]:
        """By predicate."""
        edges = defaultdict(list)
        for a, predicate, b in self.scene.edges.tolist():
            if a != b:
                edges[self.scene.words[predicate]].append((a, b))
        return edges

    def relations(self, n: int, end: int = 0) -> list[tuple[str, list[int]]]:
        """Each predicate that has the object as its subject (or as its target, for `end` 1), with the other ends."""
        found = ((name, [pair[1 - end] for pair in pairs if pair[end] == n]) for name, pairs in self.edges.items())
        return [(name, others) for name, others in found if others]

    def categories(self, n: int) -> Sequence[str]:
        return self.knowledge.categories.get(self.names[n], ())

    def kinds(self, attribute: str) -> Sequence[str]:
        return self.knowledge.kinds.get(attribute, ())

    def of_kind(self, n: int, kind: str) -> list[str]:
        return [attribute for attribute in self.attributes[n] if kind in self.kinds(attribute)]

    def named(self, noun: str) -> Found:
        return _found((n, fit(noun, name)) for n, name in enumerate(self.names))

    def called(self, noun: str) -> Found:
        """By name or by category."""
        category, known = self.knowledge.category(noun), self.knowledge.categories
        return _found(
            (n, YES if category in known.get(name, ()) else fit(noun, name)) for n, name in enumerate(self.names)
        )

    def having(self, attribute: str) -> Found:
        acting = [(n, YES) for label, pairs in self.edges.items() if action(label) == attribute for n, _ in pairs]
        return _found(acting + [(n, fit(attribute, own)) for n in self.described for own in self.attributes[n]])

    def related(self, predicate: str, anchors: int, inverse: bool = False, by_boxes: bool = True) -> Found:
        """The subjects of a relation to any of `anchors`, or for the `inverse` its targets."""
        fits = []
        for label, pairs in self.edges.items():
            for verdict, end in zip(implies(label, predicate), (inverse, not inverse), strict=True):
                if verdict:
                    fits += [(pair[end], verdict) for pair in pairs if anchors >> pair[1 - end] & 1]
        if by_boxes and (direction := DIRECTIONS.get(key(predicate))):
            axis, sign = direction[0], -direction[1] if inverse else direction[1]
            fits += [(n, self._beyond(n, m, axis, sign)) for m in members(anchors) for n in self.objects]
        return _found(fits)

    def _beyond(self, n: int, m: int, axis: int, sign: int) -> int:
        """Above also takes being in line, and left does not."""
        distance, a, b = sign * (self.centres[n][axis] - self.centres[m][axis]), self.boxes[n], self.boxes[m]
        in_line = axis == X or (a[0] < b[2] and b[0] < a[2] and (a[3] <= b[1] or b[3] <= a[1]))
        return NO if distance <= 0 else YES if distance > CLEAR and in_line else DOUBTFUL

    def towards(self, side: str) -> Found:
        if side == "middle":
            offsets = [0.17 - abs(x - 0.5) for x, _ in self.centres]
        else:
            axis, sign = SIDES[side]
            offsets = [sign * (centre[axis] - 0.5) for centre in self.centres]
        return _found((n, YES if x > 0.04 else DOUBTFUL if x > -0.04 else NO) for n, x in enumerate(offsets))

    def area(self, n: int) -> float:
        left, top, right, bottom = self.boxes[n]
        return (right - left) * (bottom - top)

    def height(self, n: int) -> float:
        return self.boxes[n][3] - self.boxes[n][1]

    def distance(self, n: int, m: int) -> float:
        return math.dist(self.centres[n], self.centres[m])

    def leaning(self, scale: str, objects: int) -> dict[int, float]:
        known = self.knowledge.leanings.get(scale, {})
        return {n: known[self.names[n]] for n in members(objects) if self.names[n] in known}
