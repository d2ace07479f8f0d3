"""SelfGraphVQA's baseline (Fig. B.1): a question becomes instructions, and each steers one layer of a GAT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from savqa.config import Config
from savqa.data.examples import Example
from savqa.data.store import Store
from savqa.hardware import float32_on_cpu, moved
from savqa.layers import MLP, answer_head, standard
from savqa.models.answering import Course
from savqa.models.explanations import Steps
from savqa.models.interface import Model, Setup
from savqa.models.selfgraph.batch import Bag, Batcher, GATBatch
from savqa.models.selfgraph.encoders import BertQuestions, TransformerQuestions, layer_options
from savqa.models.selfgraph.gat import Arrows, InstructedGAT, softmax_within
from savqa.models.selfgraph.losses import TERMS, Predictor, between_views, spread
from savqa.models.selfgraph.start import start_matching
from savqa.models.selfgraph.views import Siamese, with_views
from savqa.models.tie import Tie
from savqa.task import Loss

SIZES = ("model.width", "model.heads", "model.feed_forward", "selfgraph.graph_width")
DEPTHS = ("selfgraph.instructions", "selfgraph.layers", "selfgraph.encoder", "selfgraph.root")
BERT = ("selfgraph.bert", "selfgraph.bert_layers")


@dataclass(frozen=True)
class Encoded:
    question: Tensor  # [graph, width]
    nodes: Tensor  # [node, width]
    pooled: Tensor  # [graph, graph width]
    links: Tensor | None  # [pair, predicate]: the generator's log-probabilities, the graph's edges first
    attention: list[Tensor]  # for each instruction, [arrow, head]
    gates: Tensor  # [node]: its share of the pooled vector


class InstructionDecoder(nn.Module):
    """M learned queries read the question. No program supervises them."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.queries = nn.Parameter(0.1 * torch.randn(config.selfgraph.instructions, config.model.width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(**layer_options(config)) for _ in range(config.selfgraph.layers)
        )

    def forward(self, tokens: Tensor, real: Tensor) -> Tensor:
        """[question, token, width] to [question, instruction, width]."""
        x = self.queries.expand(len(tokens), -1, -1)
        for layer in self.layers:
            x = layer(x, tokens, memory_key_padding_mask=~real)
        return standard(x)


class GatedPooling(nn.Module):
    def __init__(self, width: int, graph_width: int) -> None:
        super().__init__()
        self.nodes, self.question = nn.Linear(width, graph_width), MLP(width, graph_width, graph_width)
        self.gate = MLP(graph_width, graph_width, 1)

    def forward(self, x: Tensor, question: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        """[graph, graph width], which is zero for an empty graph, and the gates, [node]."""
        x = self.nodes(x).float()
        fit = self.gate(x * self.question(question).index_select(0, graph)).float()
        gates = softmax_within(fit, graph, len(question))
        return x.new_zeros(len(question), x.shape[1]).index_add(0, graph, gates * x), gates[:, 0]


class SelfGraphVQA(Model):
    """With the link regulariser, an edge is the mean of all predicates by the distribution of its own generator."""

    gauges, training_only = ("spread/nodes", "spread/graphs"), ("predictor.",)
    shape = (*SIZES, *DEPTHS, *BERT, "model.tied")
    predictor: Predictor  # h, which its training adds

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        config, self.batcher = setup.config, Batcher(setup)
        width, own = config.model.width, config.selfgraph
        self.terms = ["answer", *TERMS[own.similarity], *(["link"] if own.link else [])]
        bert = own.encoder == "bert"
        questions = (
            BertQuestions(config, setup.folder / "bert") if bert else TransformerQuestions(config, setup.word_width)
        )
        generator = self.batcher.labelling(setup.lexicon).model() if own.link else None
        self.questions, self.instructions, self.generator = questions, InstructionDecoder(config), generator
        self.attributes, self.boxes = nn.Linear(width, width), MLP(4, width, width)
        self.directions, self.itself = nn.Linear(width, 2 * width), nn.Parameter(torch.zeros(width))
        self.steps = nn.ModuleList(InstructedGAT(width, config.model.heads, own.root) for _ in range(own.instructions))
        self.without_muon = tuple(f"steps.{n}.gat." for n in range(own.instructions))
        self.pooling = GatedPooling(width, own.graph_width)
        head = setup.parts.get("head", partial(answer_head, bend=nn.ELU))
        self.heads = nn.ModuleDict({"selfgraph": head(own.graph_width + width, len(setup.answers), config.model)})
        inputs = {"selfgraph": own.graph_width + width}
        self.tie = Tie(len(setup.answers), questions.label_width, inputs, width) if config.model.tied else None

    def start(self) -> None:
        if self.tie:
            self.tie.start_at(self.questions.vectors(self.batcher.spell(self.setup.answers)))
            self.questions.start_at(self.tie.vectors)
        if self.setup.config.model.matching:
            start_matching(self)

    def batch(self, examples: Sequence[Example]) -> GATBatch:
        return self.batcher(examples)

    def forward(self, batch: GATBatch) -> Tensor:
        return self.classify(self.encode(batch))

    def encode(self, batch: GATBatch) -> Encoded:
        """f_q reads the question, the decoder turns it into M instructions, and f_g carries them out on the graph."""
        labels, tokens = (x.float() for x in self.questions(batch.text))
        real = batch.text.real
        question = (tokens * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        instructions = self.instructions(tokens, real).float()
        return self.execute(batch, labels, question.repeat(batch.views, 1), instructions.repeat(batch.views, 1, 1))

    @float32_on_cpu()
    def execute(self, batch: GATBatch, labels: Tensor, question: Tensor, instructions: Tensor) -> Encoded:
        """f_g. question: [graph, width]; instructions: [graph, M, width]."""
        x, kinds, edges, links = self.embed(batch, labels)
        along, against = self.directions(kinds).chunk(2, 1)
        arrows, attention = Arrows.of(batch, edges, along, against, self.itself), []
        for step, instruction in zip(self.steps, instructions.unbind(1), strict=True):
            x, weights = step(x, arrows, instruction, batch.graph)
            attention.append(weights)
        x = standard(x)
        pooled, gates = self.pooling(x, question, batch.graph)
        return Encoded(question, x, pooled, links, attention, gates)

    def embed(self, batch: GATBatch, labels: Tensor) -> tuple[Tensor, Tensor, Bag, Tensor | None]:
        """The nodes; some vectors, and each edge as a mean of those; a generator's log-probabilities of predicates."""

        def total(bag: Bag, count: int) -> Tensor:
            weighted = labels.index_select(0, bag.labels) * bag.weights[:, None]
            return labels.new_zeros(count, labels.shape[1]).index_add(0, bag.owners, weighted)

        nodes, edges = len(batch.boxes), batch.edges.shape[1]
        x = total(batch.names, nodes) + self.attributes(total(batch.attributes, nodes))
        x = x + self.boxes(2 * batch.boxes - 1)
        if self.generator is None:
            return x, labels, batch.predicates, None
        links = self.generator.links(batch.regions)
        each = torch.arange(edges, device=x.device)
        return x, links[:edges].exp() @ labels[: links.shape[1]], Bag(each, each, x.new_ones(edges)), links

    def classify(self, encoded: Encoded) -> Tensor:
        """f_c: logits, [graph, answer]."""
        logits = self.heads["selfgraph"](x := torch.cat([encoded.pooled, encoded.question], 1)).float()
        return logits + self.tie("selfgraph", x, self.questions.words(self.tie.vectors)) if self.tie else logits

    def losses(self, batch: GATBatch, credit: Tensor) -> dict[str, Loss]:
        """Both views answer, and are drawn towards each other."""
        encoded = self.encode(batch)
        losses = self.losses_of(batch, {"answer": self.classify(encoded)}, credit.repeat(batch.views, 1))
        for name, z in zip(self.gauges, (encoded.nodes, encoded.pooled), strict=True):
            losses[name] = Loss(spread(z), 1) if len(z) > 1 else Loss(z.new_zeros(()), 0)
        outputs = encoded.nodes, encoded.pooled, encoded.links
        return losses | between_views(self.setup.config.selfgraph, self.predictor, batch, *outputs)

    @torch.no_grad()
    def explain(self, example: Example) -> Steps:
        """Fig. F.2."""
        batch = self.batch([example])
        encoded, objects, count = self.encode(moved(batch, self.device)), len(batch.boxes), batch.edges.shape[1]
        weights = torch.stack(encoded.attention).mean(2).float().cpu()
        sources = torch.cat([*batch.edges, torch.arange(objects)])
        nodes = torch.zeros(len(weights), objects).index_add(1, sources, weights) / max(objects, 1)
        edges = weights[:, :count].maximum(weights[:, count : 2 * count])[:, batch.predicates.owners]
        shown = replace(example, scene=example.scene.context_as_objects())
        return Steps(shown, nodes.numpy(), edges.numpy(), encoded.gates.float().cpu().numpy())

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        return ("graph", "features") if config.selfgraph.link and config.graphs != "true" else ("graph",)

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        own, keys = config.selfgraph, [*SIZES, *DEPTHS, "model.dropout", "selfgraph.similarity", "selfgraph.link"]
        keys += ["model.tied", "model.matching"]
        if own.encoder == "bert":
            keys += [*BERT, "selfgraph.frozen_bert"]
        if own.siamese:
            keys += ["selfgraph.beta", "selfgraph.augment"]
        if own.siamese and own.augment != "graph":
            keys.append("selfgraph.views")
        return [*keys, "selfgraph.temperature"] if own.similarity == "selfsim" else keys

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return ["head"]

    @classmethod
    def space(cls, config: Config) -> dict[str, Any]:
        return {"selfgraph.beta": {"log": [0.1, 3]}} if config.selfgraph.siamese else {}

    @classmethod
    def settle(cls, config: Config, store: Store, has_generator: bool) -> Config:
        return with_views(config, store, has_generator)

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Siamese:
        return Siamese(cls, setup, course)
