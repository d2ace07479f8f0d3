"""Questions and their graphs to one packed batch: one token an object, and features for each pair of tokens."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np
from torch import Tensor
from torch import as_tensor as tensor

from savqa.config import Model
from savqa.data.examples import Example
from savqa.data.words import first_seen
from savqa.models.aligned.cells import Cells, Targets, cells
from savqa.models.aligned.features import align, telling
from savqa.models.aligned.matcher import MATCHES, Matcher
from savqa.models.layout import ROUND, Layout, Packing, lay_out, positions
from savqa.models.packed import Packed

REACH = 6  # Words further apart than this share one bias.
FIXED = 2 + 2 * REACH + 1 + 4  # rows of the bias table: blocked, free, word distances, and [SEP] with objects and words
ROLES = ("word", "name", "attribute", "subject of", "target of")
SIGHTS = 5
CANDIDATE = len(MATCHES) + 2  # features: its matches, how common it is, and the log of its confidence


@dataclass(frozen=True)
class Candidates:
    """What the answer head can point at: every question word, name and attribute."""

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
    word_flags: Tensor  # A [SEP] has the greatest of its words' flags, and whether its question is made up.
    positions: Tensor  # in the question, where [SEP] is 0
    object_pairs: Tensor  # [feature, pair]
    object_words: Tensor  # [pair, feature]
    layout: Layout  # Its graphs hold rows of the bias table.
    separators: Tensor  # [question]: the [SEP] tokens
    halves: Tensor  # [token]: twice the number of its question, plus 1 unless it is an object
    candidates: Candidates
    extra: list[str]  # answers that can be pointed at and are not on the list; their columns follow the list's
    cells: Cells | None  # for grounding
    sights: Tensor | None  # [pair, feature]: how well the detector finds that the word fits the object's region
    targets: Targets | None = None


def collate(
    examples: Sequence[Example],
    own: Sequence[Collection[tuple[int, int]]],
    matcher: Matcher,
    column: Mapping[str, int],
    config: Model,
    packing: Packing = "cpu",
) -> AlignedBatch:
    """`column` places the answer list."""
    scenes, lexicon = [e.scene.context_as_objects() for e in examples], examples[0].lexicon
    if not config.relations:
        scenes = [
            replace(scene, edges=scene.edges[:0], edge_confidences=scene.edge_confidences[:0]) for scene in scenes
        ]
    graph = Packed(scenes)
    if config.taxonomy:
        _add_actions(graph, matcher)
    n, q = graph.counts, np.array([len(e.tokens) + 1 for e in examples])
    words, real = np.concatenate([e.tokens for e in examples]), np.arange(max(q.max() - 1, 1)) < q[:, None] - 1
    padded = np.full(real.shape, -1)
    padded[real] = words
    counted = np.array([(row, *cell) for row, cells in enumerate(own) for cell in cells], np.int64).reshape(-1, 3)
    alignment = align(graph, padded if config.alignment else np.full_like(padded, -1), matcher, counted)

    place = positions(q)
    pieces, weights = _pieces(graph, words, len(graph) + np.flatnonzero(place), matcher)
    count = len(words) + len(alignment.labels)  # of candidates, which are the first pieces
    about = [np.pad(alignment.labels, [(len(words), 0), (0, 0)]), matcher.frequency[pieces[:count, 2:]] / 4]
    features = np.concatenate([*about, np.log(weights[:count, None] + 1e-4)], 1)
    distinct, pieces[:, 2] = first_seen(pieces[:, 2])
    token, role, word = pieces[:count].T
    halves = np.concatenate([2 * graph.question, 2 * np.arange(len(q)).repeat(q) + 1])
    question = halves[token] // 2
    slot, columns, extra = _spell(question, word, [lexicon.words[n] for n in distinct.tolist()], column, len(q))

    word_flags = np.zeros((q.sum(), alignment.words.values.shape[2] + 1), np.float32)
    word_flags[place > 0, :-1] = alignment.words.values[real]
    word_flags[place == 0] = np.column_stack([alignment.words.values.max(1), [e.made_up for e in examples]])
    pairs, across = n * n, n * (q - 1)
    starts = FIXED + pairs.cumsum() - pairs, FIXED + pairs.sum() + 2 * (across.cumsum() - across)
    rows = [_bias_rows(*row) for row in np.stack([n, q, *starts], 1).tolist()]
    return AlignedBatch(
        words=tensor(np.pad(lexicon.vectors[distinct], [(0, -len(distinct) % ROUND), (0, 0)])),
        pieces=tensor(pieces),
        weights=tensor(weights),
        features=tensor(np.concatenate([e.regions.features for e in examples])),
        object_flags=tensor(alignment.objects.values),
        word_flags=tensor(word_flags),
        positions=tensor(place),
        object_pairs=tensor(alignment.object_pair.values),
        object_words=tensor(alignment.object_word.values[real[graph.question]]),
        layout=lay_out(rows, q.tolist(), int(n.sum() + q.sum()), packing),
        separators=tensor(len(graph) + np.flatnonzero(place == 0)),
        halves=tensor(halves),
        candidates=Candidates(*map(tensor, (question, slot, token, role, word, features, columns))),
        extra=extra if config.pointer else [],  # A loss on answers that it cannot give would only do harm.
        cells=cells(graph, padded, alignment.matches, matcher) if config.grounding else None,
        sights=tensor(np.concatenate([*map(_sights, examples)])) if examples[0].queries is not None else None,
    )


def _sights(example: Example) -> np.ndarray:
    """[object and word, feature]: the fit itself, its excess over a fair one, and how it stands among the objects."""
    queries = cast(np.ndarray, example.queries)
    fit = example.regions.features[:, : queries.shape[1]].astype(np.float32) @ queries.T / 4
    share = np.exp(4 * (fit - fit.max(0, initial=-np.inf)))
    found = fit, (fit - 1).clip(0, 1), share, share / share.sum(0), np.broadcast_to(fit.max(0, initial=0), fit.shape)
    return np.stack(found, -1).reshape(-1, SIGHTS)


def _add_actions(graph: Packed, matcher: Matcher) -> None:
    """An edge's verb describes its subject too. At half the weight, so that the model can tell it from an attribute."""
    actions = np.stack([graph.edges[:, 0], matcher.action[graph.edges[:, 1]]], 1)
    acting = np.flatnonzero(actions[:, 1] >= 0)
    acting = acting[np.unique(actions[acting] @ [len(matcher.key), 1], return_index=True)[1]]
    graph.attributes = np.concatenate([graph.attributes, actions[acting]])
    graph.attribute_confidences = np.concatenate([graph.attribute_confidences, graph.edge_confidences[acting] / 2])


def _pieces(graph: Packed, words: np.ndarray, tokens: np.ndarray, matcher: Matcher) -> tuple[np.ndarray, np.ndarray]:
    """Every piece, in the order of `ROLES`, and its weight."""
    kept = telling(graph, matcher)
    kinds = [np.stack([tokens, words], 1), graph.names, graph.attributes]
    weights = [np.ones(len(words), np.float32), graph.confidences, graph.attribute_confidences]
    for ends in (graph.edges[kept, :2], graph.edges[kept, :0:-1]):
        _, same, repeats = np.unique(ends @ [len(matcher.key), 1], return_inverse=True, return_counts=True)
        kinds.append(ends)
        weights.append(graph.edge_confidences[kept] / repeats[same])  # Edges with one predicate count once.
    token, word = np.concatenate(kinds).T
    role = np.arange(len(ROLES)).repeat([len(kind) for kind in kinds])
    return np.stack([token, role, word], 1), np.concatenate(weights, dtype=np.float32)


def _spell(
    question: np.ndarray, word: np.ndarray, spelt: list[str], column: Mapping[str, int], questions: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each candidate's slot, each slot's answer column, and the answers past the list."""
    extra = [spelt[n] for n in np.unique(word).tolist() if spelt[n] not in column]
    past = {answer: len(column) + n for n, answer in enumerate(extra)}
    slot = np.empty_like(question)
    slot[question.argsort(kind="stable")] = positions(np.bincount(question))
    columns = np.zeros((questions, slot.max(initial=0) + 1), np.int64)
    columns[question, slot] = np.array([column.get(text, past.get(text, 0)) for text in spelt], np.int64)[word]
    return slot, columns, extra


def _bias_rows(n: int, q: int, pairs: int, across: int) -> np.ndarray:
    """For each pair of an example's tokens, its row of the bias table."""
    rows = np.empty((n + q, n + q), np.int64)
    rows[:n, :n] = np.arange(pairs, pairs + n * n).reshape(n, n)
    rows[:n, n + 1 :] = np.arange(across, across + 2 * n * (q - 1), 2).reshape(n, q - 1)
    rows[n + 1 :, :n] = rows[:n, n + 1 :].T + 1
    rows[n:, n:] = _distances(q)
    rows[n, :n], rows[:n, n], rows[n, n + 1 :], rows[n + 1 :, n] = range(FIXED - 4, FIXED)
    return rows


@cache
def _distances(q: int) -> np.ndarray:
    return 2 + REACH + np.subtract.outer(np.arange(q), np.arange(q)).clip(-REACH, REACH)
