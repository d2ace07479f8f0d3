"""Dependency trees and word vectors. Only `prepare` needs spaCy."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from savqa.data.store import Parse
from savqa.errors import InputError
from savqa.files import digest, file_digest

MODEL = "en_core_web_lg"  # The smaller models share one vector among many object names.
MAX_CHARACTERS = 1000  # a question; GQA's longest have about 150


@cache
def _spacy() -> Any:
    import spacy

    try:
        return spacy.load(MODEL, exclude=["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"])
    except OSError:
        raise InputError(f"spaCy's {MODEL} is not installed. Run: python -m spacy download {MODEL}") from None


def parse(texts: Sequence[str]) -> Iterator[Parse]:
    """Each text's lower-case tokens and their heads. A text that comes again is parsed once."""
    nlp = _spacy()

    def sentence(text: str) -> Any:
        doc = nlp.make_doc(" ".join(text.split()))
        for token in doc[1:]:
            token.is_sent_start = False  # one tree, never a forest
        return doc

    docs = nlp.pipe(map(sentence, dict.fromkeys(texts)), batch_size=256)
    known: dict[str, Parse] = {}
    for text in texts:
        if text not in known:
            doc = next(docs)
            known[text] = [token.lower_ for token in doc], [token.head.i for token in doc]
        yield known[text]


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
                    raise ValueError(f"expected a word and its vector, found {len(fields)} fields")
                word = " ".join(fields[:-width])  # Some of GloVe's tokens contain spaces.
                if word in wanted and word not in known:
                    known[word] = np.asarray_chkfinite(fields[-width:], np.float32)
    except ValueError as error:
        raise InputError(f"{path}, near line {max(number, 1)}, is not in GloVe's text layout: {error}.") from None
    return known
