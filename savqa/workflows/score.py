"""The official score of any predictions file."""

from typing import Any

from savqa.data import gqa
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.metrics import score_gqa


def score(
    dataset: str, questions: PathLike, predictions: PathLike, *, choices: PathLike | None = None
) -> dict[str, Any]:
    """Scores the balanced questions of a GQA file. `choices` adds validity and plausibility."""
    if dataset != "gqa":
        raise InputError(f"There is no scorer for {dataset!r}. The data sets are: gqa.")
    asked, predicted = gqa.read_questions(questions), gqa.read_predictions(predictions)
    options = gqa.read_choices(choices) if choices else None
    balanced = [q for q in asked if q.balanced]
    if not balanced:
        raise InputError(f"{questions} has no balanced questions, and only those are scored.")
    for path, what, lacking in (
        (questions, "answer", [q.id for q in balanced if not q.answers]),
        (predictions, "prediction", [q.id for q in balanced if q.id not in predicted]),
        (choices, "choices", [q.id for q in balanced if options is not None and q.id not in options]),
    ):
        if lacking:
            raise InputError(
                f"{path} has no {what} for {len(lacking):,} of the {len(balanced):,} balanced questions, such as "
                f"{lacking[0]}. Give files of one split, and one whose answers are public."
            )
    return score_gqa(asked, predicted, options)
