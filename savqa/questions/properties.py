"""Questions on the attributes and places of objects and of the scene, and questions that compare objects."""

from savqa.data.english import plural
from savqa.questions.references import Describer, MadeQuestion, X, Y, key, require, subject_slots, yes_or_no
from savqa.questions.wordings import COMPARED

PAIRS = [("left", "right"), ("top", "bottom"), ("indoors", "outdoors")]
OPPOSITE = dict(PAIRS) | {second: first for first, second in PAIRS}


def query_attribute(d: Describer) -> MadeQuestion:
    n = d.pick(d.described)
    attribute = d.pick([own for own in d.attributes[n] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    require(len(d.of_kind(n, kind)) == 1)
    wording = kind if kind == "weather" or (kind in ("material", "size") and d.chance(0.6)) else "attribute"
    return MadeQuestion(d.word(wording, kind=kind, **subject_slots(d, n, secret=[attribute])), attribute, "query")


def choose_attribute(d: Describer) -> MadeQuestion:
    n = d.pick(d.described)
    attribute = d.pick(d.attributes[n])
    first, second = d.rng.sample([attribute, d.lacks(n, attribute)], 2)
    text = d.word("choose attribute", first=first, second=second, **subject_slots(d, n, secret=[first, second]))
    return MadeQuestion(text, attribute, "choose")


def verify_attribute(d: Describer) -> MadeQuestion:
    n, true = d.pick(d.described), d.chance(0.5)
    attribute = d.claim(n, true)
    kind, slots = d.knowledge.kinds.get(attribute, ""), subject_slots(d, n, secret=[attribute])
    if kind == "weather" and d.chance(0.5):
        text = d.word("verify weather", condition=attribute)
    elif kind in ("color", "size", "shape") and d.chance(0.15):
        text = d.word("verify kind", attribute=attribute, kind=kind, **slots)
    else:
        text = d.word("verify attribute", condition=d.attribute(attribute).text, **slots)
    return MadeQuestion(text, yes_or_no(true), "verify")


def two_attributes(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if len(d.attributes[n]) > 1]), d.chance(0.5)
    first, second = d.rng.sample(d.attributes[n], 2)
    claimed = d.rng.sample([first, second if true else d.lacks(n, second)], 2)
    condition = " and ".join(map(d.vary, claimed))
    text = d.word("verify attribute", condition=condition, **subject_slots(d, n, secret=claimed))
    return MadeQuestion(text, yes_or_no(true), "logical")


def two_objects(d: Describer) -> MadeQuestion:
    a, true = d.pick(d.described), d.chance(0.55)
    attribute = d.pick(d.attributes[a])
    having = d.having(attribute)
    a, b = d.rng.sample([a, d.pick([n for n in d.objects if n != a and d.attributes[n] and (n in having) == true])], 2)
    slots = {"subject": d.refer(a, 1, [b], [attribute]), "other": d.refer(b, 1, [a], [attribute])}
    return MadeQuestion(d.word("both", condition=d.attribute(attribute).text, **slots), yes_or_no(true), "logical")


def position(d: Describer) -> MadeQuestion:
    n, axis = d.pick(d.objects), Y if d.chance(0.3) else X
    side, slots, draw = d.side(n, axis), subject_slots(d, n, secret=["side"]), d.rng.random()
    if draw < 0.4 and axis == X:
        return MadeQuestion(d.word("side", **slots), side, "query")
    first, second = d.rng.sample([side, OPPOSITE[side]], 2)
    if draw < 0.5:
        return MadeQuestion(d.word("part", first=first, second=second, **slots), side, "choose")
    if draw < 0.65:
        return MadeQuestion(d.word("choose", first=d.word(first), second=d.word(second), **slots), side, "choose")
    return MadeQuestion(d.word("verify", condition=d.word(first), **slots), yes_or_no(first == side), "verify")


def setting(d: Describer) -> MadeQuestion:
    """Few graphs state their location. For the others, their objects suggest one."""
    lean = sum(d.leaning("indoors", d.objects).values())
    stated = [word for word in d.context if word in OPPOSITE]
    require(stated or abs(lean) > 0.5)
    word = d.pick(stated or ["indoors" if lean > 0 else "outdoors"])
    first, second = d.rng.sample([word, OPPOSITE[word]], 2)
    if d.chance(0.25):
        return MadeQuestion(d.word("choose setting", first=first, second=second), word, "choose")
    return MadeQuestion(d.word("setting", condition=first), yes_or_no(first == word), "verify")


def compare_attribute(d: Describer) -> MadeQuestion:
    a, same = d.pick(d.described), d.chance(0.6)
    attribute = d.pick([own for own in d.attributes[a] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    others = [n for n in d.objects if n != a and d.of_kind(n, kind)]
    b = d.pick([n for n in others if bool({*d.of_kind(n, kind)} & {*d.of_kind(a, kind)}) == same])
    slots = subject_slots(d, a, b, secret=[attribute]) | {"other": d.refer(b, 0, [a], [attribute]), "kind": kind}
    if same and len({*d.attributes[a]} & {*d.attributes[b]}) == 1 and d.chance(0.2 if kind == "color" else 0.5):
        return MadeQuestion(d.word("common", **slots), kind, "compare")
    wording = "alike material" if kind == "material" and d.chance(0.7) else d.pick(["alike", "alike", "unlike"])
    return MadeQuestion(d.word(wording, **slots), yes_or_no(same == (wording != "unlike")), "compare")


def compare_types(d: Describer) -> MadeQuestion:
    categories = sorted({category for n in d.objects for category in d.categories(n)})
    require("animal" in categories or d.chance(0.05))  # GQA asks this of little but animals.
    category = "animal" if "animal" in categories else d.pick(categories)
    members, wording = d.called(category), d.pick(["one type", "many types"])
    require(len(members) > 1)
    alike = len({key(d.names[n]) for n in members}) == 1
    text = d.word(wording, category=plural(category))
    return MadeQuestion(text, yes_or_no(alike == (wording == "one type")), "compare")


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
    return MadeQuestion(d.word(wording), yes_or_no(alike == (wording == "one gender")), "compare")
