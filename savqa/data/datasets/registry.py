"""What differs between the data sets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from savqa import metrics
from savqa.data.datasets import gqa, vqa2
from savqa.data.scene import SceneGraph
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.metrics import Question


@dataclass(frozen=True)
class Dataset:
    question_files: Mapping[str, str]  # by split
    prefix: str  # of its image ids in a store
    server_wants: tuple[str, int]  # a split, and at least this many questions
    read_questions: Callable[[Path], Iterator[Question]]
    read_answers: Callable[[PathLike], Iterator[Question]]
    read_predictions: Callable[[PathLike], dict[str, str]]
    submission: Callable[[dict[str, str]], Sequence[Mapping[str, Any]]]
    score: Callable[..., dict[str, Any]]
    name: str

    def splits(self, folder: Path, wanted: Sequence[str] | None) -> dict[str, list[Path]]:
        """Each split's question files."""
        from savqa.data.datasets.splits import find_splits

        return find_splits(self, folder, wanted)

    def graphs(self, folder: Path, split: str, vocabulary: Vocabulary) -> Iterator[tuple[str, SceneGraph]]:
        """A split's annotated graphs, by the image ids that its questions have."""
        path = gqa.find(folder, f"{split}_sceneGraphs.json")
        return ((self.prefix + image, graph) for image, graph in (gqa.read_graphs(path, vocabulary) if path else ()))

    def scores(
        self, questions: Sequence[Question], predictions: Mapping[str, str], choices: PathLike | None = None
    ) -> dict[str, Any]:
        from savqa.workflows.score import official

        return official(self.name, questions, predictions, choices)


DATASETS = {
    "gqa": Dataset(
        gqa.QUESTION_FILES,
        "",
        gqa.SUBMISSION,
        gqa.read_questions,
        gqa.read_questions,
        gqa.read_predictions,
        gqa.submission,
        metrics.score_gqa,
        "gqa",
    ),
    "vqa2": Dataset(
        vqa2.QUESTION_FILES,
        vqa2.PREFIX,
        vqa2.SUBMISSION,
        vqa2.read_questions,
        vqa2.read_answers,
        vqa2.read_predictions,
        vqa2.submission,
        metrics.score_vqa2,
        "vqa2",
    ),
}


def find_dataset(name: str) -> Dataset:
    if name not in DATASETS:
        raise InputError(f"There is no data set {name!r}. The data sets are {' and '.join(DATASETS)}.")
    return DATASETS[name]
