"""A run's answers on any compatible store, and their score."""

import json
import logging
from pathlib import Path
from typing import Any

from savqa.data.store import Store
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.models.parts import UserParts
from savqa.reports.evaluation import Answerer, overlap
from savqa.reports.outputs import check_output, output
from savqa.training.run import Run

log = logging.getLogger(__name__)


def open_store(store: Store | PathLike) -> Store:
    return store if isinstance(store, Store) else Store(store)


def predict(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str,
    out: PathLike | None = None,
    *,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, str]:
    """An answer for each question id of a split, written to `out` in the official submission format."""
    if out is not None:
        if Path(out).suffix.lower() not in (".json", ""):
            raise InputError(f"The answers are written as JSON, which {out} is no name for. End it with .json.")
        check_output(out, "predict")
    store = open_store(store)
    if out is not None:
        store.dataset.require("submission format")
    run = Run.completed(run)
    if message := overlap(run, store, store.split(split)):
        log.warning("%s", message)
    predictions = Answerer(run, store, split, graphs, device, parts).predictions
    if out is not None:
        layout = store.dataset
        with output(out, "predict") as partial:
            partial.write_text(json.dumps(layout.submission(predictions)) + "\n")
        wanted, count = layout.server_wants or (None, 0)
        if wanted and (split != wanted or len(predictions) < count or store.manifest["max_images"]):
            log.warning(
                "The evaluation server would refuse this file for lacking ids. It wants every question of the split "
                "%s, about %s.",
                wanted,
                f"{count:,}",
            )
    return predictions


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
