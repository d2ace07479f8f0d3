"""A split's regions in another view, as a stage: detected anew on noisy photos, or else disturbed as they are."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL.Image import Image

from savqa.config import Config
from savqa.data.jobs import Spread, each_image
from savqa.data.photos import open_photo
from savqa.data.scene import Regions, SceneGraph
from savqa.data.stage import changed_graphs, stage
from savqa.data.store import Store
from savqa.data.table import Records, Table, write_records, write_table
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError, counted
from savqa.scene_graphs.noise import lots, noisy_graph, noisy_photo, noisy_regions, turned_back

log = logging.getLogger(__name__)
TRAINING_TURN, TEST_TURN = 10, 45  # degrees at most. A larger turn would teach wrong answers on left and right.


@dataclass(frozen=True)
class View:
    regions: Records[Regions]
    frames: Table  # each region's box on the original photo, in the same rows

    def frame(self, image: str) -> np.ndarray:
        return self.frames.columns["boxes"][self.regions.row[image]]


def best_augmentation(store: Store, config: Config) -> str:
    """A noisy photo is only like its anchor if the store's own detector made that."""
    return "graph" if not config.uses_regions else "photos" if store.manifest["detector"] else "regions"


def noisy_graphs(store: Store, split: str, graphs: Path | None) -> Path:
    """Image noise where there are neither photos nor regions to put it on."""

    def noisy(image: str, scene: SceneGraph) -> SceneGraph:
        return noisy_graph(scene, lots(image))

    return changed_graphs(store, split, graphs, None, noisy)


def view(
    store: Store, split: str, kind: str, turn: float, number: int, device: str, spread: Spread | None = None
) -> View:
    """The `number`th view of the images that a split's questions are about. `kind` is photos or regions."""
    asked = [*store.split(split).images, *(store.split(split).graphs if split == "train" else ())]  # or made up about
    images = [image for image in dict.fromkeys(asked) if image in store.regions]

    def build(folder: Path) -> None:
        frames: dict[str, np.ndarray] = {}

        def rows() -> Iterator[tuple[str, Regions]]:
            for image, (regions, frames[image]) in zip(images, found, strict=True):
                yield image, regions

        if kind == "photos":
            found = _detected(store, images, turn, number, device, folder / "detected", spread)
        else:
            disturbed = (noisy_regions(store.regions[image], lots(image, turn, number)) for image in images)
            found = ((regions, regions.boxes) for regions in disturbed)
        for table in ("regions", "frames"):
            shutil.rmtree(folder / table, ignore_errors=True)
        write_records(folder / "regions", rows())
        write_table(folder / "frames", ((image, {"boxes": boxes}) for image, boxes in frames.items()))
        shutil.rmtree(folder / "detected", ignore_errors=True)

    key = [images, store.identify(images) if kind == "photos" else None, kind, turn, number]
    folder = stage(store, "view", key, build, resume=True)
    return View(Records(folder / "regions", Regions, store.lexicon.words), Table(folder / "frames"))


def _detected(
    store: Store, images: list[str], turn: float, number: int, device: str, scratch: Path, spread: Spread | None
) -> Iterator[tuple[Regions, np.ndarray]]:
    """Each image's regions, and their boxes on the original photo."""
    from savqa.scene_graphs.detection import Detected, do_job_on_worker, open_detector

    photos = {image: path for image in images if (path := store.photo(image))}
    if missing := [image for image in images if image not in photos]:
        raise InputError(
            f"Noisy views need {counted(len(missing), 'photo')} no longer in {store.manifest['source']}, such as "
            f"{missing[0]}. Put back what is missing; a training can also --set selfgraph.augment=regions."
        )
    words = Vocabulary()
    for word in store.lexicon.words:
        words[word]

    def disturb(image: str, photo: Image) -> Image:
        rng = lots(image, turn, number)
        return noisy_photo(photo, rng.uniform(-turn, turn), rng)

    source = Detected(open_detector(store.detector, "cpu" if spread else device, store.manifest["signatures"]), words)
    sizes = dict(zip(images, each_image(lambda image: open_photo(photos[image]).size, images), strict=True))
    work = partial(do_job_on_worker, store.detector, disturb=disturb)
    log.info("Detecting regions on %s noisy photos.", f"{len(images):,}")
    for image, regions in source.many(photos, scratch, disturb, spread and partial(spread, work)):
        yield regions, turned_back(regions.boxes, lots(image, turn, number).uniform(-turn, turn), sizes[image])
