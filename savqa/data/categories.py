"""Categories, mined from training questions: whatever answers "what kind of furniture" is furniture."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from savqa.data import english
from savqa.data.words import Lexicon
from savqa.files import read_json, write_json

END = (
    r"(?:is|are|isn't|aren't|do|does|has|have|in|on|to|that|which|of|called|made|looks?|\w+s (?:the|an?|on|in|from))\b"
)
GENERIC = r"(?:(?:kind|type|sort|piece|item|article)s? of )"
NOUN = rf"(?!{END}|the )((?:[a-z]+ )??[a-z]+)(?: items?)?(?= {END}| ?[?,])"
ASKS = [  # in order; each gives the category asked for
    re.compile(r"^(?:what|which) .*\b(color|shape|size|material)\b(?<!same color)(?<!same shape)(?<!same material)"),
    re.compile(rf"^(?:what|which) {GENERIC}*{NOUN}"),
    re.compile(rf"^what (?:is|are) the (?:name of the {GENERIC}*|{GENERIC}+){NOUN}"),
    re.compile(r"^(who) "),
]
KINDS = ("color", "material", "shape", "size")  # the categories whose members are attributes
LEAST = 3  # different members, for a category to count


def asked_for(question: str) -> str | None:
    text = " ".join(question.lower().split())
    text = re.sub(r"^what .* made of ?\?$", "what material", re.sub(r"^how (big|large|small) ", "what size ", text))
    found = next((match[1] for pattern in ASKS if (match := pattern.search(text))), None)
    return "person" if found == "who" else None if found in ("side", "kind", "type") else found


@dataclass(frozen=True)
class Categories:
    members: dict[str, dict[str, int]]  # by the category's commonest wording: how often each answer was given
    lexicon: Lexicon  # of the members

    @classmethod
    def mine(cls, answered: Iterable[tuple[str, str]], lexicon: Lexicon) -> "Categories":
        """From (question, answer) pairs."""
        wordings: dict[str, Counter[str]] = defaultdict(Counter)
        answers: dict[str, Counter[str]] = defaultdict(Counter)
        for question, answer in answered:
            if category := asked_for(question):
                wordings[english.key(category)][category] += not english.is_plural(category)
                answers[english.key(category)][answer] += 1
        members = {
            max(sorted(wordings[key]), key=wordings[key].__getitem__): dict(sorted(found.items()))
            for key, found in sorted(answers.items())
            if len(found) >= LEAST
        }
        return cls(members, lexicon.only(sorted({member for found in members.values() for member in found})))

    def membership(self, lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray]:
        """For each word and category: how often the word, in any form, was such an answer; and how like those it is."""
        counts = [Counter[str]() for _ in self.members]
        for count, found in zip(counts, self.members.values(), strict=True):
            for member, times in found.items():
                count[english.key(member)] += times
        seen = np.array([[count[key] for count in counts] for key in map(english.key, lexicon.words)], np.float32)
        return seen, self._likeness(lexicon) if self.members else seen

    def _likeness(self, lexicon: Lexicon, sharpness: float = 3, ridge: float = 0.3) -> np.ndarray:
        """Kernel ridge regression from word vectors. A member is scored without itself, as an unseen word would be."""
        centre = self.lexicon.vectors.mean(0)
        known, asked = (unit(one.vectors.astype(np.float64) - centre) for one in (self.lexicon, lexicon))
        truth = np.array([[word in found for found in self.members.values()] for word in self.lexicon.words], float)
        inverse = np.linalg.inv(np.exp(sharpness * (known @ known.T - 1)) + ridge * np.eye(len(known)))
        weights = inverse @ truth
        likeness, rows = np.exp(sharpness * (asked @ known.T - 1)) @ weights, lexicon.rows(self.lexicon.words)
        likeness[rows[rows >= 0]] = (truth - weights / inverse.diagonal()[:, None])[rows >= 0]
        return likeness.clip(0, 1).astype(np.float32)

    def save(self, folder: Path) -> None:
        write_json(folder / "categories.json", self.members, indent=1)
        self.lexicon.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Categories":
        return cls(read_json(folder / "categories.json"), Lexicon.load(folder))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
