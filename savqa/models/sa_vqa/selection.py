"""The training of SuperNode selection on regions matched to annotated objects, and the weights that it then gives."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.division import annotated_images
from savqa.data.jobs import Spread
from savqa.data.scene import Regions, SceneGraph, match
from savqa.data.stage import changed_graphs, open_graphs, stage
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.hardware import CPU
from savqa.models.sa_vqa.supernodes import SuperNodeSelection, sns_losses, supernode
from savqa.scene_graphs.folds import OnRegions, deal, identities, train_with_folds
from savqa.scene_graphs.labels import Labels
from savqa.source import package_code
from savqa.task import Loss, Pretrain, Tally

log = logging.getLogger(__name__)


def train_sns(store: Store, config: Config, generator: Path, graphs: Path, pretrain: Pretrain) -> Path:
    """The stage of an SNS and its folds, on the training `graphs` of `generator`."""
    images = annotated_images(store, config)[0]

    def build(folder: Path) -> None:
        log.info("Training SNS on %s images, and again without each fold.", f"{len(images):,}")
        fit_sns(folder, store, config, generator, graphs, images, pretrain)

    settings = [dataclasses.asdict(config.sns), config.seed, config.held_out, config.precision]
    return stage(store, "sns", [settings, graphs.name, package_code(pretrain.__module__)], build, resume=True)


def fit_sns(
    folder: Path, store: Store, config: Config, generator: Path, graphs: Path, images: Sequence[str], pretrain: Pretrain
) -> None:
    task = partial(Selecting, store, config, generator, graphs)
    train_with_folds(folder, store, images, config.sns.folds, task, pretrain)


def weighed_graphs(
    store: Store,
    split: str,
    config: Config,
    graphs: Path,
    generator: Path,
    sns: Path,
    training: bool = False,
    view: Mapping[str, Regions] | None = None,
    spread: Spread | None = None,
) -> Path:
    """The stage of `graphs` with the weights of `model.supernode` in place of the generator's confidences."""
    if config.model.supernode == "generator":
        return graphs
    (lexicon, scenes), regions = open_graphs(graphs), store.regions if view is None else view
    dealt = deal(sns, store, scenes, training) if config.model.supernode == "sns" else {}
    folder = {image: weights for weights, images in dealt.items() for image in images}
    weighers = {weights: weigher(config, lexicon, store.feature_width, generator, weights) for weights in {sns, *dealt}}

    def weighed(image: str, scene: SceneGraph) -> SceneGraph:
        return weighers[folder.get(image, sns)](scene, regions[image])

    return changed_graphs(store, split, graphs, [config.model.supernode, identities(dealt)], weighed, spread)


def weigher(
    config: Config, lexicon: Lexicon, feature_width: int, generator: Path, sns: Path
) -> Callable[[SceneGraph, Regions], SceneGraph]:
    """The same for one graph, whose words are `lexicon`."""
    mode = config.model.supernode
    if mode == "sns":
        # The generator's names come first, so that not even rounding depends on the store's. A leak brings others.
        names = Labels.load(generator).names.plus(lexicon)
        model = SuperNodeSelection(config.sns, torch.tensor(names.vectors), feature_width).trained(sns, CPU)
        row = names.rows(lexicon.words)

    def weigh(scene: SceneGraph, regions: Regions) -> SceneGraph:
        if mode == "generator":
            return scene
        if mode == "sns":
            return dataclasses.replace(scene, confidences=_weights(model, row[scene.names], regions))
        kept = scene.names[:, :1] if mode == "top1" else scene.names
        return dataclasses.replace(scene, names=kept, confidences=np.full(kept.shape, 1 / kept.shape[1], np.float32))

    return weigh


@torch.no_grad()
def _weights(model: SuperNodeSelection, candidates: np.ndarray, regions: Regions) -> np.ndarray:
    """[region, K]"""
    features = torch.tensor(regions.features, device=model.device).float()
    return supernode(*model(torch.as_tensor(candidates, device=model.device), features))[0].cpu().numpy()


class Selecting(OnRegions):
    def __init__(self, store: Store, config: Config, generator: Path, graphs: Path, training: Sequence[str]) -> None:
        super().__init__(store, config, training)
        (lexicon, self.graphs), self.names = open_graphs(graphs), Labels.load(generator).names
        self.schedule, self.row = config.sns.train, self.names.rows(lexicon.words)

    def model(self) -> SuperNodeSelection:
        return SuperNodeSelection(self.config.sns, torch.tensor(self.names.vectors), self.store.feature_width)

    def load(self, model: SuperNodeSelection, rows: np.ndarray, step: int) -> tuple[Tensor, Tensor, int]:
        """Each matched region's true name, K candidates and negatives; its features; and K."""
        names, features, k = [], [], 0
        for n in rows:
            matched, candidates, truth = self._matched(n)
            # Drawn for each image, so that it does not matter which worker has it.
            rng, k = np.random.default_rng([self.config.seed, step, n]), candidates.shape[1]
            negatives = sample_negatives(candidates, len(self.names.words), self.config.sns.negatives, rng)
            names.append(np.concatenate([truth, candidates, negatives], 1))
            features.append(self.store.regions[self.images[n]].features[matched])
        return torch.as_tensor(np.concatenate(names)), torch.as_tensor(np.concatenate(features)), k

    def losses(self, model: SuperNodeSelection, batch: tuple[Tensor, Tensor, int]) -> dict[str, Loss]:
        ids, features, k = batch
        f, v = model(ids, features.float())
        return sns_losses(f[:, 1 : 1 + k], f[:, 1 + k :], f[:, 0], v, ids[:, 1 : 1 + k] == ids[:, :1])

    def tally(self, model: SuperNodeSelection, batch: np.ndarray) -> Tally:
        chosen, named = [], []
        for n in batch:
            matched, candidates, truth = self._matched(n)
            scene, regions = self.graphs[self.images[n]], self.store.regions[self.images[n]]
            chosen.append(_weights(model, self.row[scene.names], regions)[matched].argmax(1))
            named.append(candidates == truth)
        right, count = np.concatenate(named), sum(map(len, named))
        return {
            "accuracy": (right[np.arange(count), np.concatenate(chosen)].sum(), count),
            "name_recall_1": (right[:, 0].sum(), count),  # what taking the generator's first name gives
            "name_recall_k": (right.sum(), count),  # the most that SNS can reach
        }

    def _matched(self, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which regions of an image match an object, their candidates, [region, K], and true names, [region, 1]."""
        predicted, truth = self.graphs[self.images[n]], self.store.split("train").graphs[self.images[n]]
        found = match(predicted.boxes, truth.boxes)
        matched = found >= 0
        return matched, self.row[predicted.names[matched]], self.row[truth.names[found[matched]]]


def sample_negatives(candidates: np.ndarray, names: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each region, `count` names drawn evenly from those that are not among its candidates."""
    others = names - candidates.shape[1]
    drawn = rng.integers(max(others, 1), size=(len(candidates), count if others else 0))
    for taken in np.sort(candidates, 1).T:
        drawn += drawn >= taken[:, None]
    return drawn
