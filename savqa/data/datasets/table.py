"""A user's table of questions as a data set."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from savqa.data.datasets.dataset import Dataset
from savqa.data.images import SUFFIXES, Names, match
from savqa.data.photos import walk
from savqa.exceptions import InputError
from savqa.files import PathLike, digest, file_digest, share
from savqa.metrics import Question, fold

VAL = 0.2  # the share of images that is drawn for it
TICKS = {"true": "yes", "false": "no"}  # as a spreadsheet has a ticked box
SPLITS = {"training": "train", "validation": "val", "valid": "val", "dev": "val", "testing": "test"}


class PhotoFolder:
    """Finds the photo that a cell names. Without a folder, it looks beside the table, and in images/ and photos/."""

    def __init__(self, folder: PathLike | None, table: Any) -> None:
        beside = Path(table).parent if isinstance(table, str | os.PathLike) else Path()
        self.folder, self.given = Path(folder or beside).resolve(), bool(folder)
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {folder}.")

    def find(self, image: str) -> Path | None:
        """None if there is no such photo. A name that fits two is refused."""
        path = self.folder / image.replace("\\", "/")
        if image.lower().endswith(SUFFIXES) and os.path.isfile(path):  # noqa: PTH113 (takes any text)
            return Path(os.path.normpath(path))
        # Windows and macOS know no case in a file's name, so neither do the people who type there.
        found = self._names.best(image) or [x for name in self._lower.best(image.lower()) for x in self._cased[name]]
        if not found:
            return None
        if len(found) > 1 and len({file_digest(self.folder / name) for name in found}) > 1:
            raise InputError(f"{image} could be {found[0]} or {found[1]}. Name one, with its folder and suffix.")
        return self.folder / found[0]

    @cached_property
    def _cased(self) -> dict[str, list[str]]:
        inner = [path for path in self.folder.iterdir() if path.is_file() or path.name.lower() in ("images", "photos")]
        tops, cased = [self.folder] if self.given else inner, dict[str, list[str]]()
        for path in (path for top in tops for path in (walk(top) if top.is_dir() else [top])):
            if path.suffix.lower() in SUFFIXES and path.is_file():
                name = path.relative_to(self.folder).as_posix()
                cased.setdefault(name.lower(), []).append(name)
        return cased

    @cached_property
    def _names(self) -> Names:
        return Names(name for names in self._cased.values() for name in names)

    @cached_property
    def _lower(self) -> Names:
        return Names(self._cased)


class QuestionTable(Dataset):
    """One table holds every split, so a split's "file" is the table's name, # and the split's."""

    name = "table"
    folders = ()

    def __init__(self) -> None:
        self.source, self.questions = "", dict[str, list[Question]]()
        self.found: dict[str, Path] = {}
        self.graph_file: Path | None = None

    @classmethod
    def of(cls, table: Any, photos: PhotoFolder | None, graphs: PathLike | None = None) -> "QuestionTable":
        from savqa.data.datasets.sheets import name_of, read_sheet, row_ids, text_of  # pandas takes a while to import

        self, frame, ids = cls(), read_sheet(table), dict[str, str]()
        self.graph_file, rows = Path(graphs).resolve() if graphs else None, frame.map(text_of).to_dict("index")
        for n, row in rows.items():
            if blank := [name for name in ("image", "question", "id", "split") if row.get(name) == ""]:
                raise InputError(f"{name_of(table)}, row {n:,}, has no {blank[0]}. Fill it in, or delete the row.")
            if row["image"] not in ids:
                ids[row["image"]] = self._identify(row["image"], photos)
        self.source = str(Path(table).resolve()) if isinstance(table, str | os.PathLike) else "DataFrame"
        drawn = {} if "split" in frame else self._draw({*ids.values()})
        for key, row in zip(row_ids(rows.values()), rows.values(), strict=True):
            image, answer = ids[row["image"]], fold(row.get("answer", ""))
            answer = TICKS.get(answer, answer)
            split = drawn.get(image) or SPLITS.get(row["split"].lower(), row["split"].lower())
            question = Question(key, image, row["question"], [(answer, 1.0)] if answer else ())
            self.questions.setdefault(split, []).append(question)
        return self

    def _identify(self, image: str, photos: PhotoFolder | None) -> str:
        """One id for a photo, however its rows spell it. One that is missing keeps its own, and is counted later."""
        if not (photos and (path := photos.find(image))):
            return image
        name = path.as_posix().removeprefix(f"{photos.folder.as_posix()}/")
        self.found[name] = path
        return name

    def _draw(self, images: set[str]) -> dict[str, str]:
        """By content, so that copies of a photo go together, and a photo stays where it is when the answers change."""
        lots = {x: share(file_digest(self.found[x]) if x in self.found else x, "val") for x in images}
        distinct = sorted({*lots.values()})
        limit = distinct[max(round(VAL * len(distinct)), 1) - 1] if len(distinct) > 1 else -1
        return {image: "val" if lot <= limit else "train" for image, lot in lots.items()}

    def question_files(self, folder: Path) -> Mapping[str, Path]:
        return {split: Path(f"{self.source}#{split}") for split in sorted(self.questions)}

    def read_questions(self, path: Path) -> Iterable[Question]:
        if self.questions:
            return self.questions[str(path).rpartition("#")[2]]
        return (question for split in QuestionTable.of(path, None).questions.values() for question in split)

    def read_predictions(self, path: Path) -> Mapping[str, str]:
        return {key: TICKS.get(fold(answer), fold(answer)) for key, answer in super().read_predictions(path).items()}

    def photos(self, folder: Path) -> Mapping[str, Path]:
        return self.found

    def graph_files(self, folder: Path, split: str) -> Sequence[Path]:
        return [Path(f"{self.graph_file}#{split}")] if self.graph_file else []

    def read_graphs(self, path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Those of the split's own images, so that no other split's are trained on."""
        file, _, split = str(path).rpartition("#")
        images = {q.image for q in self.questions[split]}
        return iter(graphs_of(images, Path(file)).items())

    def state(self) -> Any:
        rows = [[q.id, q.image, q.text, q.answers] for split in self.questions.values() for q in split]
        return [digest(rows), self.graph_file and self.graph_file.is_file() and file_digest(self.graph_file)]


def graphs_of(images: set[str], path: Path) -> dict[str, Mapping[str, Any]]:
    """Each image's entry in a file of scene graphs, if it has one."""
    index = Names(sorted(images))
    entries = {str(key): entry for key, entry in Dataset().read_graphs(path) if index.fitting(str(key))}
    return {image: entries[key] for image, key in match(sorted(images), entries, path).items()}
