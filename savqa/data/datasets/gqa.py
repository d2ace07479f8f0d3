"""GQA's files: questions, scene graphs, choices and predictions."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from savqa.data.checks import MAX_ATTRIBUTES, MAX_CHARACTERS, MAX_EDGES, MAX_OBJECTS, check_limit
from savqa.data.datasets import entries
from savqa.data.datasets.entries import as_id, as_list, as_question, as_text
from savqa.data.scene import SceneGraph
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.metrics import Choices, Question

SPLITS = ("train", "val", "testdev", "test", "challenge")
QUESTION_FILES = {
    **{split: f"{split}_balanced_questions.json" for split in SPLITS},
    **{f"{split}_all": f"{split}_all_questions.json" for split in SPLITS},
    "submission": "submission_all_questions.json",
}
SUBMISSION = "submission", 4_200_000  # the split that the server wants, and about how many questions it has
FOLDERS = (".", "questions", "questions1.2", "sceneGraphs")  # where the official archives get unpacked
MADE_UP = "MADE_UP.txt"  # marks a folder that the demo drew
T = TypeVar("T")


def find(folder: Path, name: str) -> Path | None:
    return next((path for inner in FOLDERS if (path := folder / inner / name).exists()), None)


def read_questions(path: PathLike) -> Iterator[Question]:
    """Those of a file, or of a folder of shards."""
    shards, question = sorted(Path(path).glob("[!.]*.json")) or [Path(path)], None
    for _, question in entries.once_each(path, "question", _entries(shards, "question", _question)):
        yield question
    if not question:
        raise InputError(f"{path} holds no questions.")


def read_graphs(path: PathLike, vocabulary: Vocabulary) -> Iterator[tuple[str, SceneGraph]]:
    return entries.once_each(path, "image", _entries([path], "image", lambda _, entry: scene_graph(entry, vocabulary)))


def read_choices(path: PathLike) -> Choices:
    return dict(
        _entries([path], "question", lambda _, entry: {kind: list(entry[kind]) for kind in ("valid", "plausible")})
    )


def read_predictions(path: PathLike) -> dict[str, str]:
    return entries.read_predictions(path, "questionId", "prediction")


def submission(predictions: dict[str, str]) -> list[dict[str, str]]:
    return [{"questionId": key, "prediction": prediction} for key, prediction in predictions.items()]


def _entries(paths: Sequence[PathLike], noun: str, parse: Callable[[str, Any], T]) -> Iterator[tuple[str, T]]:
    for path in paths:
        content = entries.stream_object(path, f"GQA's layout: a JSON object keyed by {noun} id")
        yield from entries.parse_all(path, "GQA", noun, content, parse)


def _label(value: Any) -> str:
    if not as_text(value).strip():
        raise ValueError("a label is empty")
    check_limit(len(value), MAX_CHARACTERS, "characters in a label")
    return " ".join(value.split())


def _question(key: str, entry: dict[str, Any]) -> Question:
    types, groups, answer = entry.get("types") or {}, entry.get("groups"), entry.get("answer")
    if entry.get("isBalanced", True) not in (True, False):
        raise ValueError(f"isBalanced is {entry['isBalanced']!r}, not true or false")
    return Question(
        id=key,
        image=as_id(entry["imageId"]),
        text=as_question(entry["question"]),
        answers=() if answer is None else ((" ".join(as_id(answer).split()), 1.0),),
        balanced=bool(entry.get("isBalanced", True)),
        structural=_kind(types.get("structural")),
        semantic=_kind(types.get("semantic")),
        detailed=_kind(types.get("detailed")),
        groups=[as_id(group) for group in [groups.get("global")] if group is not None] if groups else None,
        steps=_steps(entry["semantic"]) if entry.get("semantic") else None,
        entailed=[as_id(other) for other in as_list(entry["entailed"])] if "entailed" in entry else None,
    )


def _kind(value: Any) -> str | None:
    return None if value is None else as_id(value)


def _steps(program: list[dict[str, Any]]) -> int:
    """Reasoning steps as the official scorer counts them."""
    lines = (f"{step['operation']}: {step['argument']}" for step in program)
    return sum(not any(free in line for free in ("exist", "query: name", "choose name")) for line in lines)


def scene_graph(entry: dict[str, Any], vocabulary: Vocabulary) -> SceneGraph:
    # Sorted, as the model learns positions and a JSON object's order means nothing.
    objects = dict(sorted((entry["objects"] or {}).items()))
    check_limit(len(objects), MAX_OBJECTS, "objects")
    width, height = float(entry["width"]), float(entry["height"])
    if objects and not (0 < width < math.inf and 0 < height < math.inf):
        raise ValueError(f"its size is {width} by {height}")
    place = {key: n for n, key in enumerate(objects)}
    boxes, names, attributes, edges = [], [], [], []
    for n, item in enumerate(objects.values()):
        x, y, w, h = (float(item[side]) for side in "xywh")
        if not math.isfinite(x + y + w + h):
            raise ValueError(f"a box is {x}, {y}, {w}, {h}")
        corners = (x / width, y / height, (x + max(w, 0)) / width, (y + max(h, 0)) / height)
        boxes.append([min(max(value, 0), 1) for value in corners])
        names.append(vocabulary[_label(item["name"])])
        attributes += [(n, vocabulary[_label(attribute)]) for attribute in as_list(item.get("attributes"))]
        for relation in as_list(item.get("relations")):
            # The official graphs hold edges to objects that they do not.
            if (target := place.get(as_id(relation["object"]))) is not None:
                edges.append((n, vocabulary[_label(relation["name"])], target))
    check_limit(len(attributes), MAX_ATTRIBUTES, "attributes")
    check_limit(len(edges), MAX_EDGES, "edges")
    context = [vocabulary[_label(entry[field])] for field in ("location", "weather") if entry.get(field)]
    return SceneGraph.annotated(
        vocabulary.words, boxes, names, [*dict.fromkeys(attributes)], [*dict.fromkeys(edges)], context
    )
