"""Structured alignment across modalities: what each word of a question has to do with each object of a graph.

These are features for the model to weigh. None of them answers anything.
"""

from dataclasses import dataclass

import numpy as np

from savqa.data import english
from savqa.data.categories import Categories, unit
from savqa.data.scene import SceneGraph, iou
from savqa.data.words import Lexicon, Vocabulary, first_seen

MATCHES = ("phrase", "longest phrase", "key", "member", "likeness", "same number", "cosine")
OBJECT_WORD, OBJECT_PAIR, OBJECT, WORD = 25, 34, 51, 30  # how many features each has
SPAN = 4  # tokens of a label that must match
DIRECTIONS = ("left", "right", "above", "below")
FADE = 0.85  # for each word between a relation and a mention of its object


@dataclass(frozen=True)
class Alignment:
    object_word: np.ndarray  # [object, word, feature]
    object_pair: np.ndarray  # [object, object, feature]
    objects: np.ndarray  # [object, feature]
    words: np.ndarray  # [word, feature]
    labels: np.ndarray  # [label, match]: how the question mentions each candidate name, then each attribute
    roles: np.ndarray  # [2, object, predicate]: how surely an object is its subject, and its object
    predicates: np.ndarray  # [predicate]: the graph's, without left and right


class Aligner:
    """Matches by spelling, category and word vector, so it works for words that no training has seen."""

    def __init__(self, lexicon: Lexicon, categories: Categories) -> None:
        numbers, words = Vocabulary(), lexicon.words
        stems = [[numbers[english.stem(token)] for token in english.tokens(word)[:SPAN]] for word in words]
        self.stems = np.array([row + [-1] * (SPAN - len(row)) for row in stems])
        self.length, self.head = (
            np.array(list(map(len, stems))),
            np.array([min(english.head(w), SPAN - 1) for w in words]),
        )
        self.key = np.array([numbers[english.key(word)] for word in words])
        self.plural = np.array(list(map(english.is_plural, words)))
        self.vectors = unit(lexicon.vectors)
        self.directions = np.array([numbers[english.key(word)] for word in DIRECTIONS])
        column = {numbers[english.key(name)]: n for n, name in enumerate(categories.members)}
        self.category = np.array([column.get(key, -1) for key in self.key.tolist()])
        seen, likeness = categories.membership(lexicon)
        # A member seen once is known only from the question that it answers, which training would learn to exploit.
        self.membership = np.pad(np.stack([seen > 1, likeness], -1), [(0, 0), (0, 1), (0, 0)])

    def match(self, labels: np.ndarray, words: np.ndarray) -> np.ndarray:
        """[label, word, match]. A phrase matches at its head: "dress shirt" at "shirt"."""
        found = np.zeros((len(labels), len(words), len(MATCHES)), np.float32)
        spelt, stems = np.concatenate([self.stems[words, 0], np.full(SPAN, -2)]), self.stems[labels]
        label, start = np.nonzero(stems[:, :1] == spelt[: len(words)])
        whole = ((stems[label] == spelt[start[:, None] + np.arange(SPAN)]) | (stems[label] < 0)).all(1)
        label, start = label[whole], start[whole]
        found[label, start + self.head[labels[label]], 0] = 1
        lengths = found[..., 0] * self.length[labels, None]
        found[..., 1] = found[..., 0] * (lengths == lengths.max(0, initial=0))
        found[..., 2] = self.key[labels, None] == self.key[words]
        found[..., 3:5] = self.membership[labels[:, None], self.category[words]]
        found[..., 5] = _mention(found) * (self.plural[labels, None] == self.plural[words])
        found[..., 6] = np.maximum(self.vectors[labels] @ self.vectors[words].T, 0) ** 3
        return found

    def __call__(self, scene: SceneGraph, words: np.ndarray, matching: bool = True) -> Alignment:
        (n, k), q = scene.names.shape, len(words)
        predicates, predicate = first_seen(scene.edges[:, 1])
        labels = np.concatenate([scene.names.ravel(), scene.attributes[:, 1], predicates])
        found = self.match(labels, words) * matching
        candidates, attributes, verbs = np.split(found, [n * k, len(labels) - len(predicates)])

        name = (scene.confidences[:, None] @ candidates.reshape(n, k, q * len(MATCHES))).reshape(n, q, len(MATCHES))
        owns = (np.arange(n)[:, None] == scene.attributes[:, 0]) * scene.attribute_confidences
        attribute = np.minimum(owns @ attributes.reshape(-1, q * len(MATCHES)), 1).reshape(name.shape)
        named, described = _mention(name), np.maximum(attribute[..., 0], attribute[..., 2])
        is_named, is_described = named.max(1), described.max(1)

        edges = np.zeros((n, n, len(predicates)), np.float32)
        edges[scene.edges[:, 0], scene.edges[:, 2], predicate] = scene.edge_confidences
        centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2
        offset = centres - centres[:, None]  # from the row's object to the column's
        lies = np.stack([offset[..., 0] > 0, offset[..., 0] < 0, offset[..., 1] > 0, offset[..., 1] < 0], -1)
        said = (self.directions[:, None] == self.key[words]) * np.float32(matching)
        stated = np.minimum(edges @ (0.5 * verbs[..., 1] + 0.5 * np.maximum(verbs[..., 2], verbs[..., 6])), 1)
        by_edge, by_box = (_relations(x, named, described) for x in (stated, lies.astype(np.float32) @ said))

        other = ~np.isin(self.key[predicates], self.directions[:2])
        linked = [edges.sum(-1).clip(max=1), edges[..., other].sum(-1).clip(max=1)]
        directed = np.stack([*linked, *by_edge[0], *by_box[0]], -1)
        same = scene.attributes[:, 1, None] == scene.attributes[:, 1]
        asked = attributes[..., 3].max(1)  # attributes of a kind that the question names, such as color
        apart = 1 - np.eye(n, dtype=np.float32)
        shared = [np.minimum(owns @ (same * weight) @ owns.T, 1) * apart for weight in (np.float32(1), asked)]
        overlap, area = iou(scene.boxes, scene.boxes), (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1) + 1e-6
        covered = overlap * (area + area[:, None]) / (1 + overlap) / area
        twins = self.key[scene.names[:, :1]] == self.key[scene.names[:, 0]]
        mutual = [
            offset[..., 0],
            offset[..., 1],
            np.sign(offset[..., 0]),
            overlap,
            covered,
            covered.T,
            twins,
            apart,
            *shared,
        ]
        pair = np.concatenate([directed, directed.swapaxes(0, 1), np.stack(mutual, -1)], -1, dtype=np.float32)

        any_candidate = candidates[..., 2].reshape(n, k, q).max(1)
        across = np.concatenate([name, attribute, np.stack([any_candidate, *by_edge[1], *by_box[1]], -1)], -1)
        # Whether an object has to do with one that the question names, and whether it has a twin.
        near = [(x * is_named).max(1, initial=0) for x in (linked[1], linked[1].T, *shared, twins * apart)]
        sizes = scene.boxes[:, 2:] - scene.boxes[:, :2]
        place = [
            2 * scene.boxes - 1,
            4 * centres - 2,
            np.sign(centres - 0.5),
            np.sqrt(sizes.clip(0)),
            scene.confidences[:, :1],
        ]
        both = [(is_named * x.max(1)) for x in (described, by_edge[1][2], by_edge[1][3], by_edge[1][4], by_box[1][2])]
        crowd = [
            (twins * overlap * apart).max(1, initial=0),
            twins.sum(1) / 4,
            (is_named >= is_named.max(initial=0)) * is_named,
        ]
        crowd.append((overlap * apart).max(1, initial=0))
        objects = np.concatenate(
            [across.max(1), np.stack([*near, *both, *crowd], -1), *place, np.ones((n, 1))], 1, dtype=np.float32
        )
        # Whether something that a word names also fits the rest of the question.
        fits = [named * x[:, None] for x in (is_described, by_edge[1][2].max(1), by_box[1][2].max(1))]
        fits += [described * is_named[:, None]]
        word = np.concatenate([across, np.stack(fits, -1)], -1).max(0, initial=0)
        word = np.concatenate([word, np.minimum(named.sum(0), 4)[:, None] / 2], 1)
        roles = np.stack([edges.max(axis, initial=0)[:, other] for axis in (1, 0)])
        return Alignment(
            across, pair, objects, word, found[: len(labels) - len(predicates)].max(1), roles, predicates[other]
        )


def _mention(found: np.ndarray) -> np.ndarray:
    """How surely a word means a label, by name or by category."""
    return np.maximum(0.5 * (found[..., 1] + found[..., 2]), 0.5 * (found[..., 3] + found[..., 4]))


def _relations(
    stated: np.ndarray, named: np.ndarray, described: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Who relates to whom. stated: [subject, object, word], high where the word is a relation that holds of the pair.

    Word order tells which end is which: in "the cup on the table" the subject comes before the relation, its object
    after. Returns features of each pair of objects, and of each object with each word.
    """
    gap = np.subtract.outer(*[np.arange(named.shape[1])] * 2)
    fade = np.where(gap > 0, FADE ** (np.abs(gap) - 1.0), 0).astype(np.float32)
    after, before, detailed = (
        np.minimum(named @ fade, 1),
        np.minimum(named @ fade.T, 1),
        np.minimum(described @ fade, 1),
    )
    to_object, from_subject = stated * after, stated * before[:, None]
    in_detail = to_object * detailed
    pairs = [
        x @ np.ones(x.shape[-1], np.float32) for x in (stated, to_object, from_subject, stated * before, in_detail)
    ]
    ends = ((stated, 1), (stated, 0), (to_object, 1), (from_subject, 0), (in_detail, 1))
    return pairs, [x.max(axis, initial=0) for x, axis in ends]
