"""A backbone's encodings of photos, kept in the user's cache by each photo's content."""

import logging
import math
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from savqa.config import Photo
from savqa.data.jobs import NETWORK, Job, Spread, at_once, derive, in_batches
from savqa.data.photos import open_photo
from savqa.data.stage import Arrays, read_arrays, write_arrays
from savqa.files import cache_folder, digest, file_digest
from savqa.hardware import choose_device
from savqa.models.pretrained.backbone import Backbone

log = logging.getLogger(__name__)
STEPS = 4  # of rounding, to a channel's standard deviation. That costs no accuracy, and compresses to about 4 bits.
ESTIMATE = (
    "The photo stream first encodes %s photos, once. In one process here that takes %s, and %s MB in %s. A training "
    "with --preset graph does without."
)


class States:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.folder = backbone, cache_folder() / "states" / digest([backbone.identity(), STEPS])
        self.last: tuple[Path | None, Tensor] = (None, torch.empty(0))

    def __call__(self, photo: Path | None) -> Tensor:
        """[token, width]. A photo that `fill` has not met is encoded now, and leaves nothing on disk."""
        if (file := self._file(photo)) != self.last[0]:
            found = read_arrays(file) or self._encode([photo])[0]
            self.last = file, torch.from_numpy(found["steps"] * found["step"] + found["mean"])
        return self.last[1]

    def fill(self, photos: Sequence[Any], spread: Spread | None = None) -> None:
        """Encodes those that the cache lacks, having said how long that takes."""
        todo = {file: photo for photo in photos if not (file := self._file(photo)).exists()}
        job = [("", photo, file) for file, photo in todo.items()]
        if not job:
            return
        self.do(job[:1])  # This one also loads the weights.
        start, trial = time.monotonic(), job[1 : 1 + at_once(self.backbone.device)]
        self.do(trial)
        if rest := job[1 + len(trial) :]:
            minutes = len(rest) * (time.monotonic() - start) / len(trial) / 60
            lasting = f"about {minutes:,.0f} minutes" if minutes >= 1.5 else "a minute or less"
            size = f"{math.ceil(len(job) * job[0][2].stat().st_size / 1e6):,}"
            log.info(ESTIMATE, f"{len(job):,}", lasting, size, self.folder.parent)
            on_worker = partial(_do_on_worker, type(self.backbone), self.backbone.settings)
            derive(rest, self.do, spread and partial(spread, on_worker))

    def do(self, job: Job) -> None:
        def work(batch: Job) -> None:
            for (*_, file), found in zip(batch, self._encode([row[1] for row in batch]), strict=True):
                write_arrays(file, found)

        in_batches(work, job, self.backbone.device)

    def _file(self, photo: Path | None) -> Path:
        return self.folder / f"{file_digest(photo) if photo else 'blank'}.npz"

    @torch.no_grad()
    def _encode(self, paths: Sequence[Path | None]) -> list[Arrays]:
        """An image without a photo gets a black one."""
        photos = [open_photo(path) if path else Image.new("RGB", (32, 32)) for path in paths]
        with NETWORK, torch.autocast(self.backbone.device.type, enabled=False):
            states = self.backbone.encode(photos).float()
        mean, step = states.mean(1, keepdim=True), states.std(1, keepdim=True, correction=0) / STEPS + 1e-6
        steps = ((states - mean) / step).round().clamp(-127, 127).to(torch.int8)
        parts = {"steps": steps.cpu(), "step": step.cpu(), "mean": mean.cpu()}
        return [{name: np.asarray(x[n]) for name, x in parts.items()} for n in range(len(photos))]


def _do_on_worker(kind: Any, settings: Photo, job: Job, device: str) -> None:
    _opened(kind, settings, device).do(job)


@lru_cache(1)  # A worker loads the backbone once.
def _opened(kind: type[Backbone], settings: Photo, device: str) -> States:
    return States(kind(settings).to(choose_device(device)).eval())
