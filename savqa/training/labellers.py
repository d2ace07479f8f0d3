"""A trained generator and SNS as plain functions of one image, for stages and for `ask` alike."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from savqa.config import Config
from savqa.data.scene import Regions, SceneGraph
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.files import file_digest
from savqa.scene_graphs.labels import Labelling, Labels, plain_graph
from savqa.training import checkpoint
from savqa.training.selecting import Weighing


def is_trained(generator: Path) -> bool:
    """Where there was nothing to train on, the folder has no labels, and the detector's own stand in."""
    return (generator / "labels.json").exists()


def identity(generator: Path) -> str:
    return file_digest(generator / checkpoint.WEIGHTS) if is_trained(generator) else "stand-in"


def labeller(
    store: Store, config: Config, generator: Path, device: torch.device
) -> tuple[Lexicon, Callable[[Regions], SceneGraph]]:
    """The graphs' words, which begin with the store's, and the function."""
    if not is_trained(generator):
        return store.lexicon, lambda regions: plain_graph(regions, store.lexicon, config.generator)
    labelling = Labelling(store, config, Labels.load(generator))
    model = checkpoint.load(generator, labelling.model(), device)
    return labelling.lexicon, lambda regions: labelling.graph(model, regions, device)


def weigher(
    store: Store, config: Config, lexicon: Lexicon, generator: Path, sns: Path, device: torch.device
) -> Callable[[SceneGraph, Regions], SceneGraph]:
    """Puts the weights of `model.supernode` in place of a graph's confidences."""
    mode = config.model.supernode
    if mode == "sns":
        # The generator's names come first, so that not even rounding depends on the store's. A leak brings others.
        weighing = Weighing(store, config, Labels.load(generator).names.plus(lexicon), lexicon)
        model = checkpoint.load(sns, weighing.model(), device)

    def weighed(scene: SceneGraph, regions: Regions) -> SceneGraph:
        if mode == "generator":
            return scene
        names = scene.names[:, :1] if mode == "top1" else scene.names
        even = np.full(names.shape, 1 / names.shape[1], np.float32)
        weights = weighing.weights(model, scene, regions, device) if mode == "sns" else even
        return dataclasses.replace(scene, names=names, confidences=weights)

    return weighed
