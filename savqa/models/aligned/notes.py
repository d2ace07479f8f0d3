"""What `ask` says beside the answers: that the graph lacks something, or that the question is of an unknown kind."""

from collections.abc import Collection

from savqa.data import english
from savqa.data.examples import Example
from savqa.models.aligned.grounding import Grounded
from savqa.questions.wording.grammar import fixed_words

FAINT = 0.2  # A noun stands for nothing if no object has this much of its verdict.


def notes(example: Example, grounded: Grounded, vocabulary: Collection[str]) -> list[str]:
    """`grounded` is for a batch of this example alone, and `vocabulary` has the words of the run's questions."""
    words, found = example.words, list[str]()
    narrows, nouns = (grounded.tags[0, 1:, :2] > 0).T.tolist()
    alone, narrowed = (x[0, 1:].amax(1).exp().tolist() for x in (grounded.verdicts, grounded.objects))
    for n, word in enumerate(words):
        if not (nouns[n] and word.isalpha()):
            continue
        compound = n and example.heads[n - 1] == n and not narrows[n - 1] and words[n - 1] not in fixed_words()
        name = f"{words[n - 1]} {word}" if compound else word  # as in "traffic light"
        if alone[n] < FAINT:
            found.append(f'The graph has no "{name}".')
        elif narrowed[n] < FAINT:
            found.append(f'No "{name}" in the graph fits the rest of the question.')

    scene, unlike = example.scene, "The question is unlike those it learned from"
    labels = {*scene.names.ravel(), *scene.attributes[:, 1], *scene.edges[:, 1], *scene.context}
    shown = {english.key(word) for label in labels for word in english.tokens(scene.words[label])}
    spelt = [word for word in words if word.isalpha() and (len(word) > 2 or not word.isascii())]  # no "b" of an option
    new = (word for word in spelt if word not in vocabulary and english.key(word) not in shown)
    if strange := [f'"{word}"' for word in dict.fromkeys(new)]:
        found.append(f"{unlike}: none has the word {' or '.join(strange)}.")
    return list(dict.fromkeys(found)) if spelt else [f"{unlike}: it has no words."]


def meant(grounded: Grounded) -> list[int]:
    """The likeliest object of each noun that has one, for a batch of one example."""
    sure, objects = grounded.objects[0, 1:].exp().max(1)
    return objects[(grounded.tags[0, 1:, 1] > 0) & (sure >= FAINT)].tolist()
