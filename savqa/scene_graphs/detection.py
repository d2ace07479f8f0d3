"""A detector at work, on one photo or on many."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from savqa.data.features.source import Malformed, Source
from savqa.data.photos import open_photo
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import digest, replacing
from savqa.hardware import choose_device
from savqa.progress import progress
from savqa.scene_graphs.detectors.detector import Detector
from savqa.scene_graphs.detectors.owlvit import OwlViT

log = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]
Job = Sequence[tuple[str, Path, Path]]  # images, their photos, and where the result of each goes
Spread = Callable[[Sequence[Job]], Iterable[Any]]  # does the jobs in any order, and yields once for each
Disturb = Callable[[str, Image], Image]
BATCH = 16
OWN = "own:"  # before a class's name, where a store or a run names its detector


def name_of(given: str | Detector) -> str:
    """What a store records. An own detector has to be passed again."""
    if type(given) is OwlViT:
        given = given.name
    if isinstance(given, Detector):
        return OWN + type(given).__name__
    if not isinstance(given, str):
        raise InputError(f"The detector is {given!r}. It takes a name, or an instance of a subclass of savqa.Detector.")
    return str(Path(given).resolve()) if Path(given).is_dir() else given


def open_detector(given: str | Detector, device: str = "auto", signatures: Mapping[str, Any] | None = None) -> Detector:
    """The detector on its device. With a store's or a run's `signatures`, it has to be the one that made those."""
    name = name_of(given)
    if isinstance(given, str) and name.startswith(OWN):
        raise InputError(f"Your own detector made these regions. Pass it again, as detector={name[len(OWN) :]}(...).")
    detector = OwlViT(given) if isinstance(given, str) else given
    if not len(getattr(detector, "names", ())):
        raise InputError(f"The detector {name} has no `names`. Set them to every name that it can give.")
    if signatures:
        made_by, identity = (signatures["regions"] or "").partition("/")[0], signatures.get("detector")
        if made_by != detector.family() or (identity and identity != detector.identity()):
            raise InputError(
                f"The detector {name} is not the one that made these regions ({made_by}): its weights, settings or "
                "code differ. Give that one, or prepare a store with this one and train on that."
            )
    return detector.to(choose_device(device))


class Detected(Source):
    """A detector's regions. Their words are those of `vocabulary`, or a list of their own with all of its labels."""

    def __init__(self, detector: Detector, vocabulary: Vocabulary | None = None) -> None:
        super().__init__(Vocabulary() if vocabulary is None else vocabulary)
        self.detector = detector
        self.list_labels(list(detector.names), list(detector.attributes))

    def one(self, photo: Image) -> Regions:
        return self._regions("the photo", _detect(self.detector, [photo])[0])

    def many(
        self, photos: Mapping[str, Path], scratch: Path, disturb: Disturb | None = None, spread: Spread | None = None
    ) -> Iterator[tuple[str, Regions]]:
        """Each image's regions, in order. Results are saved in `scratch` as they come, so a second call goes on."""
        scratch.mkdir(exist_ok=True)
        work, identity = [], self.detector.identity()
        for image, path in photos.items():
            key = [identity, image, str(path), path.stat().st_size, path.stat().st_mtime_ns]
            work.append((image, path, scratch / f"{digest(key)}.npz"))
        todo = [row for row in work if not row[2].exists()]
        if done := len(work) - len(todo):
            log.info("Going on after the %s photos that are done.", f"{done:,}")
        jobs = [todo[n : n + BATCH] for n in range(0, len(todo), BATCH)]
        results = spread(jobs) if spread else map(functools.partial(do_job, self.detector, disturb=disturb), jobs)
        for _ in progress(results, f"Batches of {BATCH} photos", len(jobs)):
            pass
        for image, path, result in work:
            with np.load(result) as found:
                yield image, self._regions(path, dict(found))

    def _regions(self, where: object, found: Arrays) -> Regions:
        try:
            for kind in ("names", "attributes"):
                if unlisted := [x for x in found.get(kind, np.zeros(0)).ravel().tolist() if x not in self.labels[kind]]:
                    raise Malformed(f"{unlisted[0]!r} is not among its `{kind}`")
            if found["boxes"].max(initial=0) > 2:
                raise Malformed("its boxes are pixels, and not shares of the photo")
            if any((np.abs(found[key] - 0.5) > 0.501).any() for key in found if key.endswith("confidences")):
                raise Malformed("a confidence is not between 0 and 1")
            names = found["names"], found["confidences"]
            attributes = (found["attributes"], found["attribute_confidences"]) if "attributes" in found else None
            features = found["features"] if "features" in found else self._confidence_in_each_name(*names)
            return self.regions(where, found["boxes"], (1, 1), features, names, attributes)
        except (KeyError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"What {type(self.detector).__name__}.detect gave for {where} is wrong: {cause}."
            ) from None

    def _confidence_in_each_name(self, names: np.ndarray, confidences: np.ndarray) -> np.ndarray:
        if names.shape != confidences.shape:
            raise Malformed(f"it has names of shape {names.shape} and confidences {confidences.shape}")
        weighted = (names[..., None].astype(str) == np.array(self.detector.names)) * confidences[..., None]
        return weighted.sum(1) if names.ndim > 1 else weighted


@torch.no_grad()
def _detect(detector: Detector, photos: Sequence[Image]) -> list[Arrays]:
    found = detector.detect(photos)
    if not isinstance(found, Sequence) or len(found) != len(photos) or not isinstance(found[0], Mapping):
        raise InputError(f"{type(detector).__name__}.detect has to give a list with one dict for each photo.")
    return [{key: np.asarray(x.float().cpu() if torch.is_tensor(x) else x) for key, x in f.items()} for f in found]


def do_job(detector: Detector, job: Job, disturb: Disturb | None = None) -> None:
    # One photo fills a CPU, and alone it gets the very regions that `ask` would give it.
    size, checked = BATCH if detector.device.type == "cuda" else 1, Detected(detector)
    for batch in (job[n : n + size] for n in range(0, len(job), size)):
        photos = [disturb(image, open_photo(path)) if disturb else open_photo(path) for image, path, _ in batch]
        for (_, path, result), found in zip(batch, _detect(detector, photos), strict=True):
            checked._regions(path, found)  # so that a mistake shows at the first photo
            with replacing(result) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **found)


def do_job_on_worker(given: str | Detector, job: Job, device: str) -> None:
    do_job(_opened(given, device), job)


_opened = functools.lru_cache(1)(open_detector)  # A worker loads a named detector once.
