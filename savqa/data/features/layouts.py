"""Which layout a feature file has."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from savqa.data.features import tsv
from savqa.data.features.bottom_up import BottomUp
from savqa.data.features.gqa_objects import GQAObjects
from savqa.data.features.lxmert import LXMERT
from savqa.data.features.openvqa import OpenVQA
from savqa.data.features.ready_made import ReadyMade
from savqa.data.features.source import FeatureFiles
from savqa.data.features.vinvl import VinVL
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError

USUAL = (
    "*36.tsv",
    "*36.tsv.[0-9]",
    "features.tsv",
    "gqa_objects_info.json",
    "objects/gqa_objects_info.json",
    "custom_prediction.json",
)


def feature_files(folder: Path) -> list[Path]:
    """The files of one usual name, but not the ._ twins that macOS leaves."""
    found = (sorted(path for path in folder.glob(name) if not path.name.startswith(".")) for name in USUAL)
    return next(filter(None, found), [])


def open_features(
    paths: Sequence[Path], vocabulary: Vocabulary, photo: Callable[[str], Path | None] = lambda _: None
) -> FeatureFiles:
    kinds = {_kind(path): path for path in paths}
    if len(kinds) > 1:
        mixed = " and ".join(f"{path} ({kind.layout})" for kind, path in kinds.items())
        raise InputError(f"{mixed} have different layouts, so different networks made them. Give one network's files.")
    [kind] = kinds
    return kind(paths, vocabulary, photo)


def _kind(path: Path) -> type[FeatureFiles]:
    if not path.exists():
        raise InputError(f"There is no feature file {path}.")
    if path.is_dir() or path.suffix == ".npz":
        return OpenVQA
    if path.name.startswith(("gqa_objects_", "custom_")) and path.suffix in (".json", ".h5"):
        return GQAObjects if path.name.startswith("gqa") else ReadyMade
    counts = [line.rstrip().count(b"\t") + 1 for _, line in islice(tsv.rows(path), 5)]
    for kind in (LXMERT, BottomUp, VinVL):
        if kind.columns in counts:
            return kind
    found = f"row 1, has {counts[0]} columns" if counts else "which is empty, has no rows"
    raise InputError(f"{path}, {found}. LXMERT's layout has 10 columns, bottom-up's 6, and VinVL's features.tsv 3.")
