"""Structured alignment across modalities: what each word of a question has to do with each object of a graph.

These are features for the model to weigh. None of them answers anything.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from savqa.models.aligned.matcher import COSINE, KEY, LONGEST, MATCHES, MEMBER, PHRASE, Matcher, mention
from savqa.models.layout import positions
from savqa.models.packed import Packed

OBJECT_WORD, OBJECT_PAIR, OBJECT, WORD = 31, 30, 59, 44  # how many features each has
FAINT = 0.15  # a predicate that matches a word less than this does not match it
PAST_A_MENTION, PAST_A_WORD = 0.4, 0.97  # what is left of a mention's claim on a relation, further along the question


@dataclass(frozen=True)
class Alignment:
    object_word: np.ndarray  # [object, word, feature]
    object_pair: np.ndarray  # [feature, pair]
    objects: np.ndarray  # [object, feature]
    words: np.ndarray  # [question, word, feature]
    labels: np.ndarray  # [label, match]: how the question mentions each name, then each attribute


@dataclass(frozen=True)
class Facts:
    """Relations that a word of the question states and that hold of two objects. Each field is [fact]."""

    subject: np.ndarray
    word: np.ndarray
    target: np.ndarray
    strength: np.ndarray


def align(graph: Packed, words: np.ndarray, matcher: Matcher, own: np.ndarray) -> Alignment:
    """words: [question, word], padded with -1. `own` is the matcher's."""
    found, (names, attributes, predicates) = _match(graph, words, matcher, own)
    name = _add_up(graph, graph.names[:, 0], names, graph.confidences, found)
    attribute = _add_up(graph, graph.attributes[:, 0], attributes, graph.attribute_confidences, found)
    named, described = mention(name), np.maximum(attribute[..., PHRASE], attribute[..., KEY])
    is_named, is_described, labels = named.max(1), described.max(1), found.max(1)

    keep = PAST_A_WORD * (1 - (1 - PAST_A_MENTION) * graph.over_objects(named))[graph.question]
    context = _next(named, keep), _next(named[:, ::-1], keep[:, ::-1])[:, ::-1], _next(described, keep)
    edge_pairs, by_edge = _relations(graph, _by_edge(graph, found, predicates), *context)
    directions = np.where(words < 0, -1, matcher.direction[words])[graph.question]
    middle = graph.boxes[:, :2] + graph.boxes[:, 2:] - 1
    # How far each object lies towards each of `DIRECTIONS`; and 0 for the other words.
    towards = np.pad(middle[:, [0, 0, 1, 1, 1, 1]] * np.array([-1, 1] * 3, np.float32), [(0, 0), (0, 1)])
    box_pairs, by_box = _relations(graph, _by_box(graph, directions, towards), *context)
    sides = (10 * towards).clip(0, 1)
    on_side = np.take_along_axis(sides, directions, 1)
    across = np.concatenate([name, attribute, by_edge, by_box, on_side[..., None]], -1)

    a, b = graph.pairs
    apart, kind = a != b, matcher.key[graph.names[graph.likeliest, 1]]
    twins, reverse, geometry = (kind[a] == kind[b]) & apart, graph.pair(b, a), _geometry(graph)
    linked, shared = _linked(graph, matcher), _shared(graph, labels[attributes, MEMBER]) * apart
    directed = len(linked) + len(edge_pairs) + len(box_pairs)  # These features come again, for the reverse pair.
    pair, turned = np.empty((OBJECT_PAIR, len(a)), np.float32), slice(directed, 2 * directed)
    np.concatenate([linked, edge_pairs, box_pairs], out=pair[: turned.start])
    pair[: turned.start].take(reverse, 1, pair[turned], "clip")
    np.concatenate([geometry, shared, [twins, apart]], out=pair[turned.stop :])

    # What an object has to do with those that the question names, and with its duplicates.
    links = np.stack([linked[1], linked[1, reverse], *shared, twins, apart & ~twins]) * is_named[b]
    crowd = graph.over_partners(np.concatenate([links, [twins * geometry[3], apart * geometry[3]]]))
    best, sizes = across.max(1), (graph.boxes[:, 2:] - graph.boxes[:, :2]).clip(0)
    fitting = np.stack(
        [is_described, by_edge[..., 1].max(1), by_box[..., 1].max(1), crowd[3], crowd[5], best[:, -1]], 1
    )
    place = [2 * graph.boxes - 1, 2 * middle, np.sign(middle), np.abs(2 * middle), np.sqrt(sizes)]
    own_features = np.stack([graph.confidences[graph.likeliest], np.log1p(np.bincount(a, twins, len(graph)))], 1)
    objects = np.concatenate([best, crowd.T, is_named[:, None] * fitting, own_features, *place], 1, dtype=np.float32)

    # Whether something that a word names also fits the rest of the question.
    fits = [named * x[:, None] for x in (*fitting.T, *sides.T[:4], 1 - is_described)] + [described * is_named[:, None]]
    count = np.stack([part.sum(0) for part in np.split(named, graph.starts[1:])])
    word = [graph.over_objects(across), graph.over_objects(np.stack(fits, -1)), np.log1p(count)[..., None]]
    return Alignment(across, pair, objects, np.concatenate(word, -1), labels[np.concatenate([names, attributes])])


def _match(graph: Packed, words: np.ndarray, matcher: Matcher, own: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each graph's distinct labels matched with its question, and the rows there of names, attributes and edges."""
    kinds, size = (graph.names, graph.attributes, graph.edges[:, :2]), len(matcher.key)
    owner, label = np.concatenate(kinds).T
    distinct, rows = np.unique(graph.question[owner] * size + label, return_inverse=True)
    found = matcher(distinct % size, distinct // size, words, own)
    return found, np.split(rows, np.cumsum([len(kind) for kind in kinds[:2]]))


def _add_up(graph: Packed, owner: np.ndarray, rows: np.ndarray, weights: np.ndarray, found: np.ndarray) -> np.ndarray:
    """[object, word, match]: the matches of each object's labels, weighted by confidence."""
    spread = csr_array((weights, (owner, rows)), (len(graph), len(found)))
    total = spread @ found.reshape(len(found), found.shape[1] * len(MATCHES))
    return np.minimum(total, 1).reshape(len(graph), *found.shape[1:])


def _next(mentioned: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """[object, word]: how nearly the object is the next one that is mentioned after the word."""
    following = np.zeros_like(mentioned)
    for n in range(mentioned.shape[1] - 1, 0, -1):
        following[:, n - 1] = np.maximum(mentioned[:, n], following[:, n] * keep[:, n])
    return following


def _by_edge(graph: Packed, found: np.ndarray, predicates: np.ndarray) -> Facts:
    stated = (found[..., LONGEST] + np.maximum(found[..., KEY], found[..., COSINE])) / 2
    edge, word = np.nonzero((stated > FAINT)[predicates])
    strength = stated[predicates[edge], word] * graph.edge_confidences[edge]
    return Facts(graph.edges[edge, 0], word, graph.edges[edge, 2], strength)


def _by_box(graph: Packed, directions: np.ndarray, towards: np.ndarray) -> Facts:
    """Left, right, above and below as the boxes have them, since a graph lists only some of those edges."""
    subject, word = np.nonzero(directions >= 0)
    partners = graph.partners[subject]
    subject, word = subject.repeat(partners), word.repeat(partners)
    target, direction = graph.starts[graph.question[subject]] + positions(partners), directions[subject, word]
    holds = towards[subject, direction] > towards[target, direction]
    return Facts(subject[holds], word[holds], target[holds], np.ones(holds.sum(), np.float32))


def _relations(
    graph: Packed, facts: Facts, after: np.ndarray, before: np.ndarray, detailed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Who relates to whom: [feature, pair] and [object, word, feature].

    Word order tells which end is which: in "the cup on the table" the subject comes before the relation, and its
    target after.
    """
    subject, target = (end * after.shape[1] + facts.word for end in (facts.subject, facts.target))
    stated = facts.strength
    to_target, from_subject = stated * after.take(target), stated * before.take(subject)
    whole, inverted = to_target * before.take(subject), from_subject * before.take(target)
    pair = graph.pair(facts.subject, facts.target)
    pairs = [_greatest(pair, x, len(graph.pairs[0])) for x in (stated, to_target, from_subject, inverted)]
    cells = [_greatest(subject, x, after.size) for x in (stated, to_target, to_target * detailed.take(target), whole)]
    cells += [_greatest(target, x, after.size) for x in (stated, from_subject, whole)]
    return np.stack(pairs), np.stack(cells, -1).reshape(*after.shape, len(cells))


def _linked(graph: Packed, matcher: Matcher) -> np.ndarray:
    """[2, pair]: an edge, and one that is neither left nor right."""
    pair, sure = graph.pair(graph.edges[:, 0], graph.edges[:, 2]), graph.edge_confidences
    return np.stack([_greatest(pair, x, len(graph.pairs[0])) for x in (sure, sure * telling(graph, matcher))])


def telling(graph: Packed, matcher: Matcher) -> np.ndarray:
    """[edge]: whether it says more than the boxes do."""
    return ~np.isin(matcher.direction[graph.edges[:, 1]], (0, 1))


def _shared(graph: Packed, asked: np.ndarray) -> np.ndarray:
    """[2, pair]: an attribute in common, and one of a kind that the question names, such as color."""
    owner, attribute = graph.attributes.T
    _, group, sizes = np.unique(
        attribute * len(graph.counts) + graph.question[owner], return_inverse=True, return_counts=True
    )
    first = np.arange(len(group)).repeat(sizes[group])
    second = group.argsort(kind="stable")[(sizes.cumsum() - sizes)[group[first]] + positions(sizes[group])]
    both = graph.attribute_confidences[first] * graph.attribute_confidences[second]
    pair = graph.pair(owner[first], owner[second])
    return np.stack([_greatest(pair, x, len(graph.pairs[0])) for x in (both, both * asked[first])])


def _geometry(graph: Packed) -> np.ndarray:
    """[6, pair]: the offset, its side, the IoU, and how much of each box the other covers."""
    a, b = (graph.boxes.T.take(end, 1) for end in graph.pairs)
    offset = (b[:2] + b[2:] - a[:2] - a[2:]) / 2
    common = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod(0)
    first, second = ((box[2:] - box[:2]).clip(0).prod(0) + 1e-6 for box in (a, b))
    return np.stack([*offset, np.sign(offset[0]), common / (first + second - common), common / first, common / second])


def _greatest(places: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    found = np.zeros(size, np.float32)
    np.maximum.at(found, places, values)
    return found
