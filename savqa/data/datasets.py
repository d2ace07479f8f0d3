"""What differs between the data sets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from savqa import metrics
from savqa.data import gqa, vqa2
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
    ),
}


def find_dataset(name: str) -> Dataset:
    if name not in DATASETS:
        raise InputError(f"There is no data set {name!r}. The data sets are {' and '.join(DATASETS)}.")
    return DATASETS[name]
