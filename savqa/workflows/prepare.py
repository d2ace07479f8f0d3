"""Official files to a store."""

import functools
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from savqa.data import text
from savqa.data.checks import counting_repairs, repaired
from savqa.data.datasets import gqa
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.questions import QuestionFiles
from savqa.data.datasets.registry import find_dataset, record
from savqa.data.datasets.table import PhotoFolder, QuestionTable
from savqa.data.features.layouts import feature_files, open_features
from savqa.data.features.networks import profile
from savqa.data.features.source import Source
from savqa.data.images import Names, match
from savqa.data.jobs import Spread
from savqa.data.photos import find_photos, note_photo, photos_of, walk
from savqa.data.scene import BOX_PREDICATES, SceneGraph
from savqa.data.store import FORMAT, Store, damage, fingerprint, write_manifest, write_questions
from savqa.data.table import Table, write_records
from savqa.data.words import QUERIES, Lexicon, Vocabulary
from savqa.exceptions import InputError, check_count, counted
from savqa.files import (
    PathLike,
    build_once,
    cache_folder,
    digest,
    exclusive,
    read_json,
    read_manifest,
    vacate,
    write_json,
)
from savqa.progress import progress
from savqa.questions.categories import asked_for
from savqa.questions.maker import words_for
from savqa.questions.spelling import Speller
from savqa.scene_graphs.detection import Detected, do_job_on_worker, name_of, open_detector, queries
from savqa.scene_graphs.detectors.detector import Detector
from savqa.workflows.workers import spreader

log = logging.getLogger(__name__)
DATA_FILES = (".json", ".tsv", ".txt", ".h5")


def prepare(
    dataset: str | Dataset,
    folder: Any,
    out: PathLike,
    *,
    photos: PathLike | None = None,
    graphs: PathLike | None = None,
    splits: Sequence[str] | None = None,
    max_images: int | None = None,
    features: Sequence[PathLike] = (),
    detector: str | Detector | None = None,
    vectors: PathLike | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str = "auto",
) -> Store:
    """Builds a store at `out` from the splits in `folder`, with whatever graphs and regions it holds.

    Regions come from `features` or from `detector` (owlvit, a `Detector`, or none); with neither, from a feature file
    in `folder`, else from owlvit on its photos. `max_images` keeps each split's first images, and `vectors` is a GloVe
    file. The same call again repairs a damaged store. For the data set "table", `folder` is the table's file or a
    DataFrame, `photos` the folder of its photos, and `graphs` a file of its scene graphs.
    """
    out, glove = Path(out).resolve(), Path(vectors) if vectors else None
    layout, folder, title = _source(dataset, folder, photos, graphs)
    check_count("max-images", max_images)
    check_count("workers", workers)
    if glove and not glove.is_file():
        raise InputError(f"There is no word vector file {glove}.")
    if features and detector:
        raise InputError("Regions come from one network. Give --features or --detector, not both.")
    files, about = layout.splits(folder, splits), record(layout)
    given = [features] if isinstance(features, str | Path) else features
    is_table = isinstance(layout, QuestionTable)  # Whatever else lies in its folder is not its own.
    paths = [] if detector else [Path(path) for path in given] or ([] if is_table else feature_files(folder))
    listed = {str(image): folder / path for image, path in layout.photos(folder).items()}

    def build(partial: Path) -> None:
        vocabulary, questions, asked = Vocabulary(), {}, dict[str, set[str]]()
        # Every file is read before the slow steps, so that a bad one is named early.
        for name, shards in files.items():
            log.info("Reading %s.", ", ".join(path.name for path in shards))
            questions[name] = QuestionFiles(layout, shards, max_images)
            asked[name] = questions[name].images
        if "train" in files and not any(q.answers for q in questions["train"]):
            raise InputError(
                f"No question in {files['train'][0]} has an answer, so nothing could be trained. Add the answers "
                "(docs/data-sets.md), or leave train out of --splits."
            )
        images = set[str]().union(*asked.values())
        photos, annotated = photos_of(images, folder, found, listed), set[str]()
        for name in files:
            graphs = layout.graphs(folder, name, vocabulary)
            annotated |= _write_graphs(partial / name / "graphs", graphs, asked[name], photos, bool(max_images))
        if unasked := annotated - images:
            images |= unasked
            photos = photos_of(images, folder, found, listed)
        photos = _write_photos(partial / "photos.json", folder, photos)

        chosen = None if detector == "none" or paths else detector or ("owlvit" if photos else None)
        signatures: dict[str, str | None] = {"regions": None}
        if chosen and not photos:
            raise InputError(
                f"{folder} has no photo of a question's image, such as {min(images)}, for the detector. Put them in "
                "images/, each named by its image id."
            )
        if chosen:
            log.info("Finding regions with the detector %s. --detector none does without.", name_of(chosen))
            # Before any worker, so that it is fetched once.
            opened = open_detector(chosen, "cpu" if workers > 1 or address else device)
            signatures = _detect(partial, chosen, opened, vocabulary, photos, spreader(workers, device, address))
        elif paths:
            signatures = _read_features(partial, paths, vocabulary, images, photos)
        else:
            write_records(partial / "regions", ())

        categories = filter(None, {*map(asked_for, questions["train"].texts if "train" in files else ())})
        labels = [*vocabulary.words, *BOX_PREDICATES, *categories]
        speller = Speller(labels)
        for name, rows in questions.items():
            parses = progress(text.parse(rows.texts), f"Parsing {name}", len(rows.texts))
            write_questions(partial / name, rows, (([*map(speller, x)], heads) for x, heads in parses), vocabulary)
        if respelt := [(word, meant) for word, meant in speller.read.items() if word != meant]:
            log.info("Misspelt words in the questions: %s, such as %r, which is read as %r.", len(respelt), *respelt[0])
        for word in [*BOX_PREDICATES, *words_for(labels)]:
            vocabulary[word]
        table, origin = text.word_vectors(vocabulary.words, glove)
        Lexicon(vocabulary.words, table).save(partial)
        if chosen and (found_by_text := queries(opened, vocabulary.words)):
            found_by_text.save(partial / QUERIES)
        write_manifest(
            partial,
            files,
            {"vectors": origin, **signatures},
            **about,
            name=title,
            made_up=(folder / gqa.MADE_UP).exists(),
            source=str(folder),
            detector=name_of(chosen) if chosen else None,
            max_images=max_images,
            request=request,
        )

    with exclusive(out, "preparing"), counting_repairs():
        found = [*listed.values()] or ([] if is_table else find_photos(folder))
        named = None if detector == "none" or paths else name_of(detector) if detector else "owlvit" if found else None
        beside = [*(folder / inner for inner in layout.folders), *(path.parent for path in paths)]
        inputs = [*found, *chain(*files.values()), *paths, *filter(None, [glove])]
        own: list[Any] = [about] if "own_dataset" in about else [*filter(None, [layout.state()])]
        own += [detector.identity()] if isinstance(detector, Detector) else []
        request = digest([list(files), max_images, named, [*map(str, inputs)], _state(inputs, beside), *own])
        _build_or_repair(out, request, build)
        store = Store(out, layout, detector if isinstance(detector, Detector) else None)
        _count_gaps(store)
    for name, counts in store.manifest["splits"].items():
        log.info("%s: %s", name, ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    log.info("Prepared %s, with regions for %s.", out, counted(len(store.regions), "image"))
    return store


def _source(
    dataset: str | Dataset, given: Any, photos: PathLike | None, graphs: PathLike | None
) -> tuple[Dataset, Path, str]:
    """The data set, the folder of its files, and what the store is called."""
    if dataset != QuestionTable.name:
        if photos or graphs:
            raise InputError("--photos and --graphs go with a table. Other data sets have theirs in their folder.")
        return find_dataset(dataset), Path(given).resolve(), Path(given).resolve().name
    folder = PhotoFolder(photos, given)
    table = QuestionTable.of(given, folder if photos or not graphs else None, graphs)
    if not (table.found or graphs):
        first = next(iter(table.questions.values()))[0].image
        raise InputError(
            f"{folder.folder} has none of the table's photos, such as {first}. Give --photos their folder."
        )
    return table, folder.folder, Path(given).stem if isinstance(given, str | os.PathLike) else QuestionTable.name


def _build_or_repair(out: Path, request: str, build: Callable[[Path], None]) -> None:
    if sum((out / name).exists() for name in ("store.json", "words.json", "vectors.npy", "regions")) < 2:
        vacate(out, "Give --out a new folder.")
        build_once(out, build)
        return
    manifest = {}
    with suppress(InputError, TypeError, ValueError):
        manifest = dict(read_json(out / "store.json"))
    if isinstance(manifest.get("format"), int) and not damage(out, read_manifest(out / "store.json", "store", FORMAT)):
        # The same command again finds its work done, however late the first was stopped.
        if manifest["request"] != request:
            raise InputError(
                f"{out} is a store of other files or options, and will not be overwritten. Give --out a new folder."
            )
        return
    log.warning("%s is damaged, and is prepared again.", out)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as temporary:
        build(fresh := Path(temporary))
        new = read_json(fresh / "store.json")
        if new["fingerprint"] not in (manifest.get("fingerprint"), fingerprint(out, new["splits"], new["signatures"])):
            raise InputError(
                f"These files and options do not give the store that {out} was, so it is left as it is. Repeat the "
                "command that made it, or give --out a new folder."
            )
        for name in [*new["files"], "store.json"]:  # Whatever else lies in the folder stays.
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).replace(out / name)


def _owners(images: Iterable[str], names: list[str], where: object, photos: Mapping[str, Path]) -> list[list[str]]:
    """For each name, the images that it stands for."""
    owners: dict[str, list[str]] = {name: [] for name in names}
    for image, name in match(sorted(images), names, where, photos).items():
        owners[name].append(image)
    return list(owners.values())


def _write_graphs(
    table: Path, graphs: Iterator[tuple[str, SceneGraph]], asked: set[str], photos: Mapping[str, Path], only: bool
) -> set[str]:
    """Under their questions' image ids. Without `only`, any other keeps its own. Returns the ids."""

    def rekey(keys: list[str]) -> list[list[str]]:
        owners = _owners(asked, keys, f"the scene graphs of {table.parent.name}", photos)
        return [images or ([] if only else [key]) for key, images in zip(keys, owners, strict=True)]

    if only:
        index = Names(asked)
        graphs = (row for row in graphs if index.fitting(row[0]))
    write_records(table, graphs, rekey)
    return set(Table(table).keys)


def _write_photos(path: Path, folder: Path, photos: Mapping[str, Path]) -> dict[str, Path]:
    """Notes each image's photo, and returns those that can be read."""
    noted = {}
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        notes = threads.map(functools.partial(note_photo, folder), photos.values())
        for note, image in zip(progress(notes, "Photos", len(photos)), photos, strict=True):
            if isinstance(note, InputError):
                log.warning("%s", note)
                repaired("photos cannot be read", photos[image])
            else:
                noted[image] = note
    write_json(path, noted)
    return {image: photos[image] for image in noted}


def _detect(
    folder: Path,
    given: str | Detector,
    detector: Detector,
    vocabulary: Vocabulary,
    photos: Mapping[str, Path],
    spread: Spread | None,
) -> dict[str, str | None]:
    """Writes the regions, and returns their signatures."""
    source, family, identity = Detected(detector, vocabulary), detector.family(), detector.identity()
    work = functools.partial(do_job_on_worker, name_of(given) if isinstance(given, str) else given)
    found = source.many(photos, cache_folder() / "regions", spread=spread and functools.partial(spread, work))
    write_records(folder / "regions", found)
    if not source.widths:
        raise InputError(f"The detector {name_of(given)} finds nothing in any photo. Lower its threshold.")
    return {"regions": _write_labels(folder, source, family), "detector": identity}


def _read_features(
    folder: Path, paths: Sequence[Path], vocabulary: Vocabulary, images: set[str], photos: Mapping[str, Path]
) -> dict[str, str | None]:
    """Writes the regions, and returns their signatures."""
    index = Names(sorted(images))
    source = open_features(paths, vocabulary, lambda name: next(filter(None, map(photos.get, index.best(name))), None))
    rows = progress(source.read(lambda name: bool(index.fitting(name))), "Regions", len(images))
    write_records(folder / "regions", rows, lambda names: _owners(images, names, paths[0], photos))
    if not (table := Table(folder / "regions")).rows:
        raise InputError(f"No image id in {paths[0]} is a question's, such as {min(images)}. Give their features.")
    return {
        "regions": _write_labels(folder, source, source.layout),
        "profile": profile(table.columns["features"].values),
    }


def _write_labels(folder: Path, source: Source, layout: str) -> str:
    write_json(folder / "detector.json", {kind: list(labels) for kind, labels in source.labels.items()})
    return source.signature(layout)


def _count_gaps(store: Store) -> None:
    """Counts the questions and images that a model cannot use, and those that it could not be scored on."""
    if not (store.regions or any(store.split(name).graphs for name in store.splits)):
        log.warning(
            "No image has regions or a scene graph, so only a model that reads the question alone can use "
            "this store. For any other, add images/ or SPLIT_sceneGraphs.json to %s, or give --features.",
            store.manifest["source"],
        )
    cause = "no photo that can be read" if store.manifest["detector"] else "no entry in the feature files"
    for split in map(store.split, store.splits):
        if split.answered.any() and not split.answered.all():
            first = split.table.keys[split.answered.argmin()]
            repaired(f"questions of {split.name} have no answer", first, int((~split.answered).sum()))
        for image in split.images:
            if store.regions and image not in store.regions:
                repaired(f"images of {split.name} have {cause}, and so no regions", image)
            elif not store.regions and image not in split.graphs:
                repaired(f"images of {split.name} have neither a scene graph nor regions", image)
        if "train" in store.splits and split.name != "train":
            for image, other in store.same_images(split.images, store.split("train").images, {}).items():
                example = image if image == other else f"{image}, which is {other} there"
                repaired(f"images of {split.name} are also in train, so no score on it can be trusted", example)


def _state(inputs: Sequence[Path], folders: Sequence[Path]) -> list[tuple[str, int, int]]:
    """The size and time of every file that could be read: the inputs, and data files in those and other folders."""
    inner = (file for path in inputs if path.is_dir() for file in walk(path))
    others = (file for folder in folders for file in folder.glob("[!.]*") if file.suffix in DATA_FILES)
    files = sorted({path for path in chain(inputs, inner, others) if path.is_file()})
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
