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
from savqa.data.jobs import NETWORK, Job, derive, in_batches
from savqa.data.photos import open_photo
from savqa.data.scene import Regions
from savqa.data.stage import Arrays, read_arrays, write_arrays
from savqa.data.words import Lexicon, Vocabulary
from savqa.exceptions import InputError, counted
from savqa.files import digest, file_digest
from savqa.hardware import choose_device, keep_freed_memory, numpy_on_one_thread
from savqa.scene_graphs.detectors.detector import Detector
from savqa.scene_graphs.detectors.owlvit import OwlViT

log = logging.getLogger(__name__)
Disturb = Callable[[str, Image], Image]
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
        self,
        photos: Mapping[str, Path],
        scratch: Path,
        disturb: Disturb | None = None,
        spread: Callable[[Sequence[Job]], Iterable[Any]] | None = None,
    ) -> Iterator[tuple[str, Regions]]:
        """Each image's regions, in order. They are kept in `scratch` by the photos' content, and never made twice."""
        work, identity = [], self.detector.identity()
        for image, path in photos.items():
            key = [identity, file_digest(path), image if disturb else None]
            work.append((image, path, scratch / f"{digest(key)}.npz"))
        todo = [row for row in work if not row[2].exists()]
        if done := len(work) - len(todo):
            log.info("The regions of %s are known already.", counted(done, "photo"))
        derive(todo, here := functools.partial(do_job, self.detector, disturb=disturb), spread)
        for image, path, result in work:
            if not (found := read_arrays(result)):  # It has been damaged since.
                here([(image, path, result)])
            yield image, self._regions(path, found or read_arrays(result) or {})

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
def queries(detector: Detector, words: Sequence[str]) -> Lexicon | None:
    """The words as the detector's text encoder has them, if it has one."""
    if (found := detector.embed(words)) is None:
        return None
    vectors = torch.as_tensor(found).cpu().half().numpy()
    if vectors.ndim != 2 or len(vectors) != len(words):
        raise InputError(f"{type(detector).__name__}.embed gave {list(vectors.shape)}; it takes [word, width].")
    return Lexicon(list(words), vectors)


@torch.no_grad()
def _detect(detector: Detector, photos: Sequence[Image]) -> list[Arrays]:
    with NETWORK:
        found = detector.detect(photos)
    if not isinstance(found, Sequence) or len(found) != len(photos) or not isinstance(found[0], Mapping):
        raise InputError(f"{type(detector).__name__}.detect has to give a list with one dict for each photo.")
    return [{key: np.asarray(x.float().cpu() if torch.is_tensor(x) else x) for key, x in f.items()} for f in found]


@numpy_on_one_thread()
def do_job(detector: Detector, job: Job, disturb: Disturb | None = None) -> None:
    keep_freed_memory()
    checked = Detected(detector)

    def work(batch: Job) -> None:
        photos = [disturb(image, open_photo(path)) if disturb else open_photo(path) for image, path, _ in batch]
        for (_, path, result), found in zip(batch, _detect(detector, photos), strict=True):
            checked._regions(path, found)  # so that a mistake shows at the first photo
            write_arrays(result, found)

    in_batches(work, job, detector.device)


def do_job_on_worker(given: str | Detector, job: Job, device: str, disturb: Disturb | None = None) -> None:
    do_job(_opened(given, device), job, disturb)


_opened = functools.lru_cache(1)(open_detector)  # A worker loads a named detector once.
