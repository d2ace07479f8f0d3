"""SelfGraphVQA's baseline (Fig. B.1): a question becomes instructions, and each steers one layer of a GAT."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv
from torch_geometric.utils import softmax

from savqa.config import Config
from savqa.layers import MLP, standard
from savqa.models.attention import float32_on_cpu
from savqa.models.parts import Parts
from savqa.models.selfgraph.batch import Bag, GATBatch
from savqa.models.selfgraph.encoders import layer_options
from savqa.scene_graphs.generator import SceneGraphGenerator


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


class InstructedGAT(nn.Module):
    """One execution step. The instruction scales nodes and edges: merely joined on, it would cancel in the softmax."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.steer = nn.Linear(width, 3 * width)
        self.gat = GATConv(width, width // heads, heads, edge_dim=width, add_self_loops=False)

    def forward(
        self, x: Tensor, arrows: Tensor, edges: Tensor, instruction: Tensor, graph: Tensor
    ) -> tuple[Tensor, Tensor]:
        """x: [node, width]; arrows: [2, arrow]; edges: [arrow, width]; instruction: [graph, width]; graph: [node]."""
        scale, shift, edge_scale = self.steer(instruction).chunk(3, 1)
        nodes = standard(x) * (1 + scale).index_select(0, graph) + shift.index_select(0, graph)
        edges = edges * (1 + edge_scale).index_select(0, graph[arrows[0]])
        heard, (_, attention) = self.gat(nodes, arrows, edges, return_attention_weights=True)
        return x + F.elu(heard), attention


class GatedPooling(nn.Module):
    def __init__(self, width: int, graph_width: int) -> None:
        super().__init__()
        self.nodes, self.question = nn.Linear(width, graph_width), MLP(width, graph_width, graph_width)
        self.gate = MLP(graph_width, graph_width, 1)

    def forward(self, x: Tensor, question: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        """[graph, graph width], which is zero for an empty graph, and the gates, [node]."""
        x = self.nodes(x).float()
        fit = self.gate(x * self.question(question).index_select(0, graph)).float()
        gates = softmax(fit, graph, num_nodes=len(question))
        return x.new_zeros(len(question), x.shape[1]).index_add(0, graph, gates * x), gates[:, 0]


class SelfGraphVQA(nn.Module):
    """With a `generator`, an edge is the mean of all predicates by its distribution, so that gradients reach it."""

    def __init__(
        self, config: Config, questions: nn.Module, answers: int, parts: Parts, generator: SceneGraphGenerator | None
    ) -> None:
        super().__init__()
        width, own = config.model.width, config.selfgraph
        self.questions, self.instructions, self.generator = questions, InstructionDecoder(config), generator
        self.attributes, self.boxes = nn.Linear(width, width), MLP(4, width, width)
        self.directions, self.itself = nn.Linear(width, 2 * width), nn.Parameter(torch.zeros(width))
        self.steps = nn.ModuleList(InstructedGAT(width, config.model.heads) for _ in range(own.instructions))
        self.pooling = GatedPooling(width, own.graph_width)
        self.heads = nn.ModuleDict({"selfgraph": parts.head(own.graph_width + width, answers, config.model)})

    def forward(self, batch: GATBatch) -> dict[str, Tensor]:
        return {"selfgraph": self.classify(self.encode(batch))}

    def classify(self, encoded: Encoded) -> Tensor:
        """f_c: logits, [graph, answer]."""
        return self.heads["selfgraph"](torch.cat([encoded.pooled, encoded.question], 1)).float()

    def encode(self, batch: GATBatch) -> Encoded:
        labels, tokens = (x.float() for x in self.questions(batch.text))
        real, views = batch.text.real, batch.graphs // len(tokens)
        question = ((tokens * real[..., None]).sum(1) / real.sum(1, keepdim=True)).repeat(views, 1)
        instructions = self.instructions(tokens, real).repeat(views, 1, 1)
        with float32_on_cpu():
            x, edges, links = self._embed(batch, labels)
            # Messages go along each edge, against it, and from each node to itself.
            arrows = torch.cat(
                [batch.edges, batch.edges.flip(0), torch.arange(len(x), device=x.device).expand(2, -1)], 1
            )
            edges, attention = torch.cat([*self.directions(edges).chunk(2, 1), self.itself.expand_as(x)]), []
            for step, instruction in zip(self.steps, instructions.float().unbind(1), strict=True):
                x, weights = step(x, arrows, edges, instruction, batch.graph)
                attention.append(weights)
            pooled, gates = self.pooling(x := standard(x), question, batch.graph)
        return Encoded(question, x, pooled, links, attention, gates)

    def _embed(self, batch: GATBatch, labels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        def total(bag: Bag, count: int) -> Tensor:
            weighted = labels.index_select(0, bag.labels) * bag.weights[:, None]
            return labels.new_zeros(count, labels.shape[1]).index_add(0, bag.owners, weighted)

        nodes, edges = len(batch.boxes), batch.edges.shape[1]
        x = (
            total(batch.names, nodes)
            + self.attributes(total(batch.attributes, nodes))
            + self.boxes(2 * batch.boxes - 1)
        )
        if self.generator is None:
            return x, total(batch.predicates, edges), None
        links = self.generator.links(batch.regions)
        return x, links[:edges].exp() @ labels[: links.shape[1]], links
