"""Questions on which objects there are, and how they relate."""

from savqa.data.english import plural
from savqa.questions.references import (
    Condition,
    Describer,
    MadeQuestion,
    decoy,
    is_plural,
    key,
    require,
    subject_slots,
    with_article,
    yes_or_no,
)

DEPTHS = {"in front of": "front", "behind": "behind"}  # GQA's answer for each


def _category(d: Describer, n: int, category: str) -> dict[str, str]:
    """Slots for asking about object `n` by its category. Several things are sometimes asked about as one."""
    many = is_plural(d.names[n]) and d.chance(0.6)
    slots = {"category": plural(category) if many else category, "be": "are" if many else "is"}
    return slots | {"kind": d.word("kind"), "here": d.word("here"), "that": d.word("that", be=slots["be"])}


def _only_name(d: Describer, n: int, objects: set[int] | frozenset[int]) -> str:
    """The name of object `n`, provided that all `objects` have it."""
    require(all(d.names[m] == d.names[n] for m in objects))
    return d.names[n]


def name_by_category(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.categories(n)])
    category = d.pick(d.categories(n))
    members, slots = d.called(category), _category(d, n, category)
    alone = len({d.names[m] for m in members}) == 1
    require(not alone or d.chance(0.35))  # With one candidate, the question is too easy to ask often.
    if alone and d.chance(0.2):
        return MadeQuestion(d.word("name alone", **slots), d.names[n], "query")
    condition = d.condition(n, members - {n}, d.depth, [n])
    answer = _only_name(d, n, members & condition.objects)
    if not alone and d.chance(0.08):
        first, second = d.rng.sample([answer, d.pick([d.names[m] for m in sorted(members) if d.names[m] != answer])], 2)
        text = d.word("which", condition=condition.text, first=first, second=second, **slots)
        return MadeQuestion(text, answer, "choose")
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
    slots = subject_slots(d, n, *targets) | {"predicate": d.vary(predicate)}
    require(key(d.names[target]) != key(d.names[n]))
    if d.categories(target) and d.chance(0.5):
        category = d.pick(d.categories(target))
        text = d.word("target of a category", category=category, kind=d.word("kind"), **slots)
        return MadeQuestion(text, _only_name(d, target, targets & d.called(category)), "query")
    wording = "where" if key(predicate) in ("in", "on", "at") and "place" in d.categories(target) else "target"
    return MadeQuestion(d.word(wording, **slots), _only_name(d, target, targets), "query")


def choose_name(d: Describer) -> MadeQuestion:
    n = d.pick([n for n in d.objects if d.categories(n)])
    name, other = d.names[n], decoy(d, d.names[n])
    require(not d.called(other))
    first, second = d.rng.sample([with_article(name), with_article(other)], 2)
    if d.chance(0.5):
        true = d.chance(0.5)
        if d.chance(0.4):
            text = d.word("is it", condition=with_article(name if true else other))
            return MadeQuestion(text, yes_or_no(true), "verify")
        return MadeQuestion(d.word("choose name", first=first, second=second), name, "choose")
    predicate = d.pick(list(d.subjects[n]))
    slots = subject_slots(d, d.pick(d.subjects[n][predicate]), n) | {"predicate": predicate}
    return MadeQuestion(d.word("choose target", first=first, second=second, **slots), name, "choose")


def choose_side(d: Describer) -> MadeQuestion:
    n, (first, second) = d.pick(d.objects), d.rng.sample(["left", "right"], 2)
    side = d.pick([first, second])
    other = d.pick(d.targets[n].get(f"to the {side} of", []))
    text = d.word("choose side", first=first, second=second, other=d.refer(other, 1, [n]), **subject_slots(d, n, other))
    return MadeQuestion(text, side, "choose")


def choose_depth(d: Describer) -> MadeQuestion:
    predicate, (first, second) = d.pick(list(DEPTHS)), d.rng.sample(list(DEPTHS), 2)
    n = d.pick([n for n in d.objects if predicate in d.targets[n]])
    other = d.pick(d.targets[n][predicate])
    text = d.word("choose", first=first, second=f"{second} {d.refer(other, 1, [n])}", **subject_slots(d, n, other))
    return MadeQuestion(text, DEPTHS[predicate], "choose")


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
    if d.chance(0.4):  # The other object is "a hat", not "the hat", so it need not be in the image.
        predicate = d.pick(list(d.targets[n]))
        name = d.names[d.pick(d.targets[n][predicate])]
        name = name if true else decoy(d, name)
        condition, true = f"{d.vary(predicate)} {with_article(name)}", bool(d.called(name) & {*d.targets[n][predicate]})
    else:
        found = d.relation(n, d.depth) if true else _false_relation(d, n)
        condition, true = found.text, n in found.objects
    return MadeQuestion(d.word("verify", condition=condition, **subject_slots(d, n)), yes_or_no(true), "verify")


def _here(d: Describer, chance: float) -> str:
    words = d.word("here")
    return words if d.chance(chance) else ""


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
        name = decoy(d, name)
    found = d.called(name) & condition.objects if condition else d.called(name)
    one, many = d.vary(name), plural(d.vary(name))
    if condition:
        one, many = d.qualify(one, "is", condition), d.qualify(many, "are", condition)
    text = d.word("exists", one=one if is_plural(name) else with_article(one), many=many, rest=_here(d, 0.4))
    return MadeQuestion(text, yes_or_no(found), "verify")


def exist_two(d: Describer) -> MadeQuestion:
    n, either, true = d.pick(d.objects), d.chance(0.7), d.chance(0.5)
    own, condition = d.names[n], None
    if either and d.attributes[n] and d.chance(0.7):
        condition = d.attribute(d.claim(n, true)) if d.chance(0.7) else d.negation(d.claim(n, not true))
    first = own if true or condition or not either else decoy(d, own)
    names = d.rng.sample([first, d.names[d.pick(d.objects)] if true and not either else decoy(d, own)], 2)
    require(key(names[0]) != key(names[1]))
    found = [d.called(name) & condition.objects if condition else d.called(name) for name in names]
    first, rest = names[0], _here(d, 0.5)
    if condition and condition.adjective and d.chance(0.6):
        first = f"{condition.text} {first}"
    elif condition:
        rest = f"{d.word('that', be='are')} {condition.text}"
    slots = {
        "one": with_article(first),
        "many": plural(first),
        "another": with_article(names[1]),
        "others": plural(names[1]),
        "rest": rest,
    }
    text = d.word("either" if either else "and", **slots)
    return MadeQuestion(text, yes_or_no(any(found) if either else all(found)), "logical")
