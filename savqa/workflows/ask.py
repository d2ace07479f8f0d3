"""One question about one photo or scene graph."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from savqa.data import text
from savqa.data.checks import MAX_CHARACTERS
from savqa.data.datasets import gqa
from savqa.data.moment import IMAGE, Moment, OneQuestion
from savqa.data.photos import open_photo
from savqa.data.scene import BOX_PREDICATES, Regions, SceneGraph
from savqa.data.words import Lexicon, Vocabulary
from savqa.errors import InputError, check_count
from savqa.files import PathLike
from savqa.hardware import autocast, choose_device
from savqa.models.parts import Parts, UserParts
from savqa.models.sa_vqa.model import late_fusion
from savqa.reports import pictures
from savqa.reports.style import check_figure, save_figure
from savqa.scene_graphs.detection import Detected, open_detector
from savqa.scene_graphs.detectors.detector import Detector
from savqa.training import checkpoint
from savqa.training.attending import attention_map, instruction_steps
from savqa.training.inputs import Inputs
from savqa.training.labellers import labeller, weigher
from savqa.training.loader import moved
from savqa.training.run import Run
from savqa.workflows.predict import open_finished

Image = PathLike | SceneGraph | Mapping[str, Any]  # a photo, or a graph, also as one entry of GQA's sceneGraphs.json
Ranking = list[tuple[str, float]]


def ask(
    run: Run | PathLike,
    image: Image,
    question: str,
    *,
    top: int = 5,
    figure: PathLike | None = None,
    detector: str | Detector | None = None,
    vectors: PathLike | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> Ranking:
    """The `top` answers and their probabilities, with a picture of them in the file `figure`. The run stays loaded."""
    if figure is not None:
        check_figure(figure, "ask")
    run = open_finished(run)
    state = run.manifest["id"], len(run.manifest["provenance"])
    asker = _loaded(run.path, state, detector, Path(vectors) if vectors else None, device, tuple((parts or {}).items()))
    if figure is not None:
        save_figure(asker.figure(image, question, top), figure, "ask")
    return asker(image, question, top)


@lru_cache(1)
def _loaded(
    path: Path, state: Any, detector: str | Detector | None, vectors: PathLike | None, device: str, parts: Any
) -> "Asker":
    return Asker(path, detector=detector, vectors=vectors, device=device, parts=dict(parts))


class Asker:
    """A run, loaded once. `detector` says where its detector is now, and `vectors` its GloVe file, if it had one."""

    def __init__(
        self,
        run: Run | PathLike,
        *,
        detector: str | Detector | None = None,
        vectors: PathLike | None = None,
        device: str = "auto",
        parts: UserParts = None,
    ) -> None:
        self.run, self.device, self.parts = open_finished(run), choose_device(device), Parts.of(parts)
        self.run.check_parts(self.parts)
        self.glove, self.known = Path(vectors) if vectors else None, Lexicon([], np.zeros(0))
        self.width, self.detector = self.run.manifest["feature_width"], detector or self.run.manifest["detector"]
        blank = self._inputs("", SceneGraph.annotated([]), None, None)
        self.model = checkpoint.load(self.run.path, blank.model(len(self.run.answers)), self.device)
        self.last: tuple[Any, Regions, SceneGraph] | None = None
        if self.run.manifest["detector"] and self.run.config.graphs_used != "true":
            self._eyes  # noqa: B018 (loads the detector now, so that the first question does not wait)

    def __call__(self, image: Image, question: str, top: int = 5) -> Ranking:
        return self._rank(self._show(image, question), top)

    def figure(self, image: Image, question: str, top: int = 5) -> Figure:
        """The photo with boxes, the scene graph, what the model attended to, and its answers."""
        inputs, streams = self._show(image, question), self.run.config.model.streams
        if self.run.config.has("selfgraph"):
            return pictures.steps(instruction_steps(self.model, inputs, self.run.answers, 0))
        found = attention_map(self.model, inputs, self.run.answers, 0, streams[-1])
        return pictures.explanation(found, inputs.scene(IMAGE), self._rank(inputs, top))

    @torch.no_grad()
    def _rank(self, inputs: Inputs, top: int) -> Ranking:
        check_count("top", top)
        with autocast(self.device, self.run.config.precision):
            batch = moved(inputs.batch([0]), self.device)
            shares, answers = late_fusion(self.model(batch))[0].softmax(0).tolist(), [*self.run.answers, *batch.extra]
        return sorted(zip(answers, shares, strict=True), key=lambda row: -row[1])[:top]

    def _show(self, image: Image, question: str) -> Inputs:
        if not 0 < len(question.strip()) <= MAX_CHARACTERS:
            raise InputError(
                f"The question has {len(question.strip()):,} characters; it takes 1 to {MAX_CHARACTERS:,}."
            )
        if not isinstance(image, SceneGraph | Mapping):
            return self._inputs(question, *self._look(Path(image)), Path(image))
        if self.run.reads_features:
            raise InputError(f"{self.run.path} reads regions' features, and a scene graph has none. Give it a photo.")
        if isinstance(image, Mapping):
            image = gqa.given_graph(image)
        return self._inputs(question, image, None, None)

    def _inputs(self, question: str, scene: SceneGraph, regions: Regions | None, photo: Path | None) -> Inputs:
        words = Vocabulary()
        [(tokens, heads)] = text.parse([question])
        ids, scene = np.array([words[token] for token in tokens], np.int32), scene.renumbered(words)
        words[""]  # never empty
        if regions:
            regions = regions.renumbered(words)
        store = Moment(self._lexicon(words.words), self.width, OneQuestion(question, ids, heads), regions, photo)
        inputs = self.run.inputs(store, "", self.run.config, self.parts, None)
        inputs.shown = {IMAGE: scene}
        return inputs

    def _lexicon(self, words: list[str]) -> Lexicon:
        if new := [word for word in dict.fromkeys(words) if word not in self.known.index]:
            vectors, signature = text.word_vectors([*new, "the"], self.glove)
            if signature != (trained := self.run.manifest["signatures"]["vectors"]):
                raise InputError(
                    f"{self.run.path} was trained on vectors {trained}, not {signature}. Give --vectors the same."
                )
            self.known = Lexicon(new, vectors[:-1]).plus(self.known) if self.known.words else Lexicon(new, vectors[:-1])
        return self.known.only(words)

    def _look(self, photo: Path) -> tuple[SceneGraph, Regions]:
        source, label = self._eyes
        key = photo.is_file() and (photo.resolve(), photo.stat().st_size, photo.stat().st_mtime_ns)
        if not self.last or self.last[0] != key:
            regions = source.one(open_photo(photo))
            self.last = key, regions, label(regions)
        return self.last[2], self.last[1]

    @cached_property
    def _eyes(self) -> tuple[Detected, Any]:
        """The detector, and the function from its regions to a graph."""
        run, config = self.run, self.run.config
        if config.graphs_used == "true" or not run.manifest["detector"]:
            origin = "true scene graphs" if config.graphs_used == "true" else "regions from a feature file"
            raise InputError(
                f"{run.path} was trained on {origin}, so it cannot take a photo. Prepare a store with --detector "
                f"owlvit, and train on that; --init can start from a run on true graphs."
            )
        source = Detected(open_detector(self.detector, str(self.device), run.manifest["signatures"]))
        for word in BOX_PREDICATES:
            source.vocabulary[word]
        store = Moment(self._lexicon(source.vocabulary.words), self.width)
        lexicon, label = labeller(store, config, run.path / "generator", self.device)
        config = config if config.generated else config.set({"model.supernode": "generator"})
        weigh = weigher(store, config, lexicon, run.path / "generator", run.path / "sns", self.device)
        return source, lambda regions: weigh(label(regions), regions)
