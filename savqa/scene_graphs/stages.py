"""The generator's training on regions matched to annotated objects, and the graphs that it then gives a split."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.division import annotated_images, held_out_images
from savqa.data.jobs import Spread
from savqa.data.scene import SIDES, Regions, SceneGraph, match
from savqa.data.stage import stage, write_graphs
from savqa.data.store import Store
from savqa.data.table import Records
from savqa.files import write_json
from savqa.scene_graphs.folds import OnRegions, deal, identities, train_with_folds
from savqa.scene_graphs.generator import RegionBatch, SceneGraphGenerator, edge_loss, label_loss, name_loss
from savqa.scene_graphs.labels import Labelling, Labels, is_trained, labeller, pairs
from savqa.source import package_code
from savqa.task import Loss, Pretrain, Tally, add

log = logging.getLogger(__name__)


def train_generator(store: Store, config: Config, pretrain: Pretrain) -> Path:
    """The stage of a generator and its folds; where there is nothing to train on, of an empty stand-in."""
    images = annotated_images(store, config)[0]

    def build(folder: Path) -> None:
        if not images:
            return write_json(folder / "scores.json", {})
        # By its text, a label is found even if no graph with regions has it.
        every = sorted({*store.split("train").graphs} - held_out_images(store, config.held_out))
        Labels.collect(store, every if config.generator.queries else images, config.generator).save(folder)
        log.info("Training the generator on %s images, and again without each fold.", f"{len(images):,}")
        fit_generator(folder, store, config, images, pretrain)

    settings = [dataclasses.asdict(config.generator), config.seed, config.held_out, config.precision]
    return stage(store, "generator", [settings, package_code(pretrain.__module__)], build, resume=True)


def fit_generator(folder: Path, store: Store, config: Config, images: Sequence[str], pretrain: Pretrain) -> None:
    if is_trained(folder):
        task = partial(Generating, store, config, folder)
        train_with_folds(folder, store, sorted(images), config.generator.folds, task, pretrain)


def predicted_graphs(
    store: Store,
    name: str,
    config: Config,
    generator: Path,
    training: bool = False,
    view: Records[Regions] | None = None,
    spread: Spread | None = None,
) -> Path:
    """The stage of a split's graphs, from the store's regions or from those of another `view`."""
    split, regions = store.split(name), store.regions if view is None else view
    # Questions are also made up about the training images that have none.
    dealt = deal(generator, store, [*split.images, *split.graphs] if training else split.images, training)

    def build(folder: Path) -> None:
        labellers: dict[str, Callable[[Regions], SceneGraph]] = {}
        for weights, images in dealt.items():
            lexicon, label = labeller(generator, weights, config.generator, store.lexicon, store.feature_width)
            labellers |= {image: label for image in images if image in regions}
        write_graphs(folder, lexicon, list(labellers), lambda image: labellers[image](regions[image]), spread)

    key = [dataclasses.asdict(config.generator), identities(dealt), regions.table.digest]
    return stage(store, "graphs", key, build)


class Generating(OnRegions):
    headline = "name_recall_k"
    starts_trained = True  # at the detector's labels

    def __init__(self, store: Store, config: Config, generator: Path, training: Sequence[str]) -> None:
        super().__init__(store, config, training)
        self.schedule = config.generator.train
        self.labelling = Labelling(Labels.load(generator), config.generator, store.lexicon, store.feature_width)

    def model(self) -> SceneGraphGenerator:
        return self.labelling.model()

    def load(self, model: SceneGraphGenerator, rows: np.ndarray, step: int) -> tuple[RegionBatch, list[Tensor]]:
        images = [self._image(n) for n in rows]
        row, region_start, pair_start = self.labelling.row, 0, 0
        names, attributes, edges = [], [], []
        for _, truth, found in images:
            region = np.flatnonzero(found >= 0)
            names.append([region_start + region, row["names"][truth.names[found[region], 0]]])
            region, n = np.nonzero(found[:, None] == truth.attributes[:, 0])
            attributes.append([region_start + region, row["attributes"][truth.attributes[n, 1]]])
            ends = found[pairs(len(found))]
            pair, n = np.nonzero((ends[:, :1] == truth.edges[:, 0]) & (ends[:, 1:] == truth.edges[:, 2]))
            predicate = row["predicates"][truth.edges[n, 1]]
            edges.append([pair_start + pair, np.where(predicate < 0, -1, 1 + predicate)])
            region_start, pair_start = region_start + len(found), pair_start + len(ends)
        found_in_all = (np.concatenate(part, 1).T for part in (names, attributes, edges))
        targets = [torch.as_tensor(part[part[:, 1] >= 0]) for part in found_in_all]  # A borrowed list may lack a label.
        return self.labelling.batch([regions for regions, _, _ in images]), targets

    def losses(self, model: SceneGraphGenerator, batch: tuple[RegionBatch, list[Tensor]]) -> dict[str, Loss]:
        logits, targets = model(batch[0]), batch[1]
        return {
            "names": name_loss(logits[0], targets[0], self.config.generator.background),
            "attributes": label_loss(logits[1], targets[1]),
            "edges": edge_loss(logits[2], targets[2]),
        }

    def tally(self, model: SceneGraphGenerator, batch: np.ndarray) -> Tally:
        images = map(self._image, batch)
        graph, sides = partial(self.labelling.graph, model), self.config.generator.sides
        return add(recall(graph(regions), truth, found, sides) for regions, truth, found in images)

    def merit(self, scores: dict[str, float]) -> float:
        return sum(value for name, value in scores.items() if "recall" in name)

    def _image(self, n: int) -> tuple[Regions, SceneGraph, np.ndarray]:
        regions, truth = self.store.regions[self.images[n]], self.store.split("train").graphs[self.images[n]]
        return regions, truth, match(regions.boxes, truth.boxes)


def recall(predicted: SceneGraph, truth: SceneGraph, found: np.ndarray, sides: bool = True) -> Tally:
    """Names over matched regions; attributes and edges over those of the objects that some region matches."""
    matched, objects = found >= 0, set(found[found >= 0].tolist())
    named = predicted.names[matched] == truth.names[found[matched]]
    attributes = {(n, attribute) for n, attribute in truth.attributes.tolist() if n in objects}
    edges = {(a, predicate, b) for a, predicate, b in truth.edges.tolist() if {a, b} <= objects}
    edges = {edge for edge in edges if sides or truth.words[edge[1]] not in SIDES}
    return {
        "objects_found": (len(objects), len(truth.boxes)),
        "name_recall_1": (named[:, 0].sum(), len(named)),
        "name_recall_k": (named.sum(), len(named)),
        "attribute_recall": (len(attributes & {(found[n], a) for n, a in predicted.attributes}), len(attributes)),
        "predicate_recall": (len(edges & {(found[a], p, found[b]) for a, p, b in predicted.edges}), len(edges)),
    }
