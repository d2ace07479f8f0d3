"""The detector over a folder of photos. Each result is saved as it comes, so an interruption loses nothing."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from PIL.Image import Image

from savqa.data.features.source import Source
from savqa.data.photos import open_photo
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import digest, replacing
from savqa.progress import progress
from savqa.scene_graphs.detectors.colors import COLORS
from savqa.scene_graphs.detectors.names import NAMES
from savqa.scene_graphs.detectors.owlvit import Detection, Detector

log = logging.getLogger(__name__)
Job = Sequence[tuple[str, Path, Path]]  # images, their photos, and where the result of each goes
Spread = Callable[[Sequence[Job]], Iterable[list[str]]]  # does the jobs in any order, and yields each one's complaints
Disturb = Callable[[str, Image], Image]
BATCH = 16


def detect(detector: Detector, job: Job, disturb: Disturb = lambda _, photo: photo) -> list[str]:
    """Does a job, and returns a message for each photo that cannot be read."""
    opened, complaints = {}, []
    for image, path, result in job:
        try:
            opened[result] = disturb(image, open_photo(path))
        except InputError as error:
            complaints.append(str(error))
    # One photo fills a CPU, and alone it gets the very regions that `ask` would give it.
    results, size = list(opened), BATCH if detector.device.type == "cuda" else 1
    for batch in (results[n : n + size] for n in range(0, len(results), size)):
        for result, found in zip(batch, detector([opened[result] for result in batch]), strict=True):
            with replacing(result) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **found)
    return complaints


def detect_with(name: str, job: Job, device: str) -> list[str]:
    """For a worker, which loads its detector once."""
    return detect(_loaded(name, device), job)


_loaded = lru_cache(1)(Detector)


class Detected(Source):
    def __init__(
        self,
        detector: Detector,
        vocabulary: Vocabulary,
        photos: Mapping[str, Path] | None = None,
        scratch: Path = Path(),
        spread: Spread | None = None,
    ) -> None:
        super().__init__(vocabulary)
        self.detector, self.photos, self.scratch, self.spread = detector, photos or {}, scratch, spread
        self.layout = f"owlvit-{detector.identity}"
        self.list_labels(NAMES, COLORS)

    def of(self, found: Detection) -> Regions:
        labelled = (found["names"], found["confidences"]), (found["attributes"], found["attribute_confidences"])
        return self.regions(found["boxes"], (1, 1), found["features"], *labelled)

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        self.scratch.mkdir(exist_ok=True)
        work = [(image, path, self._result(path)) for image, path in self.photos.items() if image in images]
        todo, unreadable = [row for row in work if not row[2].exists()], 0
        if done := len(work) - len(todo):
            log.info("Going on after the %s photos that are done.", f"{done:,}")
        jobs = [todo[n : n + BATCH] for n in range(0, len(todo), BATCH)]
        results = self.spread(jobs) if self.spread else (detect(self.detector, job) for job in jobs)
        for complaint in chain.from_iterable(progress(results, f"Batches of {BATCH} photos", len(jobs))):
            log.warning("%s", complaint)
            unreadable += 1
        if unreadable:
            log.warning("%s of the %s photos cannot be read, and have no regions.", f"{unreadable:,}", f"{len(work):,}")
        for image, _, result in work:
            if result.exists():
                with np.load(result) as found:
                    yield image, self.of(dict(found))

    def _result(self, photo: Path) -> Path:
        state = [photo.stat().st_size, photo.stat().st_mtime_ns] if photo.exists() else None
        return self.scratch / f"{digest([self.layout, self.listed, str(photo), state])}.npz"
