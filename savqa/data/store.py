"""The store: a data set prepared once, from which everything trains without the raw files or spaCy."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from savqa.checksums import damaged, seal
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.registry import recall
from savqa.data.images import Mark, Names, same_content, same_images
from savqa.data.photos import Photo, find_photos
from savqa.data.scene import Regions, SceneGraph
from savqa.data.table import Records, Table, write_table
from savqa.data.words import QUERIES, Lexicon, Vocabulary
from savqa.exceptions import InputError
from savqa.files import PathLike, cache_folder, digest, file_digest, read_json, read_manifest, share, write_json
from savqa.metrics import Question

FORMAT = 2
# A question's id and its image's, as the official files have them.
OFFICIAL_IDS = {"gqa": re.compile(r"\d{6,10} n?\d{1,7}"), "vqa2": re.compile(r"(\d+)\d{3} COCO_\1")}
Parse = tuple[list[str], list[int]]  # a question's tokens, and the position of each one's head


def is_held_out(image: str, held_out: float) -> bool:
    return share(image, "held out") < held_out


class Split:
    """The questions of a split, by row, and its annotated graphs, by image."""

    def __init__(self, folder: Path, words: Sequence[str]) -> None:
        self.name, self.folder, self.words = folder.name, folder, words
        self.table = Table(folder / "questions")
        self.images: list[str] = read_json(folder / "images.json")
        self.image = self.table.columns["image"].values  # [question]: positions in `images`
        self.tokens, self.heads = self.table.columns["tokens"], self.table.columns["heads"]
        self.answers, self.weights = self.table.columns["answers"], self.table.columns["weights"]

    def __len__(self) -> int:
        return self.table.rows

    @cached_property
    def graphs(self) -> Records[SceneGraph]:
        return Records(self.folder / "graphs", SceneGraph, self.words)

    @property
    def answered(self) -> np.ndarray:
        return np.diff(self.answers.offsets) > 0

    def answers_to(self, row: int) -> list[tuple[str, float]]:
        return [(self.words[a], round(float(w), 6)) for a, w in zip(self.answers[row], self.weights[row], strict=True)]

    def by_image(self, rows: np.ndarray) -> np.ndarray:
        """Those of one image together. Images with about as many are near, so that a batch has little padding."""
        image = self.image[rows]
        return rows[np.lexsort([image, -np.bincount(image)[image]])]

    def question(self, row: int) -> Question:
        details = json.loads(self.table.columns["details"][row].tobytes())
        return Question(self.table.keys[row], self.images[self.image[row]], answers=self.answers_to(row), **details)


class Store:
    """A prepared data set. `dataset` and `detector` are those it was prepared with, if they are the user's own."""

    def __init__(self, path: PathLike, dataset: str | Dataset | None = None, detector: Any = None) -> None:
        self.path = Path(path).resolve()
        self.manifest = read_manifest(self.path / "store.json", "store", FORMAT)
        self.files = _local_copy(self.manifest) or self.path
        if broken := damage(self.files, self.manifest):
            raise InputError(
                f"{broken} is missing or damaged. Copy the store again, or run its `savqa prepare` again, which "
                "repairs it."
            )
        self.dataset = recall(self.path, self.manifest, dataset)
        self.detector = detector or self.manifest["detector"]  # for `open_detector`
        self.lexicon = Lexicon.load(self.files)
        self.regions = Records(self.files / "regions", Regions, self.lexicon.words)
        self._splits: dict[str, Split] = {}
        self._marks: dict[str, Mark] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path, self.dataset, self.detector)  # A store travels to workers as its path.

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @property
    def splits(self) -> list[str]:
        return list(self.manifest["splits"])

    @cached_property
    def feature_width(self) -> int:
        return self.regions.table.columns["features"].values.shape[1] if self.regions else 0

    @cached_property
    def queries(self) -> Lexicon | None:
        """Its words as the detector's text encoder has them, if that has one."""
        return Lexicon.load(self.files / QUERIES) if (self.files / QUERIES).exists() else None

    @property
    def detector_labels(self) -> dict[str, list[str]]:
        """The names and attributes that the regions' detector can give."""
        return read_json(self.files / "detector.json")

    def split(self, name: str) -> Split:
        if name not in self._splits:
            if name not in self.splits:
                raise InputError(f"{self.path} has no split {name!r}, only {', '.join(self.splits)}.")
            self.add_split(self.files / name)
        return self._splits[name]

    def add_split(self, folder: Path) -> None:
        """Opens a folder as the split of its name. It may be a stage, in this store's words."""
        self._splits[folder.name] = Split(folder, self.lexicon.words)

    def identify(self, images: Iterable[str]) -> dict[str, str]:
        """For a run to record: what tells each of these images apart in any store, where more than its id is known."""
        return {image: str(mark) for image in images if any(mark := self._mark(image))}

    def same_images(self, images: Iterable[str], others: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
        """For each of `images` that is among `others`, its id there. `known` is what `identify` gave for those."""
        return same_images(images, others, self._mark, known)

    def same_content(self, images: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
        """The same, where ids mean nothing."""
        return same_content({image: self._mark(image) for image in images}, known)

    @cached_property
    def collection(self) -> str | None:
        """The public data set that its images are from. People also put their own in such a one's layout."""
        if self.manifest["made_up"] or self.manifest["dataset"] not in OFFICIAL_IDS:
            return None
        split, official = self.split(self.splits[0]), OFFICIAL_IDS[self.manifest["dataset"]]
        ids = [f"{key} {split.images[n]}" for key, n in zip(split.table.keys[:200], split.image, strict=False)]
        return self.manifest["dataset"] if sum(bool(official.fullmatch(x)) for x in ids) > len(ids) / 2 else None

    def origin(self, image: str) -> str | None:
        """The collection of photos that an image is from. Those of GQA's test splits are not Visual Genome's."""
        return {"gqa": None if image.startswith("n") else "Visual Genome", "vqa2": "COCO"}.get(self.collection or "")

    def photos_of(self, splits: Iterable[str]) -> list[Path]:
        """The photos of these splits' questions that are at hand."""
        return [photo for name in splits for image in self.split(name).images if (photo := self.photo(image))]

    def _mark(self, image: str) -> Mark:
        if image not in self._marks:
            photo, regions = self._photos.get(image), ""
            if self.feature_width and image in self.regions:
                row, columns = self.regions.row[image], self.regions.table.columns
                # One region's features tell images apart as well as all, and are far less to read.
                if (first := columns["features"][row][:1]).any():
                    regions = hashlib.sha256(columns["boxes"][row].tobytes() + first.tobytes()).hexdigest()[:16]
            self._marks[image] = Mark(photo.digest, photo.thumbnail, regions) if photo else Mark(regions=regions)
        return self._marks[image]

    def photo(self, image: str) -> Path | None:
        """The photo that was prepared, which stays where it was. None if there was none, or it has gone or changed."""
        folder = Path(self.manifest["source"])
        if self.manifest["format"] == 1:  # It recorded no photos.
            found = self._lying.best(image)
            return folder / found[0] if len(found) == 1 else None
        return self._photos[image].find(folder) if image in self._photos else None

    @cached_property
    def _photos(self) -> dict[str, Photo]:
        noted = read_json(self.files / "photos.json") if self.manifest["format"] > 1 else {}
        return {image: Photo(*note) for image, note in noted.items()}

    @cached_property
    def _lying(self) -> Names:
        folder = Path(self.manifest["source"])
        with suppress(OSError):
            return Names(path.relative_to(folder).as_posix() for path in find_photos(folder))
        return Names([])


def fingerprint(folder: Path, splits: Iterable[str], signatures: Mapping[str, Any]) -> str:
    """It follows a store's content alone, so a copy or a second `prepare` has the same one."""
    lists = [*(folder / split / "images.json" for split in splits), folder / "words.json", folder / "detector.json"]
    # Each table.json holds its table's digest.
    lists += [table / name for table in _tables(folder, splits) for name in ("keys.json", "table.json")]
    content = [file_digest(path) for path in sorted(lists) if path.is_file()]
    return digest([content, {kind: signatures[kind] for kind in ("vectors", "regions")}])


def _tables(folder: Path, splits: Iterable[str]) -> list[Path]:
    return [folder / "regions", *(folder / split / name for split in splits for name in ("questions", "graphs"))]


def _checksum(manifest: Mapping[str, Any]) -> str:
    """The folder that it was prepared from is left out, so that it can be edited when the photos move."""
    return digest({key: value for key, value in manifest.items() if key not in ("checksum", "source")})


def damage(folder: Path, manifest: Mapping[str, Any]) -> str | None:
    """The first file of a store that is not as it was written."""
    if "checksum" in manifest or manifest["format"] > 1:
        if manifest.get("checksum") != _checksum(manifest):
            return str(folder / "store.json")
        return next(map(str, damaged(folder, manifest["files"])), None)
    if manifest["fingerprint"] != fingerprint(folder, manifest["splits"], manifest["signatures"]):
        return f"A JSON file in {folder}"
    try:
        if (~Lexicon.load(folder).vectors.any(1)).mean() > 0.1:  # Format 1 has no digest of these.
            return str(folder / "vectors.npy")
    except InputError:
        return str(folder / "vectors.npy")
    return next((f"A file in {table}" for table in _tables(folder, manifest["splits"]) if not _is_whole(table)), None)


def _is_whole(table: Path) -> bool:
    """Going through a table's rows is slow, so the files that have passed are noted."""
    note = cache_folder() / "checksums" / digest(seal(table))
    try:
        whole = note.exists() or Table(table).is_whole()
    except InputError:
        return False
    if whole:
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
    return whole


def _local_copy(manifest: dict[str, Any]) -> Path | None:
    """SAVQA_LOCAL_STORE, if this node has the same store there. Derived data stays with the original."""
    path = Path(os.environ.get("SAVQA_LOCAL_STORE") or os.devnull).absolute() / "store.json"
    return path.parent if path.is_file() and read_json(path) == manifest else None


def write_questions(
    folder: Path, questions: Iterable[Question], parses: Iterable[Parse], vocabulary: Vocabulary
) -> None:
    images = Vocabulary()
    names = [f.name for f in dataclasses.fields(Question) if f.name not in ("id", "image", "answers")]

    def row(q: Question, parse: Parse) -> dict[str, np.ndarray]:
        details = {name: value for name in names if (value := getattr(q, name)) is not None}
        return {
            "image": np.array([images[q.image]], np.int32),
            "tokens": np.array([vocabulary[token] for token in parse[0]], np.int32),
            "heads": np.array(parse[1], np.int16),
            "answers": np.array([vocabulary[answer] for answer, _ in q.answers], np.int32),
            "weights": np.array([weight for _, weight in q.answers], np.float32),
            "details": np.frombuffer(json.dumps(details).encode(), np.uint8),
        }

    write_table(folder / "questions", ((q.id, row(q, parse)) for q, parse in zip(questions, parses, strict=True)))
    write_json(folder / "images.json", images.words)


def write_manifest(folder: Path, splits: Iterable[str], signatures: dict[str, str | None], **about: Any) -> None:
    """Seals a store."""
    counts = {}
    for name in splits:
        split = Split(folder / name, [])
        counts[name] = {
            "questions": len(split),
            "answered": int(split.answered.sum()),
            "images": len(split.images),
            "graphs": len(split.graphs),
        }
    manifest = {"format": FORMAT, "fingerprint": fingerprint(folder, counts, signatures), "signatures": signatures}
    manifest |= about | {"splits": counts, "files": seal(folder)}
    write_json(folder / "store.json", manifest | {"checksum": _checksum(manifest)}, indent=1)
