"""A run's answers as a table, one row a question."""

import pandas as pd

from savqa.data.division import complete
from savqa.metrics import Question
from savqa.questions.taxonomy import KINDS
from savqa.reports.evaluation import Answerer

TYPES = dict.fromkeys(["yes", "no"], "yes or no") | dict.fromkeys(["left", "right", "top", "bottom"], "side")
TYPES |= dict.fromkeys(KINDS["color"], "color")


def rows(answerer: Answerer) -> pd.DataFrame:
    """`credit` is what the prediction earned, from 0 to 1, where the question is scored."""
    questions, found = answerer.questions, []
    marked = 2 * sum(bool(q.structural or q.answer_type) for q in questions) > len(questions)
    for q, ((prediction, confidence), *others) in zip(questions, answerer.rankings, strict=True):
        found.append(
            {"id": q.id, "image": q.image, "text": q.text, "truth": q.answers[0][0] if q.answers else ""}
            | {"prediction": prediction, "confidence": round(confidence, 4)}
            | {"next_answers": "; ".join(f"{answer} ({share:.2f})" for answer, share in others)}
            | {"type": (q.structural or q.answer_type or "unmarked") if marked else _type(q, prediction)}
            | {"credit": q.credit(prediction) if q.scored else float("nan")}
        )
    return pd.DataFrame(found).assign(complete=complete(answerer.split, answerer.store, answerer.config))


def _type(q: Question, prediction: str) -> str:
    """By the answer, where the data set marks none."""
    answer = q.answers[0][0] if q.answers else prediction
    if answer in TYPES or answer.isdecimal():
        return TYPES.get(answer, "number")
    return "choice" if " or " in q.text and answer in q.text.lower() else "other"
