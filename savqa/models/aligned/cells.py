"""What grounding is given. A cell is one word of a question with one object of its graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor
from torch import as_tensor as tensor

from savqa.data.scene import SceneGraph, match
from savqa.models.aligned.features import Matches, attribute_pairs, telling
from savqa.models.aligned.matcher import COSINE, KEY, LONGEST, MEMBER, Matcher
from savqa.models.layout import positions
from savqa.models.packed import Packed
from savqa.questions.supply import Drawn

WAYS = ("phrase", "key", "cosine", "implied")  # in which a word can state an edge
TIES = 2 * len(WAYS) + 1  # of an object to another: each way as subject and as target, and a shared attribute
ALIKE = 0.4  # the least cubed cosine at which a word is taken to resemble a predicate
UNKNOWN = -1


@dataclass(frozen=True)
class Cells:
    """Padded tensors are [question, word, object], where word 0 is [SEP]. Cells come as `object_words` has them."""

    real: Tensor  # [question, word]: False on padding
    word_slots: Tensor  # [word]: where each stands once padded
    object_slots: Tensor  # [object]
    slots: Tensor  # [cell]
    word: Tensor  # [cell]
    object: Tensor  # [cell]
    boxes: Tensor  # [question, object, 4]
    namesakes: Tensor  # [question, object]: 1 over their number, itself included
    numbers: Tensor  # [word]: a numeral's value, or 0
    ties: Tensor  # [tie, 2]: the cell and the kind of tie, as one number, and the padded slot of the other object
    strengths: Tensor  # [tie]


@dataclass(frozen=True)
class Targets:
    """The senses of made-up questions' words, to learn from. Real questions have none."""

    count: int
    about: Tensor  # [question, word, word]: shares. [SEP] is about the answer's words, and most words about [SEP].
    anchor: Tensor  # [question, word, word]
    tags: Tensor  # [question, word, 3]: whether it narrows, is a noun, and is true; or `UNKNOWN`
    objects: Tensor  # [question, word, object]: 1, 0 or `UNKNOWN`


def cells(graph: Packed, words: np.ndarray, matches: Matches, matcher: Matcher) -> Cells:
    """words: [question, word], padded with -1."""
    lengths, size = (words >= 0).sum(1), (words.shape[1] + 1, max(graph.counts.max(), 1))
    real, own = np.arange(size[0]) <= lengths[:, None], positions(graph.counts)
    widths = lengths[graph.question]
    item, place = np.arange(len(graph)).repeat(widths), positions(widths)
    question, first_cell = graph.question[item], widths.cumsum() - widths
    object_slots = graph.question * size[1] + own

    boxes, namesakes = np.zeros((len(words) * size[1], 4), np.float32), np.zeros(len(words) * size[1], np.float32)
    kind = matcher.key[graph.names[graph.likeliest, 1]] * len(words) + graph.question
    _, group, counts = np.unique(kind, return_inverse=True, return_counts=True)
    boxes[object_slots], namesakes[object_slots] = graph.boxes, 1 / counts[group]

    one, word, other, tie, strength = _ties(graph, words, matches, matcher)
    cell_slots = (question * size[0] + place + 1) * size[1] + own[item]
    first_word = (lengths + 1).cumsum() - lengths
    ties = (first_cell[one] + word) * TIES + tie
    other_slot = (graph.question[other] * size[0] + word + 1) * size[1] + own[other]
    return Cells(
        real=tensor(real),
        word_slots=tensor(np.flatnonzero(real)),
        object_slots=tensor(object_slots),
        slots=tensor(cell_slots),
        word=tensor(first_word[question] + place),
        object=tensor(item),
        boxes=tensor(boxes.reshape(len(words), -1, 4)),
        namesakes=tensor(namesakes.reshape(len(words), -1)),
        numbers=tensor(np.pad(matcher.number[words], [(0, 0), (1, 0)])[real]),
        ties=tensor(np.stack([ties, other_slot], 1)),
        strengths=tensor(strength.astype(np.float32)),
    )


def _ties(graph: Packed, words: np.ndarray, matches: Matches, matcher: Matcher) -> list[np.ndarray]:
    """An object, a word, the other object, the kind of tie and its strength, each [tie]."""
    subject, predicate, target = graph.edges.T
    # Most edges of a graph share a few predicates, and each is matched once.
    rows, sample, label = np.unique(matches.predicates, return_index=True, return_inverse=True)
    found = matches.found[rows]
    alike = found[..., COSINE] * (found[..., COSINE] > ALIKE) * telling(graph, matcher)[sample, None]
    implied = matcher.implied(predicate[sample], words[graph.question[subject[sample]]])
    stated = np.concatenate([np.stack([found[..., LONGEST], found[..., KEY], alike], -1), implied], -1)
    by_edge = csr_array(stated.reshape(len(rows), words.shape[1] * (len(WAYS) + 1)))[label].tocoo()
    edge, (word, way) = by_edge.row, np.divmod(by_edge.col.astype(np.int64), len(WAYS) + 1)
    strength, converse = by_edge.data * graph.edge_confidences[edge], way == len(WAYS)
    a, b = np.where(converse, [target[edge], subject[edge]], [subject[edge], target[edge]])
    way = way - converse

    first, second = attribute_pairs(graph)
    owner, sure = graph.attributes[:, 0], graph.attribute_confidences
    pair, kind_word = np.nonzero((matches.found[matches.attributes, :, MEMBER] > 0)[first] & (first != second)[:, None])
    first, second = first[pair], second[pair]
    ties = [
        (a, word, b, way, strength),
        (b, word, a, way + len(WAYS), strength),
        (owner[first], kind_word, owner[second], np.full(len(pair), TIES - 1), sure[first] * sure[second]),
    ]
    return [np.concatenate(column) for column in zip(*ties, strict=True)]


def targets(drawn: Sequence[Drawn | None], shown: Sequence[SceneGraph], cells: Cells) -> Targets:
    questions, words = cells.real.shape
    about, anchor = np.zeros((2, questions, words, words), np.float32)
    tags = np.full((questions, words, 3), UNKNOWN, np.int8)
    objects = np.full((questions, words, cells.boxes.shape[1]), UNKNOWN, np.int8)
    for n, (one, scene) in enumerate(zip(drawn, shown, strict=True)):
        if not one:
            continue
        senses, length, count = one.question.sentence.senses, len(one.example.tokens) + 1, len(one.asked_of.boxes)
        # The graph that is shown may be a detector's. A box that stands for no object is in no set.
        same = range(count) if scene.boxes is one.asked_of.boxes else match(scene.boxes, one.asked_of.boxes).tolist()
        bits = [1 << m if m >= 0 else 0 for m in same]
        about[n, :length, 0], anchor[n, :length, 0], tags[n, :length, :2] = 1, 1, 0
        links = [(about, 0, one.question.focus)]
        for sense, word in senses.items():
            links += [(about, word + 1, sense.about), (anchor, word + 1, (sense.anchor,) if sense.anchor else ())]
            tags[n, word + 1] = sense.narrows, sense.noun, UNKNOWN if sense.truth is None else sense.truth
            if sense.objects is not None:
                row = [UNKNOWN if sense.doubtful & bit else sense.objects & bit > 0 for bit in bits]
                row += [UNKNOWN if label in one.example.tokens else 0 for label in scene.context]
                objects[n, word + 1, : len(row)] = row
        for table, word, others in links:
            if places := [senses[other] + 1 for other in others if other in senses]:
                table[n, word, 0], table[n, word, places] = 0, 1 / len(places)
    return Targets(sum(map(bool, drawn)), *map(tensor, (about, anchor, tags, objects)))
