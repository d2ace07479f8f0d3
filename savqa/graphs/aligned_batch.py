"""Aligned examples to one packed batch: one token an object, and a row of features for each pair of tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon, first_seen
from savqa.graphs.alignment import MATCHES, Alignment
from savqa.graphs.layout import ROUND, Layout, lay_out, positions

REACH = 6  # Words further apart than this share one bias.
FIXED = 2 + 2 * REACH + 1 + 4  # rows of the bias table: blocked, free, word distances, and [SEP] with objects and words
ROLES = ("word", "name", "attribute", "subject of", "object of")


@dataclass(frozen=True)
class AlignedExample:
    words: np.ndarray
    scene: SceneGraph
    alignment: Alignment
    features: np.ndarray  # [object, width], or no rows


@dataclass(frozen=True)
class Candidates:
    """What the answer head can point at: every name, attribute and question word."""

    question: Tensor  # [candidate]: whose it is
    slot: Tensor  # [candidate]: its place among that question's
    token: Tensor  # [candidate]: the token that carries it
    role: Tensor  # [candidate]: of `ROLES`
    word: Tensor  # [candidate]: a row of the batch's words
    features: Tensor  # [candidate, feature]
    columns: Tensor  # [question, slot]: the answer that it spells


@dataclass(frozen=True)
class AlignedBatch:
    words: Tensor  # [word, width]: a vector for each distinct word
    pieces: Tensor  # [piece, 3]: a token, a role and a word. A token is the weighted sum of its pieces.
    weights: Tensor  # [piece]
    features: Tensor  # [object, width]
    object_flags: Tensor
    word_flags: Tensor  # with a blank row for each [SEP]
    positions: Tensor  # in the question, where [SEP] is 0
    object_pairs: Tensor  # [pair, feature]
    object_words: Tensor  # [pair, feature]
    layout: Layout  # Its graphs hold rows of the bias table.
    separators: Tensor  # [question]: the [SEP] tokens
    candidates: Candidates
    extra: list[str]  # answers that can be pointed at and are not on the list; their columns follow the list's


def collate(
    examples: Sequence[AlignedExample], lexicon: Lexicon, column: Mapping[str, int], device: torch.device
) -> AlignedBatch:
    tensor = partial(torch.as_tensor, device=device)
    n, q = np.array([len(e.scene.boxes) for e in examples]), np.array([len(e.words) + 1 for e in examples])
    objects, separators = n.cumsum() - n, n.sum() + q.cumsum() - q
    parts = [_pieces(*row) for row in zip(examples, objects, separators, strict=True)]
    pieces, weights, features = (np.concatenate(part) for part in zip(*parts, strict=True))
    question = np.repeat(np.arange(len(examples)), [len(part[0]) for part in parts])
    distinct, pieces[:, 2] = first_seen(pieces[:, 2])

    pointable = pieces[:, 1] <= ROLES.index("attribute")
    token, role, word = pieces[pointable].T
    spelt = [lexicon.words[n] for n in distinct.tolist()]
    extra = [spelt[n] for n in np.unique(word).tolist() if spelt[n] not in column]
    place = {answer: len(column) + n for n, answer in enumerate(extra)}
    slot = positions(np.bincount(question[pointable], minlength=len(examples)))
    columns = np.zeros((len(examples), slot.max() + 1), np.int64)
    columns[question[pointable], slot] = np.array([column.get(text, place.get(text, 0)) for text in spelt])[word]
    candidates = Candidates(*map(tensor, (question[pointable], slot, token, role, word, features, columns)))

    pairs, across = n * n, n * (q - 1)
    starts = FIXED + pairs.cumsum() - pairs, FIXED + pairs.sum() + 2 * (across.cumsum() - across)
    rows = [_bias_rows(*row) for row in zip(n, q, *starts, strict=True)]

    def joined(field: str) -> Tensor:
        arrays = [getattr(e.alignment, field) for e in examples]
        return tensor(np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]))

    word_flags = np.zeros((q.sum(), examples[0].alignment.words.shape[1]), np.float32)
    word_flags[positions(q) > 0] = np.concatenate([e.alignment.words for e in examples])
    return AlignedBatch(
        words=tensor(np.pad(lexicon.vectors[distinct], [(0, -len(distinct) % ROUND), (0, 0)])),
        pieces=tensor(pieces),
        weights=tensor(weights),
        features=tensor(np.concatenate([e.features for e in examples])).float(),
        object_flags=joined("objects"),
        word_flags=tensor(word_flags),
        positions=tensor(positions(q)),
        object_pairs=joined("object_pair"),
        object_words=joined("object_word"),
        layout=lay_out(rows, q.tolist(), int(n.sum() + q.sum()), device),
        separators=tensor(separators),
        candidates=candidates,
        extra=extra,
    )


def _pieces(example: AlignedExample, first: int, separator: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An example's pieces and their weights, and the features of those that can be pointed at."""
    scene, alignment, q = example.scene, example.alignment, len(example.words)
    end, owner, predicate = np.nonzero(alignment.roles)
    named = np.arange(len(scene.names)).repeat(scene.names.shape[1])
    tokens = [separator + 1 + np.arange(q), first + named, first + scene.attributes[:, 0], first + owner]
    roles = [np.repeat([0, 1, 2], [q, len(named), len(scene.attributes)]), 3 + end]
    words = [example.words, scene.names.ravel(), scene.attributes[:, 1], alignment.predicates[predicate]]
    sure = np.concatenate([np.ones(q, np.float32), scene.confidences.ravel(), scene.attribute_confidences])
    features = np.zeros((len(sure), len(MATCHES) + 1), np.float32)
    features[q:, :-1], features[:, -1] = alignment.labels, np.log(sure + 1e-4)
    pieces = np.stack([np.concatenate(part) for part in (tokens, roles, words)], 1)
    return pieces, np.concatenate([sure, alignment.roles[end, owner, predicate]]), features


def _bias_rows(n: int, q: int, pairs: int, across: int) -> np.ndarray:
    """For each pair of an example's tokens, its row of the bias table."""
    rows = np.empty((n + q, n + q), np.int64)
    rows[:n, :n] = pairs + np.arange(n * n).reshape(n, n)
    rows[:n, n + 1 :] = across + 2 * np.arange(n * (q - 1)).reshape(n, q - 1)
    rows[n + 1 :, :n] = rows[:n, n + 1 :].T + 1
    rows[n:, n:] = 2 + REACH + np.subtract.outer(np.arange(q), np.arange(q)).clip(-REACH, REACH)
    rows[n, :n], rows[:n, n], rows[n, n + 1 :], rows[n + 1 :, n] = range(FIXED - 4, FIXED)
    return rows
