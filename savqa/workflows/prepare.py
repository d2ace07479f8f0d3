"""Official files to a store."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from savqa.data import gqa, text
from savqa.data.categories import asked_for
from savqa.data.features import FeatureFiles
from savqa.data.made_up import wordings
from savqa.data.store import Store, write_manifest, write_questions
from savqa.data.table import Table, write_records
from savqa.data.words import Lexicon, Vocabulary
from savqa.errors import InputError
from savqa.files import PathLike, build_once, vacate, write_json
from savqa.metrics import Question

log = logging.getLogger(__name__)
T = TypeVar("T")


def prepare(
    dataset: str,
    folder: PathLike,
    out: PathLike,
    *,
    splits: Sequence[str] | None = None,
    max_images: int | None = None,
    features: Sequence[PathLike] = (),
    vectors: PathLike | None = None,
) -> Store:
    """Builds a store at `out` from the balanced splits in `folder`, with whatever graphs and regions it holds.

    `max_images` keeps each split's first images. `features` replaces the feature files in `folder`, and `vectors`, a
    GloVe file, replaces spaCy's word vectors.
    """
    folder, out, glove = Path(folder).resolve(), Path(out).resolve(), Path(vectors) if vectors else None
    if dataset != "gqa":
        raise InputError(f"There is no reader for {dataset!r}. The data sets are: gqa.")
    if max_images is not None and max_images < 1:
        raise InputError(f"--max-images is {max_images}; it takes a whole number of at least 1.")
    if glove and not glove.is_file():
        raise InputError(f"There is no word vector file {glove}.")
    files = _question_files(folder, splits)
    feature_paths = [Path(path) for path in features] or gqa.feature_files(folder)
    vacate(out, "Give another --out, or delete it.")

    def build(partial: Path) -> None:
        vocabulary = Vocabulary()
        regions = FeatureFiles(feature_paths, vocabulary) if feature_paths else None
        # Every file is read before the slow parse, so that a bad one is named early.
        questions, images = {}, set()
        for name, path in files.items():
            questions[name] = _questions(path, max_images)
            asked = {q.image for q in questions[name]}
            graph_file = gqa.find(folder, f"{name}_sceneGraphs.json")
            graphs = gqa.read_graphs(graph_file, vocabulary) if graph_file else ()
            write_records(partial / name / "graphs", (row for row in graphs if not max_images or row[0] in asked))
            images |= asked | set(Table(partial / name / "graphs").keys)
        write_records(partial / "regions", _progress(regions.read(images), "Regions", len(images)) if regions else ())
        if regions and not regions.width:
            raise InputError(
                f"No image id in {feature_paths[0]} is one of the questions'. Give their own feature file."
            )
        if regions:
            write_json(partial / "detector.json", dict(zip(("names", "attributes"), regions.labels, strict=True)))
        labels = [*vocabulary.words, *filter(None, {asked_for(q.text) for q in questions.get("train", ())})]
        for name, rows in questions.items():
            parses = _progress(text.parse([q.text for q in rows]), f"Parsing {name}", len(rows))
            write_questions(partial / name, rows, parses, vocabulary)
        for word in wordings.words_for(labels):
            vocabulary[word]
        table, source = text.word_vectors(vocabulary.words, glove)
        Lexicon(vocabulary.words, table).save(partial)
        write_manifest(
            partial,
            files,
            {"vectors": source, "regions": regions.signature if regions else None},
            dataset=dataset,
            name=folder.name,
            made_up=(folder / gqa.MADE_UP).exists(),
            photos=str(folder / "images"),
        )

    store = Store(build_once(out, build))
    for name, counts in store.manifest["splits"].items():
        log.info("%s: %s", name, ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    log.info("Prepared %s, with regions for %s images.", out, f"{len(store.regions):,}")
    return store


def _question_files(folder: Path, splits: Sequence[str] | None) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    files = {}
    for name in splits or gqa.SPLITS:
        if name not in gqa.SPLITS:
            raise InputError(f"GQA has no split {name!r}. Its splits are {', '.join(gqa.SPLITS)}.")
        if path := gqa.find(folder, f"{name}_balanced_questions.json"):
            files[name] = path
        elif splits:
            raise InputError(
                f"{folder} has no {name}_balanced_questions.json. Add it, or leave {name} out of --splits."
            )
    if not files:
        raise InputError(
            f"{folder} has no train_balanced_questions.json or other split. Unpack questions1.2.zip there."
        )
    return files


def _questions(path: Path, max_images: int | None) -> list[Question]:
    questions = gqa.read_questions(path)
    for q in questions:
        if len(q.text) > text.MAX_CHARACTERS:
            raise InputError(
                f"{path}, question {q.id}, has {len(q.text):,} characters; the limit is {text.MAX_CHARACTERS:,}."
            )
    kept = set(islice(dict.fromkeys(q.image for q in questions), max_images))
    return [q for q in questions if q.image in kept]


def _progress(items: Iterable[T], label: str, total: int) -> Iterable[T]:
    console = Console(stderr=True, force_jupyter=False)
    return track(items, label, total, console=console, transient=True, disable=not console.is_terminal)
