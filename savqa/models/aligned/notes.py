"""What `ask` says beside the answers: that the graph lacks something, or that the question is of an unknown kind."""

from collections.abc import Collection

from savqa.data import english
from savqa.data.examples import Example
from savqa.models.aligned.grounding import Grounded

FAINT = 0.2  # A noun stands for nothing if no object has this much of its verdict.


def notes(example: Example, grounded: Grounded, vocabulary: Collection[str]) -> list[str]:
    """`grounded` is for a batch of this example alone, and `vocabulary` has the words of the run's questions."""
    words, found = example.words, list[str]()
    nouns = (grounded.tags[0, 1:, 1] > 0).tolist()
    alone, narrowed = (x[0, 1:].amax(1).exp().tolist() for x in (grounded.verdicts, grounded.objects))
    for word, noun, named, fitting in zip(words, nouns, alone, narrowed, strict=False):
        if noun and named < FAINT:
            found.append(f'The graph has no "{word}".')
        elif noun and fitting < FAINT:
            found.append(f'No "{word}" in the graph fits the rest of the question.')

    scene = example.scene
    labels = {*scene.names.ravel(), *scene.attributes[:, 1], *scene.edges[:, 1], *scene.context}
    shown = {english.key(word) for label in labels for word in english.tokens(scene.words[label])}
    new = (word for word in words if word.isalpha() and word not in vocabulary and english.key(word) not in shown)
    if strange := [f'"{word}"' for word in dict.fromkeys(new)]:
        found.append(f"The question is unlike those it learned from: none has the word {' or '.join(strange)}.")
    return list(dict.fromkeys(found))
