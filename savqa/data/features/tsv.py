"""What the layouts share that have one tab-separated row an image, and arrays in base64."""

import binascii
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from savqa.data.checks import repaired
from savqa.data.features.source import FAULTS, Entry, FeatureFiles, Malformed, Wanted
from savqa.data.scene import Regions
from savqa.exceptions import InputError


class Rows(FeatureFiles):
    columns: int
    width = 0  # of the last column's vectors, in the row before

    def parse(self, path: Path, where: str, fields: list[bytes]) -> Regions:
        raise NotImplementedError

    def vectors(self, field: bytes, count: bytes) -> np.ndarray:
        """The last column, in which a cut can leave an array that looks whole."""
        values = array(field, count)
        if values.shape[1] < self.width:
            raise Incomplete(f"its features are {values.shape[1]} wide, and those before it {self.width}")
        self.width = values.shape[1]
        return values

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        """The released files hold broken rows whose image comes again, so those are judged last."""
        whole, broken = set(), dict[str, tuple[str, InputError]]()
        for path in self.paths:
            for number, line in rows(path):
                fields, where = line.rstrip().split(b"\t"), f"{path}, row {number}"
                name, unended = row_name(fields[0]), not line.endswith(b"\n")
                try:
                    if len(fields) != self.columns:
                        raise Malformed(f"it has {len(fields)} columns, and {self.layout} has {self.columns}")
                    # A row without its line end may be where the file was cut.
                    regions = self.parse(path, where, fields) if wanted(name) or unended else None
                except FAULTS as error:
                    cut = unended and (len(fields) < self.columns or isinstance(error, Incomplete))
                    broken.setdefault(name, (where, self.fault(f"{where},", error, cut)))
                    continue
                whole.add(name)
                if regions and wanted(name):
                    yield name, where, regions
        for name, (where, fault) in broken.items():
            if name not in whole:
                raise fault
            repaired("images have a broken row and a whole one, which counts", where)


class Incomplete(Malformed):
    """An array ends too early."""


def rows(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb", buffering=1 << 22) as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())


def row_name(field: bytes) -> str:
    return field[:1000].decode("utf-8-sig", "replace").strip()


def array(field: bytes, count: bytes, dtype: str = "<f4") -> np.ndarray:
    """[region, value]"""
    try:
        values = np.frombuffer(binascii.a2b_base64(field), dtype)
    except ValueError:
        raise Incomplete("a column is not a whole array in base64") from None
    if int(count) < 1 or not values.size or values.size % int(count):
        raise Incomplete(f"a column has {values.size} values for {int(count)} regions")
    return values.reshape(int(count), -1)
