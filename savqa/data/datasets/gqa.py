"""GQA, and GQA-OOD, which has its layout."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from savqa import metrics
from savqa.data.checks import counting_repairs
from savqa.data.datasets import entries
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.entries import as_id, as_list, as_object, field
from savqa.data.datasets.graphs import scene_graph
from savqa.data.datasets.questions import by_question
from savqa.data.scene import SceneGraph
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError
from savqa.files import PathLike, read_json
from savqa.metrics import Question

SPLITS = ("train", "val", "testdev", "test", "challenge")
MADE_UP = "MADE_UP.txt"  # marks a folder that the demo drew


class GQA(Dataset):
    name = "gqa"
    folders = (".", "questions", "questions1.2", "sceneGraphs")  # where the official archives get unpacked
    server_wants = "submission", 4_200_000

    def question_files(self, folder: Path) -> Mapping[str, list[Path]]:
        """A split's `_all_` file stands in where its balanced one is absent."""
        names = sorted(path.name for inner in self.folders for path in (folder / inner).glob("*"))
        others = [match[1] for name in names if (match := re.match(r"(\w[\w-]*)_balanced_questions", name))]
        found = {
            split: self.find(folder, f"{split}_balanced_questions.json")
            or self.find(folder, f"{split}_all_questions.json")
            for split in (*SPLITS, *others)
        }
        ood = [match[1] for name in names if (match := re.fullmatch(r"(ood_\w+_(?:all|head|tail))\.jsonl?", name))]
        found |= {split: self.find(folder, f"{split}.json") for split in ood}
        return {split: files for split, files in found.items() if files}

    def on_request(self, folder: Path, name: str) -> tuple[str, list[Path]]:
        split = name.removesuffix("_all")
        files = self.find(folder, f"{split}_all_questions.json")
        return (split, files) if files else super().on_request(folder, name)

    def read_questions(self, path: Path) -> Iterator[Question]:
        return (question for _, question in entries.read_entries(path, "question", entries.QUESTION_ID, _question))

    def graph_files(self, folder: Path, split: str) -> Sequence[Path]:
        """A split cut from an official one, such as ood_val_tail, has that one's graphs."""
        official = next((word for word in split.split("_") if word in SPLITS), split)
        return super().graph_files(folder, split) or super().graph_files(folder, official)

    def scores(
        self, questions: Sequence[Question], predictions: Mapping[str, str], choices: PathLike | None = None
    ) -> dict[str, Any]:
        sheet = metrics.Sheet(questions, predictions)
        options = None if choices is None else _read_choices(Path(choices), questions)
        figures, tables = metrics.gqa_figures(sheet, options)
        return sheet.report(figures | self.counted_figures(sheet), tables)


def read_graph(path: Path) -> SceneGraph:
    return given_graph(read_json(path), str(path))


def given_graph(entry: Any, name: str = "The scene graph", image: str = "") -> SceneGraph:
    """One entry of a sceneGraphs.json, with words of its own: bare, in a list, or under its image's id."""
    if isinstance(entry, Mapping) and "objects" not in entry and all(isinstance(x, Mapping) for x in entry.values()):
        entry = list(entry.values())
    if isinstance(entry, list):
        if len(entry) != 1:
            raise InputError(f"{name} holds {len(entry):,} graphs. Give one.")
        [entry] = entry
    try:
        with counting_repairs():
            return scene_graph(entry, Vocabulary(), image)
    except entries.BAD_ENTRY as error:
        raise entries.bad_entry(name, error) from None


def _read_choices(path: Path, questions: Sequence[Question]) -> metrics.Choices:
    def parse(_: str, entry: Any) -> dict[str, list[str]]:
        return {kind: as_list(as_object(entry)[kind]) for kind in ("valid", "plausible")}

    # The training split's lists are for 14 million questions.
    wanted, found = {q.id.lstrip("0") for q in questions if q.scored}, dict[str, Any]()
    for part in entries.shards(path) or [path]:
        listed = entries.read_entries(part, "question", entries.QUESTION_ID, parse)
        found |= {key: lists for key, lists in listed if key.lstrip("0") in wanted}
    return by_question(path, "choices", found, questions)


def _question(key: str, entry: Any) -> Question:
    types, groups = as_object(as_object(entry).get("types") or {}), as_object(entry.get("groups") or {})
    if (balanced := entry.get("isBalanced", True)) not in (True, False):
        raise ValueError(f"isBalanced is {balanced!r}, not true or false")
    answers = next((entry[name] for name in ("answer", "label", "answers") if entry.get(name) is not None), ())
    return Question(
        id=key,
        image=field(entry, entries.IMAGE_ID),
        text=field(entry, entries.TEXT),
        answers=answers,
        balanced=bool(balanced),
        structural=_kind(types.get("structural")),
        semantic=_kind(types.get("semantic")),
        detailed=_kind(types.get("detailed")),
        groups=[as_id(group) for group in [groups.get("global")] if group is not None] if groups else None,
        steps=_steps(entry["semantic"]) if entry.get("semantic") else None,
        entailed=[as_id(other) for other in as_list(entry["entailed"])] if "entailed" in entry else None,
    )


def _kind(value: Any) -> str | None:
    return None if value is None else as_id(value)


def _steps(program: Any) -> int:
    """Reasoning steps as the official scorer counts them."""
    lines = (f"{step['operation']}: {step['argument']}" for step in map(as_object, as_list(program)))
    return sum(not any(free in line for free in ("exist", "query: name", "choose name")) for line in lines)
