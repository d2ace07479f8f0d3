"""Ways to single out an object: "the red cup", "the cup on the table to the left of the chair"."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import TypeVar

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.questions.wordings import WORDINGS

T = TypeVar("T")
X, Y = 0, 1
key, is_plural = cache(english.key), cache(english.is_plural)


@dataclass(frozen=True)
class Knowledge:
    """What the maker knows beyond one graph."""

    names: Sequence[str]  # to draw absent objects from
    categories: Mapping[str, Sequence[str]]  # of each name
    kinds: Mapping[str, str]  # of each attribute, such as color
    near: Mapping[str, Sequence[str]]  # for each name and attribute, others that are easily taken for it
    leanings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by scale, then by name


@dataclass(frozen=True)
class Condition:
    text: str  # what follows "is"
    objects: frozenset[int]  # all that meet it
    tells: str = ""  # the attribute that it gives away, or "side"
    adjective: bool = False  # it can also stand before the noun
    clause: bool = False  # it has its own subject, and follows the noun


class Unaskable(Exception):
    """This graph has no such question, or none with a single answer."""


def require(condition: object) -> None:
    if not condition:
        raise Unaskable


class Describer:
    """One graph in words. `depth` is how many relations a reference may follow."""

    def __init__(self, scene: SceneGraph, knowledge: Knowledge, rng: Random, depth: int) -> None:
        self.knowledge, self.rng, self.depth, words = knowledge, rng, depth, scene.words
        self.names = [words[name] for name in scene.names[:, 0].tolist()]
        self.objects = range(len(self.names))
        self.centres = ((scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2).tolist()
        self.context = [words[word] for word in scene.context.tolist()]
        self.attributes: list[list[str]] = [[] for _ in self.names]
        for n, attribute in scene.attributes.tolist():
            self.attributes[n].append(words[attribute])
        self.described = [n for n in self.objects if self.attributes[n]]
        self.targets: list[dict[str, list[int]]] = [{} for _ in self.names]  # by predicate
        self.subjects: list[dict[str, list[int]]] = [{} for _ in self.names]
        for a, predicate, b in scene.edges.tolist():
            self.targets[a].setdefault(words[predicate], []).append(b)
            self.subjects[b].setdefault(words[predicate], []).append(a)

    def pick(self, options: Sequence[T]) -> T:
        require(options)
        return options[int(self.rng.random() * len(options))]

    def chance(self, p: float) -> bool:
        return self.rng.random() < p

    def word(self, wording: str, **slots: str) -> str:
        return self.pick(WORDINGS[wording]).format(**slots)

    def vary(self, label: str) -> str:
        return self.pick(english.ALSO[label]) if label in english.ALSO and self.chance(0.3) else label

    def be(self, n: int) -> str:
        return "are" if is_plural(self.names[n]) else "is"

    def categories(self, n: int) -> Sequence[str]:
        return self.knowledge.categories.get(self.names[n], ())

    def called(self, noun: str) -> set[int]:
        """The objects that a name or a category could mean."""
        return {n for n in self.objects if key(self.names[n]) == key(noun) or noun in self.categories(n)}

    def having(self, attribute: str) -> frozenset[int]:
        return frozenset(n for n in self.objects if any(key(own) == key(attribute) for own in self.attributes[n]))

    def of_kind(self, n: int, kind: str) -> list[str]:
        return [attribute for attribute in self.attributes[n] if self.knowledge.kinds.get(attribute) == kind]

    def lacks(self, n: int, like: str) -> str:
        """An attribute that is easily taken for `like`, and that the object does not have."""
        return self.pick([other for other in self.knowledge.near.get(like, ()) if n not in self.having(other)])

    def leaning(self, scale: str, objects: Iterable[int]) -> dict[int, float]:
        known = self.knowledge.leanings.get(scale, {})
        return {n: known[self.names[n]] for n in sorted(objects) if self.names[n] in known}

    def side(self, n: int, axis: int) -> str:
        place = self.centres[n][axis]
        require(abs(place - 0.5) > 0.1)
        if axis == X:
            return "right" if place > 0.5 else "left"
        return "bottom" if place > 0.5 else "top"

    def refer(self, n: int, depth: int | None = None, used: Sequence[int] = (), secret: Collection[str] = ()) -> str:
        """Words for object `n` alone. They name none of the objects `used`, and give no `secret` away.

        A secret is an attribute, which also hides the others of its kind, or "side".
        """
        depth = self.depth if depth is None else depth
        general = bool(self.categories(n)) and self.chance(0.15)
        noun = self.pick(self.categories(n)) if general else self.names[n]
        rivals = self.called(noun) - {n}
        text = english.plural(noun) if general and is_plural(self.names[n]) else self.vary(noun)
        if rivals and rivals <= {*used}:
            return self.word("other", noun=text)
        if not rivals and self.chance(0.6):
            return f"the {text}"
        hidden = {self.knowledge.kinds.get(word, word) for word in secret}
        for _ in range(3):
            try:
                condition = (
                    self.inverse(n, depth, used) if self.chance(0.08) else self.condition(n, rivals, depth, used)
                )
            except Unaskable:
                continue
            tells = self.knowledge.kinds.get(condition.tells, condition.tells)
            if not rivals & condition.objects and tells not in hidden:
                return f"the {self.qualify(text, self.be(n), condition)}"
        require(not rivals)
        return f"the {text}"

    def qualify(self, noun: str, be: str, condition: Condition) -> str:
        if condition.clause:
            return f"{noun} {self.pick(['', 'that'])} {condition.text}"
        if condition.adjective and self.chance(0.85):
            looks = self.word("looks" if be == "is" else "look")
            return f"{condition.text} {noun}" if self.chance(0.85) else f"{noun} {looks} {condition.text}"
        plain = " " in condition.text and not condition.text.startswith(("not ", "the ")) and self.chance(0.7)
        return f"{noun} {condition.text}" if plain else f"{noun} {self.word('that', be=be)} {condition.text}"

    def condition(self, n: int, rivals: set[int], depth: int, used: Sequence[int] = ()) -> Condition:
        """Something true of object `n`, which may set it apart from its rivals."""
        draw = self.rng.random()
        if draw < 0.5 and depth:
            return self.relation(n, depth, used)
        if draw < 0.78:
            return self.attribute(self.pick(self.attributes[n]))
        if draw < 0.9:
            attribute = self.pick(self.attributes[self.pick(sorted(rivals))]) if rivals else self.claim(n, False)
            require(n not in self.having(attribute))
            return self.negation(attribute)
        if draw < 0.93 and depth:
            return self.likeness(n, depth, used)
        if abs(self.centres[n][X] - 0.5) < 0.1:
            there = frozenset(m for m in self.objects if abs(self.centres[m][X] - 0.5) < 0.15)
            return Condition(self.word("middle"), there, "side")
        axis = Y if self.chance(0.25) else X
        side, sign = self.side(n, axis), self.centres[n][axis] > 0.5
        there = frozenset(m for m in self.objects if (self.centres[m][axis] > 0.5) == sign)
        return Condition(self.word(side), there, "side")

    def claim(self, n: int, true: bool) -> str:
        """An attribute that object `n` has, or one that it lacks."""
        attribute = self.pick(self.attributes[n])
        return attribute if true else self.lacks(n, attribute)

    def negation(self, attribute: str) -> Condition:
        has = self.attribute(attribute)
        return Condition(self.word("not", attribute=has.text), frozenset(self.objects) - has.objects, attribute)

    def inverse(self, n: int, depth: int, used: Sequence[int]) -> Condition:
        """As in "the table the cup is on"."""
        require(depth)
        predicate = self.pick(list(self.subjects[n]))
        subject = self.pick([m for m in self.subjects[n][predicate] if m not in used and m != n])
        text = f"{self.refer(subject, depth - 1, [*used, n])} {self.be(subject)} {self.vary(predicate)}"
        return Condition(text, frozenset(self.targets[subject][predicate]), clause=True)

    def attribute(self, attribute: str) -> Condition:
        if self.knowledge.kinds.get(attribute) == "material" and self.chance(0.6):
            return Condition(self.word("made of", attribute=attribute), self.having(attribute), attribute)
        return Condition(self.vary(attribute), self.having(attribute), attribute, adjective=True)

    def relation(self, n: int, depth: int, used: Sequence[int] = ()) -> Condition:
        # The predicate is drawn first, or nearly all would be left and right.
        predicate = self.pick(list(self.targets[n]))
        target = self.pick([m for m in self.targets[n][predicate] if m not in used and m != n])
        return self.related(predicate, target, depth, [*used, n])

    def related(self, predicate: str, target: int, depth: int, used: Sequence[int]) -> Condition:
        text = f"{self.vary(predicate)} {self.refer(target, depth - 1, used)}"
        alike = (subjects for other, subjects in self.subjects[target].items() if key(other) == key(predicate))
        return Condition(text, frozenset(m for subjects in alike for m in subjects))

    def likeness(self, n: int, depth: int, used: Sequence[int]) -> Condition:
        attribute = self.pick([own for own in self.attributes[n] if own in self.knowledge.kinds])
        other, kind = self.pick(sorted(self.having(attribute) - {n, *used})), self.knowledge.kinds[attribute]
        reference = self.refer(other, depth - 1, [*used, n], secret=[attribute])
        text = self.word("same material" if kind == "material" else "same", kind=kind, other=reference)
        return Condition(text, self.having(attribute) - {other}, attribute)


@dataclass(frozen=True)
class MadeQuestion:
    text: str
    answer: str
    structural: str


def yes_or_no(truth: object) -> str:
    return "yes" if truth else "no"


def subject_slots(d: Describer, n: int, *used: int, secret: Sequence[str] = ()) -> dict[str, str]:
    be = d.be(n)
    return {"subject": d.refer(n, used=used, secret=secret), "be": be, "do": "does" if be == "is" else "do"}


def decoy(d: Describer, name: str) -> str:
    """A name to ask about in place of `name`: mostly one that is easily taken for it."""
    near = d.knowledge.near.get(name) if d.chance(0.6) else None
    return d.pick(near or d.knowledge.names)


def with_article(name: str) -> str:
    return name if is_plural(name) else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
