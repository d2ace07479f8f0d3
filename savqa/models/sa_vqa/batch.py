"""Examples to one packed batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch import as_tensor as tensor

from savqa.config import Model, Stream
from savqa.data.words import first_seen
from savqa.models.layout import ROUND, Layout, Packing, lay_out, positions
from savqa.models.sa_vqa.graphs import SEP, Graph, joint_graph, no_masks, stage_masks, visual_graph


@dataclass(frozen=True)
class Example:
    question: Graph
    semantic: Graph
    features: np.ndarray  # [region, width]

    def image_graph(self, stream: Stream) -> np.ndarray:
        """The adjacency matrix of what a stream sees of the image. The question-only stream sees nothing."""
        if stream == "semantic":
            return self.semantic.adjacency
        if stream == "joint":
            return joint_graph(self.semantic.adjacency, len(self.features))
        return visual_graph(len(self.features) if stream == "visual" else 0)


@dataclass(frozen=True)
class Nodes:
    tokens: Tensor  # [node, K]: rows of the batch's symbols followed by its words
    weights: Tensor  # [node, K]


@dataclass(frozen=True)
class Sequences:
    """What one Transformer is told of its packed tokens."""

    image_positions: Tensor
    question_positions: Tensor
    stages: list[Layout]


@dataclass(frozen=True)
class Batch:
    count: int  # of questions; any sequences after theirs are fillers
    words: Tensor  # [word, width]: a vector for each distinct word, so that the MLP sees it once
    symbols: Tensor  # [symbol]: the distinct tokens that are no words; 0 is [SEP], the rest are corner cells
    question: Nodes
    semantic: Nodes
    features: Tensor  # [region, width]
    sequences: dict[Stream, Sequences]
    joint: Tensor  # [node + region]: the order that puts each example's regions after its own nodes
    extra: Sequence[str] = ()  # answers beyond the list: the paper's model can give none


def collate(examples: Sequence[Example], vectors: np.ndarray, config: Model, packing: Packing = "cpu") -> Batch:
    count, static = len(examples), packing == "static"
    examples = [*examples, *_fillers(examples)] if static else examples
    question = _stack([example.question for example in examples])
    semantic = _stack([example.semantic for example in examples])
    distinct, place = first_seen(np.concatenate([question[0].ravel(), semantic[0].ravel()]))
    is_word = distinct >= 0
    symbols, words = SEP - distinct[~is_word], vectors[distinct[is_word]]
    symbols = np.pad(symbols, (0, (1 + config.grid**2 - len(symbols)) * static))
    table_rows = np.where(is_word, len(symbols) + is_word.cumsum(), (~is_word).cumsum()) - 1
    rows = np.split(table_rows[place], [question[0].size])
    question_lengths = [len(example.question.tokens) for example in examples]

    def sequences(stream: Stream) -> Sequences:
        images = [example.image_graph(stream) for example in examples]
        image_lengths = np.array([len(image) for image in images])
        guide = stage_masks if config.guided else no_masks
        masks = [guide(image, example.question.adjacency) for image, example in zip(images, examples, strict=True)]
        tokens = int(image_lengths.sum()) + sum(question_lengths)
        stages = [lay_out(stage, question_lengths, tokens, packing) for stage in zip(*masks, strict=True)]
        return Sequences(tensor(positions(image_lengths)), tensor(positions(np.array(question_lengths))), stages)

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


def _fillers(examples: Sequence[Example]) -> list[Example]:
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
        Example(blank(1 + q, 1), blank(n, k), np.zeros((r, examples[0].features.shape[1]), np.float16))
        for q, n, r in zip(tokens, nodes, regions, strict=True)
    ]


def _stack(graphs: list[Graph]) -> tuple[np.ndarray, np.ndarray]:
    graphs = [graph for graph in graphs if len(graph.tokens)] or graphs[:1]  # An empty graph may have another K.
    tokens, weights = np.concatenate([g.tokens for g in graphs]), np.concatenate([g.weights for g in graphs])
    return tokens.astype(np.int64), weights.astype(np.float32)
