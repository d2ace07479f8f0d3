"""VQA-v2's files: questions, annotations and predictions."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from savqa.data.datasets import entries
from savqa.data.datasets.entries import as_id, as_list, as_question, as_text
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.metrics import Question, normalise, strip

PARTS = {"train": "train2014", "val": "val2014", "testdev": "test-dev2015", "test": "test2015"}
QUESTION_FILES = {split: f"v2_OpenEnded_mscoco_{part}_questions.json" for split, part in PARTS.items()}
PREFIX = "COCO_"  # of image ids in a store, since COCO's numbers collide with GQA's
SUBMISSION = "test", 447_793  # the split that the server wants, even for test-dev, and its questions


def read_questions(path: Path) -> Iterator[Question]:
    """With the answers of the annotation file beside them, if there is one."""
    annotations = path.with_name(path.name.replace("_OpenEnded", "").replace("_questions", "_annotations"))
    known = {q.id: q for q in read_answers(annotations)} if annotations.is_file() else {}
    for q in _entries(path, "questions", _question):
        if known and (q.id not in known or known[q.id].image != q.image):
            raise InputError(f"{annotations} does not match question {q.id} of {path}.")
        yield dataclasses.replace(known[q.id], text=q.text) if known else q


def read_answers(path: PathLike) -> Iterator[Question]:
    return _entries(path, "annotations", _annotation)


def read_predictions(path: PathLike) -> dict[str, str]:
    return entries.read_predictions(path, "question_id", "answer")


def submission(predictions: dict[str, str]) -> list[dict[str, Any]]:
    return [{"question_id": int(key), "answer": answer} for key, answer in predictions.items()]


def _entries(path: PathLike, field: str, parse: Callable[[int, Any], Question]) -> Iterator[Question]:
    listed, question = enumerate(entries.stream_list(path, field), 1), None
    parsed = entries.parse_all(path, "VQA-v2", "entry", listed, parse)
    for _, question in entries.once_each(path, "question", ((q.id, q) for _, q in parsed)):
        yield question
    if not question:
        raise InputError(f'{path} is not a VQA-v2 file of {field}: it has no list of them under "{field}".')


def _ids(entry: dict[str, Any]) -> tuple[str, str]:
    return str(int(as_id(entry["question_id"]))), f"{PREFIX}{int(as_id(entry['image_id']))}"


def _question(_: int, entry: dict[str, Any]) -> Question:
    return Question(*_ids(entry), as_question(entry["question"]))


def _annotation(_: int, entry: dict[str, Any]) -> Question:
    given = [strip(as_id(answer["answer"])) for answer in as_list(entry["answers"])]
    if len(given) < 2:
        raise ValueError(f"it has {len(given)} answers, and the official score leaves one of several out")
    differ, total = len(set(given)) > 1, len(given)
    counts = Counter(map(normalise, given) if differ else given)
    # min(matches / 3, 1), averaged over the ways to leave one answer out
    credits = [(a, (n * min((n - 1) / 3, 1) + (total - n) * min(n / 3, 1)) / total) for a, n in counts.most_common()]
    kinds = {kind: as_text(entry[kind]) for kind in ("answer_type", "question_type") if entry.get(kind) is not None}
    return dataclasses.replace(Question(*_ids(entry), "", credits, normalised=differ), **kinds)  # type: ignore[arg-type]
