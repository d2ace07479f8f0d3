"""Questions that compare objects."""

from savqa.data.english import plural
from savqa.questions.references import Describer, MadeQuestion, key, require, subject_slots, yes_or_no
from savqa.questions.wordings import COMPARED


def compare_attribute(d: Describer) -> MadeQuestion:
    a, same = d.pick([n for n in d.objects if d.attributes[n]]), d.chance(0.6)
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
    category = "animal" if "animal" in categories else d.pick(categories * d.chance(0.05))  # GQA compares animals.
    members, wording = d.called(category), d.pick(["one type", "many types"])
    require(len(members) > 1)
    alike = len({key(d.names[n]) for n in members}) == 1
    return MadeQuestion(
        d.word(wording, category=plural(category)), yes_or_no(alike == (wording == "one type")), "compare"
    )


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
