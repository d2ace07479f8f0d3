"""Stages of graphs that are altered on purpose: by noise, by wrong names, or with annotations."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from savqa.config import Config
from savqa.data.scene import SceneGraph
from savqa.data.stage import open_graphs, stage, write_graphs
from savqa.data.store import Store
from savqa.scene_graphs import oracle
from savqa.scene_graphs.noise import lots, noisy_graph


def noisy(store: Store, split: str, graphs: Path | None) -> Path:
    """Image noise where there are neither photos nor regions to put it on."""

    def build(folder: Path) -> None:
        scenes = open_graphs(graphs)[1] if graphs else store.split(split).graphs
        write_graphs(folder, store.lexicon, ((image, noisy_graph(scenes[image], lots(image))) for image in scenes))

    return stage(store, "noisy", [split, graphs and graphs.name], build)


def misnamed(store: Store, split: str, config: Config) -> Path:
    true = store.split(split).graphs

    def build(folder: Path) -> None:
        names = np.unique(true.table.columns["names"].values) if true else np.zeros(0, np.int32)
        scenes = (oracle.misnamed(true[image], config.wrong_names, names, lots(image, config.seed)) for image in true)
        write_graphs(folder, store.lexicon, zip(true, scenes, strict=True))

    return stage(store, "misnamed", [split, config.wrong_names, config.seed], build)


def mixed(
    store: Store, split: str, config: Config, graphs: Path, mix: Callable[[SceneGraph, SceneGraph], SceneGraph]
) -> Path:
    """Predicted `graphs`, each mixed with its image's true one."""
    spoilt = misnamed(store, split, config) if config.graphs == "named" and config.wrong_names else None

    def build(folder: Path) -> None:
        lexicon, scenes = open_graphs(graphs)
        true = open_graphs(spoilt)[1] if spoilt else store.split(split).graphs
        found = (mix(scenes[image], true[image]) if image in true else scenes[image] for image in scenes)
        write_graphs(folder, lexicon, zip(scenes, found, strict=True))

    return stage(store, mix.__name__, [graphs.name, spoilt and spoilt.name], build)
