"""Questions on an object's attributes and place, and on the scene's."""

from savqa.questions.references import Describer, MadeQuestion, require, subject_slots, yes_or_no

OPPOSITE = {
    "left": "right",
    "right": "left",
    "top": "bottom",
    "bottom": "top",
    "indoors": "outdoors",
    "outdoors": "indoors",
}


def query_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick([own for own in d.attributes[n] if own in d.knowledge.kinds])
    kind = d.knowledge.kinds[attribute]
    require(len(d.of_kind(n, kind)) == 1)
    wording = kind if kind == "weather" or (kind in ("material", "size") and d.chance(0.6)) else "attribute"
    return MadeQuestion(d.word(wording, kind=kind, **subject_slots(d, n, secret=[attribute])), attribute, "query")


def choose_attribute(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.attributes[n]])
    attribute = d.pick(d.attributes[n])
    first, second = d.rng.sample([attribute, d.lacks(n, attribute)], 2)
    text = d.word("choose attribute", first=first, second=second, **subject_slots(d, n, secret=[first, second]))
    return MadeQuestion(text, attribute, "choose")


def verify_attribute(d: Describer) -> MadeQuestion:
    n, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.5)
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
    text = d.word(
        "verify attribute", condition=" and ".join(map(d.vary, claimed)), **subject_slots(d, n, secret=claimed)
    )
    return MadeQuestion(text, yes_or_no(true), "logical")


def two_objects(d: Describer) -> MadeQuestion:
    a, true = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.55)
    attribute = d.pick(d.attributes[a])
    having = d.having(attribute)
    a, b = d.rng.sample([a, d.pick([n for n in d.objects if n != a and d.attributes[n] and (n in having) == true])], 2)
    slots = {"subject": d.refer(a, 1, [b], [attribute]), "other": d.refer(b, 1, [a], [attribute])}
    return MadeQuestion(d.word("both", condition=d.attribute(attribute).text, **slots), yes_or_no(true), "logical")


def position(d: Describer) -> MadeQuestion:
    n, axis = d.pick(d.objects), int(d.chance(0.3))
    side, slots, draw = d.side(n, axis), subject_slots(d, n, secret=["side"]), d.rng.random()
    if draw < 0.4 and not axis:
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
    suggested = ["indoors" if lean > 0 else "outdoors"] * (abs(lean) > 0.5)
    word = d.pick([word for word in d.context if word in OPPOSITE] or suggested)
    first, second = d.rng.sample([word, OPPOSITE[word]], 2)
    if d.chance(0.25):
        return MadeQuestion(d.word("choose setting", first=first, second=second), word, "choose")
    return MadeQuestion(d.word("setting", condition=first), yes_or_no(first == word), "verify")
