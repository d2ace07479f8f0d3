"""GQA-style questions about any scene graph, in all five structural types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from savqa.data.english import plural
from savqa.data.made_up.references import Condition, Describer, Knowledge, Unaskable, is_plural, key, require
from savqa.data.scene import SceneGraph

OPPOSITE = {
    "left": "right",
    "right": "left",
    "top": "bottom",
    "bottom": "top",
    "indoors": "outdoors",
    "outdoors": "indoors",
}
TRIES = 6  # at one template, before another is drawn


@dataclass(frozen=True)
class MadeQuestion:
    text: str
    answer: str
    structural: str


def _yes(truth: object) -> str:
    return "yes" if truth else "no"


def _subject(d: Describer, n: int, *used: int, bare: bool = False) -> dict[str, str]:
    be = d.be(n)
    return {"subject": d.refer(n, used=used, bare=bare), "be": be, "do": "does" if be == "is" else "do"}


def _category(d: Describer, n: int, category: str) -> dict[str, str]:
    """Slots for asking after object `n` by its category, which need not give its number away."""
    many = is_plural(d.names[n]) and d.chance(0.6)
    slots = {"category": plural(category) if many else category, "be": "are" if many else "is"}
    return slots | {"kind": d.word("kind"), "here": d.word("here"), "that": d.word("that", be=slots["be"])}


def _only_name(d: Describer, n: int, objects: set[int] | frozenset[int]) -> str:
    require(all(d.names[m] == d.names[n] for m in objects))
    return d.names[n]


def name_by_category(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.categories(n)])
    category = d.pick(d.categories(n))
    members, slots = d.called(category), _category(d, n, category)
    alone = len({d.names[m] for m in members}) == 1
    require(not alone or d.chance(0.35))  # Such a question teaches little.
    if alone and d.chance(0.2):
        return MadeQuestion(d.word("name alone", **slots), d.names[n], "query")
    condition = d.condition(n, members - {n}, d.depth, [n])
    answer = _only_name(d, n, members & condition.objects)
    if not alone and d.chance(0.08):
        first, second = d.rng.sample([answer, d.pick([d.names[m] for m in sorted(members) if d.names[m] != answer])], 2)
        return MadeQuestion(
            d.word("which", condition=condition.text, first=first, second=second, **slots), answer, "choose"
        )
    wording = "who" if category == "person" else "name of a category"
    return MadeQuestion(d.word(wording, condition=condition.text, **slots), answer, "query")


def name_by_condition(d: Describer) -> MadeQuestion:
    n = d.pick(d.objects)
    condition = d.relation(n, d.depth) if d.chance(0.8) else d.attribute(d.pick(d.attributes[n]))
    return MadeQuestion(d.word("name", be="is", condition=condition.text), _only_name(d, n, condition.objects), "query")


def name_of_target(d: Describer) -> MadeQuestion:
    n = d.pick(d.objects)
    predicate = d.pick(list(d.targets[n]))
    targets = set(d.targets[n][predicate])
    target = d.pick(sorted(targets))
    slots = _subject(d, n, *targets) | {"predicate": d.vary(predicate)}
    require(key(d.names[target]) != key(d.names[n]))
    if d.categories(target) and d.chance(0.5):
        category = d.pick(d.categories(target))
        text = d.word("target of a category", category=category, kind=d.word("kind"), **slots)
        return MadeQuestion(text, _only_name(d, target, targets & d.called(category)), "query")
    wording = "where" if key(predicate) in ("in", "on", "at") and "place" in d.categories(target) else "target"
    return MadeQuestion(d.word(wording, **slots), _only_name(d, target, targets), "query")


def query_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick([own for own in d.attributes[n] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    require(len(d.of_kind(n, kind)) == 1)
    wording = kind if kind in ("material", "size") and d.chance(0.6) else "attribute"
    return MadeQuestion(d.word(wording, kind=kind, **_subject(d, n, bare=True)), attribute, "query")


def choose_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick(d.attributes[n])
    first, second = d.rng.sample([attribute, d.lacks(n, attribute)], 2)
    return MadeQuestion(
        d.word("choose attribute", first=first, second=second, **_subject(d, n, bare=True)), attribute, "choose"
    )


def _claim(d: Describer, n: int, true: bool) -> str:
    attribute = d.pick(d.attributes[n])
    return attribute if true else d.lacks(n, attribute)


def verify_attribute(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.5)
    condition = d.attribute(_claim(d, n, true)).text
    return MadeQuestion(
        d.word("verify attribute", condition=condition, **_subject(d, n, bare=True)), _yes(true), "verify"
    )


def two_attributes(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if len(d.attributes[n]) > 1]), d.chance(0.5)
    first, second = d.rng.sample(d.attributes[n], 2)
    both = " and ".join(map(d.vary, d.rng.sample([first, second if true else d.lacks(n, second)], 2)))
    return MadeQuestion(d.word("verify attribute", condition=both, **_subject(d, n, bare=True)), _yes(true), "logical")


def two_objects(d: Describer) -> MadeQuestion:
    a, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.5)
    attribute = d.pick(d.attributes[a])
    b = d.pick([n for n in d.objects if n != a and d.attributes[n] and (n in d.having(attribute)) == true])
    a, b = d.rng.sample([a, b], 2)
    slots = {"subject": d.refer(a, 1, [b], bare=True), "other": d.refer(b, 1, [a], bare=True)}
    return MadeQuestion(d.word("both", condition=d.attribute(attribute).text, **slots), _yes(true), "logical")


def position(d: Describer) -> MadeQuestion:
    n, axis = d.pick(d.objects), int(d.chance(0.3))
    side, slots, draw = d.side(n, axis), _subject(d, n, bare=True), d.rng.random()
    if draw < 0.35 and not axis:
        return MadeQuestion(d.word("side", **slots), side, "query")
    first, second = d.rng.sample([side, OPPOSITE[side]], 2)
    if draw < 0.6:
        return MadeQuestion(d.word("choose", first=d.word(first), second=d.word(second), **slots), side, "choose")
    return MadeQuestion(d.word("verify", condition=d.word(first), **slots), _yes(first == side), "verify")


def choose_side(d: Describer) -> MadeQuestion:
    n, (first, second) = d.pick(d.objects), d.rng.sample(["left", "right"], 2)
    side = d.pick([first, second])
    other = d.pick(d.targets[n].get(f"to the {side} of", []))
    text = d.word("choose side", first=first, second=second, other=d.refer(other, 1, [n]), **_subject(d, n, other))
    return MadeQuestion(text, side, "choose")


def _false_relation(d: Describer, n: int) -> Condition:
    """A relation that holds of something else, or the wrong way round."""
    predicate = d.pick(list(d.targets[n]))
    if d.chance(0.5):
        target = d.pick([m for m in d.objects if m != n and d.subjects[m].get(predicate)])
        return d.related(predicate, target, d.depth, [n])
    predicate = d.pick(list(d.subjects[n]))
    return d.related(predicate, d.pick(d.subjects[n][predicate]), d.depth, [n])


def verify_relation(d: Describer) -> MadeQuestion:
    n, true = d.pick(d.objects), d.chance(0.45)
    if d.chance(0.4):  # "a hat", which need not be in the image at all
        predicate = d.pick(list(d.targets[n]))
        name = d.names[d.pick(d.targets[n][predicate])]
        name = name if true else _decoy(d, name)
        condition, true = f"{d.vary(predicate)} {_a(name)}", bool(d.called(name) & {*d.targets[n][predicate]})
    else:
        found = d.relation(n, d.depth) if true else _false_relation(d, n)
        condition, true = found.text, n in found.objects
    return MadeQuestion(d.word("verify", condition=condition, **_subject(d, n)), _yes(true), "verify")


def _decoy(d: Describer, name: str) -> str:
    return d.pick(d.knowledge.near.get(name) or d.knowledge.names if d.chance(0.6) else d.knowledge.names)


def _a(name: str) -> str:
    return name if is_plural(name) else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def exists(d: Describer) -> MadeQuestion:
    n, true, draw = d.pick(d.objects), d.chance(0.5), d.rng.random()
    name, condition = d.names[n], None
    if draw < 0.4 and d.depth:
        condition = d.relation(n, d.depth) if true or d.chance(0.4) else _false_relation(d, n)
    elif draw < 0.6:
        condition = d.attribute(_claim(d, n, true or d.chance(0.3)))
    elif draw < 0.7:
        attribute = _claim(d, n, not true)
        condition = Condition(d.word("not", attribute=attribute), frozenset(d.objects) - d.having(attribute))
    if not true and (not condition or n in condition.objects):
        name = _decoy(d, name)
    found = d.called(name) & condition.objects if condition else d.called(name)
    one, many = d.vary(name), plural(d.vary(name))
    if condition:
        one, many = d.qualify(one, "is", condition), d.qualify(many, "are", condition)
    text = d.word("exists", one=one if is_plural(name) else _a(one), many=many, rest=d.word("here") * d.chance(0.4))
    return MadeQuestion(text, _yes(found), "verify")


def exist_two(d: Describer) -> MadeQuestion:
    n, either, true = d.pick(d.objects), d.chance(0.65), d.chance(0.5)
    own, attribute = d.names[n], None
    if either and d.attributes[n] and d.chance(0.4):
        attribute = _claim(d, n, true)
    first = own if true or attribute or not either else _decoy(d, own)
    names = d.rng.sample([first, d.names[d.pick(d.objects)] if true and not either else _decoy(d, own)], 2)
    require(key(names[0]) != key(names[1]))
    found = [d.called(name) & d.having(attribute) if attribute else d.called(name) for name in names]
    before = bool(attribute) and d.chance(0.6)
    first, rest = f"{attribute} {names[0]}" if before else names[0], d.word("here") * d.chance(0.5)
    if attribute and not before:
        rest = f"{d.word('that', be='are')} {attribute}"
    slots = {"one": _a(first), "many": plural(first), "another": _a(names[1]), "others": plural(names[1]), "rest": rest}
    return MadeQuestion(
        d.word("either" if either else "and", **slots), _yes(any(found) if either else all(found)), "logical"
    )


def compare_attribute(d: Describer) -> MadeQuestion:
    a, same = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.55)
    attribute = d.pick([own for own in d.attributes[a] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    b = d.pick(
        [
            n
            for n in d.objects
            if n != a and d.of_kind(n, kind) and bool({*d.of_kind(n, kind)} & {*d.of_kind(a, kind)}) == same
        ]
    )
    slots = _subject(d, a, b, bare=True) | {"other": d.refer(b, 0, [a], bare=True), "kind": kind}
    if same and len({*d.attributes[a]} & {*d.attributes[b]}) == 1 and d.chance(0.25):
        return MadeQuestion(d.word("common", **slots), kind, "compare")
    wording = "alike material" if kind == "material" else d.pick(["alike", "alike", "unlike"])
    return MadeQuestion(d.word(wording, **slots), _yes(same == (wording != "unlike")), "compare")


def compare_types(d: Describer) -> MadeQuestion:
    category = d.pick(d.categories(d.pick(d.objects)))
    members, wording = d.called(category), d.pick(["one type", "many types"])
    require(len(members) > 1)
    alike = len({key(d.names[n]) for n in members}) == 1
    require(alike or d.chance(0.4))
    return MadeQuestion(d.word(wording, category=plural(category)), _yes(alike == (wording == "one type")), "compare")


def context(d: Describer) -> MadeQuestion:
    word, true = d.pick([word for word in d.context if word in OPPOSITE]), d.chance(0.5)
    return MadeQuestion(d.word("context", condition=word if true else OPPOSITE[word]), _yes(true), "verify")


Template = Callable[[Describer], MadeQuestion]
TEMPLATES: Mapping[Template, float] = {  # and how often each is drawn
    name_by_category: 30,
    name_by_condition: 6,
    name_of_target: 8,
    query_attribute: 6,
    choose_attribute: 4,
    verify_attribute: 6,
    two_attributes: 4,
    two_objects: 2,
    position: 6,
    choose_side: 3,
    verify_relation: 7,
    exists: 8,
    exist_two: 6,
    compare_attribute: 4,
    compare_types: 1,
    context: 2,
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
            for _ in range(TRIES if len(made) < count else 0):
                try:
                    question = template(describer)
                except Unaskable:
                    continue
                text = " ".join(question.text.split()).replace(" ?", "?")
                made[text] = MadeQuestion(text[0].upper() + text[1:], question.answer, question.structural)
                break
        return list(made.values())
