"""Networks that learn from annotated regions, each with copies that have not seen one fold of those images.

A network's output is cleaner on its own training images, and a model trained on that would trust it too much.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from savqa.config import Config
from savqa.data.division import FEWEST_IMAGES, annotated_images
from savqa.data.store import Store
from savqa.files import file_digest, read_json, share, write_json
from savqa.task import WEIGHTS, Pretrain, Task

FOLDS = "folds.json"


class OnRegions(Task):
    """Its rows are images with both regions and a graph: those of `training`, then the held-out ones."""

    def __init__(self, store: Store, config: Config, training: Sequence[str]) -> None:
        self.store, self.config, self.images = store, config, [*training, *annotated_images(store, config)[1]]
        self.training, self.held_out = np.split(np.arange(len(self.images)), [len(training)])
        self.chooses = len(self.held_out) >= FEWEST_IMAGES


def train_with_folds(
    folder: Path, store: Store, images: Sequence[str], count: int, task: Callable[[list[str]], Task], pretrain: Pretrain
) -> None:
    """Trains the network in `folder`, unless that is done, and a copy without each of `count` folds of its `images`."""
    drawn = sorted(images, key=lambda image: share(image, "fold"))
    folds = [drawn[n::count] for n in range(count)] if 1 < count <= len(images) else []
    copies = {folder / f"fold{n}": task(sorted({*images} - {*fold})) for n, fold in enumerate(folds)}
    pretrain({folder: task(list(images))} | copies)
    if folds:
        write_json(folder / FOLDS, {"folds": folds, "known": store.identify(images)})


def deal(folder: Path, store: Store, images: Iterable[str], training: bool) -> dict[Path, list[str]]:
    """Which weights get which images: in `training`, never weights that have seen them."""
    rest, dealt = set(images), {}
    if training and (folder / FOLDS).exists():
        record = read_json(folder / FOLDS)
        for n, fold in enumerate(record["folds"]):
            if seen := sorted(store.same_images(rest, fold, record["known"])):
                dealt[folder / f"fold{n}"], rest = seen, rest.difference(seen)
    return {folder: sorted(rest)} | dealt


def identities(dealt: dict[Path, list[str]]) -> list[tuple[str | None, list[str]]]:
    """The same for a stage's key. A stand-in has no weights."""
    return [(file_digest(p / WEIGHTS) if (p / WEIGHTS).exists() else None, images) for p, images in dealt.items()]
