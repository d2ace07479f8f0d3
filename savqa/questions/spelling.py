"""A word that is one slip away from a known one, and is no word itself, is read as that one."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from string import ascii_lowercase

import numpy as np

from savqa.data import english, text
from savqa.questions.categories import unit
from savqa.questions.maker import words_for
from savqa.questions.taxonomy import HYPERNYMS, KINDS
from savqa.questions.wording.grammar import fixed_words

# spaCy has vectors for common misspellings too, but they lie near no real word. These cosines tell the two apart.
LIKE_A_LABEL, LIKE_ANY_WORD = 0.43, 0.7
LISTED = sorted({member for table in (HYPERNYMS, KINDS) for members in table.values() for member in members})


class Speller:
    """`labels` are the graphs'. They are spelt right, and are the first choice for a slip."""

    def __init__(self, labels: Iterable[str]) -> None:
        self.labels = set[str]().union(*map(_words_of, labels)).difference(english.GLUE)
        self.read: dict[str, str] = {}

    def __call__(self, word: str) -> str:
        if word not in self.read:
            known = word in self.labels or word in _known().words
            plain = known or len(word) < 3 or not word.isalpha()
            self.read[word] = "n't" if word == "nt" else word if plain else self._corrected(word)  # as in "isnt"
        return self.read[word]

    def _corrected(self, word: str) -> str:
        known, slips = _known(), list(_slips(word))
        options = [other for words in (self.labels, known.words) for other in slips if other in words]
        if lemmas := options and text.lemmas(word):  # "stage" is no slip for "state", but "mouses" may be "mouse".
            options = [other for other in options if other in lemmas]
        if not options or not (vector := unit(text.plain_vectors([word]))[0]).any():
            return options[0] if options else word
        # A common misspelling of a label does lie near that label. So does "trunk" near "truck", but it is short.
        swapped, long = sorted(word) == sorted(options[0]), len(word) > 7 and word[-1] == options[0][-1]
        if (swapped or long) and unit(text.plain_vectors(options[:1]))[0] @ vector > (0.3 if swapped else 0.6):
            return options[0]
        likeness = known.vectors @ vector * ~np.isin(known.order, options)
        if likeness.max() > LIKE_ANY_WORD or likeness[known.is_label].max() > LIKE_A_LABEL:
            return word
        # Too many short nouns are one slip apart: a ram is no arm.
        return next((other for other in options if len(word) > 3 or other in fixed_words()), word)


class _Known:
    def __init__(self) -> None:
        self.order = words_for(LISTED)
        self.words, self.is_label = set(self.order), np.isin(self.order, LISTED)

    @cached_property
    def vectors(self) -> np.ndarray:
        return unit(text.plain_vectors(self.order))


_known = cache(_Known)


@lru_cache(1 << 16)
def _words_of(label: str) -> frozenset[str]:
    return frozenset([*english.tokens(label), *english.tokens(english.plural(label))])


def _slips(word: str) -> Iterator[str]:
    """What may have been meant, the likeliest first. The first letter is taken to be right."""
    cuts = [(word[:n], word[n:]) for n in range(1, len(word) + 1)]
    yield from (front + back[1] + back[0] + back[2:] for front, back in cuts if len(back) > 1)
    yield from (front + letter + back for front, back in cuts for letter in ascii_lowercase)
    yield from (front + back[1:] for front, back in cuts if back)
    yield from (front + letter + back[1:] for front, back in cuts if back for letter in ascii_lowercase)
