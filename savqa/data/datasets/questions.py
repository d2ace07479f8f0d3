"""What is checked of any data set's questions and predictions, whichever reader gave them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from savqa.data.checks import MAX_CHARACTERS, check_limit, repaired
from savqa.data.datasets.entries import BAD_ENTRY, as_answer, as_id, as_number, as_text, bad_entry, once_each
from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.metrics import Question, fold

if TYPE_CHECKING:
    from savqa.data.datasets.dataset import Dataset

Reader = Callable[[Path], Iterable[Question]]
PROMPT = "Answer the question using a single word or phrase."  # which LLaVA's files add to each question


def read_checked(read: Reader, paths: Sequence[Path]) -> Iterator[Question]:
    """The questions of one split's files, each id once, with a count of what had to be repaired."""
    ids = set[str]()
    for path in paths:
        for given in read(path):
            if not isinstance(given, Question):
                raise InputError(f"Reading {path} gave {given!r:.80}. A data set yields savqa.Question objects.")
            try:
                question = _tidy(given, repaired)
            except BAD_ENTRY as error:
                raise bad_entry(f"{path}, question {given.id}", error) from None
            once_each(path, "question", ids, question.id)
            yield question
    if not ids:
        raise InputError(f"{paths[0]} holds no questions. docs/data-sets.md has the layout.")


def _tidy(q: Question, note: Callable[[str, str], None] = lambda cause, example: None) -> Question:
    key, image, text = as_id(q.id), as_id(q.image), as_text(q.text)
    if not (key.strip() and image.strip()):
        raise ValueError("its id or its image's is empty")
    check_limit(len(text), MAX_CHARACTERS, "characters")
    if text.endswith(PROMPT):
        text = text.removesuffix(PROMPT).rstrip()
        note("questions end in LLaVA's instruction, which is dropped", key)
    answers = q.answers if q.normalised is not None else _weighted(q.answers)
    if answers and not q.normalised and not answers[0][0]:
        answers = []
        note("questions have a blank answer, and count as unanswered", key)
    for answer, _ in answers:
        check_limit(len(answer), MAX_CHARACTERS, "characters in an answer")
    if answers and (answer := answers[0][0]) != fold(answer):
        note(
            "true answers have capitals, a final period or odd letters, which a prediction must match",
            f"{answer!r} of {key}",
        )
    if (key, image, text, answers) == (q.id, q.image, q.text, q.answers):
        return q
    return dataclasses.replace(q, id=key, image=image, text=text, answers=answers)


def _weighted(given: Any) -> list[tuple[str, float]]:
    """One answer, a list of right ones, or answers with their credits, as pairs. The best come first, blanks last."""
    items = given.items() if isinstance(given, dict) else given if isinstance(given, list | tuple) else [given]
    credits: dict[str, float] = {}
    for item in items:
        answer, credit = item if isinstance(item, tuple) else (item, 1.0)
        if not 0 <= (credit := as_number(credit)) <= 1:
            raise ValueError(f"an answer's credit is {credit}, not 0 to 1")
        credits.setdefault(" ".join(as_answer(answer).split()), credit)
    return sorted(((a, credit) for a, credit in credits.items() if a), key=lambda pair: -pair[1]) or [*credits.items()]


class QuestionFiles:
    """Read once to check them all and to note their texts and images, and again each time they are iterated.

    There may be far more than fit in memory.
    """

    def __init__(self, dataset: "Dataset", paths: Sequence[Path], max_images: int | None) -> None:
        self.read, self.paths = dataset.read_questions, paths
        self.images, self.texts = set[str](), list[str]()
        for q in read_checked(self.read, paths):
            if not q.text.strip():
                raise InputError(f"{', '.join(map(str, paths))}, question {q.id}: the question is empty.")
            if q.image in self.images or len(self.images) != max_images:
                self.images.add(q.image)
                self.texts.append(q.text)

    def __iter__(self) -> Iterator[Question]:
        return (q for path in self.paths for q in map(_tidy, self.read(path)) if q.image in self.images)


def by_question[T](path: PathLike, what: str, found: Mapping[str, T], questions: Sequence[Question]) -> dict[str, T]:
    """A file's entries under the questions' ids, though either lost its leading zeros. Each scored one needs one."""
    matched, ids = dict(found), {q.id for q in questions}
    if unmatched := ids - matched.keys():
        spare = {key.lstrip("0"): key for key in matched if key not in ids and key.isdigit()}
        rivals = Counter(key.lstrip("0") for key in ids | matched.keys())
        for key in sorted(unmatched):
            if (bare := key.lstrip("0")) in spare and rivals[bare] == 2:
                matched[key] = matched.pop(spare[bare])
                repaired(f"ids in {path} match a question's but for leading zeros", f"{spare[bare]} for {key}")
    scored = [q.id for q in questions if q.scored]
    if lacking := [key for key in scored if key not in matched]:
        remedy = "Give files of one split."
        if rivals[lacking[0].lstrip("0")] > 1:
            remedy = "Another id differs from it only by leading zeros, so write the ids as text, with theirs."
        raise InputError(
            f"{path} has no {what} for {len(lacking):,} of the {len(scored):,} scored questions, such as "
            f"{lacking[0]}. {remedy}"
        )
    return matched
