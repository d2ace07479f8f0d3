"""Dependency trees and word vectors. Training does without this file, and so without spaCy."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa.data.store import Parse
from savqa.exceptions import InputError
from savqa.files import digest, file_digest
from savqa.hardware import CAN_FORK, forked

MODEL = "en_core_web_lg"  # The smaller models share one vector among many object names.
STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")  # Phones and word processors curl quotes.
BATCH = 256  # texts
WORTHWHILE = 8  # batches for each process, below which starting it costs more than it saves


@cache
def _spacy() -> Any:
    import spacy

    try:  # Vectors are found by a word's hash, so its 700,000 strings need not be read.
        nlp = spacy.load(MODEL, exclude=["tagger", "attribute_ruler", "lemmatizer", "ner", "senter", "strings"])
    except OSError:
        command = shlex.join([sys.executable, "-m", "spacy", "download", MODEL])
        raise InputError(f"spaCy's {MODEL} is not installed. Run: {command}") from None
    for layer in (layer for _, step in nlp.pipeline for layer in step.model.walk()):
        layer.ops.use_blis = False  # numpy's matrix products are more than twice as fast as spaCy's own.
    return nlp


def parse(texts: Sequence[str]) -> Iterator[Parse]:
    """Each text's lower-case tokens and their heads. A text that comes again is parsed once, and kept until then."""
    _spacy()  # before the fork, so that all processes share it
    left, kept = Counter(texts), dict[str, Parse]()
    distinct = list(left)
    batches = (distinct[n : n + BATCH] for n in range(0, len(distinct), BATCH))
    processes = min(torch.get_num_threads(), len(distinct) // (BATCH * WORTHWHILE))
    parses = chain.from_iterable(forked(_parse, batches, processes if CAN_FORK and processes > 1 else 0))
    for text in texts:
        found, left[text] = kept.pop(text, None) or next(parses), left[text] - 1
        if left[text]:
            kept[text] = [*map(sys.intern, found[0])], found[1]
        yield found


def _parse(texts: list[str]) -> list[Parse]:
    nlp = _spacy()
    docs = [nlp.make_doc(" ".join(text.translate(STRAIGHT).split())) for text in texts]
    for token in (token for doc in docs for token in doc[1:]):
        token.is_sent_start = False  # one tree, never a forest
    parsed = nlp.pipe(docs, batch_size=BATCH)
    return [([token.lower_ for token in doc], [token.head.i for token in doc]) for doc in parsed]


def word_vectors(phrases: Sequence[str], glove: Path | None) -> tuple[np.ndarray, str]:
    """A vector for each phrase, from spaCy or a GloVe file, and the signature of that source."""
    wanted = {form for phrase in phrases for form in (phrase.lower(), *_words(phrase))}
    if glove:
        known, signature = _read_glove(glove, wanted), f"glove/{file_digest(glove)}"
    else:
        vocab = _spacy().vocab
        known = {word: vocab.get_vector(word) for word in wanted if vocab.has_vector(word)}
        signature = f"{MODEL}/{_spacy().meta['version']}"
    if not known:
        raise InputError(f"{glove or MODEL} has a vector for none of the data's words. Give English vectors.")
    width = len(next(iter(known.values())))
    return np.array([_vector(phrase, known, width) for phrase in phrases], np.float32), signature


def plain_vectors(words: Sequence[str]) -> np.ndarray:
    """spaCy's, with zeros for a word that it does not know."""
    return np.array([_spacy().vocab.get_vector(word) for word in words], np.float32)


def lemmas(word: str) -> set[str]:
    """The dictionary's words that this is, or is a form of. A misspelling may have a vector, but has no lemma."""
    found = set[str]()
    for known, irregular, rules in _dictionary():
        regular = {word.removesuffix(ending) + plain for ending, plain in rules if word.endswith(ending)}
        found |= {word, *regular, *irregular.get(word, ())} & known
    return found


@cache
def _dictionary() -> list[tuple[set[str], dict[str, list[str]], list[list[str]]]]:
    """For each part of speech, WordNet's words and endings, which come with spaCy's lemmatizer."""
    from spacy.lookups import Lookups

    tables = Lookups().from_disk(_spacy().path / "lemmatizer" / "lookups")
    index, irregular, rules = (tables.get_table(f"lemma_{name}") for name in ("index", "exc", "rules"))
    return [(set(index[part]), irregular[part], rules.get(part, [])) for part in ("noun", "verb", "adj", "adv")]


def _words(phrase: str) -> list[str]:
    return re.findall(r"\w+", phrase.lower()) or [phrase]


def _vector(phrase: str, known: Mapping[str, np.ndarray], width: int) -> np.ndarray:
    if phrase.lower() in known:
        return known[phrase.lower()]
    # An unknown word gets a vector drawn from its spelling: its own, and the same in every store.
    drawn = (np.random.default_rng(int(digest(word), 16)).normal(0, 0.3, width) for word in _words(phrase))
    return np.mean([known.get(word, guess) for word, guess in zip(_words(phrase), drawn, strict=True)], 0)


def _read_glove(path: Path, wanted: Collection[str]) -> dict[str, np.ndarray]:
    known, width, number = {}, 0, 0
    try:
        with path.open(encoding="utf-8-sig", newline="\n") as file:
            for number, line in enumerate(file, 1):  # noqa: B007 (the error names it)
                fields = line.rstrip("\r\n ").split(" ")
                if fields == [""]:
                    continue
                width = width or len(fields) - 1
                if width < 2 or len(fields) <= width:
                    raise ValueError
                word = " ".join(fields[:-width])  # Some of GloVe's tokens contain spaces.
                if word in wanted and word not in known:
                    known[word] = np.asarray_chkfinite(fields[-width:], np.float32)
    except ValueError:
        layout = "UTF-8 text, with a word and its numbers on each line"
        raise InputError(f"{path}, near line {max(number, 1)}, is not in GloVe's text layout: {layout}.") from None
    return known
