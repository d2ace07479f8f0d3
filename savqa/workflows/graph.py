"""Photos to scene graphs."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from savqa.data import text
from savqa.data.datasets.graphs import as_entry
from savqa.data.photos import as_file, open_photo, photo_size
from savqa.data.scene import BOX_PREDICATES, Regions, SceneGraph
from savqa.data.words import Lexicon
from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.hardware import choose_device
from savqa.models.sa_vqa.selection import weigher
from savqa.progress import progress
from savqa.reports.outputs import check_output, check_suffix, output
from savqa.scene_graphs.detection import Detected, open_detector, queries
from savqa.scene_graphs.detectors.detector import Detector
from savqa.scene_graphs.labels import is_trained, labeller
from savqa.scene_graphs.summary import summary
from savqa.training.run import Run

type Photo = PathLike | PIL.Image.Image | np.ndarray
MOST_DRAWN = 6  # photos in one figure


def graph(
    photos: Photo | Sequence[Photo],
    out: PathLike | None = None,
    *,
    run: Run | PathLike = "builtin:photos",
    figure: PathLike | None = None,
    detector: str | Detector | None = None,
    vectors: PathLike | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Each photo's scene graph under its name, in GQA's layout and with confidences. Written to `out` as JSON."""
    photos = [photos] if isinstance(photos, str) or not isinstance(photos, Sequence) else photos
    if out is not None:
        check_suffix(out, (".json", ""))
        check_output(out, "graph")
    if figure is not None:
        from savqa.reports import pictures  # Only a figure waits for matplotlib.
        from savqa.reports.style import check_figure, save_figure

        check_figure(figure, "graph")
        if not 0 < len(photos) <= MOST_DRAWN:
            raise InputError(f"A figure shows 1 to {MOST_DRAWN} photos, not {len(photos):,}. Leave out --figure.")
    grapher = Grapher(Run.completed(run), detector, vectors, device)
    named = dict(zip(_names(photos), photos, strict=True))
    sizes = {name: photo_size(grapher.file(photo)) for name, photo in named.items()}  # A bad one is named at once.
    scenes = {
        name: summary(grapher.look(grapher.file(named[name]))[0]) for name in progress(named, "Photos", len(named))
    }
    entries = {name: as_entry(scene, *sizes[name]) for name, scene in scenes.items()}
    if out is not None:
        with output(out, "graph") as partial:
            partial.write_text(json.dumps(entries, indent=1) + "\n")
    if figure is not None:
        save_figure(pictures.scenes([(grapher.file(named[name]), scenes[name]) for name in named]), figure, "graph")
    return entries


def _names(photos: Sequence[Photo]) -> list[str]:
    """A file's stem, as an image id is, or its whole path if two share one. A photo in memory has its place."""
    paths = [Path(photo if isinstance(photo, str | os.PathLike) else str(n)) for n, photo in enumerate(photos)]
    stems = Counter(path.stem for path in set(paths))
    return [path.stem if stems[path.stem] == 1 else path.as_posix() for path in paths]


class Grapher:
    """A run's detector, generator and word vectors, each loaded when it is first needed."""

    def __init__(self, run: Run, detector: str | Detector | None, vectors: PathLike | None, device: str) -> None:
        self.run, self.device, self.glove = run, choose_device(device), Path(vectors) if vectors else None
        self.detector, self.width = detector or run.manifest["detector"], run.manifest["feature_width"]
        self.last: tuple[Any, SceneGraph, Regions] | None = None
        self.embedded: dict[str, np.ndarray] = {}
        trained = run.config.generated and is_trained(run.path / "generator")
        self.known = Lexicon.load(run.path / "generator") if trained else None

    def file(self, photo: Photo) -> Path:
        if isinstance(photo, str | os.PathLike):
            return Path(photo)
        return as_file(photo, Path(self._scratch.name))

    def look(self, photo: Path) -> tuple[SceneGraph, Regions]:
        key = photo.is_file() and (photo.resolve(), photo.stat().st_size, photo.stat().st_mtime_ns)
        if not self.last or self.last[0] != key:
            opened, (source, label) = open_photo(photo), self.eyes
            regions = source.one(opened)
            self.last = key, label(regions), regions
        return self.last[1:]

    def lexicon(self, words: list[str]) -> Lexicon:
        known = self.known
        if new := [word for word in dict.fromkeys(words) if not known or word not in known.index]:
            vectors, signature = text.word_vectors([*new, "the"], self.glove)
            if signature != (trained := self.run.manifest["signatures"]["vectors"]):
                raise InputError(
                    f"{self.run} was trained on vectors {trained}, not {signature}. Give --vectors the same."
                )
            found = Lexicon(new, vectors[:-1])
            known = self.known = known.plus(found) if known else found
        return (known or Lexicon([], np.zeros(0))).only(words)

    def queries(self, words: Sequence[str]) -> np.ndarray:
        """[word, width], from the detector's text encoder."""
        if new := [word for word in dict.fromkeys(words) if word not in self.embedded]:
            found = queries(self.eyes[0].detector, new)
            self.embedded |= zip(new, found.vectors.astype(np.float32), strict=True) if found else {}
        return np.stack([self.embedded[word] for word in words])

    @cached_property
    def eyes(self) -> tuple[Detected, Any]:
        """The detector, and the function from its regions to a graph."""
        run, config = self.run, self.run.config
        if config.graphs_used == "true" or not run.manifest["detector"]:
            origin = "true scene graphs" if config.graphs_used == "true" else "regions from a feature file"
            raise InputError(
                f"{run} was trained on {origin}, so it cannot take a photo. Use builtin:photos, or prepare a store "
                "with --detector owlvit and train on that."
            )
        source = Detected(open_detector(self.detector, str(self.device), run.manifest["signatures"]))
        generator = run.path / "generator"
        for word in () if is_trained(generator) else BOX_PREDICATES:
            source.vocabulary[word]
        words = self.lexicon(source.vocabulary.words)
        lexicon, label = labeller(generator, generator, config.generator, words, self.width)
        config = config if config.generated else config.set({"model.supernode": "generator"})
        weigh = weigher(config, lexicon, self.width, generator, run.path / "sns")
        return source, lambda regions: weigh(label(regions), regions)

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """For photos that come from memory. It goes with this object."""
        return tempfile.TemporaryDirectory(prefix="savqa-")
