"""From a meaning to a sentence, with its dependency tree and what each word stands for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple

from savqa.data import english
from savqa.files import read_json
from savqa.questions.meanings import Meaning, Sense, Unaskable, is_plural
from savqa.questions.taxonomy import VERBS
from savqa.questions.wording import phrases, sentences

TREES = Path(__file__).with_name("trees.json")  # for each wording, the item that each of its items hangs from
GROUPS = {name: group for name, group in (vars(phrases) | vars(sentences)).items() if name.isupper()}
AGREEING = {"be": ("is", "are"), "do": ("does", "do"), "has": ("has", "have"), "it": ("it", "they")}
AGREEING["this"] = ("this", "these")
PLAIN = 3  # A plain speaker keeps to each form's first few wordings.
OPTIONAL = 0.25  # how often an {aside?} is said
Style = Literal["plain", "varied", "unseen"]
tokens, plural = cache(english.tokens), cache(english.plural)


class Item(NamedTuple):
    text: str  # a word, or a slot's name
    slot: bool
    how: str
    optional: bool
    starred: bool


@dataclass(frozen=True)
class Wording:
    text: str
    items: tuple[Item, ...]
    unseen: bool
    subject: Item | None  # what {be} agrees with

    @classmethod
    def of(cls, words: list[str], unseen: bool) -> "Wording":
        items = []
        for word in words:
            slot = re.fullmatch(r"\*?{(\w+)(?::(.+))?(\?)?}", word)
            text, how, optional = slot.groups("") if slot else (word.lstrip("*"), "", "")
            items.append(Item(text, bool(slot), how, bool(optional), word[0] == "*"))
        subjects = (item for name in ("subject", "things") for item in items if item.slot and item.text == name)
        return cls(" ".join(words), tuple(items), unseen, next(subjects, None))


def expand(text: str) -> Iterator[tuple[str, Wording]]:
    """A form's wordings, each as it is asked and as it is stated."""
    for line in re.split(r"[|\n]", text):
        unseen, only, words = re.fullmatch(r"\s*(!?)([?.]?)(.*)", line).groups()  # type: ignore[union-attr]
        stated = [word.lstrip("^") for word in words.split() if word != "~"]
        moving = [word[1:] for word in words.split() if word[0] == "^"]
        staying = [word for word in words.split() if word[0] != "^"]
        at = staying.index("~") if "~" in staying else 0
        asked = [word for word in [*staying[:at], *moving, *staying[at:]] if word != "~"]
        if only != ".":
            yield "asked", Wording.of(asked, bool(unseen))
        if only != "?":
            yield "stated", Wording.of(stated, bool(unseen))


@cache
def _wordings(style: Style) -> dict[tuple[str, str], list[Wording]]:
    found = defaultdict(list)
    for form, text in (entry for group in GROUPS.values() for entry in group.items()):
        for mode, wording in expand(text):
            found[form, mode].append(wording)
    seen = {key: [wording for wording in group if not wording.unseen] for key, group in found.items()}
    if style == "unseen":
        return {key: [wording for wording in group if wording.unseen] or seen[key] for key, group in found.items()}
    return {key: group[:PLAIN] if style == "plain" else group for key, group in seen.items()}


@cache
def _trees() -> dict[str, list[int]]:
    return read_json(TREES)


@cache
def fixed_words(style: Style = "varied") -> frozenset[str]:
    """The words that wordings are made of."""
    items = (item for group in _wordings(style).values() for wording in group for item in wording.items)
    words = {item.text for item in items if not item.slot} | {"a", "an", "n't"}
    return frozenset(words).union(*AGREEING.values(), *VERBS.values())


@dataclass
class Sentence:
    tokens: list[str] = field(default_factory=list)
    heads: list[int] = field(default_factory=list)  # The root's is itself.
    senses: dict[Sense, int] = field(default_factory=dict)  # with the token that carries each
    unseen: bool = False  # whether it has a wording that training never sees

    def add(self, token: str) -> int:
        self.heads.append(len(self.tokens))
        self.tokens.append(token)
        return self.heads[-1]

    def without(self, words: set[str]) -> "Sentence":
        """With those of `words` left out that nothing depends on."""
        needed = {*self.heads, *self.senses.values()}
        kept = [n for n, token in enumerate(self.tokens) if token not in words or n in needed]
        place = {old: new for new, old in enumerate(kept)}
        senses = {sense: place[n] for sense, n in self.senses.items()}
        return Sentence([self.tokens[n] for n in kept], [place[self.heads[n]] for n in kept], senses, self.unseen)

    def insert(self, at: int, token: str, head: int) -> None:
        self.tokens.insert(at, token)
        self.heads.insert(at, head)
        self.heads = [n + (n >= at) for n in self.heads]
        self.senses = {sense: n + (n >= at) for sense, n in self.senses.items()}

    def __str__(self) -> str:
        text = re.sub(r" (n't|'s|[?.,:!])", r"\1", " ".join(self.tokens)).replace(" - ", "-")
        return re.sub(r"^\w|[.?!] \w|\bi\b", lambda found: found[0].upper(), text)


class Speaker:
    def __init__(self, rng: Random, style: Style) -> None:
        self.rng, self.style = rng, style
        self.wordings: Mapping[tuple[str, str], list[Wording]] = _wordings(style)

    def __call__(self, meaning: Meaning) -> Sentence:
        sentence = Sentence()
        self._say(meaning, "asked", False, sentence)
        return sentence

    def _say(self, meaning: Meaning, how: str, many: bool, sentence: Sentence) -> int:
        """Adds a meaning's words, and returns the position of their root. `many` is the number to agree with."""
        if how == "a":
            return self._indefinite(meaning, sentence)
        if not (choices := self.wordings.get((meaning.form, "stated" if how == "stated" else "asked"))):
            raise Unaskable
        if self.style == "unseen" and self.rng.random() < 0.5:  # People leave the usual here and there, not all over.
            choices = _wordings("varied").get((meaning.form, "stated" if how == "stated" else "asked")) or choices
        wording = choices[int(self.rng.random() * len(choices))]
        sentence.unseen |= wording.unseen
        number = meaning.number or how
        if wording.subject and isinstance(subject := meaning.parts[wording.subject.text], Meaning):
            many = subject.plural or (number if wording.subject.how == "=" else wording.subject.how) == "many"
        roots = [self._item(item, meaning, number, many, sentence) for item in wording.items]
        tree = _trees()[wording.text]
        root = roots[tree.index(-1)]
        for own, head in zip(roots, tree, strict=True):
            if own >= 0 and head >= 0:
                sentence.heads[own] = roots[head] if roots[head] >= 0 else root
        return root

    def _item(self, item: Item, meaning: Meaning, how: str, many: bool, sentence: Sentence) -> int:
        """The position of the item's root, or -1 if it is left out."""
        part, how = meaning.parts.get(item.text) if item.slot else item.text, how if item.how == "=" else item.how
        if isinstance(part, Meaning):
            return self._say(part, how, many, sentence)
        if part is None and item.text not in AGREEING:
            if item.optional and self.rng.random() > OPTIONAL:
                return -1
            return self._say(Meaning("here" if item.text == "rest" else item.text), "", many, sentence)
        label = AGREEING[item.text][many] if part is None else _inflected(part, how, many)
        words, start = tokens(label), len(sentence.tokens)
        key, root = (start + n for n in _shape(label, item.text == "predicate"))
        sentence.tokens += words
        sentence.heads += [root] * len(words)
        if item.starred and meaning.sense:
            sentence.senses[meaning.sense] = key
        return root

    def _indefinite(self, things: Meaning, sentence: Sentence) -> int:
        if things.plural or things.mass:
            return self._say(things, "", things.plural, sentence)
        article = sentence.add("a")
        sentence.heads[article] = self._say(things, "", False, sentence)
        if sentence.tokens[article + 1][0] in "aeiou":
            sentence.tokens[article] = "an"
        return sentence.heads[article]


def _inflected(label: str, how: str, many: bool) -> str:
    if how in ("base", "verb"):
        verb, space, rest = label.partition(" ")
        return VERBS[verb][how == "verb" and not many] + space + rest
    return plural(label) if how == "many" and not is_plural(label) else label


@cache
def _shape(label: str, predicate: bool) -> tuple[int, int]:
    """The token that a label is matched at, and its root: "to the left of" hangs from its first word."""
    key = english.head(label)
    return key, 0 if predicate else key
