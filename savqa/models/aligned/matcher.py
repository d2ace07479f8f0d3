"""Which words of a question mean which labels of a graph: by spelling, by category and by word vector."""

import numpy as np

from savqa.data import english
from savqa.data.words import Lexicon, Vocabulary
from savqa.questions.categories import Categories, unit
from savqa.questions.taxonomy import RELATIONS, action

MATCHES = ("phrase", "longest phrase", "key", "member", "likeness", "same number", "cosine", "answered")
PHRASE, LONGEST, KEY, MEMBER, LIKENESS, NUMBER, COSINE, ANSWERED = range(len(MATCHES))
SPAN = 4  # tokens of a label that must match
DIRECTIONS = ("left", "right", "above", "below", "top", "bottom")
NUMBERS = {word: n for n, word in enumerate(english.NUMERALS)} | {str(n): n for n in range(100)}
PREDICATES = tuple(sorted({label for ends in RELATIONS.values() for end in ends for label in end}))
# [relation, predicate, end]. The last row and column, of zeros, are for all other words.
IMPLIED = np.pad(
    [[[label in end for end in ends] for label in PREDICATES] for ends in RELATIONS.values()], [(0, 1), (0, 1), (0, 0)]
)


class Matcher:
    """Nothing here is learned, so it works for words that no training has seen."""

    def __init__(self, lexicon: Lexicon, categories: Categories) -> None:
        numbers, words = Vocabulary(), lexicon.words
        stems = [[numbers[english.stem(token)] for token in english.tokens(word)[:SPAN]] for word in words]
        self.stems = np.array([row + [-1] * (SPAN - len(row)) for row in stems])
        self.length = np.array([len(row) for row in stems], np.float32)
        self.head = np.array([min(english.head(word), SPAN - 1) for word in words])
        self.key = np.array([numbers[english.key(word)] for word in words])
        self.plural = np.array([english.is_plural(word) for word in words])
        self.vectors = unit(lexicon.vectors)
        self.direction = self._named(numbers, DIRECTIONS)
        self.category = self._named(numbers, tuple(categories.members))
        for cue, name in categories.cues.items():
            if cue in lexicon.index:
                self.category[lexicon.index[cue]] = list(categories.members).index(name)
        self.number = np.array([NUMBERS.get(word, 0) for word in words], np.float32)
        self.relation, self.predicate = self._named(numbers, tuple(RELATIONS)), self._named(numbers, PREDICATES)
        self.action = np.array([lexicon.index.get(verb, -1) if verb else -1 for verb in map(action, words)])
        # The last column, of zeros, is that of the words that name no category.
        self.answered, self.seen, self.likeness = (np.pad(x, [(0, 0), (0, 1)]) for x in categories.membership(lexicon))
        self.frequency = np.log1p([categories.frequency.get(word, 0) for word in words], dtype=np.float32)

    def _named(self, numbers: Vocabulary, names: tuple[str, ...]) -> np.ndarray:
        """For each word, which of `names` it is, or -1."""
        place = {numbers[english.key(name)]: n for n, name in enumerate(names)}
        return np.array([place.get(key, -1) for key in self.key.tolist()])

    def implied(self, predicates: np.ndarray, words: np.ndarray) -> np.ndarray:
        """[edge, word, 2]: whether the edge makes the word true from its subject, and from its target."""
        return IMPLIED[np.where(words < 0, -1, self.relation[words]), self.predicate[predicates, None]]

    def __call__(self, labels: np.ndarray, question: np.ndarray, words: np.ndarray, own: np.ndarray) -> np.ndarray:
        """[label, word, match], for labels that each belong to one `question`, a row of `words` (padded with -1).

        `own`, [n, 3], lists question, label and category for the answers that a question's own image added to the
        categories. They are discounted, or training would learn to find its answers there.
        """
        asked, row = words[question], labels[:, None]
        found = np.zeros((len(MATCHES), *asked.shape), np.float32)
        spelt, stems = (
            np.pad(np.where(words < 0, -2, self.stems[words, 0]), [(0, 0), (0, SPAN)], constant_values=-2),
            self.stems[labels],
        )
        label, start = np.nonzero(stems[:, :1] == spelt[question])
        following = spelt[question[label, None], start[:, None] + np.arange(SPAN)]
        whole = ((stems[label] == following) | (stems[label] < 0)).all(1)
        # A phrase matches at its head: "dress shirt" at "shirt".
        label, at = label[whole], (start + self.head[labels[label]])[whole]
        length, longest = self.length[labels[label]], np.zeros(words.shape, np.float32)
        np.maximum.at(longest, (question[label], at), length)
        found[PHRASE, label, at], found[LONGEST, label, at] = 1, length == longest[question[label], at]
        found[KEY] = self.key[row] == self.key[asked]

        label, at = np.nonzero((self.category[asked] >= 0) & (asked >= 0))
        cell, shape = (labels[label], self.category[asked[label, at]]), (len(words), *self.seen.shape)
        mine = np.isin(np.ravel_multi_index((question[label], *cell), shape), np.ravel_multi_index(tuple(own.T), shape))
        found[MEMBER, label, at], found[LIKENESS, label, at] = self.seen[cell] > mine, self.likeness[cell]
        found[ANSWERED, label, at] = np.log1p(self.answered[cell] - mine) / 4

        found[NUMBER] = mention(np.moveaxis(found, 0, -1)) * (self.plural[row] == self.plural[asked])
        (rows, r), (columns, c) = np.unique(labels, return_inverse=True), np.unique(words, return_inverse=True)
        found[COSINE] = (np.maximum(self.vectors[rows] @ self.vectors[columns].T, 0) ** 3)[r[:, None], c[question]]
        return np.moveaxis(found * (asked >= 0), 0, -1).copy()


def mention(found: np.ndarray) -> np.ndarray:
    """How surely a word means a label, by name or by category."""
    return np.maximum(found[..., LONGEST] + found[..., KEY], found[..., MEMBER] + found[..., LIKENESS]) / 2
