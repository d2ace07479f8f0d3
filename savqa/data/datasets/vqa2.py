"""VQA-v2, and VQA-CP, which is another division of its questions."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from savqa.data.datasets import entries
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.entries import as_answer, as_id, as_list, as_object, as_text, field
from savqa.exceptions import InputError
from savqa.metrics import Question, normalise, strip

PARTS = {"train": "train2014", "val": "val2014", "testdev": "test-dev2015", "test": "test2015"}
PREFIX = "COCO_"  # of image ids in a store, since COCO's numbers collide with GQA's


class VQA2(Dataset):
    name = "vqa2"
    folders = (".", "questions", "Questions", "annotations", "Annotations", "sceneGraphs")
    server_wants = "test", 447_793  # even for test-dev
    same_ids = True

    def question_files(self, folder: Path) -> Mapping[str, list[Path]]:
        official = {split: f"v2_OpenEnded_mscoco_{part}_questions.json" for split, part in PARTS.items()}
        changed_priors = {split: f"vqacp_v2_{split}_questions.json" for split in ("train", "test")}
        for names in (official, changed_priors):  # never some of each: VQA-CP's test is cut from VQA-v2's train
            if found := {split: files for split, name in names.items() if (files := self.find(folder, name))}:
                return found
        return {}

    def read_questions(self, path: Path) -> Iterator[Question]:
        """With the answers of their annotation file, if there is one. That file can also be read alone."""
        name = re.sub(r"(_OpenEnded)?(_mscoco.*)?_questions(_\d+)?(?=\.)", r"\2_annotations", path.name)
        annotations = [] if name == path.name else self.find(path.parent, name)
        if name != path.name and not annotations and path.parent.name in self.folders:
            annotations = self.find(path.parent.parent, name)
        known, ids = {}, set[str]()
        for part in annotations:
            for q in _read(part):
                entries.once_each(part, "question", ids, q.id)
                known[q.id] = q
        for q in _read(path):
            if annotations and (q.id not in known or known[q.id].image != q.image):
                raise InputError(f"{annotations[0]} does not match question {q.id} of {path}. Give files of one split.")
            yield dataclasses.replace(known[q.id], text=q.text) if annotations else q

    def read_graphs(self, path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
        return ((_image(image), entry) for image, entry in super().read_graphs(path))

    def submission(self, predictions: Mapping[str, str]) -> list[dict[str, Any]]:
        return [{"question_id": int(key), "answer": answer} for key, answer in predictions.items()]


def _read(path: Path) -> Iterator[Question]:
    return (question for _, question in entries.read_entries(path, "question", entries.QUESTION_ID, _question))


def _image(name: str) -> str:
    """COCO_9 for 9, and for train2014/COCO_train2014_000000000009.jpg."""
    number = re.fullmatch(r"(?:.*[/\\])?(?:COCO_(?:[a-z]+\d{4}_)?)?0*(\d+)(?:\.[a-zA-Z]+)?", name)
    return PREFIX + (number[1] if number else name)


def _question(key: str, entry: Any) -> Question:
    if not key.isdecimal():
        raise ValueError("its id is no whole number, as the server needs")
    image = _image(as_id(field(as_object(entry), entries.IMAGE_ID)))
    text = next((entry[name] for name in entries.TEXT if name in entry), "")
    kinds: Any = {
        kind: as_text(entry[kind]) for kind in ("answer_type", "question_type") if entry.get(kind) is not None
    }
    if (people := entry.get("answers", entry.get("answer"))) is None:
        return Question(str(int(key)), image, text, entry.get("label") or (), **kinds)  # LXMERT's are credits already.
    given = [strip(as_answer(one["answer"] if isinstance(one, dict) else one)) for one in as_list(people)]
    if len(given) == 1:
        raise ValueError("it has one answer, and the official score leaves one of several out")
    differ, total = len(set(given)) > 1, len(given)
    counts = Counter(map(normalise, given) if differ else given)
    # min(matches / 3, 1), averaged over the ways to leave one answer out
    credits = [(a, (n * min((n - 1) / 3, 1) + (total - n) * min(n / 3, 1)) / total) for a, n in counts.most_common()]
    return Question(str(int(key)), image, text, credits, normalised=differ, **kinds)
