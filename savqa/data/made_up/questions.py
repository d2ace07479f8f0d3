"""GQA-style questions about any scene graph, in all five structural types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from savqa.data.english import plural
from savqa.data.made_up.references import Condition, Describer, Knowledge, Unaskable, is_plural, key, require
from savqa.data.made_up.wordings import COMPARED
from savqa.data.scene import SceneGraph

OPPOSITE = {
    "left": "right",
    "right": "left",
    "top": "bottom",
    "bottom": "top",
    "indoors": "outdoors",
    "outdoors": "indoors",
}
DEPTHS = {"in front of": "front", "behind": "behind"}  # GQA's answer for each
LONGEST = 20  # words; GQA has few longer questions
TRIES = 6  # at one template, before another is drawn


@dataclass(frozen=True)
class MadeQuestion:
    text: str
    answer: str
    structural: str


def _yes(truth: object) -> str:
    return "yes" if truth else "no"


def _subject(d: Describer, n: int, *used: int, secret: Sequence[str] = ()) -> dict[str, str]:
    be = d.be(n)
    return {"subject": d.refer(n, used=used, secret=secret), "be": be, "do": "does" if be == "is" else "do"}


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


def choose_name(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.categories(n)])
    name, other = d.names[n], _decoy(d, d.names[n])
    require(not d.called(other))
    first, second = d.rng.sample([_a(name), _a(other)], 2)
    if d.chance(0.5):
        true = d.chance(0.5)
        if d.chance(0.4):
            return MadeQuestion(d.word("is it", condition=_a(name if true else other)), _yes(true), "verify")
        return MadeQuestion(d.word("choose name", first=first, second=second), name, "choose")
    predicate = d.pick(list(d.subjects[n]))
    slots = _subject(d, d.pick(d.subjects[n][predicate]), n) | {"predicate": predicate}
    return MadeQuestion(d.word("choose target", first=first, second=second, **slots), name, "choose")


def query_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick([own for own in d.attributes[n] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    require(len(d.of_kind(n, kind)) == 1)
    wording = kind if kind == "weather" or (kind in ("material", "size") and d.chance(0.6)) else "attribute"
    return MadeQuestion(d.word(wording, kind=kind, **_subject(d, n, secret=[attribute])), attribute, "query")


def choose_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick(d.attributes[n])
    first, second = d.rng.sample([attribute, d.lacks(n, attribute)], 2)
    text = d.word("choose attribute", first=first, second=second, **_subject(d, n, secret=[first, second]))
    return MadeQuestion(text, attribute, "choose")


def verify_attribute(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.5)
    attribute = d.claim(n, true)
    kind, slots = d.knowledge.kinds.get(attribute, ""), _subject(d, n, secret=[attribute])
    if kind == "weather" and d.chance(0.5):
        text = d.word("verify weather", condition=attribute)
    elif kind in ("color", "size", "shape") and d.chance(0.15):
        text = d.word("verify kind", attribute=attribute, kind=kind, **slots)
    else:
        text = d.word("verify attribute", condition=d.attribute(attribute).text, **slots)
    return MadeQuestion(text, _yes(true), "verify")


def two_attributes(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if len(d.attributes[n]) > 1]), d.chance(0.5)
    first, second = d.rng.sample(d.attributes[n], 2)
    claimed = d.rng.sample([first, second if true else d.lacks(n, second)], 2)
    text = d.word("verify attribute", condition=" and ".join(map(d.vary, claimed)), **_subject(d, n, secret=claimed))
    return MadeQuestion(text, _yes(true), "logical")


def two_objects(d: Describer) -> MadeQuestion:
    a, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.55)
    attribute = d.pick(d.attributes[a])
    having = d.having(attribute)
    a, b = d.rng.sample([a, d.pick([n for n in d.objects if n != a and d.attributes[n] and (n in having) == true])], 2)
    slots = {"subject": d.refer(a, 1, [b], [attribute]), "other": d.refer(b, 1, [a], [attribute])}
    return MadeQuestion(d.word("both", condition=d.attribute(attribute).text, **slots), _yes(true), "logical")


def position(d: Describer) -> MadeQuestion:
    n, axis = d.pick(d.objects), int(d.chance(0.3))
    side, slots, draw = d.side(n, axis), _subject(d, n, secret=["side"]), d.rng.random()
    if draw < 0.4 and not axis:
        return MadeQuestion(d.word("side", **slots), side, "query")
    first, second = d.rng.sample([side, OPPOSITE[side]], 2)
    if draw < 0.5:
        return MadeQuestion(d.word("part", first=first, second=second, **slots), side, "choose")
    if draw < 0.65:
        return MadeQuestion(d.word("choose", first=d.word(first), second=d.word(second), **slots), side, "choose")
    return MadeQuestion(d.word("verify", condition=d.word(first), **slots), _yes(first == side), "verify")


def choose_depth(d: Describer) -> MadeQuestion:
    predicate, (first, second) = d.pick(list(DEPTHS)), d.rng.sample(list(DEPTHS), 2)
    n = d.pick([n for n in d.objects if predicate in d.targets[n]])
    other = d.pick(d.targets[n][predicate])
    text = d.word("choose", first=first, second=f"{second} {d.refer(other, 1, [n])}", **_subject(d, n, other))
    return MadeQuestion(text, DEPTHS[predicate], "choose")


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
        condition = d.attribute(d.claim(n, true or d.chance(0.3)))
    elif draw < 0.8:
        condition = d.negation(d.claim(n, not true))
    if not true and (not condition or n in condition.objects):
        name = _decoy(d, name)
    found = d.called(name) & condition.objects if condition else d.called(name)
    one, many = d.vary(name), plural(d.vary(name))
    if condition:
        one, many = d.qualify(one, "is", condition), d.qualify(many, "are", condition)
    text = d.word("exists", one=one if is_plural(name) else _a(one), many=many, rest=d.word("here") * d.chance(0.4))
    return MadeQuestion(text, _yes(found), "verify")


def exist_two(d: Describer) -> MadeQuestion:
    n, either, true = d.pick(d.objects), d.chance(0.7), d.chance(0.5)
    own, condition = d.names[n], None
    if either and d.attributes[n] and d.chance(0.7):
        condition = d.attribute(d.claim(n, true)) if d.chance(0.7) else d.negation(d.claim(n, not true))
    first = own if true or condition or not either else _decoy(d, own)
    names = d.rng.sample([first, d.names[d.pick(d.objects)] if true and not either else _decoy(d, own)], 2)
    require(key(names[0]) != key(names[1]))
    found = [d.called(name) & condition.objects if condition else d.called(name) for name in names]
    first, rest = names[0], d.word("here") * d.chance(0.5)
    if condition and condition.adjective and d.chance(0.6):
        first = f"{condition.text} {first}"
    elif condition:
        rest = f"{d.word('that', be='are')} {condition.text}"
    slots = {"one": _a(first), "many": plural(first), "another": _a(names[1]), "others": plural(names[1]), "rest": rest}
    text = d.word("either" if either else "and", **slots)
    return MadeQuestion(text, _yes(any(found) if either else all(found)), "logical")


def compare_attribute(d: Describer) -> MadeQuestion:
    a, same = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.6)
    attribute = d.pick([own for own in d.attributes[a] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    others = [n for n in d.objects if n != a and d.of_kind(n, kind)]
    b = d.pick([n for n in others if bool({*d.of_kind(n, kind)} & {*d.of_kind(a, kind)}) == same])
    slots = _subject(d, a, b, secret=[attribute]) | {"other": d.refer(b, 0, [a], [attribute]), "kind": kind}
    if same and len({*d.attributes[a]} & {*d.attributes[b]}) == 1 and d.chance(0.2 if kind == "color" else 0.5):
        return MadeQuestion(d.word("common", **slots), kind, "compare")
    wording = "alike material" if kind == "material" and d.chance(0.7) else d.pick(["alike", "alike", "unlike"])
    return MadeQuestion(d.word(wording, **slots), _yes(same == (wording != "unlike")), "compare")


def compare_types(d: Describer) -> MadeQuestion:
    categories = sorted({category for n in d.objects for category in d.categories(n)})
    category = "animal" if "animal" in categories else d.pick(categories * d.chance(0.05))  # GQA compares animals.
    members, wording = d.called(category), d.pick(["one type", "many types"])
    require(len(members) > 1)
    alike = len({key(d.names[n]) for n in members}) == 1
    return MadeQuestion(d.word(wording, category=plural(category)), _yes(alike == (wording == "one type")), "compare")


def compare_names(d: Describer) -> MadeQuestion:
    scale = d.pick(list(COMPARED))
    category, more, less = COMPARED[scale]
    leaning = d.leaning(scale, d.called(category))
    high, low = (d.names[d.pick([n for n in leaning if (leaning[n] > 0) == sign])] for sign in (True, False))
    (subject, other), (word, answer) = d.rng.sample([high, low], 2), d.pick([(more, high), (less, low)])
    text = d.word("more", more=word, subject=f"the {d.vary(subject)}", other=f"the {d.vary(other)}")
    return MadeQuestion(text, answer, "compare")


def compare_genders(d: Describer) -> MadeQuestion:
    leaning, wording = d.leaning("female", d.called("person")), d.pick(["one gender", "many genders"])
    require(len(leaning) > 1)
    alike = len({value > 0 for value in leaning.values()}) == 1
    return MadeQuestion(d.word(wording), _yes(alike == (wording == "one gender")), "compare")


def setting(d: Describer) -> MadeQuestion:
    """Few graphs state their location. For the others, their objects suggest one."""
    lean = sum(d.leaning("indoors", d.objects).values())
    suggested = ["indoors" if lean > 0 else "outdoors"] * (abs(lean) > 0.5)
    word = d.pick([word for word in d.context if word in OPPOSITE] or suggested)
    first, second = d.rng.sample([word, OPPOSITE[word]], 2)
    if d.chance(0.25):
        return MadeQuestion(d.word("choose setting", first=first, second=second), word, "choose")
    return MadeQuestion(d.word("setting", condition=first), _yes(first == word), "verify")


Template = Callable[[Describer], MadeQuestion]
TEMPLATES: Mapping[Template, float] = {  # and how often each is tried; the last few fit few graphs
    name_by_category: 16,
    name_by_condition: 5,
    name_of_target: 14,
    choose_name: 3,
    query_attribute: 7,
    choose_attribute: 2,
    verify_attribute: 5,
    two_attributes: 3,
    two_objects: 3,
    position: 10,
    choose_side: 3,
    choose_depth: 2,
    verify_relation: 7,
    exists: 10,
    exist_two: 7,
    compare_attribute: 7,
    compare_types: 10,
    compare_names: 8,
    compare_genders: 4,
    setting: 4,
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
                    require(question.text.count(" ") < LONGEST)
                except Unaskable:
                    continue
                text = " ".join(question.text.split()).replace(" ?", "?")
                if self.rng.random() < 0.25:
                    text = text.replace(" is not ", " isn't ").replace("What is ", "What's ")
                made[text] = MadeQuestion(text[0].upper() + text[1:], question.answer, question.structural)
                break
        return list(made.values())
