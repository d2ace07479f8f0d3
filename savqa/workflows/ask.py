"""One question about one photo or scene graph."""

import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from savqa.data import text
from savqa.data.checks import MAX_CHARACTERS
from savqa.data.datasets import gqa
from savqa.data.examples import Example
from savqa.data.photos import open_photo
from savqa.data.scene import BOX_PREDICATES, Regions, SceneGraph
from savqa.data.words import Lexicon, Vocabulary
from savqa.errors import InputError, check_count
from savqa.files import PathLike, digest
from savqa.hardware import choose_device
from savqa.models.parts import Parts, UserParts
from savqa.models.sa_vqa.selection import weigher
from savqa.questions.spelling import Speller
from savqa.questions.taxonomy import action
from savqa.reports import pictures
from savqa.reports.evaluation import Ranking, rank
from savqa.reports.style import check_figure, save_figure
from savqa.scene_graphs.detection import Detected, open_detector
from savqa.scene_graphs.detectors.detector import Detector
from savqa.scene_graphs.labels import labeller
from savqa.training.run import Run

Image = PathLike | SceneGraph | Mapping[str, Any]  # a photo or a graph: one entry of sceneGraphs.json, or its file


class Answers(Ranking):
    """Answers with their probabilities, the likeliest first. `notes` say why they may not be trusted."""

    def __init__(self, ranking: Ranking, notes: list[str]) -> None:
        super().__init__(ranking)
        self.notes = notes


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
) -> Answers:
    """The `top` answers and their probabilities, with a picture of them in the file `figure`. The run stays loaded."""
    if figure is not None:
        check_figure(figure, "ask")
    run = Run.completed(run)
    state = run.manifest["id"], len(run.manifest["provenance"]), digest(Parts.of(parts).record)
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
        self.run, self.device, self.parts = Run.completed(run), choose_device(device), Parts.of(parts)
        self.run.check_parts(self.parts)
        self.glove, self.known = Path(vectors) if vectors else None, Lexicon([], np.zeros(0))
        self.width, self.detector = self.run.manifest["feature_width"], detector or self.run.manifest["detector"]
        self.model = self.run.load(self.run.config, self._lexicon(["the"]), self.parts, self.device)
        self.last: tuple[Any, Regions, SceneGraph] | None = None
        if self.run.manifest["detector"] and self.run.config.graphs_used != "true":
            self._eyes  # noqa: B018 (loads the detector now, so that the first question does not wait)

    def __call__(self, image: Image, question: str, top: int = 5) -> Answers:
        check_count("top", top)
        example, respelt = self._read(image, question)
        notes = [f'"{word}" was read as "{meant}".' for word, meant in respelt.items()]
        return Answers(rank(self.model, example)[:top], notes + self.model.notes(example))

    def figure(self, image: Image, question: str, top: int = 5) -> Figure:
        """The photo with boxes, the scene graph, what the model attended to, and its answers."""
        check_count("top", top)
        example = self.example(image, question)
        return pictures.explanation(self.model.explain(example), rank(self.model, example)[:top])

    def example(self, image: Image, question: str) -> Example:
        """What the model is shown, in a lexicon of its own words."""
        return self._read(image, question)[0]

    def _read(self, image: Image, question: str) -> tuple[Example, dict[str, str]]:
        """With the words that were taken for slips."""
        if not 0 < (length := len(question.strip())) <= MAX_CHARACTERS:
            raise InputError(f"The question has {length:,} characters; it takes 1 to {MAX_CHARACTERS:,}.")
        reads, regions, photo = self.run.config.reads, Regions.none(self.width), None
        if not isinstance(image, str | os.PathLike | SceneGraph | Mapping):
            raise InputError(f"The image is a {type(image).__name__}; it takes a photo's path, or a scene graph.")
        if isinstance(image, str | os.PathLike) and Path(image).suffix.lower() == ".json":
            image = gqa.read_graph(Path(image))
        if not isinstance(image, SceneGraph | Mapping):
            scene, found = self._look(photo := Path(image))
            regions = found if "features" in reads else regions
        elif "features" in reads and self.width:
            raise InputError(f"{self.run.path} reads regions' features, and a scene graph has none. Give it a photo.")
        else:
            scene = gqa.given_graph(image) if isinstance(image, Mapping) else image
        words, [(tokens, heads)] = Vocabulary(), text.parse([question])
        scene = scene if "graph" in reads else SceneGraph.annotated([])
        scene, regions = scene.renumbered(words), regions.renumbered(words)
        for verb in filter(None, [*map(action, words)]):  # An edge's verb can be the answer, so it needs a vector.
            words[verb]
        speller = Speller([*words, *self.run.answers])
        ids = np.array([words[speller(token)] for token in tokens], np.int32)
        example = Example(question, ids, np.array(heads, np.int16), scene, regions, self._lexicon(words.words), photo)
        return example, {word: meant for word, meant in speller.read.items() if word != meant}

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
        generator, words = run.path / "generator", self._lexicon(source.vocabulary.words)
        lexicon, label = labeller(generator, generator, config.generator, words, self.width, self.device)
        config = config if config.generated else config.set({"model.supernode": "generator"})
        weigh = weigher(config, lexicon, self.width, generator, self.device, run.path / "sns")
        return source, lambda regions: weigh(label(regions), regions)
