"""Training SelfGraphVQA: what its model is shown, and the losses between an image's two views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from savqa.data.scene import SceneGraph
from savqa.layers import Loss
from savqa.models.attention import float32_on_cpu
from savqa.models.sa_vqa.model import answer_losses
from savqa.models.selfgraph import losses
from savqa.models.selfgraph.batch import Correspondence, GATBatch, correspond
from savqa.scene_graphs.noise import noisy_graph
from savqa.scene_graphs.views import View
from savqa.task import Tally
from savqa.training import checkpoint
from savqa.training.answering import Answering
from savqa.training.gat_inputs import GATInputs

if TYPE_CHECKING:
    from savqa.models.selfgraph.model import Encoded, SelfGraphVQA

TERMS = {"none": (), "local": ("local",), "global": ("global",), "selfsim": ("local", "selfsim")}


@dataclass(frozen=True)
class Views:
    batch: GATBatch
    credit: Tensor  # [graph, answer]
    correspondence: Correspondence | None = None
    links: Tensor | None = None  # [2, pair]: rows of the generator's pairs that join the same two objects


class WithPredictor(nn.Module):
    def __init__(self, model: "SelfGraphVQA", width: int) -> None:
        super().__init__()
        self.kept, self.predictor = model, losses.Predictor(width)  # A run's weights are `kept`'s alone.


class Siamese(Answering):
    """`views` are regions in another view, each with its graphs. Without any, the anchor's graph is disturbed."""

    inputs: GATInputs
    gauges = ("spread/nodes", "spread/graphs")

    def __init__(
        self,
        inputs: GATInputs,
        init: Path | None = None,
        views: Sequence[tuple[View, Mapping[str, SceneGraph]]] = (),
        bert: Path | None = None,
    ) -> None:
        super().__init__(inputs, init)
        self.own, self.views, self.bert = self.config.selfgraph, views, bert
        self.terms = ["answer", *TERMS[self.own.similarity], *["link"] * self.own.link]

    def model(self) -> WithPredictor:
        model: Any = super().model()
        if self.bert and not self.init:
            model.questions.bert.load_state_dict(checkpoint.read_weights(self.bert))
        if self.own.link:
            model.generator.load_state_dict(checkpoint.read_weights(self.inputs.run / "generator"))
        return WithPredictor(
            model, self.own.graph_width if self.own.similarity == "global" else self.config.model.width
        )

    def load(self, examples: np.ndarray, step: int) -> Views:
        inputs, split = self.inputs, self.inputs.split
        questions, images = [inputs.tokens(row) for row in examples], [inputs.image(row) for row in examples]
        credit = self.credit([split.answers_to(row) for row in examples])
        scenes, regions = [inputs.scene(image) for image in images], [inputs.regions.get(image) for image in images]
        if not self.own.siamese:
            return Views(inputs.collate(questions, scenes, regions), credit)
        frames = [scene.boxes for scene in scenes]
        for row, image, anchor in zip(examples, images, list(scenes), strict=True):
            rng = np.random.default_rng([self.config.seed, step, row])
            view, graphs = self.views[int(rng.integers(len(self.views)))] if self.views else (None, {})
            scenes.append(graphs[image] if view else noisy_graph(anchor, rng))
            regions.append(view.regions[image] if view else None)
            frames.append(view.frame(image) if view else scenes[-1].boxes)
        correspondence, twins = correspond(frames)
        batch = inputs.collate(questions, scenes, regions, twins)
        # After the edges, the generator's pairs hold the twins of those edges that have both.
        twinned = np.flatnonzero((twins[batch.edges.numpy()] >= 0).all(0))
        links = torch.as_tensor(np.stack([twinned, batch.edges.shape[1] + np.arange(len(twinned))]))
        return Views(batch, credit.repeat(2, 1), correspondence, links)

    def losses(self, model: WithPredictor, batch: Views) -> dict[str, Loss]:
        encoded = model.kept.encode(batch.batch)
        terms = answer_losses(
            {"answer": model.kept.classify(encoded)}, batch.credit, self.config.model.label_smoothing
        )
        for name, z in zip(self.gauges, (encoded.nodes, encoded.pooled), strict=True):
            terms[name] = Loss(losses.spread(z), 1) if len(z) > 1 else Loss(z.new_zeros(()), 0)
        with float32_on_cpu():
            found = self._between_views(model.predictor, encoded, batch)
        return terms | {name: Loss(self.own.beta * x.float().sum(), count) for name, (x, count) in found.items()}

    def _between_views(self, h: nn.Module, encoded: "Encoded", views: Views) -> dict[str, tuple[Tensor, int]]:
        found, both = {}, views.correspondence
        if both is None or not both.node_count:
            return {}
        if "global" in self.terms:
            z = encoded.pooled[views.batch.graph[both.nodes[..., 0]]]
            found["global"] = losses.global_similarity(h(z.flatten(0, 1)).view_as(z), z), z.shape[:2].numel()
        if "local" in self.terms:
            p, z = (gathered(x, both.nodes) for x in (h(encoded.nodes), encoded.nodes))
            found["local"] = losses.local_similarity(p, z, both.nodes >= 0), both.node_count
        if "selfsim" in self.terms:
            z, temperature = gathered(encoded.nodes, both.matched), self.own.temperature
            found["selfsim"] = losses.self_similarity(z, both.matched >= 0, temperature), both.matched_count
        if encoded.links is not None and views.links is not None:
            found["link"] = losses.cross_view_entropy(gathered(encoded.links, views.links)), views.links.numel()
        return found

    def tally(self, model: WithPredictor, batch: Any) -> Tally:
        return super().tally(model.kept, batch)


def gathered(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, whose gradient adds up in one order whatever the threads do. Padding gets the first row."""
    return x.index_select(0, rows.flatten().clamp(min=0)).view(*rows.shape, x.shape[1])
