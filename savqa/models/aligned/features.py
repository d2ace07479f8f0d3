"""Structured alignment across modalities: what each word of a question has to do with each object of a graph.

These are features for the model to weigh. None of them answers anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from savqa.models.aligned.matcher import COSINE, DIRECTIONS, KEY, LONGEST, MATCHES, MEMBER, PHRASE, Matcher, mention
from savqa.models.layout import positions
from savqa.models.packed import Packed

OBJECT_WORD, OBJECT_PAIR, OBJECT, WORD = 31, 30, 59, 44  # how many features each has
TIES = ("telling edge", "reverse telling edge", "shared attribute", "shared attribute asked for", "same name")
FITTING = (  # what, beside being described, shows that a named object is the one that is meant
    "best edge: subject, target named",
    "best box: subject, target named",
    "shared attribute asked for with a named object",
    "another name with a named object",
    "best on that side",
)
FAINT = 0.15  # a predicate that matches a word less than this does not match it
PAST_A_MENTION, PAST_A_WORD = 0.4, 0.97  # what is left of a mention's claim on a relation, further along the question


Named = dict[str, np.ndarray]


@dataclass(frozen=True)
class Features:
    names: list[str]
    values: np.ndarray

    @classmethod
    def of(cls, named: Named, axis: int = -1) -> "Features":
        return cls(list(named), np.stack(list(named.values()), axis, dtype=np.float32))


@dataclass(frozen=True)
class Matches:
    found: np.ndarray  # [label, word, match], for each graph's distinct labels
    names: np.ndarray  # the row there of each name,
    attributes: np.ndarray  # attribute
    predicates: np.ndarray  # and edge


@dataclass(frozen=True)
class Alignment:
    object_word: Features  # [object, word, feature]
    object_pair: Features  # [feature, pair]
    objects: Features  # [object, feature]
    words: Features  # [question, word, feature]
    labels: np.ndarray  # [label, match]: how the question mentions each name, then each attribute
    matches: Matches


@dataclass(frozen=True)
class Facts:
    """Relations that a word of the question states and that hold of two objects. Each field is [fact]."""

    subject: np.ndarray
    word: np.ndarray
    target: np.ndarray
    strength: np.ndarray


def align(graph: Packed, words: np.ndarray, matcher: Matcher, own: np.ndarray) -> Alignment:
    """words: [question, word], padded with -1. `own` is the matcher's."""
    matched = _match(graph, words, matcher, own)
    found, names, attributes, predicates = matched.found, matched.names, matched.attributes, matched.predicates
    name = _add_up(graph, graph.names[:, 0], names, graph.confidences, found)
    attribute = _add_up(graph, graph.attributes[:, 0], attributes, graph.attribute_confidences, found)
    named, described = mention(name), np.maximum(attribute[..., PHRASE], attribute[..., KEY])  # [object, word]
    is_named, is_described, labels = named.max(1), described.max(1), found.max(1)

    # Each object with each word: does the word name it, describe it, or state a relation or a side of it?
    keep = PAST_A_WORD * (1 - (1 - PAST_A_MENTION) * graph.over_objects(named))[graph.question]
    context = _next(named, keep), _next(named[:, ::-1], keep[:, ::-1])[:, ::-1], _next(described, keep)
    directions = np.where(words < 0, -1, matcher.direction[words])[graph.question]
    middle = graph.boxes[:, :2] + graph.boxes[:, 2:] - 1
    # How far each object lies towards each of `DIRECTIONS`; and 0 for the other words.
    towards = np.pad(middle[:, [0, 0, 1, 1, 1, 1]] * np.array([-1, 1] * 3, np.float32), [(0, 0), (0, 1)])
    sides = (10 * towards).clip(0, 1)
    edge_pairs, by_edge = _relations("edge", graph, _by_edge(graph, found, predicates), *context)
    box_pairs, by_box = _relations("box", graph, _by_box(graph, directions, towards), *context)
    matches = _columns("name: {}", MATCHES, name) | _columns("attribute: {}", MATCHES, attribute)
    across = Features.of(matches | by_edge | by_box | {"on that side": np.take_along_axis(sides, directions, 1)})

    # Each pair of objects.
    a, b = graph.pairs
    reverse, kind = graph.pair(b, a), matcher.key[graph.names[graph.likeliest, 1]]
    directed = _linked(graph, matcher) | edge_pairs | box_pairs
    pair = directed | {f"reverse {feature}": x[reverse] for feature, x in directed.items()} | _geometry(graph)
    pair |= {feature: x * (a != b) for feature, x in _shared(graph, labels[attributes, MEMBER]).items()}
    pair |= {"same name": (kind[a] == kind[b]) & (a != b), "different objects": a != b}

    # Each object: its best match with any word, and what it has to do with the objects that the question names.
    ties = {feature: pair[feature] for feature in TIES} | {"another name": kind[a] != kind[b]}
    ties = {f"{feature} with a named object": x * is_named[b] for feature, x in ties.items()}
    ties |= {"IoU with a namesake": pair["same name"] * pair["IoU"], "IoU with another": (a != b) * pair["IoU"]}
    own_features = _columns("best {}", across.names, across.values.max(1))
    own_features |= zip(ties, graph.over_partners(Features.of(ties, 0).values), strict=True)
    fitting = {"described": is_described} | {feature: own_features[feature] for feature in FITTING}
    own_features |= {f"named, and {feature}": is_named * x for feature, x in fitting.items()}
    own_features["confidence"] = graph.confidences[graph.likeliest]
    own_features["log namesakes"] = np.log1p(np.bincount(a, pair["same name"], len(graph)))

    # Each word: its best match with any object, and whether something that it names fits the rest of the question.
    fitting |= _columns("towards {}", DIRECTIONS[:4], sides) | {"not described": 1 - is_described}
    fits = Features.of(
        {f"names an object, {feature}": named * x[:, None] for feature, x in fitting.items()}
        | {"describes a named object": described * is_named[:, None]}
    )
    word = _columns("best {}", across.names, graph.over_objects(across.values))
    word |= _columns("{}", fits.names, graph.over_objects(fits.values))
    word["log objects named"] = np.log1p(np.stack([part.sum(0) for part in np.split(named, graph.starts[1:])]))

    objects, mentions = own_features | _place(graph.boxes, middle), labels[np.concatenate([names, attributes])]
    return Alignment(across, Features.of(pair, 0), Features.of(objects), Features.of(word), mentions, matched)


def _columns(pattern: str, names: Sequence[str], values: np.ndarray) -> Named:
    return {pattern.format(name): values[..., n] for n, name in enumerate(names)}


def _place(boxes: np.ndarray, middle: np.ndarray) -> Named:
    place = _columns("{} edge", ("left", "top", "right", "bottom"), 2 * boxes - 1)
    sizes = np.sqrt((boxes[:, 2:] - boxes[:, :2]).clip(0))
    for name, x in {
        "middle": 2 * middle,
        "half": np.sign(middle),
        "off centre": abs(2 * middle),
        "size": sizes,
    }.items():
        place |= _columns(name + " in {}", "xy", x)
    return place


def _match(graph: Packed, words: np.ndarray, matcher: Matcher, own: np.ndarray) -> Matches:
    kinds, size = (graph.names, graph.attributes, graph.edges[:, :2]), len(matcher.key)
    owner, label = np.concatenate(kinds).T
    distinct, rows = np.unique(graph.question[owner] * size + label, return_inverse=True)
    found = matcher(distinct % size, distinct // size, words, own)
    return Matches(found, *np.split(rows, np.cumsum([len(kind) for kind in kinds[:2]])))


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
    source: str, graph: Packed, facts: Facts, after: np.ndarray, before: np.ndarray, detailed: np.ndarray
) -> tuple[Named, Named]:
    """Who relates to whom: features of [pair], and of [object, word].

    Word order tells which end is which: in "the cup on the table" the subject comes before the relation, and its
    target after.
    """
    subject, target = (end * after.shape[1] + facts.word for end in (facts.subject, facts.target))
    stated = facts.strength
    to_target, from_subject = stated * after.take(target), stated * before.take(subject)
    whole, inverted = to_target * before.take(subject), from_subject * before.take(target)
    pair = graph.pair(facts.subject, facts.target)
    pairs = {"stated": stated, "target named": to_target, "subject named": from_subject, "both before": inverted}
    cells = {
        "subject": (subject, stated),
        "subject, target named": (subject, to_target),
        "subject, target described": (subject, to_target * detailed.take(target)),
        "subject, both named": (subject, whole),
        "target": (target, stated),
        "target, subject named": (target, from_subject),
        "target, both named": (target, whole),
    }
    return (
        {f"{source}: {name}": _greatest(pair, x, len(graph.pairs[0])) for name, x in pairs.items()},
        {f"{source}: {name}": _greatest(*cell, after.size).reshape(after.shape) for name, cell in cells.items()},
    )


def _linked(graph: Packed, matcher: Matcher) -> Named:
    pair, sure = graph.pair(graph.edges[:, 0], graph.edges[:, 2]), graph.edge_confidences
    edges = {"any edge": sure, "telling edge": sure * telling(graph, matcher)}
    return {name: _greatest(pair, x, len(graph.pairs[0])) for name, x in edges.items()}


def telling(graph: Packed, matcher: Matcher) -> np.ndarray:
    """[edge]: whether it says more than the boxes do."""
    return ~np.isin(matcher.direction[graph.edges[:, 1]], (0, 1))


def attribute_pairs(graph: Packed) -> tuple[np.ndarray, np.ndarray]:
    """Every two rows of `graph.attributes` that have one label in one graph."""
    owner, attribute = graph.attributes.T
    _, group, sizes = np.unique(
        attribute * len(graph.counts) + graph.question[owner], return_inverse=True, return_counts=True
    )
    first = np.arange(len(group)).repeat(sizes[group])
    return first, group.argsort(kind="stable")[(sizes.cumsum() - sizes)[group[first]] + positions(sizes[group])]


def _shared(graph: Packed, asked: np.ndarray) -> Named:
    """For each pair, an attribute in common, and one of a kind that the question names, such as color."""
    owner, (first, second) = graph.attributes[:, 0], attribute_pairs(graph)
    both = graph.attribute_confidences[first] * graph.attribute_confidences[second]
    pair = graph.pair(owner[first], owner[second])
    shared = {"shared attribute": both, "shared attribute asked for": both * asked[first]}
    return {name: _greatest(pair, x, len(graph.pairs[0])) for name, x in shared.items()}


def _geometry(graph: Packed) -> Named:
    a, b = (graph.boxes.T.take(end, 1) for end in graph.pairs)
    x, y = (b[:2] + b[2:] - a[:2] - a[2:]) / 2
    common = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod(0)
    first, second = ((box[2:] - box[:2]).clip(0).prod(0) + 1e-6 for box in (a, b))
    covered = {"IoU": common / (first + second - common), "covered": common / first, "covering": common / second}
    return {"offset in x": x, "offset in y": y, "side": np.sign(x)} | covered


def _greatest(places: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    found = np.zeros(size, np.float32)
    np.maximum.at(found, places, values)
    return found
