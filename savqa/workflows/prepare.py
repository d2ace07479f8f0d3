"""Official files to a store."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from savqa.data import gqa, text
from savqa.data.categories import asked_for
from savqa.data.datasets import Dataset, find_dataset
from savqa.data.made_up import wordings
from savqa.data.photos import bare_id, find_photos
from savqa.data.regions.files import feature_files, open_features
from savqa.data.regions.source import Source
from savqa.data.scene import BOX_PREDICATES
from savqa.data.store import Store, write_manifest, write_questions
from savqa.data.table import Table, write_records
from savqa.data.words import Lexicon, Vocabulary
from savqa.errors import InputError, check_count
from savqa.files import PathLike, build_once, vacate, write_json
from savqa.metrics import Question
from savqa.progress import progress

log = logging.getLogger(__name__)


def prepare(
    dataset: str,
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
    files, photos = _question_files(layout, folder, splits), find_photos(folder)
    paths = [] if detector else [Path(path) for path in features] or feature_files(folder)
    detector = None if detector == "none" or paths else detector or ("owlvit" if photos else None)
    if detector and not photos:
        raise InputError(f"{folder} has no photos for the detector. Put them in images/, each named by its image id.")
    detector = str(Path(detector).resolve()) if detector and Path(detector).is_dir() else detector
    scratch = out.with_name(f".{out.name}.detected")
    vacate(out, "Give another --out, or delete it.")

    def build(partial: Path) -> None:
        vocabulary, questions, images = Vocabulary(), {}, set[str]()
        # Every file is read before the slow steps, so that a bad one is named early.
        for name, path in files.items():
            questions[name] = _questions(layout, path, max_images)
            asked = {q.image for q in questions[name]}
            graph_file = gqa.find(folder, f"{name}_sceneGraphs.json")
            read = gqa.read_graphs(graph_file, vocabulary) if graph_file else ()
            graphs = ((layout.prefix + image, graph) for image, graph in read)
            write_records(partial / name / "graphs", (row for row in graphs if not max_images or row[0] in asked))
            images |= asked | set(Table(partial / name / "graphs").keys)
        if detector:
            with _detecting(detector, vocabulary, photos, scratch, workers, address, device) as source:
                signature = _write_regions(partial, source, images, folder)
        else:
            given = open_features(paths, vocabulary, photos) if paths else None
            signature = _write_regions(partial, given, images, paths[0] if paths else folder)
        categories = filter(None, {asked_for(q.text) for q in questions.get("train", ())})
        labels = [*vocabulary.words, *BOX_PREDICATES, *categories]
        for name, rows in questions.items():
            parses = progress(text.parse([q.text for q in rows]), f"Parsing {name}", len(rows))
            write_questions(partial / name, rows, parses, vocabulary)
        for word in [*BOX_PREDICATES, *wordings.words_for(labels)]:
            vocabulary[word]
        table, origin = text.word_vectors(vocabulary.words, glove)
        Lexicon(vocabulary.words, table).save(partial)
        write_manifest(
            partial,
            files,
            {"vectors": origin, "regions": signature},
            dataset=dataset,
            name=folder.name,
            made_up=(folder / gqa.MADE_UP).exists(),
            source=str(folder),
            detector=detector,
            max_images=max_images,
        )

    store = Store(build_once(out, build))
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
    from savqa.data.regions.detecting import Detected
    from savqa.data.regions.detector import Detector

    log.info("Finding regions with the detector %s. --detector none does without.", name)
    with ExitStack() as stack:
        on_ray, spread = workers > 1 or address, None
        detector = Detector(name, "cpu" if on_ray else device)  # Before any worker, so that it is fetched once.
        if on_ray:
            from ray_jobs.detect import detect_on_ray

            spread = stack.enter_context(detect_on_ray(name, workers, device, address))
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


def _question_files(layout: Dataset, folder: Path, splits: Sequence[str] | None) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    files, names = {}, layout.question_files
    for name in splits or [name for name in names if name != "submission"]:
        if name not in names:
            raise InputError(f"There is no split {name!r}. The splits are {', '.join(names)}.")
        if path := gqa.find(folder, names[name]):
            files[name] = path
        elif splits:
            raise InputError(f"{folder} has no {names[name]}. Add it, or leave {name} out of --splits.")
    if not files:
        raise InputError(
            f"{folder} has no {names['train']} or other split. `savqa download` fetches the official ones."
        )
    return files


def _questions(layout: Dataset, path: Path, max_images: int | None) -> list[Question]:
    questions = layout.read_questions(path)
    for q in questions:
        if len(q.text) > text.MAX_CHARACTERS:
            raise InputError(
                f"{path}, question {q.id}, has {len(q.text):,} characters; the limit is {text.MAX_CHARACTERS:,}."
            )
    kept = set(islice(dict.fromkeys(q.image for q in questions), max_images))
    return [q for q in questions if q.image in kept]
