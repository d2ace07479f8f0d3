"""Training the scene-graph generator on regions matched to annotated objects."""

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.scene import Regions, SceneGraph, match
from savqa.data.store import Store, is_held_out
from savqa.layers import Loss
from savqa.scene_graphs.generator import RegionBatch, SceneGraphGenerator, edge_loss, label_loss
from savqa.scene_graphs.labels import Labelling, Labels, pairs
from savqa.task import Tally, Task, add


def annotated_images(store: Store, config: Config) -> tuple[list[str], list[str]]:
    """The training split's images that have both a graph and regions: those to train on, and those held out.

    There are none where they are too few to train on, or where the regions have no features.
    """
    images = [image for image in store.split("train").graphs if image in store.regions]
    training = [image for image in images if not is_held_out(image, config.held_out)]
    if len(training) < config.generator.folds or not store.feature_width:
        return [], []
    return training, [image for image in images if is_held_out(image, config.held_out)]


class Generating(Task):
    terms = ("names", "attributes", "edges")
    headline = "name_recall_k"
    starts_trained = True  # at the detector's labels

    def __init__(self, store: Store, config: Config, labels: Labels, training: list[str], held_out: list[str]) -> None:
        self.store, self.config, self.schedule = store, config, config.generator.train
        self.labelling, self.images = Labelling(store, config, labels), training + held_out
        self.training, self.held_out = np.split(np.arange(len(self.images)), [len(training)])

    def model(self) -> SceneGraphGenerator:
        return self.labelling.model()

    def load(self, examples: np.ndarray, step: int) -> tuple[RegionBatch, list[Tensor]]:
        images = [self._image(n) for n in examples]
        row, region_start, pair_start = self.labelling.row, 0, 0
        names, attributes, edges = [], [], []
        for _, truth, found in images:
            region = np.flatnonzero(found >= 0)
            names.append([region_start + region, row["names"][truth.names[found[region], 0]]])
            region, n = np.nonzero(found[:, None] == truth.attributes[:, 0])
            attributes.append([region_start + region, row["attributes"][truth.attributes[n, 1]]])
            ends = found[pairs(len(found))]
            pair, n = np.nonzero((ends[:, :1] == truth.edges[:, 0]) & (ends[:, 1:] == truth.edges[:, 2]))
            edges.append([pair_start + pair, 1 + row["predicates"][truth.edges[n, 1]]])
            region_start, pair_start = region_start + len(found), pair_start + len(ends)
        targets = [torch.as_tensor(np.concatenate(part, 1).T) for part in (names, attributes, edges)]
        return self.labelling.batch([regions for regions, _, _ in images]), targets

    def losses(self, model: SceneGraphGenerator, batch: tuple[RegionBatch, list[Tensor]]) -> dict[str, Loss]:
        logits, targets = model(batch[0]), batch[1]
        return {
            "names": label_loss(logits[0], targets[0]),
            "attributes": label_loss(logits[1], targets[1]),
            "edges": edge_loss(logits[2], targets[2]),
        }

    def tally(self, model: SceneGraphGenerator, batch: np.ndarray) -> Tally:
        images, device = map(self._image, batch), next(model.parameters()).device
        return add(
            recall(self.labelling.graph(model, regions, device), truth, found) for regions, truth, found in images
        )

    def merit(self, scores: dict[str, float]) -> float:
        return sum(value for name, value in scores.items() if "recall" in name)

    def _image(self, n: int) -> tuple[Regions, SceneGraph, np.ndarray]:
        regions, truth = self.store.regions[self.images[n]], self.store.split("train").graphs[self.images[n]]
        return regions, truth, match(regions.boxes, truth.boxes)


def recall(predicted: SceneGraph, truth: SceneGraph, found: np.ndarray) -> Tally:
    """Names over matched regions; attributes and edges over those of the objects that some region matches."""
    matched, objects = found >= 0, set(found[found >= 0].tolist())
    named = predicted.names[matched] == truth.names[found[matched]]
    attributes = {(n, attribute) for n, attribute in truth.attributes.tolist() if n in objects}
    edges = {(a, predicate, b) for a, predicate, b in truth.edges.tolist() if {a, b} <= objects}
    return {
        "objects_found": (len(objects), len(truth.boxes)),
        "name_recall_1": (named[:, 0].sum(), len(named)),
        "name_recall_k": (named.sum(), len(named)),
        "attribute_recall": (len(attributes & {(found[n], a) for n, a in predicted.attributes}), len(attributes)),
        "predicate_recall": (len(edges & {(found[a], p, found[b]) for a, p, b in predicted.edges}), len(edges)),
    }
