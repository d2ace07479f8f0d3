"""Which layout a feature file has, and the layouts that are not rows of text."""

import dataclasses
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from savqa.data.features import tsv
from savqa.data.features.source import Source
from savqa.data.photos import bare_id, open_photo
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import read_json

USUAL = (
    "*36.tsv",
    "*36.tsv.[0-9]",
    "features.tsv",
    "gqa_objects_info.json",
    "objects/gqa_objects_info.json",
    "custom_prediction.json",
)
FAINT = 0.05  # A ready-made graph lists 80 boxes, however unsure of them it is.


def feature_files(folder: Path) -> list[Path]:
    """The files of one usual name, but not the ._ twins that macOS leaves."""
    found = (sorted(path for path in folder.glob(name) if not path.name.startswith(".")) for name in USUAL)
    return next(filter(None, found), [])


def open_features(paths: Sequence[Path], vocabulary: Vocabulary, photos: Mapping[str, Path]) -> Source:
    kinds = {_kind(path): path for path in paths}
    if len(kinds) > 1:
        mixed = " and ".join(f"{path} ({kind.layout})" for kind, path in kinds.items())
        raise InputError(f"{mixed} have different layouts, so different networks made them. Give one network's files.")
    [kind] = kinds
    return kind(paths, vocabulary, photos) if issubclass(kind, ReadyMade) else kind(paths, vocabulary)


class OpenVQA(Source):
    """One .npz an image, given as files or as their folders."""

    layout = "openvqa"

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        files = (file for path in paths for file in (sorted(path.rglob("[!.]*.npz")) if path.is_dir() else [path]))
        self.files = {bare_id(file.name): file for file in files}

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        for image, path in self.files.items():
            if image in images:
                with _naming(path), np.load(path) as file:
                    coco = "image_w" in file  # VQA-v2's files have other keys than GQA's, and transposed features.
                    width, height = (
                        float(file[key]) for key in (("image_w", "image_h") if coco else ("width", "height"))
                    )
                    regions = self.regions(file["bbox"], (width, height), file["x"].T if coco else file["x"])
                yield image, regions


class GQAObjects(Source):
    """gqa_objects_info.json and its .h5 files; naming any one of them names them all."""

    layout = "gqa-objects"

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.info = paths[0].with_name("gqa_objects_info.json")

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        import h5py

        with _naming(self.info):
            wanted = [
                (int(e["file"]), int(e["idx"]), image, e)
                for image, e in read_json(self.info).items()
                if image in images
            ]
        for number in sorted({row[0] for row in wanted}):
            path = self.info.with_name(f"gqa_objects_{number}.h5")
            with _naming(path), h5py.File(path) as file:
                for _, row, image, entry in sorted(row for row in wanted if row[0] == number):
                    with _naming(f"{path}, row {row} (image {image}),"):
                        boxes, features = (file[key][row, : entry["objectsNum"]] for key in ("bboxes", "features"))
                        regions = self.regions(boxes, (entry["width"], entry["height"]), features)
                    yield image, regions


class ReadyMade(Source):
    """Scene-Graph-Benchmark's custom_prediction.json: graphs without features, which stand in for the generator's."""

    layout = "scene-graph-benchmark"

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary, photos: Mapping[str, Path]) -> None:
        super().__init__(vocabulary)
        self.folders, self.photos = list(dict.fromkeys(path.parent for path in paths)), photos

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        seen = set()
        for folder in self.folders:
            info, graphs = (read_json(folder / f"custom_{name}.json") for name in ("data_info", "prediction"))
            with _naming(folder / "custom_data_info.json"):
                files = [bare_id(name) for name in info["idx_to_files"]]
                classes, predicates = np.array(info["ind_to_classes"]), np.array(info["ind_to_predicates"])
            self.list_labels(classes[1:].tolist(), [])
            for index, image in enumerate(files):
                if image in images and image not in seen:
                    seen.add(image)
                    with _naming(f"{folder / 'custom_prediction.json'}, entry {index},"):
                        regions = self._graph(image, graphs[str(index)], classes, predicates)
                    yield image, regions

    def _graph(self, image: str, graph: dict[str, list[float]], classes: np.ndarray, predicates: np.ndarray) -> Regions:
        boxes, labels, sure = (
            np.reshape(graph["bbox"], (-1, 4)),
            np.array(graph["bbox_labels"], int),
            np.array(graph["bbox_scores"]),
        )
        kept = (labels > 0) & (sure >= FAINT)
        width, height = (
            boxes[:, 2:].max(0, initial=0) + 1
        )  # The files lack the size. Some box nearly always reaches the edge.
        if image in self.photos:
            width, height = open_photo(self.photos[image]).size
            width, height = np.array([width, height]) * min(600 / min(width, height), 1000 / max(width, height))
        regions = self.regions(
            boxes[kept], (width, height), np.zeros((kept.sum(), 0)), (classes[labels[kept]], sure[kept])
        )
        pairs, relations = np.array(graph["rel_pairs"], int).reshape(-1, 2), np.array(graph["rel_labels"], int)
        scores = np.array(graph["rel_scores"], np.float32)
        linked = kept[pairs].all(1) & (relations > 0) & (scores >= FAINT)
        subject, target = (kept.cumsum() - 1)[pairs[linked]].T
        predicate = [self.vocabulary[name] for name in predicates[relations[linked]].tolist()]
        edges = np.stack([subject, predicate, target], 1).astype(np.int32)
        return dataclasses.replace(regions, edges=edges, edge_confidences=scores[linked])


def _kind(path: Path) -> type[tsv.Rows | OpenVQA | GQAObjects | ReadyMade]:
    if not path.exists():
        raise InputError(f"There is no feature file {path}.")
    if path.is_dir() or path.suffix == ".npz":
        return OpenVQA
    if path.name.startswith(("gqa_objects_", "custom_")):
        return GQAObjects if path.name.startswith("gqa") else ReadyMade
    counts = [line.rstrip().count(b"\t") + 1 for _, line in islice(tsv.rows(path), 5)]
    for kind in (tsv.LXMERT, tsv.BottomUp, tsv.VinVL):
        if kind.columns in counts:
            return kind
    found = f"row 1, has {counts[0]} columns" if counts else "which is empty, has no rows"
    raise InputError(f"{path}, {found}. LXMERT's layout has 10 columns, bottom-up's 6, and VinVL's features.tsv 3.")


@contextmanager
def _naming(where: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, BadZipFile) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{where} is absent or malformed: {cause}. If the download was cut, fetch it again.") from None
