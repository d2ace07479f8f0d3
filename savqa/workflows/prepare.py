"""Official files to a store."""

import functools
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from savqa.data import text
from savqa.data.checks import counting_repairs
from savqa.data.datasets import gqa
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.questions import QuestionFiles
from savqa.data.datasets.registry import find_dataset, record
from savqa.data.features.files import feature_files, open_features
from savqa.data.features.source import Source
from savqa.data.photos import bare_id, find_photos
from savqa.data.scene import BOX_PREDICATES
from savqa.data.store import Store, write_manifest, write_questions
from savqa.data.table import Table, write_records
from savqa.data.words import Lexicon, Vocabulary
from savqa.errors import InputError, check_count
from savqa.files import PathLike, build_once, digest, exclusive, vacate, write_json
from savqa.progress import progress
from savqa.questions import wordings
from savqa.questions.categories import asked_for

log = logging.getLogger(__name__)
DATA_FILES = (".json", ".tsv", ".txt", ".h5")


def prepare(
    dataset: str | Dataset,
    folder: PathLike,
    out: PathLike,
    *,
    splits: Sequence[str] | None = None,
    max_images: int | None = None,
    features: Sequence[PathLike] = (),
    detector: str | None = None,
    vectors: PathLike | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str = "auto",
) -> Store:
    """Builds a store at `out` from the splits in `folder`, with whatever graphs and regions it holds.

    Regions come from `features` or from `detector` (owlvit, or none); with neither, from a feature file in `folder`,
    else from owlvit on its photos. `max_images` keeps each split's first images, and `vectors` is a GloVe file.
    """
    folder, out, glove = Path(folder).resolve(), Path(out).resolve(), Path(vectors) if vectors else None
    layout = find_dataset(dataset)
    check_count("max-images", max_images)
    check_count("workers", workers)
    if glove and not glove.is_file():
        raise InputError(f"There is no word vector file {glove}.")
    if features and detector:
        raise InputError("Regions come from one network. Give --features or --detector, not both.")
    files, about = layout.splits(folder, splits), record(layout)
    photos = {bare_id(image): folder / path for image, path in layout.photos(folder).items()} or find_photos(folder)
    paths = [] if detector else [Path(path) for path in features] or feature_files(folder)
    detector = None if detector == "none" or paths else detector or ("owlvit" if photos else None)
    if detector and not photos:
        raise InputError(f"{folder} has no photos for the detector. Put them in images/, each named by its image id.")
    detector = str(Path(detector).resolve()) if detector and Path(detector).is_dir() else detector
    scratch = out.with_name(f".{out.name}.detected")
    beside = [*(folder / inner for inner in layout.folders), *(path.parent for path in paths)]
    inputs = [*photos.values(), *chain(*files.values()), *paths, *filter(None, [glove])]
    own = [about] if "own_dataset" in about else []
    request = digest([list(files), max_images, detector, [*map(str, inputs)], _state(inputs, beside), *own])

    def build(partial: Path) -> None:
        vocabulary, questions, images = Vocabulary(), {}, set[str]()
        # Every file is read before the slow steps, so that a bad one is named early.
        for name, shards in files.items():
            log.info("Reading %s.", ", ".join(path.name for path in shards))
            questions[name] = QuestionFiles(layout, shards, max_images)
            asked = questions[name].images
            graphs = layout.graphs(folder, name, vocabulary)
            write_records(partial / name / "graphs", (row for row in graphs if not max_images or row[0] in asked))
            images |= asked | set(Table(partial / name / "graphs").keys)
        if detector:
            with _detecting(detector, vocabulary, photos, scratch, workers, address, device) as source:
                signature = _write_regions(partial, source, images, folder)
        else:
            given = open_features(paths, vocabulary, photos) if paths else None
            signature = _write_regions(partial, given, images, paths[0] if paths else folder)
        categories = filter(None, {*map(asked_for, questions["train"].texts if "train" in files else ())})
        labels = [*vocabulary.words, *BOX_PREDICATES, *categories]
        for name, rows in questions.items():
            parses = progress(text.parse(rows.texts), f"Parsing {name}", len(rows.texts))
            write_questions(partial / name, rows, parses, vocabulary)
        for word in [*BOX_PREDICATES, *wordings.words_for(labels)]:
            vocabulary[word]
        table, origin = text.word_vectors(vocabulary.words, glove)
        Lexicon(vocabulary.words, table).save(partial)
        write_manifest(
            partial,
            files,
            {"vectors": origin, "regions": signature},
            **about,
            name=folder.name,
            made_up=(folder / gqa.MADE_UP).exists(),
            source=str(folder),
            detector=detector,
            max_images=max_images,
            request=request,
        )

    with exclusive(out, "preparing"), counting_repairs():
        # The same command again finds its work done, however late the first was stopped.
        if not ((out / "store.json").is_file() and Store(out).manifest.get("request") == request):
            vacate(out, "Give another --out, or delete it.")
        store = Store(build_once(out, build), layout)
        shutil.rmtree(scratch, ignore_errors=True)
    for name, counts in store.manifest["splits"].items():
        log.info("%s: %s", name, ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    log.info("Prepared %s, with regions for %s images.", out, f"{len(store.regions):,}")
    return store


@contextmanager
def _detecting(
    name: str,
    vocabulary: Vocabulary,
    photos: Mapping[str, Path],
    scratch: Path,
    workers: int,
    address: str | None,
    device: str,
) -> Iterator[Source]:
    from savqa.scene_graphs.detection import Detected, detect_with
    from savqa.scene_graphs.detectors.owlvit import Detector

    log.info("Finding regions with the detector %s. --detector none does without.", name)
    with ExitStack() as stack:
        on_ray, spread = workers > 1 or address, None
        detector = Detector(name, "cpu" if on_ray else device)  # Before any worker, so that it is fetched once.
        if on_ray:
            from ray_jobs.spread import spread_on_ray

            spread = functools.partial(
                stack.enter_context(spread_on_ray(workers, device, address)), functools.partial(detect_with, name)
            )
        yield Detected(detector, vocabulary, photos, scratch, spread)


def _write_regions(folder: Path, source: Source | None, images: set[str], origin: Path) -> str | None:
    """Returns their signature."""
    wanted = {bare_id(image): image for image in images}
    found = progress(source.read(wanted), "Regions", len(wanted)) if source else ()
    write_records(folder / "regions", ((wanted[image], regions) for image, regions in found))
    if not source:
        return None
    if source.width < 0:
        raise InputError(
            f"No image id in {origin} is a question's, such as {min(wanted)}. Give their features or photos."
        )
    write_json(folder / "detector.json", {kind: list(labels) for kind, labels in source.labels.items()})
    return source.signature


def _state(inputs: Sequence[Path], folders: Sequence[Path]) -> list[tuple[str, int, int]]:
    """The size and time of every file that could be read: the inputs, and data files in those and other folders."""
    inner = (file for path in inputs if path.is_dir() for file in path.rglob("[!.]*"))
    others = (file for folder in folders for file in folder.glob("[!.]*") if file.suffix in DATA_FILES)
    files = sorted({path for path in chain(inputs, inner, others) if path.is_file()})
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
