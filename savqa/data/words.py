"""Words and their vectors. A word's number means nothing outside its own list: lists meet by string."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from savqa.exceptions import InputError
from savqa.files import read_json, write_json

QUERIES = "queries"  # the folder of a store's or a generator's words, as the detector's text encoder has them


class Vocabulary(dict[str, int]):
    """Numbers words as they come."""

    def __init__(self) -> None:
        self.words: list[str] = []

    def __missing__(self, word: str) -> int:
        self[word] = len(self.words)
        self.words.append(word)
        return self[word]


@dataclass(frozen=True, eq=False)
class Lexicon:
    words: list[str]
    vectors: np.ndarray  # [word, width]

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: n for n, word in enumerate(self.words)}

    def ids(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self.index[word] for word in words], np.int32)

    def rows(self, words: Iterable[str]) -> np.ndarray:
        """Like `ids`, with -1 for a word that is not here."""
        return np.array([self.index.get(word, -1) for word in words], np.int64)

    def only(self, words: Sequence[str]) -> "Lexicon":
        return Lexicon(list(words), self.vectors[self.ids(words)])

    def lookup(self, words: Iterable[str]) -> np.ndarray:
        """Their vectors, with zeros for a word that is not here."""
        rows = self.rows(words)
        return self.vectors[rows] * (rows[:, None] >= 0)

    def plus(self, other: "Lexicon") -> "Lexicon":
        """This lexicon, numbered as it is, followed by the words that only `other` has."""
        new = other.only([word for word in other.words if word not in self.index])
        return Lexicon(self.words + new.words, np.concatenate([self.vectors, new.vectors]))

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_json(folder / "words.json", self.words)
        np.save(folder / "vectors.npy", self.vectors)

    @classmethod
    def load(cls, folder: Path) -> "Lexicon":
        try:
            vectors = np.load(folder / "vectors.npy", mmap_mode="r")  # A built-in run's are in float16.
            return cls(read_json(folder / "words.json"), np.asarray(vectors, np.float32))
        except (OSError, ValueError, EOFError):
            raise InputError(f"{folder / 'vectors.npy'} is missing or damaged. Copy it again.") from None


def first_seen(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids and each one's place among them. They come in order of appearance, whatever the numbering."""
    distinct, first, place = np.unique(ids.ravel(), return_index=True, return_inverse=True)
    order = first.argsort()
    return distinct[order], order.argsort()[place].reshape(ids.shape)
