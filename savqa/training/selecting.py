"""Pre-training SuperNode selection on regions matched to annotated objects, and the weights it gives."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.scene import Regions, SceneGraph, match
from savqa.data.stage import open_graphs
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.errors import InputError
from savqa.layers import Loss
from savqa.metrics import Marks
from savqa.models.sa_vqa.supernodes import SuperNodeSelection, sns_losses, supernode
from savqa.task import Tally, Task
from savqa.training.generating import annotated_images


class Weighing:
    """SNS at work on predicted graphs. `names` are those that it may meet, and `lexicon` is the graphs' own."""

    def __init__(self, store: Store, config: Config, names: Lexicon, lexicon: Lexicon) -> None:
        self.store, self.config, self.names, self.row = store, config, names, names.rows(lexicon.words)

    def model(self) -> SuperNodeSelection:
        return SuperNodeSelection(self.config.sns, torch.tensor(self.names.vectors), self.store.feature_width)

    @torch.no_grad()
    def weights(
        self, model: SuperNodeSelection, scene: SceneGraph, regions: Regions, device: torch.device
    ) -> np.ndarray:
        """[region, K]"""
        candidates = torch.as_tensor(self.row[scene.names], device=device)
        features = torch.tensor(regions.features, device=device).float()
        return supernode(*model(candidates, features))[0].cpu().numpy()


class Selecting(Task):
    terms = ("mil", "contrastive", "distance")

    def __init__(self, store: Store, config: Config, names: Lexicon, predicted: Path) -> None:
        lexicon, self.graphs = open_graphs(predicted)
        self.config, self.schedule, self.weighing = config, config.sns.train, Weighing(store, config, names, lexicon)
        training, held_out = annotated_images(store, config)
        self.images = training + held_out
        self.training, self.held_out = np.split(np.arange(len(self.images)), [len(training)])

    def model(self) -> SuperNodeSelection:
        return self.weighing.model()

    def load(self, examples: np.ndarray, step: int) -> tuple[Tensor, Tensor, int]:
        """Each matched region's true name, K candidates and negatives; its features; and K."""
        names, features, k = [], [], 0
        for n in examples:
            matched, candidates, truth = self._matched(n)
            # Drawn for each image, so that it does not matter which worker has it.
            rng, k = np.random.default_rng([self.config.seed, step, n]), candidates.shape[1]
            negatives = sample_negatives(candidates, len(self.weighing.names.words), self.config.sns.negatives, rng)
            names.append(np.concatenate([truth, candidates, negatives], 1))
            features.append(self.weighing.store.regions[self.images[n]].features[matched])
        return torch.as_tensor(np.concatenate(names)), torch.as_tensor(np.concatenate(features)), k

    def losses(self, model: SuperNodeSelection, batch: tuple[Tensor, Tensor, int]) -> dict[str, Loss]:
        ids, features, k = batch
        f, v = model(ids, features.float())
        return sns_losses(f[:, 1 : 1 + k], f[:, 1 + k :], f[:, 0], v, ids[:, 1 : 1 + k] == ids[:, :1])

    def tally(self, model: SuperNodeSelection, batch: np.ndarray) -> Tally:
        chosen, named, device = [], [], next(model.parameters()).device
        for n in batch:
            matched, candidates, truth = self._matched(n)
            scene, regions = self.graphs[self.images[n]], self.weighing.store.regions[self.images[n]]
            chosen.append(self.weighing.weights(model, scene, regions, device)[matched].argmax(1))
            named.append(candidates == truth)
        right, count = np.concatenate(named), sum(map(len, named))
        return {
            "accuracy": (right[np.arange(count), np.concatenate(chosen)].sum(), count),
            "name_recall_1": (right[:, 0].sum(), count),  # what taking the generator's first name gives
            "name_recall_k": (right.sum(), count),  # the most that SNS can reach
        }

    def _matched(self, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which regions of an image match an object, their candidates, [region, K], and true names, [region, 1]."""
        weighing, image = self.weighing, self.images[n]
        predicted: SceneGraph = self.graphs[image]
        truth = weighing.store.split("train").graphs[image]
        found = match(predicted.boxes, truth.boxes)
        matched = found >= 0
        return matched, weighing.row[predicted.names[matched]], weighing.row[truth.names[found[matched]]]


def sample_negatives(candidates: np.ndarray, names: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each region, `count` names drawn evenly from those that are not among its candidates."""
    others = names - candidates.shape[1]
    drawn = rng.integers(max(others, 1), size=(len(candidates), count if others else 0))
    for taken in np.sort(candidates, 1).T:
        drawn += drawn >= taken[:, None]
    return drawn


def naming_marks(predicted: Mapping[str, SceneGraph], true: Mapping[str, SceneGraph]) -> list[Marks]:
    """For each region that matches an object: is its heaviest candidate the true name, is its first, and is any?"""
    images, rows = [], []
    for image in (image for image in predicted if image in true):
        scene, found = predicted[image], match(predicted[image].boxes, true[image].boxes)
        for region in np.flatnonzero(found >= 0):
            right = scene.names[region] == true[image].names[found[region], 0]
            images.append(image)
            rows.append([float(x) for x in (right[scene.confidences[region].argmax()], right[0], right.any())])
    if not rows:
        raise InputError("No region of the split matches an annotated object.")
    return [Marks("", images, column) for column in zip(*rows, strict=True)]
