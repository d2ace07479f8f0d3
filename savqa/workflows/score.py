"""The official score of any predictions file."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from savqa.data.datasets import gqa
from savqa.data.datasets.registry import find_dataset
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.metrics import Question


def score(
    dataset: str, questions: PathLike, predictions: PathLike, *, choices: PathLike | None = None
) -> dict[str, Any]:
    """Scores GQA's balanced questions, or VQA-v2's annotations. GQA's `choices` adds validity and plausibility."""
    layout = find_dataset(dataset)
    asked, predicted = list(layout.read_answers(questions)), layout.read_predictions(predictions)
    if not any(q.balanced for q in asked):
        raise InputError(f"{questions} has no balanced questions, and only those are scored.")
    _check_covers(questions, "answer", {q.id for q in asked if q.answers}, asked)
    _check_covers(predictions, "prediction", predicted, asked)
    if dataset == "vqa2" and (extra := predicted.keys() - {q.id for q in asked}):
        raise InputError(
            f"{predictions} has {len(extra):,} questions that {questions} has not, such as {min(extra)}. VQA-v2's "
            "scorer wants the same ids in both."
        )
    return official(dataset, asked, predicted, choices)


def official(
    dataset: str, questions: Sequence[Question], predictions: Mapping[str, str], choices: PathLike | None
) -> dict[str, Any]:
    if choices is None:
        return find_dataset(dataset).score(questions, predictions)
    if dataset != "gqa":
        raise InputError("Only GQA has a choices file. Leave --choices out.")
    options = gqa.read_choices(choices)
    _check_covers(choices, "choices", options, questions)
    return find_dataset(dataset).score(questions, predictions, options)


def _check_covers(path: PathLike, what: str, has: Container[str], questions: Sequence[Question]) -> None:
    scored = [q.id for q in questions if q.balanced]
    if lacking := [key for key in scored if key not in has]:
        raise InputError(
            f"{path} has no {what} for {len(lacking):,} of the {len(scored):,} scored questions, such as "
            f"{lacking[0]}. Give files of one split, and one whose answers are public."
        )
