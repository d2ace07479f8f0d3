"""A run's accuracy on val's true graphs, by kind of question.

    python benchmarks/errors.py RUN STORE

A question counts as ambiguous if it asks for a category, and the graph has objects of that category under two or more
names, the answer among them, that all have a relation which the question names to an object which it names (or, after a
"not", all lack the attribute). That is a rough test: it ignores word order and longer references.
"""

import sys
from collections import defaultdict

import numpy as np

import savqa
from savqa.data.english import key, tokens
from savqa.data.scene import SceneGraph
from savqa.metrics import Question
from savqa.questions.categories import Categories, asked_for

run, store = savqa.Run(sys.argv[1]), savqa.Store(sys.argv[2])
members = {key(category): found for category, found in Categories.load(run.path / "categories").members.items()}


def kind(q: Question, scene: SceneGraph) -> str:
    answer, said, objects = q.answers[0][0], set(map(key, tokens(q.text))), range(len(scene.boxes))
    if answer in ("yes", "no"):
        return "yes or no"
    if " or " in q.text or answer in ("left", "right"):
        return "choice or side"
    named = {n for n in objects if key(scene.name(n)) in said}
    if said & {"not", "n't"}:
        fitting = {n for n in objects if not said & set(map(key, scene.attributes_of(n)))}
    else:
        fitting = {a for a, predicate, b in scene.edges if b in named and key(scene.words[predicate]) in said}
    names = {scene.name(n) for n in fitting - named} & {*members.get(key(asked_for(q.text) or "?"), ())}
    if answer in names and len(names) > 1:
        return "ambiguous"
    labels = {label for n in objects for label in (scene.name(n), *scene.attributes_of(n))}
    return "other, in the graph" if answer in labels else "other, not in the graph"


split, answers, credits = store.split("val"), savqa.predict(run, store, "val"), defaultdict(list)
for q in map(split.question, range(len(split))):
    credits[kind(q, split.graphs[q.image])].append(q.credit(answers[q.id]))
    if q.answers[0][0] not in run.answers:
        credits["(answer never seen in training)"].append(q.credit(answers[q.id]))
for name, found in sorted(credits.items()):
    print(f"{name:<34}{len(found):>6}{100 * np.mean(found):>7.1f}")
