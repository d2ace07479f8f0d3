"""Questions about one photo or scene graph."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from savqa.data import text
from savqa.data.checks import MAX_CHARACTERS
from savqa.data.datasets import gqa
from savqa.data.examples import Example
from savqa.data.jobs import pieces
from savqa.data.photos import open_photo
from savqa.data.scene import Regions, SceneGraph
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError, check_count
from savqa.files import PathLike, digest
from savqa.hardware import SCORED_AT_ONCE, numpy_on_one_thread
from savqa.models.parts import Parts, UserParts
from savqa.questions.spelling import Speller
from savqa.questions.taxonomy import action
from savqa.reports.evaluation import Ranking, rankings
from savqa.scene_graphs.detectors.detector import Detector
from savqa.training.run import Run
from savqa.workflows.graph import Grapher, Photo

if TYPE_CHECKING:  # Only a figure waits for matplotlib.
    from matplotlib.figure import Figure

type Image = Photo | SceneGraph | Mapping[str, Any]  # a photo or a graph: one entry of sceneGraphs.json, or its file
READ_AT_ONCE = 512  # questions


class Answers(Ranking):
    """Answers with their probabilities, the likeliest first.

    `notes` say why they may not be trusted, and `streams` has each stream's own answers, where there are two.
    """

    def __init__(self, ranking: Ranking, notes: list[str], streams: dict[str, Ranking]) -> None:
        super().__init__(ranking)
        self.notes, self.streams = notes, streams


def ask(
    run: Any = None,
    image: Any = None,
    question: Any = None,
    *,
    top: int = 5,
    figure: PathLike | None = None,
    detector: str | Detector | None = None,
    vectors: PathLike | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> Any:
    """`ask(image, question)` or `ask(run, image, question)`: the `top` answers and their probabilities.

    Without a run, the built-in one that fits the image answers. A list of questions gives a list of such answers.
    `figure` is a file for a picture of one. The run stays loaded.
    """
    if question is None or image is None:
        run, image, question = None, run, image if question is None else question
        if isinstance(image, Run) or (isinstance(image, str | os.PathLike) and Path(image, "run.json").exists()):
            raise InputError(f"{image} is a run. After it come a photo or a scene graph, and then a question.")
    check_questions(question)
    if figure is not None:
        from savqa.reports.style import check_figure, save_figure

        check_figure(figure, "ask")
    if isinstance(image, str | os.PathLike) and not _is_graph(image):
        open_photo(Path(image), large_enough=1)  # so that a mistake does not wait for the backbones
    run = Run.completed(run or ("builtin:graphs" if _is_graph(image) else "builtin:photos"))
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


def _is_graph(image: Image) -> bool:
    is_file = isinstance(image, str | os.PathLike) and Path(image).suffix.lower() == ".json"
    return is_file or isinstance(image, SceneGraph | Mapping)


def check_questions(given: Any) -> list[str]:
    questions = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    for question in questions:
        if not isinstance(question, str):
            raise InputError(f"The question is {question!r}; it takes a text, or a list of them.")
        if not 0 < (length := len(question.strip())) <= MAX_CHARACTERS:
            raise InputError(f"The question has {length:,} characters; it takes 1 to {MAX_CHARACTERS:,}.")
    return questions


def _pairs(given: Any) -> list[tuple[Image, str]]:
    pairs = list(given) if np.iterable(given) else [given]
    for n, pair in enumerate(pairs):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], str)):
            raise InputError(f"`each` takes pairs of an image and one question, and item {n} is {pair!r:.60}.")
    return pairs


class Asker:
    """A run, loaded once. `detector` says where its detector is now, and `vectors` its GloVe file, if it had one."""

    def __init__(
        self,
        run: Run | PathLike = "builtin:photos",
        *,
        detector: str | Detector | None = None,
        vectors: PathLike | None = None,
        device: str = "auto",
        parts: UserParts = None,
    ) -> None:
        self.run, self.parts = Run.completed(run), Parts.of(parts)
        self.run.check_parts(self.parts)
        self.grapher, config = Grapher(self.run, detector, vectors, device), self.run.config
        self.model = self.run.load(config, self.grapher.lexicon(["the"]), self.parts, self.grapher.device)

    def __call__(self, image: Image, question: str | Sequence[str], top: int = 5, notes: bool = True) -> Any:
        """`Answers`, or for a list of questions a list of them. Doing without `notes` is quicker."""
        found = self.each([(image, text) for text in check_questions(question)], top, notes)
        return found[0] if isinstance(question, str) else found

    @numpy_on_one_thread()
    def each(self, asked: Iterable[tuple[Image, str]], top: int = 5, notes: bool = True) -> list[Answers]:
        """For pairs of an image and a question. They share batches, which with many small graphs is far quicker."""
        check_count("top", top)
        found = []
        for examples, respelt in map(self._read, pieces(_pairs(asked), READ_AT_ONCE)):
            batches = pieces(examples, SCORED_AT_ONCE[self.model.device.type])
            ranked = chain.from_iterable(rankings(self.model, batch, top) for batch in batches)
            for example, slips, (ranking, streams) in zip(examples, respelt, ranked, strict=True):
                said = [f'"{word}" was read as "{meant}".' for word, meant in slips.items()]
                found.append(Answers(ranking, said + self.model.notes(example) if notes else [], streams))
        return found

    def figure(self, image: Image, question: str, top: int = 5) -> "Figure":
        """The photo with boxes, the scene graph, what the model attended to, and its answers."""
        from savqa.reports import pictures

        check_count("top", top)
        example = self.example(image, question)
        [(ranking, streams)] = rankings(self.model, [example])
        return pictures.explanation(self.model.explain(example), ranking[:top], streams)

    def example(self, image: Image, question: str) -> Example:
        """What the model is shown, in a lexicon of its own words."""
        if not isinstance(question, str):
            raise InputError("A figure shows one question. Give it as a text, not as a list.")
        return self._read([(image, question)])[0][0]

    def _show(self, image: Any) -> tuple[SceneGraph, Regions, Path | None]:
        """What the model reads of it."""
        config, width = self.run.config, self.grapher.width
        scene, regions, photo = SceneGraph.annotated([]), Regions.none(width), None
        if not _is_graph(image):
            photo = self.grapher.file(image)
            if config.reads != ("photo",):
                scene, found = self._look(photo)
                regions = found if "features" in config.reads else regions
        elif "photo" in config.reads or ("features" in config.reads and width):
            what = "the photo itself" if "photo" in config.reads else "regions' features, and a scene graph has none"
            raise InputError(f"{self.run} reads {what}. Give it a photo, or ask builtin:graphs.")
        elif isinstance(image, SceneGraph | Mapping):
            scene = gqa.given_graph(image) if isinstance(image, Mapping) else image
        else:
            scene = gqa.read_graph(Path(image))
        return scene if "graph" in config.reads else SceneGraph.annotated([]), regions, photo

    def _look(self, photo: Path) -> tuple[SceneGraph, Regions]:
        if self.grapher.last:
            return self.grapher.look(photo)
        with ThreadPoolExecutor(1) as thread:  # Loading the detector is mostly imports, which leave a core free.
            warming, found = thread.submit(self.model.warm, photo), self.grapher.look(photo)
        warming.result()
        return found

    def _read(self, asked: Sequence[tuple[Image, str]]) -> tuple[list[Example], list[dict[str, str]]]:
        """In one lexicon, and with each question's words that were taken for slips."""
        config, words, rows, respelt = self.run.config, Vocabulary(), [], []
        parses = iter([*text.parse(check_questions([question for _, question in asked]))])
        for pairs in ([*group] for _, group in groupby(asked, lambda pair: id(pair[0]))):
            scene, regions, photo = self._show(pairs[0][0])
            labels = Vocabulary()
            scene, regions = scene.renumbered(labels), regions.renumbered(labels)
            own = [*labels, *filter(None, map(action, labels))]  # An edge's verb can be the answer too.
            for label in own:
                words[label]
            speller, shown = Speller([*own, *self.run.answers]), (scene.renumbered(words), regions.renumbered(words))
            for (_, question), (typed, heads) in zip(pairs, parses, strict=False):
                tokens = [*map(speller, typed)]
                queries = self.grapher.queries(tokens) if config.model.queries else None
                given = question, np.array([words[x] for x in tokens], np.int32), np.array(heads, np.int16), *shown
                rows.append(partial(Example, *given, photo=photo, queries=queries))
                slips = {word: meant for word, meant in zip(typed, tokens, strict=True) if word != meant}
                respelt.append({} if "photo" in config.reads else slips)  # Such a model reads what was typed.
        lexicon = self.grapher.lexicon(words.words)
        return [row(lexicon) for row in rows], respelt
