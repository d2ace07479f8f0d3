"""The detector over a folder of photos. Each result is saved as it comes, so an interruption loses nothing."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from savqa.data.photos import open_photo
from savqa.data.regions.colors import COLORS
from savqa.data.regions.detector import Detection, Detector
from savqa.data.regions.names import NAMES
from savqa.data.regions.source import Source
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import digest, replacing

log = logging.getLogger(__name__)
Job = Sequence[tuple[Path, Path]]  # photos, and where the result of each goes
Spread = Callable[[Sequence[Job]], Iterable[list[str]]]  # does the jobs, and yields each one's complaints in order
BATCH = 16


def detect(detector: Detector, job: Job) -> list[str]:
    """Does a job, and returns a message for each photo that cannot be read."""
    opened, complaints = {}, []
    for path, result in job:
        try:
            opened[result] = open_photo(path)
        except InputError as error:
            complaints.append(str(error))
    # One photo fills a CPU, and alone it gets the very regions that `ask` would give it.
    results, size = list(opened), BATCH if detector.device.type == "cuda" else 1
    for batch in (results[n : n + size] for n in range(0, len(results), size)):
        for result, found in zip(batch, detector([opened[result] for result in batch]), strict=True):
            with replacing(result) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **found)
    return complaints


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
        batches, unreadable = [work[n : n + BATCH] for n in range(0, len(work), BATCH)], 0
        jobs = [[(path, result) for _, path, result in batch if not result.exists()] for batch in batches]
        if done := len(work) - sum(map(len, jobs)):
            log.info("Going on after the %s photos that are done.", f"{done:,}")
        results = self.spread(jobs) if self.spread else (detect(self.detector, job) for job in jobs)
        for batch, complaints in zip(batches, results, strict=True):
            unreadable += len(complaints)
            for complaint in complaints:
                log.warning("%s", complaint)
            for image, _, result in batch:
                if result.exists():
                    with np.load(result) as found:
                        yield image, self.of(dict(found))
        if unreadable:
            log.warning("%s of the %s photos cannot be read, and have no regions.", f"{unreadable:,}", f"{len(work):,}")

    def _result(self, photo: Path) -> Path:
        state = [photo.stat().st_size, photo.stat().st_mtime_ns] if photo.exists() else None
        return self.scratch / f"{digest([self.layout, self.listed, str(photo), state])}.npz"
