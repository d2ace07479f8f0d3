"""Sections 5.2 to 5.4: a Transformer for each stream, and their fusion."""

import logging
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Config
from savqa.data.examples import Example
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.layers import MLP, answer_head, standard
from savqa.models.answering import Answering, Course
from savqa.models.attention import Block, GuidedAttention, QueryAttention, guided_attention
from savqa.models.explanations import Attention, last_attention
from savqa.models.interface import Model, Setup
from savqa.models.layout import Layout
from savqa.models.mixing import Mixing
from savqa.models.sa_vqa.batch import POSITIONS, Batch, Nodes, Sequences, collate
from savqa.models.sa_vqa.graphs import NO_GRAPH, SEMANTIC_GRAPHS, Graphs, symbol_count
from savqa.models.sa_vqa.start import beside_words, start_matching, word_width
from savqa.models.tie import Tie, Words, start_words

log = logging.getLogger(__name__)
SEMANTIC, VISUAL = {"semantic", "joint"}, {"visual", "joint"}  # the streams that see each graph
SIZES = ("model.width", "model.heads", "model.feed_forward", "model.blocks_per_stage", "model.decoder_blocks")
MOST_REPLAYED = 256  # questions a worker. A larger batch keeps a GPU busy as it is, and suffers more from padding.


class Stage(nn.ModuleList):
    """Encoder blocks that one constraint graph G guides."""

    def forward(self, x: Tensor, graph: Layout) -> Tensor:
        for block in self:
            x = block(x, graph)
        return x


class Transformer(nn.Module):
    """An encoder in three stages, and a decoder that pools its output with one learned query."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        config = setup.config.model
        width, heads, hidden = config.width, config.heads, config.feed_forward

        def encoder_block() -> Block:
            attend = setup.parts.attend("attention", guided_attention, setup.config)
            return Block(GuidedAttention(width, heads, attend), width, hidden)

        self.positions = nn.Parameter(0.02 * torch.randn(2 * POSITIONS, width))
        self.dropout = nn.Dropout(config.dropout)
        self.stages = nn.ModuleList(Stage(encoder_block() for _ in range(config.blocks_per_stage)) for _ in range(3))
        self.query = nn.Parameter(0.02 * torch.randn(1, width))
        self.decoder = nn.ModuleList(
            Block(QueryAttention(width, heads), width, hidden) for _ in range(config.decoder_blocks)
        )

    def forward(self, image: Tensor, question: Tensor, sequences: Sequences) -> Tensor:
        """The tokens of a batch's images and questions, each [token, width], to [question, width]."""
        x = self.dropout(torch.cat([image, question]) + self.positions.index_select(0, sequences.positions))
        # G allows the question's tree, then attention across the modalities, then both graphs as well.
        for stage, graph in zip(self.stages, sequences.stages, strict=True):
            x = graph.through(stage, x)
        return self.decode(x, graph)

    def decode(self, x: Tensor, graph: Layout) -> Tensor:
        memory, pooled = graph.memory(x), self.query.expand(len(graph.places), -1)
        for block in self.decoder:
            pooled = block(pooled, memory, graph.real)
        return pooled.index_select(0, graph.places)


class SAVQA(Model):
    shape = (*SIZES, "model.grid", "model.tied", "model.graph")
    takes_any_graph, replayed = True, False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        config, head = setup.config.model, setup.parts.get("head", answer_head)
        self.streams, width = config.streams, config.width
        self.words = (
            Words(setup.word_width, width) if config.tied else MLP(setup.word_width, config.feed_forward, width)
        )
        self.symbols = nn.Embedding(symbol_count(config), width)  # [SEP], and the cells that a corner can lie in
        nn.init.normal_(self.symbols.weight, std=0.1)
        if VISUAL & {*self.streams}:
            self.regions = nn.Linear(setup.feature_width, width)
        self.transformers = nn.ModuleList(Transformer(setup) for _ in self.streams)
        self.terms = head_names(setup.config)
        inputs = {name: width * len(self.streams) if name == "fused" else width for name in self.terms}
        self.heads = nn.ModuleDict({name: head(size, len(setup.answers), config) for name, size in inputs.items()})
        self.tie = Tie(len(setup.answers), setup.word_width, inputs, width) if config.tied else None

    def start(self) -> None:
        config, width = self.setup.config.model, self.setup.config.model.width
        if self.tie and isinstance(self.words, Words):
            self.tie.start_at(torch.tensor(self.setup.lexicon.lookup(self.setup.answers)))
            start_words(self.words, self.tie.vectors, word_width(width))
        if config.matching:
            self.symbols.weight.copy_(beside_words(len(self.symbols.weight), width))
            for transformer in self.transformers:
                start_matching(transformer)

    def graphs(self, example: Example) -> Graphs:
        config = self.setup.config.model
        semantic = self.setup.parts.get("semantic_graph", SEMANTIC_GRAPHS[config.graph])
        return Graphs.of(example, config.grid, semantic if SEMANTIC & {*self.streams} else lambda *_: NO_GRAPH)

    def batch(self, examples: Sequence[Example]) -> Batch:
        packing = "static" if self.replayed and self.training else self.packing
        # An attention of the user's own, and the attention maps of one example, take all of G.
        across = packing == "cpu" and len(examples) > 1 and "attention" not in self.setup.parts
        graphs = [*map(self.graphs, examples)]
        return collate(graphs, examples[0].lexicon.vectors, self.setup.config.model, packing, across)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each head's logits, [question, answer]."""
        table = torch.cat([self.symbols(batch.symbols), self.words(standard(batch.words))])

        def embed(nodes: Nodes) -> Tensor:  # for a SuperNode, the weighted sum of Eq. 1
            return F.embedding_bag(nodes.tokens, table.float(), per_sample_weights=nodes.weights, mode="sum")

        def image(stream: str) -> Tensor:
            if stream == "joint":
                return torch.cat([image("semantic"), image("visual")]).index_select(0, batch.joint)
            if stream == "visual":
                return self.regions(standard(batch.features.float()))
            return embed(batch.semantic) if stream == "semantic" else question[:0]

        question = embed(batch.question)
        features = [
            transformer(image(stream), question, batch.sequences[stream])[: batch.count]
            for stream, transformer in zip(self.streams, self.transformers, strict=True)
        ]
        if "fused" in self.heads:
            features.append(torch.cat(features, 1))  # early fusion
        heard = dict(zip(self.heads, features[-len(self.heads) :], strict=True))
        logits = {name: self.heads[name](x) for name, x in heard.items()}
        if self.tie:
            answers = self.words(self.tie.vectors)
            logits = {name: logits[name] + self.tie(name, x, answers) for name, x in heard.items()}
        return logits

    def explain(self, example: Example, stream: str | None = None) -> Attention:
        """Fig. 5, by default of the last stream."""
        if (stream := stream or self.streams[-1]) not in self.streams:
            raise InputError(f"There is no attention map of {stream!r}. The run's streams: {', '.join(self.streams)}.")
        if stream == "question":
            return Attention.of(example)
        weights = last_attention(self, self.transformers[self.streams.index(stream)], self.batch([example]))
        # A predicted graph's objects are the regions, under better names than the detector's.
        by_regions = stream == "visual" and not self.setup.config.generated
        return Attention.of(example, stream, weights, example.regions if by_regions else example.scene)

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        seen = {"graph": SEMANTIC, "features": VISUAL}
        return tuple(name for name, streams in seen.items() if streams & {*config.model.streams})

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        keys = [*SIZES, "model.dropout", "model.guided", "model.tied", "model.matching"]
        if config.reads and config.model.guided:
            keys.append("model.loops")
        if "graph" in config.reads:
            keys += ["model.graph"] if config.model.graph == "compact" else ["model.graph", "model.grid"]
        return [*keys, "model.stream_heads"] if len(config.model.streams) > 1 else keys

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return ["attention", "head", "semantic_graph"] if "graph" in config.reads else ["attention", "head"]

    @classmethod
    def settle(cls, config: Config, store: Store, has_generator: bool) -> Config:
        streams = [stream for stream in config.model.streams if stream not in VISUAL or store.feature_width]
        if 0 < len(streams) < len(config.model.streams):
            log.info("The store has no regions' features, so the %s stream trains alone.", " and the ".join(streams))
        if not streams:
            remedy = "Prepare it with --features or --detector."
            raise InputError(f"The visual stream needs regions' features, and {store.path} has none. {remedy}")
        return config.set({"model.streams": streams})

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Answering:
        return Replayed(cls, setup, course)


class Replayed(Mixing):
    def replays(self, model: SAVQA, workers: int) -> bool:
        # A user's own part may do what a recording cannot hold.
        small = self.schedule.batch <= MOST_REPLAYED * workers
        model.replayed = model.device.type == "cuda" and small and not self.setup.parts
        return model.replayed


def head_names(config: Config) -> list[str]:
    """One head for each stream, numbered where a stream comes twice, and one for their early fusion."""
    streams = config.model.streams
    names = [f"{stream}_{n}" if streams.count(stream) > 1 else stream for n, stream in enumerate(streams, 1)]
    if len(names) == 1:
        return names
    return [*names, "fused"] if config.model.stream_heads else ["fused"]
