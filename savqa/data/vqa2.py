"""VQA-v2's files: questions, annotations and predictions."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from savqa.data import entries
from savqa.data.entries import as_id, as_list, as_question, as_text
from savqa.errors import InputError
from savqa.files import PathLike, read_json
from savqa.metrics import Question
from savqa.normalise import normalise, strip

PARTS = {"train": "train2014", "val": "val2014", "testdev": "test-dev2015", "test": "test2015"}
QUESTION_FILES = {split: f"v2_OpenEnded_mscoco_{part}_questions.json" for split, part in PARTS.items()}
PREFIX = "COCO_"  # of image ids in a store, since COCO's numbers collide with GQA's
SUBMISSION = "test", 447_793  # the split that the server wants, even for test-dev, and its questions


def read_questions(path: Path) -> list[Question]:
    """With the answers of the annotation file beside them, if there is one."""
    questions = _entries(path, "questions", _question)
    annotations = path.with_name(path.name.replace("_OpenEnded", "").replace("_questions", "_annotations"))
    if not annotations.is_file():
        return questions
    known = {q.id: q for q in read_answers(annotations)}
    if lacking := [q.id for q in questions if q.id not in known or known[q.id].image != q.image]:
        raise InputError(f"{annotations} does not match {len(lacking):,} questions of {path}, such as {lacking[0]}.")
    return [dataclasses.replace(known[q.id], text=q.text) for q in questions]


def read_answers(path: PathLike) -> list[Question]:
    return _entries(path, "annotations", _annotation)


def read_predictions(path: PathLike) -> dict[str, str]:
    return entries.read_predictions(path, "question_id", "answer")


def submission(predictions: dict[str, str]) -> list[dict[str, Any]]:
    return [{"question_id": int(key), "answer": answer} for key, answer in predictions.items()]


def _entries(path: PathLike, field: str, parse: Callable[[int, Any], Question]) -> list[Question]:
    content = read_json(path)
    if not (isinstance(content, dict) and isinstance(content.get(field), list) and content[field]):
        raise InputError(f'{path} is not a VQA-v2 file of {field}: it has no list of them under "{field}".')
    questions = [q for _, q in entries.parse_all(path, "VQA-v2", "entry", enumerate(content[field], 1), parse)]
    [(key, times)] = Counter(q.id for q in questions).most_common(1)
    if times > 1:
        raise InputError(f"{path} has question {key} {times} times. Keep one.")
    return questions


def _ids(entry: dict[str, Any]) -> tuple[str, str]:
    return str(int(as_id(entry["question_id"]))), f"{PREFIX}{int(as_id(entry['image_id']))}"


def _question(_: int, entry: dict[str, Any]) -> Question:
    return Question(*_ids(entry), as_question(entry["question"]))


def _annotation(_: int, entry: dict[str, Any]) -> Question:
    given = [strip(as_text(answer["answer"])) for answer in as_list(entry["answers"])]
    if len(given) < 2:
        raise ValueError(f"it has {len(given)} answers, and the official score leaves one of several out")
    differ, total = len(set(given)) > 1, len(given)
    counts = Counter(map(normalise, given) if differ else given)
    # min(matches / 3, 1), averaged over the ways to leave one answer out
    credits = [(a, (n * min((n - 1) / 3, 1) + (total - n) * min(n / 3, 1)) / total) for a, n in counts.most_common()]
    kinds = {kind: as_text(entry[kind]) for kind in ("answer_type", "question_type") if entry.get(kind) is not None}
    return dataclasses.replace(Question(*_ids(entry), "", credits, normalised=differ), **kinds)  # type: ignore[arg-type]
