"""Claims about a graph, for yes-or-no questions. Each aims at being `true`, and says whether it is."""

import operator
from collections.abc import Callable

from savqa.data.english import NUMERALS
from savqa.questions.meanings import Meaning, Sense, is_plural, key, members, require
from savqa.questions.references import DENIALS, Describer
from savqa.questions.taxonomy import VERBS

Claim = Callable[[Describer, bool], Meaning]
COUNTS = {"exactly": operator.eq, "more than": operator.gt, "fewer than": operator.lt}
COUNTS |= {"at least": operator.ge, "at most": operator.le}
BALANCES = {"more": operator.gt, "fewer": operator.lt, "as many": operator.eq}
PAIRS: dict[str, tuple[Callable[[list[bool]], bool], bool, bool]] = {  # how two claims join, and which are affirmed
    "both exist": (all, True, True),
    "either exists": (any, True, True),
    "neither exists": (all, False, False),
    "first alone": (all, True, False),
    "first or none": (any, True, False),
    "not both": (any, False, False),
}


def claimed(form: str, sense: Sense, truth: object, **parts: Meaning | str) -> Meaning:
    sense.truth = bool(truth)
    return Meaning(form, parts, sense, bool(truth))


def there_is(things: Meaning) -> bool:
    return bool(things.objects or things.certain)


def is_met(subject: Meaning, condition: Meaning) -> bool:
    """Whether a condition holds of the subject. The two are linked."""
    require(not subject.certain & condition.sense.doubtful)
    condition.sense.about = (*condition.sense.about, subject.sense)
    condition.sense.truth = not subject.objects & ~condition.objects
    return condition.sense.truth


def count(d: Describer, things: Meaning) -> int:
    """One object that is named "dogs" cannot be counted."""
    found = members(things.certain)
    require(not things.mass and not any(is_plural(d.world.names[n]) for n in found))
    return len(found)


def several(d: Describer, general: float = 0.3) -> tuple[int, Meaning]:
    """An object, and a noun for it that tends to fit others too."""
    names = d.world.names
    n = max((d.pick(d.world.objects) for _ in range(3)), key=lambda n: names.count(names[n]))
    return n, d.noun(d.word_for(n, general))


def exists(d: Describer, true: bool) -> Meaning:
    things = d.some(d.pick(d.world.objects), d.depth, true)
    return claimed("exists", things.sense, there_is(things), things=things)


def absent(d: Describer, true: bool) -> Meaning:
    things = d.some(d.pick(d.world.objects), min(d.depth, 1), not true, 0.4)
    return claimed("absent", things.sense, not there_is(things), things=things)


def _aims(d: Describer, join: Callable[[list[bool]], bool], true: bool) -> list[bool]:
    """Truths for two claims that give `true` when joined."""
    return d.pick([aims for aims in ([a, b] for a in (True, False) for b in (True, False)) if join(aims) == true])


def _pair(d: Describer, true: bool, form: str) -> Meaning:
    join, *affirmed = PAIRS[form]
    wanted = [aim == sign for aim, sign in zip(_aims(d, join, true), affirmed, strict=True)]
    objects = [d.pick(d.world.objects) for _ in wanted]
    shared = form in ("both exist", "either exists", "neither exists") and d.chance(0.5 if "either " in form else 0.15)
    rest: dict[str, Meaning] = {}
    if shared:  # as in "dogs or cats that are black"
        pair = [d.noun(d.word_for(n) if d.chance(0.7) else d.decoy(d.world.names[n])) for n in objects]
        condition = d.condition(objects[wanted.index(max(wanted))], int(d.chance(0.2)), max(wanted))
        for things in pair:
            d.restrict(things.sense, condition)
        if condition.form == "attribute" and d.chance(0.3):
            pair[0] = Meaning("adjective", {"condition": condition, "things": pair[0]}, pair[0].sense)
        else:
            rest["rest"] = Meaning("that are", {"condition": condition})
    else:
        # An adjective before the first noun alone would be read as shared.
        pair = [d.some(n, 0, aim, share) for n, aim, share in zip(objects, wanted, (0, 0.15), strict=True)]
        require(pair[1].form in ("noun", "adjective"))
        if pair[1].form == "adjective" and d.chance(0.7):
            pair[0] = d.some(objects[0], 0, wanted[0], 1)
            require(pair[0].form == "adjective")
    require(pair[0].parts != pair[1].parts)
    for things, sign in zip(pair, affirmed, strict=True):
        things.sense.truth = there_is(things) == sign
    truth = join([bool(things.sense.truth) for things in pair])
    return Meaning(form, {"first": pair[0], "second": pair[1], **rest}, truth=truth)


def two_exist(d: Describer, true: bool) -> Meaning:
    return _pair(d, true, d.pick(["both exist", "either exists", "either exists"]))


def two_negated(d: Describer, true: bool) -> Meaning:
    return _pair(d, true, d.pick(["neither exists"] * 4 + ["first alone"] * 3 + ["first or none", "not both"]))


def has_attribute(d: Describer, true: bool) -> Meaning:
    n = d.pick(d.world.described)
    condition = d.attribute(d.claim(n, true))
    subject, kinds = d.refer(n, secret=condition.tells), condition.tells[1:]
    truth = is_met(subject, condition)
    if "weather" in kinds and d.chance(0.5):
        condition.sense.about = ()
        return claimed("weather", condition.sense, condition.certain, condition=condition)
    if condition.form == "attribute" and kinds and d.chance(0.2):
        return claimed("of a kind", condition.sense, truth, subject=subject, condition=condition, kind=kinds[0])
    form = "described" if condition.form == "attribute" and d.chance(0.4) else "holds"
    return claimed(form, condition.sense, truth, subject=subject, condition=condition)


def has_relation(d: Describer, true: bool, negated: bool = False) -> Meaning:
    n, draw = d.pick(d.world.objects), d.rng.random()
    if draw < 0.15:
        condition = d.side(n, true != negated)
    else:
        condition = d.possession(n, true != negated) if draw < 0.35 else d.relation(n, d.depth, true != negated)
    subject, parts = d.refer(n, min(d.depth, 1), condition.tells), condition.parts
    relation = parts.get("relation")
    verb = isinstance(relation, Meaning) and str(relation.parts["predicate"]).split()[0] in VERBS
    if condition.form == "with" or (verb and d.chance(0.3)):
        if negated:
            d.negate(condition.sense)
        form = ("does" if verb else "has") + (" not" if negated else "")
        return claimed(form, condition.sense, is_met(subject, condition), subject=subject, **parts)
    condition = d.negation(condition) if negated else condition
    return claimed("holds", condition.sense, is_met(subject, condition), subject=subject, condition=condition)


def lacks(d: Describer, true: bool) -> Meaning:
    if d.chance(0.5):
        return has_relation(d, true, negated=True)
    n = d.pick(d.world.described)
    condition = d.negation(d.attribute(d.claim(n, not true)))
    subject = d.refer(n, 1, condition.tells)
    return claimed("holds", condition.sense, is_met(subject, condition), subject=subject, condition=condition)


def two_conditions(d: Describer, true: bool) -> Meaning:
    n, form = d.pick(d.world.described), d.pick(["both conditions"] * 3 + ["either condition", "neither condition"])
    join, denied = any if form == "either condition" else all, form == "neither condition"
    pair = [d.condition(n, int(d.chance(0.3)), aim != denied) for aim in _aims(d, join, true)]
    require(pair[0].objects != pair[1].objects or pair[0].parts != pair[1].parts)
    require(pair[0].form not in DENIALS)  # "Not A and B" has two readings.
    require(not denied or pair[1].form not in DENIALS)
    subject = d.refer(n, 0, pair[0].tells + pair[1].tells)
    for condition in pair if denied else ():
        d.negate(condition.sense)
    truth = join([is_met(subject, condition) for condition in pair])
    both = Meaning(form, {"first": pair[0], "second": pair[1]})
    return Meaning("holds", {"subject": subject, "condition": both}, truth=truth)


def two_subjects(d: Describer, true: bool) -> Meaning:
    a, form = d.pick(d.world.described), d.pick(["both hold", "both hold", "either holds", "neither holds"])
    condition = d.condition(a, int(d.chance(0.2)), true != (form == "neither holds") or d.chance(0.3))
    alike = [n for n in d.world.objects if n != a and (condition.objects >> n & 1) == (condition.objects >> a & 1)]
    b = d.pick(alike if d.chance(0.6) else d.world.objects)
    require(a != b)
    first, second = (d.refer(n, 1, condition.tells) for n in d.shuffled(a, b))
    met = [is_met(subject, condition) for subject in (first, second)]
    truth = all(met) if form == "both hold" else any(met) == (form == "either holds")
    return claimed(form, condition.sense, truth, first=first, second=second, condition=condition)


def joined(d: Describer, true: bool) -> Meaning:
    form, depth = d.pick(["and", "and", "or"]), d.depth
    join, d.depth = all if form == "and" else any, int(d.chance(0.3))
    try:
        first, second = (
            d.pick(
                [exists, absent, has_attribute, lacks, has_relation] if d.depth else [exists, absent, has_attribute]
            )(d, aim)
            for aim in _aims(d, join, true)
        )
    finally:
        d.depth = depth
    return Meaning(form, {"first": first, "second": second}, truth=join([first.truth, second.truth]))


def denied(d: Describer, true: bool) -> Meaning:
    statement = d.pick([exists, exists, has_attribute, has_relation, absent, two_exist])(d, not true)
    return Meaning("false", {"statement": statement}, truth=not statement.truth)


def every(d: Describer, true: bool) -> Meaning:
    n, things = several(d)
    found, form = members(things.certain), d.pick(["all"] * 6 + ["not all", "most", "the two"])
    require(len(found) == 2 if form == "the two" else len(found) > 1 or d.chance(0.1))
    condition = d.condition(n, int(d.chance(0.4)), d.chance(0.9))
    if things.parts["noun"] in d.world.categories(n) and d.chance(0.3):  # as in "Are all the animals dogs?"
        name = d.noun(d.world.names[n])
        condition = Meaning("named", {"things": name}, name.sense)
    require(condition.form != "not")  # "All are not" has two readings.
    met, share = is_met(things, condition), (things.objects & condition.objects).bit_count() / len(found)
    truth = share > 0.5 if form == "most" else met != (form == "not all")
    return claimed(form, condition.sense, truth, things=things, condition=condition)


def some(d: Describer, true: bool) -> Meaning:
    (n, things), affirmed, draw = several(d), d.chance(0.6), d.rng.random()
    condition = d.condition(n, 1, true == affirmed)
    if draw < 0.25:
        person = "person" in d.world.categories(n)
        sense = Sense(*d.world.called("person")) if person else Sense(d.world.everything)
        d.restrict(sense, condition)
        form = [["nothing", "something"], ["nobody", "someone"]][person][affirmed]
        return claimed(form, sense, there_is(Meaning(form, {}, sense)) == affirmed, condition=condition)
    d.restrict(things.sense, condition)
    form, truth = "some" if affirmed else "none", there_is(things) == affirmed
    return claimed(form, things.sense, truth, things=things, condition=condition)


def only(d: Describer, true: bool) -> Meaning:
    n = d.pick(d.world.objects)
    if d.chance(0.45):
        things, condition = d.noun(d.world.names[n]), d.condition(n, 1)
        require(condition.certain & things.certain)
        condition.sense.about = (things.sense,)
        return claimed(
            "only", condition.sense, not condition.objects & ~things.objects, things=things, condition=condition
        )
    subject, things = d.refer(n, 0), d.noun(d.word_for(n, 1)) if d.chance(0.7) else d.anything()
    if not things.sense.noun or d.chance(0.4):
        things = d.narrowed(things, d.condition(n, 1))
    things.sense.about = (subject.sense,)
    return claimed("only one", things.sense, things.certain == subject.objects, subject=subject, things=things)


def counted(d: Describer) -> tuple[Meaning, int]:
    n, things = several(d)
    things = d.narrowed(things, d.condition(n, 1)) if d.chance(0.25) else things
    return things, count(d, things)


def numbered(d: Describer, true: bool) -> Meaning:
    things, found = counted(d)
    if d.chance(0.1):
        form = d.pick(["several", "several", "single"])
        return claimed(form, things.sense, found > 1 if form == "several" else found == 1, things=things)
    form = d.pick(["exactly", "exactly", "more than", *COUNTS])
    number = d.pick([n for n in range(max(found - 2, 1), min(found + 3, 11)) if COUNTS[form](found, n) == true])
    word = str(number) if d.chance(0.3) else NUMERALS[number]
    statement = claimed(form, Sense(about=(things.sense,)), true, things=things, number=word)
    statement.number = "one" if number == 1 else "many"
    return statement


def outnumbers(d: Describer, true: bool) -> Meaning:
    other = d.noun(d.word_for(d.pick(d.world.objects)) if d.chance(0.9) else d.decoy(""))
    (first, a), (second, b) = d.shuffled(counted(d), (other, count(d, other)) if d.chance(0.6) else counted(d))
    require(not first.objects & second.objects)
    form, sense = d.pick(["more", "more", "fewer", "as many"]), Sense(about=(first.sense,), anchor=second.sense)
    return claimed(form, sense, BALANCES[form](a, b), first=first, second=second)


def compares(d: Describer, true: bool) -> Meaning:
    n = d.pick(d.world.objects)
    condition = d.comparison(d.pick([m for m in d.world.objects if m != n]))
    subject = d.refer(n, 0)
    if d.chance(0.3):  # as in "Is the largest animal a dog?"
        rivals = d.noun(d.word_for(n, 1))
        subject = d.the(d.narrowed(rivals, d.extreme(rivals.certain, 1, adjective=True)))
        name = d.noun(d.world.names[d.pick(members(rivals.objects)) if true else n])
        is_met(subject, name)
        return claimed("holds", name.sense, name.sense.truth, subject=subject, condition=d.the(name, "a"))
    return claimed("holds", condition.sense, is_met(subject, condition), subject=subject, condition=condition)


def alike(d: Describer, true: bool) -> Meaning:
    world, form, a = d.world, d.pick(["alike", "alike", "unlike"]), d.pick(d.world.described)
    kind = d.pick([kind for own in world.attributes[a] for kind in world.kinds(own) if kind in ("color", "material")])
    own = {*world.of_kind(a, kind)}
    others = ((n, world.of_kind(n, kind)) for n in world.described if n != a)
    b = d.pick([n for n, theirs in others if theirs and bool(own & {*theirs}) == (true == (form == "alike"))])
    subject, other = d.refer(a, 1, [kind]), d.refer(b, 0, [kind])
    sense = d.sharing(kind, other)
    if form == "unlike":
        d.negate(sense)
    elif kind == "material" and d.chance(0.7):
        form = "alike material"
    return claimed(form, sense, is_met(subject, Meaning(form, {}, sense)), subject=subject, other=other, kind=kind)


def one_kind(d: Describer, true: bool) -> Meaning:
    world = d.world
    if d.chance(0.3):
        things, form = d.noun("person"), d.pick(["one gender", "many genders"])
        kinds: list[object] = [lean > 0 for lean in world.leaning("female", things.objects).values()]
    else:
        categories = world.categories(d.pick(world.objects))
        things = d.noun("animal" if "animal" in categories or d.chance(0.7) else d.pick(categories))
        form, kinds = d.pick(["one type", "many types"]), [key(world.names[n]) for n in members(things.objects)]
    require(len(kinds) > 1)
    return claimed(form, things.sense, (len({*kinds}) == 1) == form.startswith("one"), things=things)


def setting_of(d: Describer) -> str:
    """Few graphs state their location. For the others, their objects suggest one."""
    lean = sum(d.world.leaning("indoors", d.world.everything).values())
    stated = [word for word in d.world.context if word in ("indoors", "outdoors")]
    require(stated or abs(lean) > 0.4)
    return d.pick(stated or ["indoors" if lean > 0 else "outdoors"])


def setting_word(d: Describer, word: str) -> Meaning:
    """It stands for the objects that suggest it."""
    leaning = d.world.leaning("indoors", d.world.everything)
    objects = sum(1 << n for n, lean in leaning.items() if (lean > 0) == (word == "indoors"))
    return Meaning("attribute", {"attribute": word}, Sense(objects, truth=word == setting_of(d)))


def setting(d: Describer, true: bool) -> Meaning:
    word = "indoors" if (setting_of(d) == "indoors") == true else "outdoors"
    return Meaning("setting", {"setting": setting_word(d, word)}, truth=true)
