"""Memory-mapped rows of ragged arrays: the one file format of stores and stages."""

import dataclasses
import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from savqa.data.scene import Regions, SceneGraph
from savqa.errors import InputError
from savqa.files import digest, read_json, write_json

Record = TypeVar("Record", SceneGraph, Regions)


def write_table(folder: Path, rows: Iterable[tuple[str, Mapping[str, np.ndarray]]]) -> None:
    """Streams (key, columns) rows to disk. A column keeps one dtype, and one shape after its first axis."""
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
                    columns[name] = {"dtype": values.dtype.str, "shape": list(values.shape[1:])}
                    offsets[name] = array("q", [0])
                data = values.astype(columns[name]["dtype"], copy=False).tobytes()
                files[name].write(data)
                content.update(data)
                offsets[name].append(offsets[name][-1] + len(values))
    for name, ends in offsets.items():
        (folder / f"{name}.offsets").write_bytes(ends)
        content.update(ends)
    write_json(folder / "keys.json", keys)
    write_json(
        folder / "table.json", {"rows": len(keys), "columns": columns, "digest": digest([content.hexdigest(), keys])}
    )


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

    @cached_property
    def keys(self) -> list[str]:
        return read_json(self.folder / "keys.json")


class Records(Mapping[str, Record], Generic[Record]):
    """A table of scene graphs or of regions, by image id."""

    def __init__(self, folder: Path, kind: type[Record], words: Sequence[str]) -> None:
        self.kind: type[Record] = kind
        self.table, self.words = Table(folder), words
        self.row = {image: n for n, image in enumerate(self.table.keys)}

    def __getitem__(self, image: str) -> Record:
        row = self.row[image]
        return self.kind(**{name: column[row] for name, column in self.table.columns.items()}, words=self.words)

    def __contains__(self, image: object) -> bool:
        return image in self.row

    def __iter__(self) -> Iterator[str]:
        return iter(self.row)

    def __len__(self) -> int:
        return len(self.row)


def write_records(folder: Path, records: Iterable[tuple[str, SceneGraph | Regions]]) -> None:
    def arrays(record: SceneGraph | Regions) -> dict[str, np.ndarray]:
        return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.name != "words"}

    write_table(folder, ((image, arrays(record)) for image, record in records))
