"""A run's answers on any compatible store, and their score."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from savqa.data.store import Store
from savqa.files import PathLike
from savqa.models.parts import UserParts
from savqa.reports.evaluation import Answerer, overlap
from savqa.reports.outputs import check_output, check_suffix, output
from savqa.training.run import Run

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)
TABLES = (".csv", ".tsv", ".parquet", ".xlsx")


def open_store(store: Store | PathLike) -> Store:
    return store if isinstance(store, Store) else Store(store)


def predict(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str | None = None,
    out: PathLike | None = None,
    *,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, str]:
    """An answer for each question id of a split.

    `out` is a JSON file in the official submission format, or a table of what `predictions` gives.
    """
    store, suffix = open_store(store), Path(out or "").suffix.lower()
    if out is not None:
        check_output(out, "predict")
        if check_suffix(out, (".json", "", *TABLES)) not in TABLES:
            store.dataset.require("submission format")
    answerer = _answerer(run, store, split, graphs, device, parts)
    if out is not None:
        with output(out, "predict") as partial:
            if suffix in TABLES:
                _write_table(answerer, partial, suffix)
            else:
                partial.write_text(json.dumps(store.dataset.submission(answerer.predictions)) + "\n")
                _warn_of_server(store, answerer.split.name)
    return answerer.predictions


def predictions(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str | None = None,
    *,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> "DataFrame":
    """One row a question: id, image, text, truth, prediction, confidence, next_answers, type, credit, complete."""
    from savqa.reports.rows import rows  # pandas takes a while to import

    return rows(_answerer(run, open_store(store), split, graphs, device, parts))


def _answerer(
    run: Run | PathLike, store: Store, split: str | None, graphs: str | None, device: str, parts: UserParts
) -> Answerer:
    answerer = Answerer(Run.completed(run), store, split, graphs, device, parts)
    if message := overlap(answerer.run, store, answerer.split):
        log.warning("%s", message)
    return answerer


def _write_table(answerer: Answerer, path: Path, suffix: str) -> None:
    from savqa.data.datasets.sheets import write_sheet
    from savqa.reports.rows import rows

    write_sheet(rows(answerer), path, suffix)


def _warn_of_server(store: Store, split: str) -> None:
    wanted, count = (store.dataset.server_wants if store.collection else None) or (None, 0)
    if wanted and (split != wanted or len(store.split(split)) < count or store.manifest["max_images"]):
        message = "The evaluation server would refuse this file for lacking ids. It wants every question of the split"
        log.warning("%s %s, about %s.", message, wanted, f"{count:,}")


def evaluate(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str | None = None,
    *,
    choices: PathLike | None = None,
    noise: str | None = None,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, Any]:
    """The official scores, with what they were measured on. `noise` is image, question or both."""
    return Answerer(Run.completed(run), open_store(store), split, graphs, device, parts, noise).scores(choices)
