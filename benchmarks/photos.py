"""Photos a second that the detector and the photo stream's backbone get through, from files to the cache.

    python benchmarks/photos.py PHOTOS [--count 64] [--device auto]

The folder's photos come again as often as it takes, each copy with other bytes. Run it on an idle machine.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path

from savqa.config import Photo
from savqa.data.jobs import at_once
from savqa.hardware import choose_device
from savqa.models.pretrained.blip import Blip
from savqa.models.pretrained.states import States
from savqa.progress import quiet
from savqa.scene_graphs.detection import Detected, open_detector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--count", type=int, default=64)
parser.add_argument("--device", default="auto")
args = parser.parse_args()
device = choose_device(args.device)
detector, backbone = Detected(open_detector("owlvit", args.device)), Blip(Photo()).to(device).eval()

with tempfile.TemporaryDirectory() as scratch, quiet():
    os.environ["XDG_CACHE_HOME"], warm_up = scratch, at_once(device)
    copies = [Path(scratch, f"{n}.jpg") for n in range(warm_up + args.count)]
    for copy, photo in zip(copies, cycle(sorted(args.photos.glob("*.jpg"))), strict=False):
        copy.write_bytes(photo.read_bytes() + copy.name.encode())

    def rate(work: Callable[[Sequence[Path]], object]) -> float:
        work(copies[:warm_up])
        start = time.perf_counter()
        work(copies[warm_up:])
        return round(args.count / (time.perf_counter() - start), 1)

    print("encoded", rate(States(backbone).fill), flush=True)
    print("detected", rate(lambda photos: [*detector.many({x.name: x for x in photos}, Path(scratch, "regions"))]))
