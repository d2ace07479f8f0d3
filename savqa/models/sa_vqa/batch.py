"""The graphs of several examples as one packed batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor
from torch import as_tensor as tensor

from savqa.config import Model
from savqa.data.words import first_seen
from savqa.models.layout import ROUND, Layout, Packing, lay_out, lay_out_across, positions
from savqa.models.sa_vqa.graphs import SEP, Graph, Graphs, no_masks, stage_masks, symbol_count

POSITIONS = 512  # learned for the image's tokens and for the question's; later tokens share the last


@dataclass(frozen=True)
class Nodes:
    tokens: Tensor  # [node, K]: rows of the batch's symbols followed by its words
    weights: Tensor  # [node, K]


@dataclass(frozen=True)
class Sequences:
    """What one Transformer is told of its packed tokens."""

    positions: Tensor  # [token]: rows of the table of positions, the image's and then the question's
    stages: list[Layout]


@dataclass(frozen=True)
class Batch:
    count: int  # of questions; any sequences after theirs are fillers
    words: Tensor  # [word, width]: a vector for each distinct word, so that the MLP sees it once
    symbols: Tensor  # [symbol]: the distinct tokens that are no words; 0 is [SEP]
    question: Nodes
    semantic: Nodes
    features: Tensor  # [region, width]
    sequences: dict[str, Sequences]
    joint: Tensor  # [node + region]: the order that puts each example's regions after its own nodes


def collate(
    examples: Sequence[Graphs], vectors: np.ndarray, config: Model, packing: Packing = "cpu", across: bool = False
) -> Batch:
    """With `across`, the cross-modality stage gets the quicker layout wherever its G allows that."""
    count, static = len(examples), packing == "static"
    examples = [*examples, *_fillers(examples)] if static else examples
    question = _stack([example.question for example in examples])
    semantic = _stack([example.semantic for example in examples])
    distinct, place = first_seen(np.concatenate([question[0].ravel(), semantic[0].ravel()]))
    is_word = distinct >= 0
    symbols, words = SEP - distinct[~is_word], vectors[distinct[is_word]]
    if static:
        symbols = np.pad(symbols, (0, symbol_count(config) - len(symbols)))
    table_rows = np.where(is_word, len(symbols) + is_word.cumsum(), (~is_word).cumsum()) - 1
    rows = np.split(table_rows[place], [question[0].size])
    question_lengths = [len(example.question.tokens) for example in examples]

    def sequences(stream: str) -> Sequences:
        images = [example.image_graph(stream) for example in examples]
        image_lengths = np.array([len(image) for image in images])
        guide = partial(stage_masks, loops=config.loops) if config.guided else no_masks
        masks = [guide(image, example.question.adjacency) for image, example in zip(images, examples, strict=True)]
        tokens = int(image_lengths.sum()) + sum(question_lengths)
        lay = partial(lay_out, question_lengths=question_lengths, tokens=tokens, packing=packing)
        first, cross, last = zip(*masks, strict=True)
        bipartite = across and config.guided and not config.loops and image_lengths.all()
        stages = [lay(first), lay_out_across(image_lengths, question_lengths) if bipartite else lay(cross), lay(last)]
        image, question = (positions(np.array(x)).clip(max=POSITIONS - 1) for x in (image_lengths, question_lengths))
        return Sequences(tensor(np.concatenate([image, POSITIONS + question])), stages)

    sizes = [len(example.semantic.tokens) for example in examples] + [len(example.features) for example in examples]
    owners = np.tile(np.arange(len(examples)), 2).repeat(sizes)
    return Batch(
        count=count,
        words=tensor(np.pad(words, [(0, -len(words) % (16 * ROUND if static else ROUND)), (0, 0)])),
        symbols=tensor(symbols),
        question=Nodes(tensor(rows[0].reshape(question[0].shape)), tensor(question[1])),
        semantic=Nodes(tensor(rows[1].reshape(semantic[0].shape)), tensor(semantic[1])),
        features=tensor(np.concatenate([example.features for example in examples])),
        sequences={stream: sequences(stream) for stream in config.streams},
        joint=tensor(owners.argsort(kind="stable")),
    )


def _fillers(examples: Sequence[Graphs]) -> list[Graphs]:
    """Blank examples that round up the batch's numbers of question tokens, nodes and regions."""
    count, k = 8 + len(examples) // 64, max(example.semantic.tokens.shape[1] for example in examples)

    def sizes(used: int, most: int) -> list[int]:
        return [len(part) for part in np.array_split(range(-used % (most * count)), count)]

    def blank(nodes: int, k: int) -> Graph:
        return Graph(np.full((nodes, k), SEP), np.zeros((nodes, k), np.float32), np.eye(nodes, dtype=bool))

    tokens = sizes(sum(len(example.question.tokens) for example in examples) + count, 24)
    nodes = sizes(sum(len(example.semantic.tokens) for example in examples), 64)
    regions = sizes(sum(len(example.features) for example in examples), 36)
    return [
        Graphs(blank(1 + q, 1), blank(n, k), np.zeros((r, examples[0].features.shape[1]), np.float16))
        for q, n, r in zip(tokens, nodes, regions, strict=True)
    ]


def _stack(graphs: list[Graph]) -> tuple[np.ndarray, np.ndarray]:
    """Nodes of fewer tokens than the others get more, at no weight."""
    ends = np.cumsum([len(graph.tokens) for graph in graphs])
    tokens = np.full((ends[-1], max(graph.tokens.shape[1] for graph in graphs)), SEP)
    weights = np.zeros(tokens.shape, np.float32)
    for graph, end in zip(graphs, ends.tolist(), strict=True):
        nodes, k = graph.tokens.shape
        tokens[end - nodes : end, :k], weights[end - nodes : end, :k] = graph.tokens, graph.weights
    return tokens, weights
