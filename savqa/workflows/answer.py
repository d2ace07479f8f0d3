"""A table of questions, with an answer in each row."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import batched, chain
from pathlib import Path
from typing import Any

import pandas as pd

from savqa.checksums import checksum
from savqa.data.checks import counting_repairs
from savqa.data.datasets.gqa import given_graph
from savqa.data.datasets.sheets import SUFFIXES, Sheet, read_sheet, text_of, write_sheet
from savqa.data.datasets.table import PhotoFolder, graphs_of
from savqa.data.photos import open_photo
from savqa.exceptions import InputError, counted
from savqa.files import PathLike, digest, exclusive, read_rows, replacing
from savqa.models.parts import UserParts
from savqa.progress import progress
from savqa.reports.outputs import check_output, check_suffix, output
from savqa.scene_graphs.detectors.detector import Detector
from savqa.training.run import Run
from savqa.workflows.ask import Asker, check_questions

log = logging.getLogger(__name__)
Known = dict[str, list[Any]]  # by a hash of the run, the image and the question: the answer and its confidence
AT_ONCE = 512  # questions between two saves


def answer(
    table: Sheet,
    out: PathLike | None = None,
    *,
    photos: PathLike | None = None,
    graphs: PathLike | None = None,
    run: Run | PathLike | None = None,
    detector: str | Detector | None = None,
    vectors: PathLike | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> pd.DataFrame:
    """The table's rows in their order, with `prediction` and `confidence`, and `error` if any row has one.

    With `out` they are written there too, and the same call goes on after an interruption.
    """
    if photos and graphs:
        raise InputError("A run answers from photos or from scene graphs. Give --photos or --graphs, not both.")
    if out is not None:
        check_suffix(out, SUFFIXES)
        check_output(out, "answer")
    frame, run = read_sheet(table), Run.completed(run or ("builtin:graphs" if graphs else "builtin:photos"))
    images, questions = (frame[name].map(text_of).tolist() for name in ("image", "question"))
    asked, errors = _by_image(images, questions, photos, graphs, table)
    asker, keys = Asker(run, detector=detector, vectors=vectors, device=device, parts=parts), dict[int, str]()

    def unanswered(known: Known) -> Iterator[list[tuple[str, Any, str]]]:
        """For each image: the key, the image and the text of each question that is still to do."""
        for image, rows in progress(asked, "Images", len(asked)):
            try:
                shown = given_graph(image, image=images[rows[0]]) if graphs else _readable(image)
            except InputError as error:
                errors.update(dict.fromkeys(rows, str(error)))
                continue
            mark = digest([run.manifest["id"], len(run.manifest["provenance"]), image if graphs else checksum(image)])
            keys.update({row: digest([mark, questions[row]]) for row in rows})
            texts = {keys[row]: questions[row] for row in rows}
            yield [(key, shown, text) for key, text in texts.items() if key not in known]

    with _journal(out) as (known, note), counting_repairs():
        # Graphs are answered many at a time. A photo takes long enough to be saved by itself.
        groups = [chain.from_iterable(unanswered(known))] if graphs else unanswered(known)
        for part in (part for group in groups for part in batched(group, AT_ONCE, strict=False)):
            found = asker.each([(shown, text) for _, shown, text in part], top=1, notes=False)
            note({key: [x[0][0], round(x[0][1], 4)] for (key, *_), x in zip(part, found, strict=True)})
        frame = _with_answers(frame, [known.get(keys.get(row, "")) for row in range(len(frame))], errors)
        frame.index = table.index[frame.index - 1] if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(frame))
        if out is not None:
            with output(out, "answer") as partial:
                write_sheet(frame, partial, Path(out).suffix.lower())
    return frame


def _by_image(
    images: list[str], questions: list[str], photos: PathLike | None, graphs: PathLike | None, table: Sheet
) -> tuple[list[tuple[Any, list[int]]], dict[int, str]]:
    """Each photo's path or graph's entry with its rows, and why each of the other rows cannot be answered."""
    folder, entries = PhotoFolder(photos, table), graphs_of({*images} - {""}, Path(graphs)) if graphs else {}
    rows, errors, find = defaultdict[Any, list[int]](list), {}, cache(folder.find)
    for row, (image, question) in enumerate(zip(images, questions, strict=True)):
        try:
            check_questions(question)
            if not image or (graphs and image not in entries):
                raise InputError(f"There is no scene graph of {image} in {graphs}." if image else "It names no image.")
            if not (found := image if graphs else find(image)):
                raise InputError(f"There is no photo {image} in {folder.folder}.")
            rows[found].append(row)
        except InputError as error:
            errors[row] = str(error)
    if not rows:
        remedy = "" if photos or graphs else " Give --photos the folder of the photos."
        raise InputError(f"No row can be answered. The first: {errors[0]}{remedy}")
    return [(entries.get(key, key), own) for key, own in rows.items()], errors


def _readable(photo: Path) -> Path:
    open_photo(photo, large_enough=1)
    return photo


def _with_answers(frame: pd.DataFrame, found: list[Any], errors: dict[int, str]) -> pd.DataFrame:
    if errors:
        first = min(errors)
        message = "%s of the %s rows have no answer, and say why under `error`. The first is row %s: %s"
        log.warning(message, f"{len(errors):,}", f"{len(frame):,}", f"{frame.index[first]:,}", errors[first])
    added: dict[str, Any] = {
        "prediction": [row[0] if row else "" for row in found],
        "confidence": [row[1] if row else float("nan") for row in found],
    }
    added |= {"error": [errors.get(row, "") for row in range(len(frame))]} if errors else {}
    for name in added:  # A column of the table's own is kept, under another name.
        while name in frame:
            frame = frame.rename(columns={x: f"earlier {x}" for x in frame if x.endswith(name)})
    return frame.assign(**added)


@contextmanager
def _journal(out: PathLike | None) -> Iterator[tuple[Known, Callable[[Known], None]]]:
    """The answers so far, and a function that adds to them. They lie beside `out` until that is written."""
    known: Known = {}
    if out is None:
        yield known, known.update
        return
    path = Path(out).with_name(f".{Path(out).name}.answers")
    with exclusive(Path(out), "writing"):
        for row in read_rows(path):
            known |= row
        if known:
            log.info("Going on after %s.", counted(len(known), "answer"))
        with replacing(path) as partial:  # without any line that was cut short
            partial.write_text(json.dumps(known) + "\n")
        with path.open("a") as file:

            def note(found: Known) -> None:
                known.update(found)
                print(json.dumps(found), file=file, flush=True)

            try:
                yield known, note
            finally:
                if not known:
                    path.unlink()
        path.unlink(missing_ok=True)
