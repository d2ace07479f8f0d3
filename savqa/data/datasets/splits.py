"""Which splits a folder holds, and their questions, which may be far more than fit in memory."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from savqa.data.checks import MAX_CHARACTERS
from savqa.data.datasets import gqa
from savqa.data.datasets.registry import Dataset
from savqa.errors import InputError
from savqa.metrics import Question


def find_splits(layout: Dataset, folder: Path, wanted: Sequence[str] | None) -> dict[str, list[Path]]:
    """Each split's question files. `train_all` is the split train, and stands in where the balanced file is absent."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    splits, names = dict[str, list[Path]](), layout.question_files
    for name in dict.fromkeys(wanted or [name for name in names if name != "submission"]):
        if name not in names:
            raise InputError(f"There is no split {name!r}. The splits are {', '.join(names)}.")
        split, files = name.removesuffix("_all"), _shards(folder, names[name])
        if wanted and split in splits:
            raise InputError(f"{split} and {split}_all are two forms of one split. Give --splits one of them.")
        if files:
            splits.setdefault(split, files)
        elif wanted:
            raise InputError(f"{folder} has no {names[name]}. Add it, or leave {name} out of --splits.")
    if not splits:
        raise InputError(
            f"{folder} has no {names['train']} or other split. `savqa download` fetches the official ones."
        )
    return splits


def _shards(folder: Path, name: str) -> list[Path]:
    """The file NAME.json, the folder NAME, or NAME_0.json and so on."""
    stem = name.removesuffix(".json")
    if whole := gqa.find(folder, name) or gqa.find(folder, stem):
        return [whole]
    parts = (sorted((folder / inner).glob(f"{stem}_*.json")) for inner in gqa.FOLDERS)
    return [path for path in next(filter(None, parts), []) if re.fullmatch(rf"{stem}_\d+", path.stem)]


class QuestionFiles:
    """Read once to check them all and to note their texts and images, and again each time they are iterated."""

    def __init__(self, layout: Dataset, paths: Sequence[Path], max_images: int | None) -> None:
        self.layout, self.paths = layout, paths
        self.images, self.texts, ids = set[str](), list[str](), set[str]()
        for path in paths:
            for q in layout.read_questions(path):
                if (longest := max([len(q.text), *(len(answer) for answer, _ in q.answers)])) > MAX_CHARACTERS:
                    raise InputError(
                        f"{path}, question {q.id}, has a text of {longest:,} characters; the limit is "
                        f"{MAX_CHARACTERS:,}."
                    )
                if q.id in ids:
                    raise InputError(f"{path} has question {q.id}, and so has another of its split's files. Keep one.")
                ids.add(q.id)
                if q.image in self.images or len(self.images) != max_images:
                    self.images.add(q.image)
                    self.texts.append(q.text)

    def __iter__(self) -> Iterator[Question]:
        return (q for path in self.paths for q in self.layout.read_questions(path) if q.image in self.images)
