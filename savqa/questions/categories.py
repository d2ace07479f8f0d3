"""Categories: the taxonomy's, and those mined from questions. Whatever answers "what furniture" is furniture."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from savqa.data import english
from savqa.data.words import Lexicon
from savqa.files import read_json, write_json
from savqa.questions.taxonomy import CUES, HYPERNYMS, KINDS

Answered = tuple[str, str, str]  # an image, the category that a question on it asks for, and the answer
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
    re.compile(r"^how(?: is|'s) the (weather)"),
]
NO_CATEGORY = ("side", "part", "piece", "kind", "type", "direction", "used")
SHARPNESS, RIDGE = 3, 0.3
LEAST = 3  # different members, for any other category to count


def asked_for(question: str) -> str | None:
    text = " ".join(question.lower().split())
    text = re.sub(r"^what .* made of ?\?$", "what material", re.sub(r"^how (big|large|small) ", "what size ", text))
    found = next((match[1] for pattern in ASKS if (match := pattern.search(text))), None)
    if not found or (found.split()[-1] in NO_CATEGORY and found not in HYPERNYMS):
        return None
    return "person" if found == "who" else found


@dataclass(frozen=True)
class Categories:
    members: dict[str, dict[str, int]]  # by the category's commonest wording: on how many images each answer was given
    frequency: dict[str, int]  # of each name and attribute in the training graphs
    lexicon: Lexicon  # of the members
    listed: dict[str, list[str]] = field(default_factory=dict)  # members that need no question to show it
    cues: dict[str, str] = field(default_factory=dict)  # other words for a category: "long" asks for a length

    @classmethod
    def mine(
        cls, answered: Iterable[Answered], labels: Iterable[str], lexicon: Lexicon, taxonomy: bool
    ) -> "Categories":
        listed = HYPERNYMS | KINDS if taxonomy else {}
        wordings: dict[str, Counter[str]] = defaultdict(Counter)
        given: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for image, category, answer in answered:
            wordings[english.key(category)][category] += not english.is_plural(category)
            given[english.key(category)].add((answer, image))
        names = {key: max(sorted(found), key=found.__getitem__) for key, found in wordings.items()}
        names |= {english.key(name): name for name in listed}
        counts = {names[key]: dict(Counter(sorted(answer for answer, _ in given[key]))) for key in sorted(names)}
        members = {name: x for name, x in counts.items() if len(x) >= LEAST or name in listed or name in KINDS}
        frequency = dict(Counter(sorted(labels)))
        known = {member for found in members.values() for member in found}
        known |= {member for found in listed.values() for member in found if member in frequency}
        cues = {cue: name for name, found in CUES.items() for cue in found if taxonomy}
        return cls(members, frequency, lexicon.only(sorted(known)), listed, cues)

    def plus(self, other: "Categories", both: Iterable[Answered] = ()) -> "Categories":
        """Two trainings' counts, added up. What `both` have counted counts once."""
        members = {name: Counter(found) for name, found in self.members.items()}
        wording = {english.key(name): name for name in self.members}
        theirs = {english.key(name): found for name, found in other.members.items()}
        for _, key, answer in both:
            if key in wording and answer in theirs.get(key, ()):
                members[wording[key]][answer] -= 1
        for name, found in other.members.items():
            members.setdefault(wording.get(english.key(name), name), Counter()).update(found)
        frequency = dict(Counter(self.frequency) + Counter(other.frequency))
        counts = {name: dict(found) for name, found in members.items()}
        return Categories(counts, frequency, self.lexicon.plus(other.lexicon), self.listed, self.cues)

    def membership(self, lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[word, category]: how often the word was such an answer, how often in any form, and how like those it is."""
        keys, form = np.unique(
            [english.key(word) for word in [*lexicon.words, *self.lexicon.words]], return_inverse=True
        )
        answered, seen = (
            np.zeros((size, len(self.members)), np.float32) for size in (len(lexicon.words) + 1, len(keys))
        )
        for n, found in enumerate(self.members.values()):
            answered[lexicon.rows(found), n] = list(found.values())
            np.add.at(seen[:, n], form[len(lexicon.words) + self.lexicon.ids(found)], list(found.values()))
        seen = seen[form[: len(lexicon.words)]]
        likeness = self._likeness(lexicon) if self.lexicon.words else seen.copy()
        # What is listed is not guessed from its last word or its vector: a hot dog is no animal.
        listed, exact = self._listed(lexicon.words)
        seen[exact], likeness[exact] = answered[:-1][exact], listed[exact]
        return answered[:-1], seen + 2 * listed, likeness  # 2, so that it counts even less an image's own answer

    def _listed(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """[word, category]: whether the word or its head is listed there. And [word]: whether it is itself listed."""
        whole, heads = self._columns
        listed, exact = np.zeros((len(words), len(self.members)), np.float32), np.zeros(len(words), bool)
        for n, word in enumerate(words):
            exact[n] = english.plural(word) in whole
            listed[n, whole.get(english.plural(word)) or heads.get(english.key(word), [])] = 1
        return listed, exact

    @cached_property
    def _columns(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The categories that list each phrase, and those that list each single word or a synonym."""
        whole, heads = defaultdict(list), defaultdict(list)
        for n, name in enumerate(self.members):
            for member in self.listed.get(name, ()):
                whole[english.plural(member)].append(n)
                if " " not in member:
                    heads[english.key(member)].append(n)
        return whole, heads

    def _likeness(self, lexicon: Lexicon) -> np.ndarray:
        """Kernel ridge regression from word vectors. A member is scored without itself, as an unseen word would be."""
        weights, without_itself = self._regression
        likeness, rows = self._kernel(lexicon) @ weights, lexicon.rows(self.lexicon.words)
        likeness[rows[rows >= 0]] = without_itself[rows >= 0]
        return likeness.clip(0, 1).astype(np.float32)

    @cached_property
    def _regression(self) -> tuple[np.ndarray, np.ndarray]:
        truth = np.array([[word in found for found in self.members.values()] for word in self.lexicon.words], float)
        truth = np.maximum(truth, self._listed(self.lexicon.words)[0])
        inverse = np.linalg.inv(self._kernel(self.lexicon) + RIDGE * np.eye(len(truth)))
        weights = inverse @ truth
        return weights, truth - weights / inverse.diagonal()[:, None]

    def _kernel(self, lexicon: Lexicon) -> np.ndarray:
        centre = self.lexicon.vectors.mean(0)
        known, asked = (unit(one.vectors.astype(np.float64) - centre) for one in (self.lexicon, lexicon))
        return np.exp(SHARPNESS * (asked @ known.T - 1))

    def save(self, folder: Path) -> None:
        fields = ("members", "frequency", "listed", "cues")
        write_json(folder / "categories.json", {name: getattr(self, name) for name in fields})
        self.lexicon.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Categories":
        return cls(**read_json(folder / "categories.json"), lexicon=Lexicon.load(folder))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
