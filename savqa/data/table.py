"""Memory-mapped rows of ragged arrays: the one file format of stores and stages."""

import dataclasses
import hashlib
import shutil
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from savqa.data.scene import Regions, SceneGraph
from savqa.exceptions import InputError
from savqa.files import digest, read_json, write_json

Rows = Iterable[tuple[str, Mapping[str, np.ndarray]]]
Rekey = Callable[[list[str]], list[list[str]]]


def write_table(folder: Path, rows: Rows, rekey: Rekey | None = None) -> None:
    """Streams (key, columns) rows to disk. A column keeps one dtype, and one shape after its first axis.

    Once all keys are known, `rekey` gives the keys to keep each row under: none, one or several.
    """
    folder.mkdir(parents=True)
    keys, content = [], hashlib.sha256()
    columns: dict[str, dict[str, Any]] = {}
    offsets: dict[str, array[int]] = {}
    with ExitStack() as stack:
        files = {}
        for key, row in rows:
            keys.append(key)
            for name, values in row.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.bin").open("wb"))
                    offsets[name] = array("q", [0])
                if not offsets[name][-1]:  # An empty row may not know the shape.
                    columns[name] = {"dtype": values.dtype.str, "shape": list(values.shape[1:])}
                data = values.astype(columns[name]["dtype"], copy=False).tobytes()
                files[name].write(data)
                content.update(data)
                offsets[name].append(offsets[name][-1] + len(values))
    for name, ends in offsets.items():
        (folder / f"{name}.offsets").write_bytes(ends)
        content.update(ends)
    kept = rekey(keys) if rekey else None
    if kept and all(len(new) == 1 for new in kept):
        keys, kept = [new[0] for new in kept], None
    write_json(folder / "keys.json", keys)
    meta = {"rows": len(keys), "columns": columns, "digest": digest([content.hexdigest(), keys])}
    write_json(folder / "table.json", meta)
    if kept:
        first = Table(folder.rename(folder.with_suffix(".first")))
        write_table(folder, ((key, first[row]) for row, new in enumerate(kept) for key in new))
        shutil.rmtree(first.folder)


def _map(path: Path, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    if np.dtype(dtype).kind not in "iuf":  # numpy would take the file's bytes for pointers to objects.
        raise InputError(f"{path} is said to hold {dtype}, and a table holds only numbers. Prepare it again.")
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    if not path.is_file() or path.stat().st_size != size:
        raise InputError(f"{path} is missing or damaged: it should have {size:,} bytes. Copy or prepare it again.")
    return np.asarray(np.memmap(path, dtype, "r", shape=shape)) if size else np.empty(shape, dtype)


class Column:
    """Row n is `values[offsets[n]:offsets[n + 1]]`."""

    def __init__(self, stem: Path, rows: int, dtype: str, shape: list[int]) -> None:
        self.offsets = _map(stem.with_suffix(".offsets"), "<i8", (rows + 1,))
        self.values = _map(stem.with_suffix(".bin"), dtype, (int(self.offsets[-1]), *shape))

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]


class Table:
    def __init__(self, folder: Path) -> None:
        meta = read_json(folder / "table.json")
        self.folder = folder
        self.rows: int = meta["rows"]
        self.digest: str = meta["digest"]
        self.columns = {name: Column(folder / name, self.rows, **kind) for name, kind in meta["columns"].items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.folder,)  # A worker maps the files itself.

    def __getitem__(self, row: int) -> dict[str, np.ndarray]:
        return {name: column[row] for name, column in self.columns.items()}

    @cached_property
    def keys(self) -> list[str]:
        return read_json(self.folder / "keys.json")

    def is_whole(self) -> bool:
        """Reads it all, and compares it with the digest that it was written with."""
        content = hashlib.sha256()
        for row in range(self.rows):
            for values in self[row].values():
                content.update(values.tobytes())
        for column in self.columns.values():
            content.update(column.offsets.tobytes())
        return digest([content.hexdigest(), self.keys]) == self.digest


class Records[Record: (SceneGraph, Regions)](Mapping[str, Record]):
    """A table of scene graphs or of regions, by image id."""

    def __init__(self, folder: Path, kind: type[Record], words: Sequence[str]) -> None:
        self.kind: type[Record] = kind
        self.table, self.words = Table(folder), words
        self.row = {image: n for n, image in enumerate(self.table.keys)}

    def __getitem__(self, image: str) -> Record:
        return self.kind(**self.table[self.row[image]], words=self.words)

    def __contains__(self, image: object) -> bool:
        return image in self.row

    def __iter__(self) -> Iterator[str]:
        return iter(self.row)

    def __len__(self) -> int:
        return len(self.row)


def write_records(
    folder: Path, records: Iterable[tuple[str, SceneGraph | Regions]], rekey: Rekey | None = None
) -> None:
    def arrays(record: SceneGraph | Regions) -> dict[str, np.ndarray]:
        return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.name != "words"}

    write_table(folder, ((image, arrays(record)) for image, record in records), rekey)
