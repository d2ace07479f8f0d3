"""Open questions and choices."""

from savqa.data import english
from savqa.questions import taxonomy
from savqa.questions.meanings import Meaning, Query, Sense, key, members, require
from savqa.questions.references import Describer
from savqa.questions.statements import claimed, count, counted, is_met, setting_of, setting_word, several, there_is
from savqa.questions.taxonomy import CUES, VERBS
from savqa.questions.world import SIDES

MOST = 20  # that are counted
NOTHING = "none"  # the answer about a thing that is not there
DEGREES = ("size", "length", "height", "width", "thickness", "depth", "weight", "age", "hardness", "cleanliness")
COMPARED = {"young": ("person", "younger", "older"), "healthy": ("food", "healthier", "less healthy")}
OPPOSED = [("in front of", "behind"), ("above", "below"), ("on", "under")]
# The answers that can be neither a label of the graph nor a word of the question.
ANSWERS = ["yes", "no", NOTHING, *SIDES, "color", "material", *map(str, range(MOST + 1))]


def _named(d: Describer, meaning: Meaning, things: Sense) -> Query:
    """The question whose answer is the one name that `things` have."""
    names = {d.world.names[n] for n in members((things.objects or 0) | things.doubtful)}
    require(things.objects and len(names) == 1)
    return Query(meaning, names.pop(), "query", (things,))


def _with_options(d: Describer, query: Query, others: list[str]) -> Query:
    """An open question with its answer listed among `others`."""
    wrong = [other for other in dict.fromkeys(others) if key(other) != key(query.answer)][: d.pick([1, 1, 2])]
    require(wrong)
    options = dict(zip(("first", "second", "third"), d.shuffled(query.answer, *wrong), strict=False))
    form = "listed" if len(wrong) == 1 else "listed three"
    return Query(Meaning(form, {"question": query.meaning, **options}), query.answer, "choose", query.focus)


def name_by_category(d: Describer) -> Query:
    world = d.world
    n = d.pick([n for n in world.objects if world.categories(n)])
    category = d.pick(world.categories(n))
    things = d.noun(category)
    things.sense.doubtful = 0
    # "Which vegetable?" is not answered with "vegetables".
    things.sense.objects = sum(1 << m for m in members(things.objects) if category in world.categories(m))
    alone = len({world.names[m] for m in members(things.objects)}) == 1
    require(not alone or d.chance(0.4))  # With one candidate, the question is too easy to ask often.
    if alone and d.chance(0.3):
        return _named(d, Meaning("name", {"things": things}), things.sense)
    d.by_boxes = d.chance(0.3)
    if not alone and d.chance(0.3):
        return _not_of_its_kind(d, n, things)
    condition = d.condition(n, d.depth)
    d.restrict(things.sense, condition)
    if category == "person" and not d.plain:
        return _who(d, things.sense, condition)
    if condition.form == "attribute" and d.chance(0.2):
        described = Meaning("adjective", {"things": things, "condition": condition})
        return _named(d, Meaning("name", {"things": described}), things.sense)
    return _named(d, Meaning("which", {"things": things, "condition": condition}), things.sense)


def who(d: Describer) -> Query:
    n, people = d.pick([n for n in d.world.objects if "person" in d.world.categories(n)]), d.noun("person").sense
    people.doubtful, d.by_boxes = 0, False
    d.restrict(people, condition := d.condition(n, d.depth))
    return _who(d, people, condition)


def _who(d: Describer, people: Sense, condition: Meaning) -> Query:
    people.noun = False
    if _is_verb(condition.parts.get("relation")) and d.chance(0.3):
        return _named(d, Meaning("who does", condition.parts, people), people)
    return _named(d, Meaning("who", {"condition": condition}, people), people)


def _not_of_its_kind(d: Describer, n: int, things: Meaning) -> Query:
    """The animal that is not black is the brown one, and not one whose color is unknown."""
    world = d.world
    kind = d.pick([kind for own in world.attributes[n] for kind in world.kinds(own)])
    others = [*taxonomy.KINDS[kind][:8], *(own for m in members(things.objects) for own in world.of_kind(m, kind))]
    condition = d.negation(d.attribute(d.pick([other for other in others if other not in world.attributes[n]])))
    d.restrict(things.sense, condition)
    known = Sense(sum(1 << m for m in members(things.objects) if world.of_kind(m, kind)))
    meaning = Meaning("which", {"things": things, "condition": condition})
    return Query(meaning, _named(d, meaning, known).answer, "query", (things.sense,))


def _is_verb(relation: Meaning | str | None) -> bool:
    return isinstance(relation, Meaning) and str(relation.parts["predicate"]).split()[0] in VERBS


def name_by_condition(d: Describer) -> Query:
    n, sense, d.by_boxes = d.pick(d.world.objects), Sense(d.world.everything), d.chance(0.3)
    condition = d.relation(n, d.depth) if d.chance(0.8) else d.attribute(d.claim(n, True))
    d.restrict(sense, condition)
    query = _named(d, Meaning("what", {"condition": condition}, sense), sense)
    return _with_options(d, query, [d.decoy(query.answer), d.pick(d.world.names)]) if d.chance(0.15) else query


def name_of_target(d: Describer) -> Query:
    n, d.by_boxes = d.pick(d.world.objects), d.chance(0.3)
    predicate, target = d.edge(n)
    subject = d.refer(n, 1) if d.chance(0.8) else d.the(d.noun(d.world.names[n]))
    relation = d.predicate(predicate, subject, inverse=True)
    parts: dict[str, Meaning | str] = {"subject": subject, "relation": relation}
    if d.world.categories(target) and d.chance(0.4):
        things = d.noun(d.pick(d.world.categories(target)))
        d.restrict(things.sense, relation)
        return _named(d, Meaning("target of a category", parts | {"things": things}), things.sense)
    sense = Sense(d.world.everything)
    d.restrict(sense, relation)
    query = _named(
        d, Meaning("target of a verb" if _is_verb(relation) and d.chance(0.3) else "target", parts, sense), sense
    )
    return _with_options(d, query, [d.decoy(query.answer), d.pick(d.world.names)]) if d.chance(0.15) else query


def where(d: Describer) -> Query:
    """What a thing is on or in, as GQA answers. Failing that, its side of the image."""
    n = d.pick(d.world.objects)
    subject = d.refer(n, 1, ["side"])
    require("relation" not in getattr(subject.parts["things"], "parts", {}))
    sense = d.predicate("where", subject, inverse=True).sense
    meaning = Meaning("where", {"subject": subject}, sense)
    if sense.objects:
        return _named(d, meaning, sense)
    require(d.chance(0.05))
    return Query(meaning, _side(d, n, ["left", "right"]), "query", (sense,))


def superlative(d: Describer) -> Query:
    things = d.noun(d.word_for(d.pick(d.world.objects), 1)) if d.chance(0.75) else d.anything()
    require(len({d.world.names[n] for n in members(things.certain)}) > 1)
    adjective = d.chance(0.35)
    condition = d.extreme(things.objects, 1, adjective=adjective)
    if adjective and condition.form != "nearest to":
        return _named(d, Meaning("name", {"things": d.narrowed(things, condition)}), things.sense)
    d.restrict(things.sense, condition)
    if adjective:
        return _named(d, Meaning("nearest name", {"things": things, **condition.parts}), things.sense)
    if things.parts["noun"] == "person" or not things.sense.noun:
        form, things.sense.noun = "who" if things.sense.noun else "what", False
        return _named(d, Meaning(form, {"condition": condition}, things.sense), things.sense)
    return _named(d, Meaning("which", {"things": things, "condition": condition}), things.sense)


def _asking_for(d: Describer, kind: str, subject: Meaning) -> Meaning:
    if kind in DEGREES and d.chance(0.7) and not d.plain:
        return Meaning("how", {"subject": subject, "kind": d.pick(CUES[kind])})
    if kind in ("material", "activity") and d.chance(0.8):
        return Meaning(kind, {"subject": subject})
    word = "colour" if kind == "color" and d.chance(0.1) and not d.plain else kind
    return Meaning("kind", {"subject": subject, "kind": word})


def attribute(d: Describer) -> Query:
    world = d.world
    options = [(n, kind) for n in world.described for own in world.attributes[n] for kind in world.kinds(own)]
    kind = d.pick(sorted({kind for _, kind in options}))  # first, or nearly all would be color
    n = d.pick([n for n, own in options if own == kind])
    require(len(found := world.of_kind(n, kind)) == 1)
    if kind == "weather":
        require(len({own for m in world.described for own in world.of_kind(m, kind)}) == 1)
        return Query(Meaning("the weather"), found[0], "query")
    subject = d.refer(n, secret=[kind])
    query = Query(_asking_for(d, kind, subject), found[0], "query", (subject.sense,))
    if d.chance(0.15) and not d.plain:
        return _with_options(d, query, [d.claim(n, False), *world.knowledge.near.get(found[0], ())])
    return query


def action(d: Describer) -> Query:
    """What somebody does, where an edge says so and no attribute does."""
    world = d.world
    n = d.pick(world.edges[d.pick([label for label in world.edges if taxonomy.action(label)])])[0]
    verbs = {taxonomy.action(label) for label, _ in world.relations(n)} - {""}
    require(len(verbs) == 1 and not world.of_kind(n, "activity"))
    subject, verb = d.refer(n, 0), verbs.pop()
    if d.chance(0.6):
        return Query(Meaning("activity", {"subject": subject}), verb, "query", (subject.sense,))
    condition = d.attribute(verb if d.chance(0.6) else d.pick(taxonomy.KINDS["activity"]))
    claim = claimed("holds", condition.sense, is_met(subject, condition), subject=subject, condition=condition)
    return Query(claim, "yes" if claim.truth else "no", "verify")


def missing(d: Describer) -> Query:
    """A question about a thing that is not there."""
    things = d.noun(d.decoy(d.pick(d.world.names)))
    require(not there_is(things))
    subject, kind = d.the(things), d.pick(["color", "color", "color", "material", "size", "activity", "where"])
    if kind == "where":
        sense = d.predicate("where", subject, inverse=True).sense
        return Query(Meaning("where", {"subject": subject}, sense), NOTHING, "query", (sense,))
    return Query(_asking_for(d, kind, subject), NOTHING, "query", (things.sense,))


def _side(d: Describer, n: int, sides: list[str]) -> str:
    return d.pick([side for side in sides if d.world.towards(side)[0] >> n & 1])


def _choice(form: str, subject: Meaning, options: dict[str, Meaning], **parts: Meaning) -> Query:
    """`options` are conditions by the answer that each stands for, and just one must hold of the subject."""
    met = [answer for answer, option in options.items() if is_met(subject, option)]
    require(len(met) == 1 and len(options) == 2)
    first, second = options.values()
    meaning = Meaning(form, {"subject": subject, "first": first, "second": second, **parts})
    return Query(meaning, met[0], "choose", (subject.sense,))


def position(d: Describer) -> Query:
    n, sides = d.pick(d.world.objects), d.shuffled(*d.pick([("left", "right")] * 2 + [("top", "bottom")]))
    subject, draw = d.refer(n, 1, ["side"]), d.rng.random()
    if draw < 0.5 and "left" in sides:
        return Query(Meaning("side", {"subject": subject}), _side(d, n, sides), "query", (subject.sense,))
    senses = {side: Sense(*d.world.towards(side)) for side in sides}
    if draw < 0.8:
        return _choice("choose part", subject, {x: Meaning("attribute", {"attribute": x}, senses[x]) for x in sides})
    return _choice("choose", subject, {side: Meaning(side, {}, senses[side]) for side in sides})


def choose_relation(d: Describer) -> Query:
    n = d.pick(d.world.objects)
    predicate, target = d.edge(n) if d.chance(0.85) else ("to the left of", d.pick(d.world.objects))
    require(target != n)
    subject, other = d.refer(n, 1), d.anchor(target, 1, n)
    if key(predicate) in ("left", "right"):
        options = {side: d.predicate(f"to the {side} of", other) for side in d.shuffled("left", "right")}
        for side, option in options.items():
            option.parts["predicate"] = side
        query = _choice("choose side", subject, options, other=other)
        if d.chance(0.85):
            return query
        return Query(Meaning("side of", {"subject": subject, "other": other}), query.answer, "query", query.focus)
    opposite = [b for pair in OPPOSED for a, b in (pair, pair[::-1]) if key(a) == key(predicate)]
    wrong = d.pick(opposite if opposite and d.chance(0.7) else d.world.knowledge.near_predicates.get(predicate, ()))
    # An answer is one word: GQA's for "in front of" is "front".
    options = {english.tokens(x)[english.head(x)]: d.predicate(x, other) for x in d.shuffled(predicate, wrong)}
    return _choice("choose relation", subject, options, other=other)


def choose_target(d: Describer) -> Query:
    """As in "Is the mug on the desk or the shelf?"."""
    n = d.pick(d.world.objects)
    predicate, target = d.edge(n)
    name, subject = d.world.names[target], d.refer(n, 0)
    relation, other = d.predicate(predicate, subject, inverse=True), d.pick([d.decoy(name), *d.world.names])
    options = [d.the(d.noun(word)) for word in d.shuffled(name, other)]
    for option in options:
        d.restrict(option.sense, relation)
    require(sum(bool(option.certain) for option in options) == 1 and key(other) != key(name))
    parts: dict[str, Meaning | str] = {"subject": subject, "relation": relation, "again": predicate}
    meaning = Meaning("choose target", parts | {"first": options[0], "second": options[1]})
    return Query(meaning, name, "choose", tuple(option.sense for option in options))


def choose_one(d: Describer) -> Query:
    """As in "Which chair is plastic, the black one or the blue one?"."""
    n, things = several(d, 0)
    m = d.pick(members(things.certain & ~(1 << n)))
    words, condition = [d.claim(n, True), d.claim(m, True)], d.condition(n, 1)
    d.restrict(things.sense, condition)
    options = [Meaning("attribute", {"attribute": word}, Sense(*d.world.having(word))) for word in words]
    require([is_met(things, option) for option in options] == [True, False] and things.objects)
    require(words[0] not in condition.tells)
    first, second = d.shuffled(*options)
    meaning = Meaning("choose one", {"things": things, "condition": condition, "first": first, "second": second})
    return Query(meaning, words[0], "choose", (things.sense,))


def choose_attribute(d: Describer) -> Query:
    n = d.pick(d.world.described)
    options = {word: d.attribute(word, adjective=True) for word in d.shuffled(d.claim(n, True), d.claim(n, False))}
    for word, option in options.items():
        option.parts["attribute"] = word  # no synonym, since it is the answer
    subject = d.refer(n, secret=[kind for option in options.values() for kind in option.tells])
    return _choice("choose attribute", subject, options)


def choose_name(d: Describer) -> Query:
    n = d.pick(d.world.objects)
    name, other = d.world.names[n], d.decoy(d.world.names[n])
    first, second = (d.noun(word) for word in d.shuffled(name, other))
    for things in (first, second):
        things.sense.truth = there_is(things)
    require(first.sense.truth != second.sense.truth)
    parts: dict[str, Meaning | str] = {"first": first, "second": second}
    if d.chance(0.15):
        require(" " not in other)
        return Query(Meaning("choose absent", parts), other, "choose")
    if d.world.categories(n) and d.chance(0.5):
        parts["category"] = d.pick(d.world.categories(n))
    form = "choose in a category" if "category" in parts else "choose name"
    return Query(Meaning(form, parts), name, "choose", (first.sense, second.sense))


def choose_subject(d: Describer) -> Query:
    world, a = d.world, d.pick(d.world.objects)
    category = d.pick(world.categories(a)) if world.categories(a) and d.chance(0.5) else ""
    rivals = members(world.called(category)[0]) if category else world.objects
    b = d.pick([n for n in rivals if key(world.names[n]) != key(world.names[a])])
    first, second = (d.the(d.noun(world.names[n], world.named(world.names[n]))) for n in d.shuffled(a, b))
    both = first.certain | second.certain
    condition = d.extreme(both, 1) if d.chance(0.4) else d.condition(a, 1)
    require(not both & condition.sense.doubtful)
    condition.sense.about = (first.sense, second.sense)
    parts: dict[str, Meaning | str] = {"first": first, "second": second, "condition": condition, "category": category}
    meaning = Meaning("choose member" if category else "choose subject", parts)
    return Query(meaning, _named(d, meaning, Sense(both & condition.objects)).answer, "choose", (condition.sense,))


def choose_commoner(d: Describer) -> Query:
    first, second = d.shuffled(several(d, 0)[1], d.noun(d.pick(d.world.names)))
    require(count(d, first) != count(d, second) and not first.objects & second.objects)
    answer = english.plural(str(max(first, second, key=lambda things: things.objects.bit_count()).parts["noun"]))
    require(" " not in answer)
    return Query(Meaning("choose commoner", {"first": first, "second": second}), answer, "choose")


def choose_setting(d: Describer) -> Query:
    first, second = (setting_word(d, word) for word in d.shuffled("indoors", "outdoors"))
    return Query(Meaning("choose setting", {"first": first, "second": second}), setting_of(d), "choose")


def compare_names(d: Describer) -> Query:
    scale = d.pick(list(COMPARED))
    category, more, less = COMPARED[scale]
    leaning = d.world.leaning(scale, d.world.called(category)[0])
    high, low = (d.world.names[d.pick([n for n in leaning if (leaning[n] > 0) == sign])] for sign in (True, False))
    first, second = (d.the(d.noun(name, d.world.named(name))) for name in d.shuffled(high, low))
    word, answer = d.pick([(more, high), (less, low)])
    meaning = Meaning("choose subject", {"first": first, "second": second, "condition": word})
    return Query(meaning, answer, "compare", (first.sense, second.sense))


def common(d: Describer) -> Query:
    world, a = d.world, d.pick(d.world.described)
    shared = d.pick(world.attributes[a])
    kind = d.pick([kind for kind in world.kinds(shared) if kind in ("color", "material")])
    b = d.pick([n for n in world.described if n != a and {*world.attributes[n]} & {*world.attributes[a]} == {shared}])
    require(kind == "material" or d.chance(0.3))
    subject, other = d.refer(a, 0, [kind]), d.refer(b, 0, [kind])
    sense = d.sharing("material", other) if world.of_kind(b, "material") else Sense(0, anchor=other.sense)
    is_met(subject, Meaning("common", {}, sense))
    return Query(Meaning("common", {"subject": subject, "other": other}, sense), kind, "compare")


def how_many(d: Describer) -> Query:
    (n, things), draw = several(d), d.rng.random()
    parts: dict[str, Meaning | str] = {"things": things}
    if draw < 0.08:
        form = "how many"
        parts["things"] = things = d.noun(d.decoy(d.world.names[n])) if d.chance(0.8) else d.anything()
    elif draw < 0.55:
        form, things = "how many", counted(d)[0]
        parts["things"] = things
    elif draw < 0.82:
        parts["things"] = things = things if d.chance(0.85) else d.anything()
        form, parts["condition"] = "how many are", (condition := d.condition(n, 1, d.chance(0.9)))
        d.restrict(things.sense, condition)
    elif draw < 0.92:
        owned = d.chance(0.5)
        predicate, m = ("have", d.pick(members(d.world.related("have", 1 << n)[0]))) if owned else d.edge(n, 1)
        form, parts["subject"] = "how many owned" if owned else "how many targets", (subject := d.refer(m, 0))
        parts["relation"] = relation = d.predicate(predicate, subject, inverse=True)
        d.restrict(things.sense, relation)
    elif draw < 0.96:
        things = d.noun(d.word_for(n, 1))
        kinds = {key(d.world.names[m]) for m in members(things.certain)}
        return Query(Meaning("how many kinds", {"things": things}), str(len(kinds)), "query", (things.sense,))
    else:
        other = d.noun(d.pick(d.world.names))
        require(not things.objects & other.objects and (total := count(d, things) + count(d, other)) <= MOST)
        meaning = Meaning("how many together", {"first": things, "second": other})
        return Query(meaning, str(total), "query", (things.sense, other.sense))
    require((total := count(d, things)) <= MOST and (total != 1 or d.chance(0.5)))
    return Query(Meaning(form, parts), str(total), "query", (things.sense,))
