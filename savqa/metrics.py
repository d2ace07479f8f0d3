"""The official metrics of GQA and VQA-v2, with a count for each and a margin for the accuracy."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from savqa.files import digest

MARKS = ';/[]"{}()=+\\_-><@`,?!'
NUMBERS = {word: str(n) for n, word in enumerate("zero one two three four five six seven eight nine ten".split())}  # noqa: SIM905
_CONTRACTED = """
ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've
he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't needn't not've
o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's
someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've there're
there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's what've
when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've wouldn't
wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
# Each of those from its spellings with one apostrophe missing. The official table has its last entry backwards.
SPELLINGS = (
    {word[:n] + word[n + 1 :]: word for word in _CONTRACTED.split() for n, letter in enumerate(word) if letter == "'"}
    | {"somebody'd": "somebodyd", "none": "0"}
    | NUMBERS
)


def strip(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


def fold(answer: str) -> str:
    """With case, spaces, a final period and Unicode's other forms of a letter set aside."""
    return " ".join(unicodedata.normalize("NFKC", answer).strip().removesuffix(".").lower().split())


@lru_cache(1 << 16)
def normalise(answer: str) -> str:
    text = answer = strip(answer)
    for mark in MARKS:
        deleted = f"{mark} " in answer or f" {mark}" in answer or re.search(r"\d,\d", answer)
        text = text.replace(mark, "" if deleted else " ")
    words = re.sub(r"\.(?!\d)", "", text, count=32).lower().split()
    return " ".join(SPELLINGS.get(word, word) for word in words if word not in ("a", "an", "the"))


Choices = Mapping[str, Mapping[str, Sequence[str]]]
Figure = tuple[float | None, int]  # a value, or None where it is unavailable, and the questions behind it
UNAVAILABLE: Figure = (None, 0)


@dataclass(frozen=True, slots=True)
class Question:
    """A question and what a scorer may know of it. A field that its file lacks is None."""

    id: str
    image: str
    text: str
    answers: Sequence[tuple[str, float]] = ()  # each with its credit; a reader may also give one answer, or a list
    balanced: bool = True
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None
    groups: Sequence[str] | None = None  # its global group, if it is in one; "" is a group like any other
    steps: int | None = None
    entailed: Sequence[str] | None = None
    answer_type: str | None = None
    question_type: str | None = None
    normalised: bool | None = None  # VQA-v2: whether its answers, and so a prediction, get the official clean-up

    @property
    def scored(self) -> bool:
        """A blank answer is none, unless it is what VQA-v2's clean-up left of one."""
        return self.balanced and bool(self.answers) and bool(self.answers[0][0] or self.normalised)

    def credit(self, prediction: str) -> float:
        if self.normalised is not None:
            prediction = normalise(prediction) if self.normalised else strip(prediction)
        return sum(weight for answer, weight in self.answers if answer == prediction)

    def lenient_credit(self, prediction: str) -> float:
        folded = fold(prediction)
        return max(self.credit(prediction), 0, *(weight for answer, weight in self.answers if fold(answer) == folded))


@dataclass(frozen=True)
class Marks:
    """What each of a split's questions earned, in the order of their ids."""

    exam: str  # a hash of the questions and their answers
    images: Sequence[str]
    credits: Sequence[float]
    streams: Mapping[str, Sequence[float]] = field(default_factory=dict)  # what each would have earned alone

    @classmethod
    def of(cls, questions: Sequence[Question], predictions: Mapping[str, str]) -> "Marks":
        scored = sorted((q for q in questions if q.scored), key=lambda q: q.id)
        exam = digest([[q.id, q.image, q.text, q.answers] for q in scored])
        return cls(exam, [q.image for q in scored], [q.credit(predictions[q.id]) for q in scored])

    @property
    def accuracy(self) -> float:
        return 100 * float(np.mean(self.credits))


def margin(credits: Sequence[float] | np.ndarray, images: Sequence[str], samples: int = 2000) -> float | None:
    """Half the 95% interval of the accuracy, in points. Images are resampled, as their questions go wrong together."""
    image = np.unique(images, return_inverse=True)[1]
    right, asked = np.bincount(image, credits), np.bincount(image)
    if len(asked) < 2:
        return None
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(asked), size=len(asked)) for _ in range(samples))
    low, high = np.percentile([right[draw].sum() / asked[draw].sum() for draw in draws], [2.5, 97.5])
    return round(float(50 * (high - low)), 2)


def confidence_figures(confidences: np.ndarray, credits: np.ndarray) -> dict[str, float]:
    """The expected calibration error over ten bins of equal count, and the accuracy of the most confident half."""
    order = np.argsort(-confidences, kind="stable")
    gaps = [abs((confidences[rows] - credits[rows]).sum()) for rows in np.array_split(order, 10)]
    half = credits[order[: (len(order) + 1) // 2]]
    return {
        "calibration_error": round(float(sum(gaps) / len(order)), 4),
        "confident_half": _mean(half.tolist())[0] or 0.0,
    }


class Sheet:
    """What each prediction earned. Every scored question must have one."""

    def __init__(self, questions: Sequence[Question], predictions: Mapping[str, str]) -> None:
        self.scored, self.predictions = [q for q in questions if q.scored], predictions
        self.unanswered = sum(q.balanced for q in questions) - len(self.scored)
        self.credit = {q.id: q.credit(predictions[q.id]) for q in questions if q.answers and q.id in predictions}

    def having(self, field: str) -> list[Question]:
        """The questions with a field, or none where most lack it: those would be no fair sample."""
        found = [q for q in self.scored if getattr(q, field) is not None]
        return found if 2 * len(found) >= len(self.scored) else []

    def by(self, field: str, key: Callable[[Any], Any] = lambda value: value) -> dict[str, Figure]:
        groups = defaultdict(list)
        for q in self.having(field):
            groups[key(getattr(q, field))].append(self.credit[q.id])
        return {str(name): _mean(groups[name]) for name in sorted(groups)}

    def report(self, figures: dict[str, Figure], tables: dict[str, dict[str, Figure]]) -> dict[str, Any]:
        credits = [self.credit[q.id] for q in self.scored]

        def column(n: int) -> dict[str, Any]:
            nested = {name: {key: row[n] for key, row in table.items()} or None for name, table in tables.items()}
            return {name: figure[n] for name, figure in ({"accuracy": _mean(credits)} | figures).items()} | nested

        lenient = [q.lenient_credit(self.predictions[q.id]) for q in self.scored]
        return {
            "questions": len(credits),
            "margin": margin(credits, [q.image for q in self.scored]),
            **column(0),
            "lenient_accuracy": _mean(lenient)[0],
            "near_misses": sum(better > credit for better, credit in zip(lenient, credits, strict=True)),
            "unanswered": self.unanswered,
            "counts": column(1),
        }


def gqa_figures(sheet: Sheet, choices: Choices | None) -> tuple[dict[str, Figure], dict[str, dict[str, Figure]]]:
    """The figures and the tables of GQA's official script."""
    kinds = sheet.by("structural", lambda kind: "open" if kind == "query" else "binary")
    figures = {
        "binary": kinds.get("binary", UNAVAILABLE),
        "open": kinds.get("open", UNAVAILABLE),
        "consistency": _consistency(sheet.having("entailed"), sheet.credit),
        "validity": _among(sheet.having("detailed"), sheet.predictions, choices, "valid"),
        "plausibility": _among(sheet.having("detailed"), sheet.predictions, choices, "plausible"),
        "distribution": _distribution(sheet.having("groups"), sheet.predictions),
    }
    tables = {f"by_{field}": sheet.by(field) for field in ("structural", "semantic", "steps")}
    return figures, tables | {"by_words": sheet.by("text", lambda text: len(text.split()))}


def _mean(values: Sequence[float]) -> Figure:
    return (round(100 * sum(values) / len(values), 2), len(values)) if values else UNAVAILABLE


def _consistency(questions: list[Question], credit: Mapping[str, float]) -> Figure:
    """Of the questions that follow from a right answer, the share that is right too."""
    lists = [[other for other in q.entailed or () if other != q.id] for q in questions if credit[q.id]]
    if any(other not in credit for entailed in lists for other in entailed):
        return UNAVAILABLE
    return _mean([sum(credit[other] for other in entailed) / len(entailed) for entailed in lists if entailed])


def _among(questions: list[Question], predictions: Mapping[str, str], choices: Choices | None, kind: str) -> Figure:
    """The share of predictions that are among a question's valid, or plausible, answers."""
    if choices is None:
        return UNAVAILABLE
    common = ("color", "material", "shape")
    return _mean(
        [predictions[q.id] in (common if "Common" in str(q.detailed) else choices[q.id][kind]) for q in questions]
    )


def _distribution(questions: list[Question], predictions: Mapping[str, str]) -> Figure:
    """Chi-square of predicted against true answer counts in each global group, averaged by group size."""
    true: dict[str, Counter[str]] = defaultdict(Counter)
    predicted: dict[str, Counter[str]] = defaultdict(Counter)
    for q in questions:
        for group in q.groups or ():
            true[group][q.answers[0][0]] += 1
            predicted[group][predictions[q.id]] += 1
    count = sum(answers.total() for answers in true.values())
    total = sum(
        answers.total() * sum((predicted[group][answer] - n) ** 2 / n for answer, n in answers.items())
        for group, answers in true.items()
    )
    return (round(total / count / 100, 2), count) if count else UNAVAILABLE
