"""Nouns and the conditions that narrow them: "red cups", "the cup on the table to the left of the chair"."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from random import Random

from savqa.data import english
from savqa.questions.meanings import Meaning, Sense, Unaskable, is_plural, members, require
from savqa.questions.taxonomy import RELATIONS
from savqa.questions.world import Found, World, X, Y

LEAD = 0.15  # by which the largest or the nearest must beat the next, as a logarithm
MEASURES: dict[str, Callable[[World, int], float]] = {
    "size": lambda world, n: math.log(max(world.area(n), 1e-6)),
    "height": lambda world, n: math.log(max(world.height(n), 1e-6)),
    "x": lambda world, n: 3 * world.centres[n][X],
    "y": lambda world, n: 3 * world.centres[n][Y],
}
EXTREMES = {
    "largest": ("size", 1),
    "smallest": ("size", -1),
    "tallest": ("height", 1),
    "shortest": ("height", -1),
    "leftmost": ("x", -1),
    "rightmost": ("x", 1),
    "highest": ("y", -1),
    "lowest": ("y", 1),
}
COMPARATIVES = {"larger": "largest", "smaller": "smallest", "taller": "tallest", "shorter": "shortest"}
COMPARATIVES |= {"higher": "highest", "lower": "lowest"}
ADJECTIVES = {"attribute", *EXTREMES}

DENIALS = ("not", "non", "other than")


class Describer:
    """Meanings about one graph, drawn at random. `depth` is how many relations a phrase may follow."""

    def __init__(self, world: World, rng: Random, depth: int, plain: bool = False) -> None:
        self.world, self.rng, self.depth, self.plain = world, rng, depth, plain
        self.by_boxes = True  # GQA's open questions go by its edges alone.

    def pick[T](self, options: Sequence[T]) -> T:
        if not options:
            raise Unaskable
        return options[int(self.rng.random() * len(options))]

    def chance(self, p: float) -> bool:
        return self.rng.random() < p

    def shuffled[T](self, *options: T) -> list[T]:
        return self.rng.sample(options, len(options))

    def vary(self, label: str) -> str:
        return self.pick(english.ALSO[label]) if label in english.ALSO and self.chance(0.3) else label

    def decoy(self, name: str) -> str:
        """A name to ask about in place of `name`: mostly one that is easily taken for it."""
        knowledge = self.world.knowledge
        near = knowledge.near.get(name) if self.chance(0.6) else None
        return self.pick(near or (knowledge.hypernyms if self.chance(0.2) else ()) or knowledge.names)

    def word_for(self, n: int, general: float = 0.15) -> str:
        """An object's name, or with the chance `general` one of its categories."""
        categories = self.world.categories(n)
        return self.pick(categories) if categories and self.chance(general) else self.vary(self.world.names[n])

    # Things.
    def noun(self, word: str, found: Found | None = None) -> Meaning:
        sense = Sense(*(found or self.world.called(word)), noun=True)
        return Meaning("noun", {"noun": word}, sense, plural=is_plural(word), mass=word in english.UNCOUNTED)

    def anything(self) -> Meaning:
        return Meaning("noun", {"noun": self.pick(["thing", "object", "item"])}, Sense(self.world.everything))

    def restrict(self, things: Sense, condition: Meaning) -> None:
        """Leaves `things` with those of its objects that meet the condition."""
        sense, objects = condition.sense, things.objects or 0
        possible = (objects | things.doubtful) & (condition.objects | sense.doubtful)
        things.objects = objects & condition.objects
        things.doubtful = possible & ~things.objects
        sense.about, sense.narrows = (*sense.about, things), True

    def narrowed(self, things: Meaning, condition: Meaning) -> Meaning:
        self.restrict(things.sense, condition)
        if condition.form in ("object", "not object"):
            return replace(things, form=condition.form, parts={"things": things, **condition.parts})
        if condition.form in (*ADJECTIVES, "non"):
            form = "adjective" if condition.form != "attribute" or self.chance(0.8) else "looking"
        else:
            form = "relative" if condition.form in ("not", "other than", "same") else "qualified"
        return replace(things, form=form, parts={"things": things, "condition": condition})

    def some(self, n: int, depth: int, true: bool = True, qualified: float = 0.5) -> Meaning:
        """An indefinite phrase that fits an object or, unless `true`, just misses it."""
        word = self.word_for(n)
        if not self.chance(qualified):
            return self.noun(word if true else self.decoy(self.world.names[n]))
        wrong_noun = not true and self.chance(0.35)
        things = self.noun(self.decoy(self.world.names[n]) if wrong_noun else word)
        if self.chance(0.15) and self.world.attributes[n]:
            things = self.narrowed(things, self.attribute(self.pick(self.world.attributes[n]), adjective=True))
        return self.narrowed(things, self.condition(n, depth, true or wrong_noun))

    def refer(self, n: int, depth: int | None = None, secret: Collection[str] = ()) -> Meaning:
        """A phrase for one object alone, which gives away no `secret` kind of attribute."""
        depth, word = self.depth if depth is None else depth, self.word_for(n, 0.12)
        # "The person" is the one of that name, even beside a man.
        found = named if (named := self.world.named(word))[0] else self.world.called(word)
        require(found[0] >> n & 1)
        alone = found[0] | found[1] == 1 << n
        for _ in range(0 if alone and self.chance(0.7) else 3):
            try:
                phrase = self._singled_out(n, self.noun(word, found), depth, secret)
            except Unaskable:
                continue
            if phrase.objects | phrase.sense.doubtful == 1 << n == phrase.objects:
                return phrase
        require(alone)
        return self.the(self.noun(word, found))

    def the(self, things: Meaning, form: str = "the") -> Meaning:
        return replace(things, form=form, parts={"things": things})

    def _singled_out(self, n: int, things: Meaning, depth: int, secret: Collection[str]) -> Meaning:
        draw, rivals = self.rng.random(), things.objects & ~(1 << n)
        if draw < 0.08 and depth:
            condition = self.inverse(n, depth)
        elif draw < 0.14 and depth and not self.plain:
            owner = self.refer(self.pick(members(self.world.related("'s", 1 << n)[0])), 0)
            relation = self.predicate("'s", owner, inverse=True)
            self.restrict(things.sense, relation)
            return replace(things, form="owned", parts={"owner": owner, "relation": relation, "things": things})
        elif draw < 0.28 and rivals and not self.plain:
            condition = self.extreme(things.certain, depth, n, adjective=True)
        else:
            condition = self.condition(n, depth)
        require(not any(kind in secret for kind in condition.tells))
        return self.the(self.narrowed(things, condition))

    def anchor(self, n: int, depth: int, subject: int = -1) -> Meaning:
        """The other end of a relation: "the table", or "a table"."""
        world = self.world
        if subject >= 0 and world.names[subject] == world.names[n] and self.chance(0.7):
            return self.the(self.noun(world.names[n]), "other")
        if self.chance(0.3) and not self.plain:
            return self.the(self.some(n, 0, qualified=0.15), "any")
        return self.refer(n, depth)

    # Conditions.
    def condition(self, n: int, depth: int, true: bool = True) -> Meaning:
        """Something that should be `true` of an object. Whether it is, its sense says."""
        draw = self.rng.random()
        if draw < 0.14:
            negated = self.negation(self.condition(n, depth if self.chance(0.4) else 0, not true))
            require(negated.form != "not" or negated.parts["condition"].form not in DENIALS)  # type: ignore[union-attr]
            return negated
        if draw < 0.56 and depth:
            return self.relation(n, depth, true)
        if draw < 0.6 and depth and not self.plain:
            return self.likeness(n, depth) if self.chance(0.6) else self.possession(n, true)
        if draw < 0.9 and (self.world.attributes[n] or not true):
            return self.attribute(self.claim(n, true))
        require(draw > 0.8)
        return self.side(n, true)

    def claim(self, n: int, true: bool) -> str:
        """An attribute that an object has, or a near miss: a sibling of one of its own, or another object's."""
        world = self.world
        if true:
            return self.pick(world.attributes[n])
        if world.attributes[n] and self.chance(0.65):
            options: Sequence[str] = world.knowledge.near.get(self.pick(world.attributes[n]), ())
        else:
            options = world.attributes[self.pick(world.described)]
        return self.pick([other for other in options if other not in world.attributes[n]])

    def attribute(self, attribute: str, adjective: bool = False) -> Meaning:
        kinds, sense = tuple(self.world.kinds(attribute)), Sense(*self.world.having(attribute))
        if "material" in kinds and not adjective and self.chance(0.6):
            return Meaning("made of", {"attribute": attribute}, sense, tells=kinds)
        return Meaning("attribute", {"attribute": self.vary(attribute)}, sense, tells=(attribute, *kinds))

    def negation(self, condition: Meaning) -> Meaning:
        self.negate(condition.sense)
        if condition.form in ("with", "without"):
            return replace(condition, form="without" if condition.form == "with" else "with")
        rarer = condition.form == "attribute" and not self.plain and self.chance(0.15)
        return replace(
            condition, form=self.pick(["non", "other than"]) if rarer else "not", parts={"condition": condition}
        )

    def negate(self, sense: Sense) -> None:
        sense.objects = self.world.everything & ~(sense.objects or 0) & ~sense.doubtful

    def side(self, n: int, true: bool = True) -> Meaning:
        sides = self.pick([["left", "right"], ["left", "right", "middle"], ["top", "bottom"]])
        side = self.pick([side for side in sides if (self.world.towards(side)[0] >> n & 1) == true])
        return Meaning(side, {}, Sense(*self.world.towards(side)), tells=("side",))

    def predicate(self, predicate: str, anchor: Meaning, inverse: bool = False) -> Meaning:
        found = self.world.related(predicate, anchor.certain, inverse, self.by_boxes)
        return Meaning("predicate", {"predicate": predicate}, Sense(*found, anchor=anchor.sense))

    def related(self, predicate: str, anchor: Meaning) -> Meaning:
        relation = self.predicate(predicate, anchor)
        return Meaning("related", {"relation": relation, "other": anchor}, relation.sense)

    def edge(self, n: int, end: int = 0) -> tuple[str, int]:
        """A predicate of an object, and its other end. Sometimes it is the converse of an edge the other way."""
        if self.chance(0.12) and not self.plain:
            label, others = self.pick(self.world.relations(n, 1 - end))
            converse = [asked for asked, ends in RELATIONS.items() if label in ends[1] and "of" not in ends[1]]
            return self.vary(self.pick(converse)), self.pick(others)
        # The predicate is drawn first, or nearly all would be left and right.
        label, others = self.pick(self.world.relations(n, end))
        return self.vary(label), self.pick(others)

    def relation(self, n: int, depth: int, true: bool = True) -> Meaning:
        world, draw = self.world, self.rng.random()
        if draw < 0.1 and self.by_boxes and not self.plain:
            predicate = self.vary(self.pick(["to the left of", "to the right of", "above", "below"]))
            other = self.pick(world.objects)
        elif true:
            predicate, other = self.edge(n)
        elif draw < 0.3:  # the wrong way round
            predicate, other = self.edge(n, 1)
        elif draw < 0.5:  # with a thing that may not be there
            predicate, other = self.edge(n)
            return self.related(predicate, self.the(self.noun(self.decoy(world.names[other])), "any"))
        elif draw < 0.75:  # with the right thing, but another relation
            label, other = self.edge(n)
            predicate = self.pick(world.knowledge.near_predicates.get(label) or list(world.edges))
        else:  # It holds of something else.
            predicate = self.pick(list(world.edges))
            other = self.pick(world.edges[predicate])[1]
        require(other != n)
        return self.related(predicate, self.anchor(other, depth - 1, n))

    def inverse(self, n: int, depth: int) -> Meaning:
        """As in "the table the cup is on"."""
        names, denied = self.world.names, self.chance(0.2)
        predicate, other = self.edge(self.pick(members(self.world.named(names[n])[0] & ~(1 << n))) if denied else n, 1)
        subject = self.refer(other, depth - 1)
        relation = self.predicate(predicate, subject, inverse=True)
        if denied:
            self.negate(relation.sense)
        return Meaning("not object" if denied else "object", {"subject": subject, "relation": relation}, relation.sense)

    def possession(self, n: int, true: bool) -> Meaning:
        owned = self.pick(members(self.world.related("have", 1 << n, inverse=True)[0]))
        other = self.the(self.some(owned, 0, true, 0.3), "any")
        return Meaning("with", {"other": other}, self.predicate("have", other).sense)

    def sharing(self, kind: str, other: Meaning) -> Sense:
        """The objects that have an attribute of this kind in common with the `other`."""
        world, anchor = self.world, self.pick(members(other.certain))
        own = world.of_kind(anchor, kind)
        require(own)
        same = sum(1 << n for n in world.described if n != anchor and any(x in own for x in world.attributes[n]))
        similar = sum({1 << n for attribute in own for found in world.having(attribute) for n in members(found)})
        return Sense(same, similar & ~same & ~other.objects, anchor=other.sense)

    def likeness(self, n: int, depth: int) -> Meaning:
        world = self.world
        attribute = self.pick(world.attributes[n])
        kind = self.pick([kind for kind in world.kinds(attribute) if kind in ("color", "material", "shape")])
        other = self.refer(self.pick(members(world.having(attribute)[0] & ~(1 << n))), depth - 1, [kind])
        form = "same material" if kind == "material" else "same"
        return Meaning(form, {"kind": kind, "other": other}, self.sharing(kind, other), tells=(kind,))

    def comparison(self, other: int) -> Meaning:
        """As in "larger than the cat"."""
        form, anchor = self.pick(["larger", "smaller", *COMPARATIVES]), self.refer(other, 0)
        name, sign = EXTREMES[COMPARATIVES[form]]
        mark = MEASURES[name](self.world, other)
        leads = [sign * (MEASURES[name](self.world, n) - mark) for n in self.world.objects]
        sure, close = (sum(1 << n for n, lead in enumerate(leads) if lead > least) for least in (LEAD, -LEAD))
        return Meaning(form, {"other": anchor}, Sense(sure, close & ~sure, anchor=anchor.sense))

    def extreme(self, rivals: int, depth: int, winner: int = -1, adjective: bool = False) -> Meaning:
        """The largest of the `rivals`, the nearest to something, or the like. With a `winner`, one that it is."""
        world = self.world
        if depth and self.chance(0.45):
            other = self.pick(world.objects)
            form, rivals = self.pick(["nearest", "nearest", "farthest"]), rivals & ~(1 << other)
            sign = -1 if form == "nearest" else 1
            best = _best({n: sign * math.log(world.distance(n, other) + 0.02) for n in members(rivals)})
            require(winner in (-1, best))
            anchor = self.refer(other, 0)
            word = Meaning(form, {}, Sense(1 << best, anchor=anchor.sense))
            form = "nearest to" if form == "nearest" else "farthest from"
            return Meaning(form, {"extreme": word, "other": anchor}, word.sense)
        form = self.pick(["largest", "smallest", "largest", "smallest", *EXTREMES])
        name, sign = EXTREMES[form]
        best = _best({n: sign * MEASURES[name](world, n) for n in members(rivals)})
        require(winner in (-1, best))
        word = Meaning(form, {}, Sense(1 << best), tells=(name, "side") if name in "xy" else (name,))
        return word if adjective else Meaning("extreme", {"extreme": word}, word.sense)


def _best(scores: dict[int, float]) -> int:
    require(len(scores) > 1)
    first, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    require(scores[first] - scores[second] > LEAD)
    return first
