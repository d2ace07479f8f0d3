"""The official score of any predictions file."""

from pathlib import Path
from typing import Any

from savqa.data.checks import counting_repairs
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.entries import shards
from savqa.data.datasets.questions import by_question, read_checked
from savqa.data.datasets.registry import find_dataset
from savqa.exceptions import InputError, counted
from savqa.files import PathLike


def score(
    dataset: str | Dataset, questions: PathLike, predictions: PathLike, *, choices: PathLike | None = None
) -> dict[str, Any]:
    """Scores the balanced questions that have an answer. GQA's `choices` adds validity and plausibility."""
    dataset = find_dataset(dataset)
    with counting_repairs():
        asked = list(read_checked(dataset.read_questions, shards(Path(questions)) or [Path(questions)]))
        if not any(q.scored for q in asked):
            lack = "balanced question with an answer" if any(q.answers for q in asked) else "answers"
            raise InputError(f"{questions} has no {lack} to score. Give a split whose answers are public.")
        predicted = by_question(predictions, "prediction", dataset.read_predictions(Path(predictions)), asked)
        if dataset.same_ids and (extra := predicted.keys() - {q.id for q in asked}):
            raise InputError(
                f"{predictions} has {counted(len(extra), 'question')} that {questions} has not, such as {min(extra)}. "
                f"{dataset.name}'s scorer wants the same ids in both."
            )
        return dataset.scores(asked, predicted, choices)
