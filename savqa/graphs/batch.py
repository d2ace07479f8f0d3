"""Examples to one packed batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from savqa.config import Model, Stream
from savqa.data.words import first_seen
from savqa.graphs.build import SEP, Graph, visual_graph
from savqa.graphs.layout import ROUND, Layout, lay_out, positions
from savqa.graphs.masks import no_masks, stage_masks


@dataclass(frozen=True)
class Example:
    question: Graph
    semantic: Graph
    features: np.ndarray  # [region, width]

    def image_graph(self, stream: Stream) -> np.ndarray:
        """The adjacency matrix of what a stream sees of the image. The question-only stream sees nothing."""
        if stream == "semantic":
            return self.semantic.adjacency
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
    words: Tensor  # [word, width]: a vector for each distinct word, so that the MLP sees it once
    symbols: Tensor  # [symbol]: the distinct tokens that are no words; 0 is [SEP], the rest are corner cells
    question: Nodes
    semantic: Nodes
    features: Tensor  # [region, width]
    sequences: dict[Stream, Sequences]
    extra: Sequence[str] = ()  # answers beyond the list: the paper's model can give none


def collate(examples: Sequence[Example], vectors: np.ndarray, config: Model, device: torch.device) -> Batch:
    tensor = partial(torch.as_tensor, device=device)
    question = _stack([example.question for example in examples])
    semantic = _stack([example.semantic for example in examples])
    distinct, place = first_seen(np.concatenate([question[0].ravel(), semantic[0].ravel()]))
    symbols_first, words = np.argsort(distinct >= 0, kind="stable"), vectors[distinct[distinct >= 0]]
    rows = np.split(symbols_first.argsort()[place], [question[0].size])
    question_lengths = [len(example.question.tokens) for example in examples]

    def sequences(stream: Stream) -> Sequences:
        images = [example.image_graph(stream) for example in examples]
        image_lengths = np.array([len(image) for image in images])
        guide = stage_masks if config.guided else no_masks
        masks = [guide(image, example.question.adjacency) for image, example in zip(images, examples, strict=True)]
        tokens = int(image_lengths.sum()) + sum(question_lengths)
        stages = [lay_out(stage, question_lengths, tokens, device) for stage in zip(*masks, strict=True)]
        return Sequences(tensor(positions(image_lengths)), tensor(positions(np.array(question_lengths))), stages)

    return Batch(
        words=tensor(np.pad(words, [(0, -len(words) % ROUND), (0, 0)])),
        symbols=tensor(SEP - distinct[distinct < 0]),
        question=Nodes(tensor(rows[0].reshape(question[0].shape)), tensor(question[1])),
        semantic=Nodes(tensor(rows[1].reshape(semantic[0].shape)), tensor(semantic[1])),
        features=tensor(np.concatenate([example.features for example in examples])).float(),
        sequences={stream: sequences(stream) for stream in config.streams},
    )


def _stack(graphs: list[Graph]) -> tuple[np.ndarray, np.ndarray]:
    graphs = [graph for graph in graphs if len(graph.tokens)] or graphs[:1]  # An empty graph may have another K.
    tokens, weights = np.concatenate([g.tokens for g in graphs]), np.concatenate([g.weights for g in graphs])
    return tokens.astype(np.int64), weights.astype(np.float32)
