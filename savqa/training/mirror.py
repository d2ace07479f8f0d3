"""What MLflow is told of runs and searches, and when. Their folders are the truth, and MLflow holds a copy."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from savqa.exceptions import InputError, Stopped
from savqa.files import exclusive, read_json, read_rows, watching
from savqa.training import tracking
from savqa.training.checkpoint import METRICS
from savqa.training.run import Run
from savqa.training.search import Search, Trial
from savqa.training.space import RUNGS
from savqa.training.tracking import Point, Record, Tracker

log = logging.getLogger(__name__)
STAGES = ("generator", "sns", "photo")
EVERY = 10  # seconds
PATIENCE = 60  # seconds that a finished training waits for the server


@contextmanager
def mirror(subject: Run | Search, on: bool = True) -> Iterator[None]:
    """Keeps MLflow up to date for a block."""
    status = "RUNNING"
    with _sending([subject.path] if on else [], lambda _: _record(subject, status)):
        try:
            yield
            status = "FINISHED"
        except BaseException as error:
            status = "KILLED" if isinstance(error, KeyboardInterrupt | Stopped) else "FAILED"
            raise


@contextmanager
def mirror_all(folders: Sequence[Path]) -> Iterator[Callable[[Path], None]]:
    """The same for runs that other processes train. It yields a function to call with each when its training ends."""
    ended, otherwise = set[Path](), "RUNNING"

    def record(folder: Path) -> Record:
        status, run = "FAILED" if folder in ended else otherwise, Run(folder)
        return _record(run, "FINISHED" if run.finished else status)

    with _sending(folders, record):
        try:
            yield ended.add
        finally:
            otherwise = "KILLED"


@contextmanager
def _sending(folders: Sequence[Path], record: Callable[[Path], Record]) -> Iterator[None]:
    """Sends each folder's record until it has ended. From a thread, so that a slow server never stalls a training."""
    if not (folders and find_spec("mlflow")):
        if folders:
            log.warning("MLflow is not installed, so this run is kept in its folder alone.")
        yield
        return
    tracking.load_mlflow()
    tracker = cache(partial(Tracker, folders[0].parent, os.environ.get("MLFLOW_TRACKING_URI")))
    waiting, trouble = list(folders), "it did not answer"

    def send() -> None:
        nonlocal trouble
        for folder in [*filter(tracking.key_of, waiting)]:
            try:
                found = record(folder)
                tracker().send(found)
                if found.status != "RUNNING":
                    waiting.remove(folder)
            except Exception as error:  # The server may be down, or a run caught between two of its files.
                trouble = " ".join(str(error).split())[:300]

    try:
        with watching(send, seconds=EVERY, patience=PATIENCE + len(folders)):
            yield
    finally:
        if lacking := ", ".join(folder.name for folder in filter(tracking.key_of, waiting)):
            log.warning("MLflow lacks part of %s (%s). The same command sends what is missing.", lacking, trouble)


def find(runs: Path, where: str) -> list[Path]:
    """The folders of the MLflow runs that pass a filter."""
    tracker = _caught_up(runs, os.environ.get("MLFLOW_TRACKING_URI"))
    here = {tracking.key_of(folder) for folder in runs.glob("*/")}
    folders = dict.fromkeys(filter(None, map(tracker.folder, tracker.search(where))))
    # A server also knows the originals of the runs that were copied here.
    return [folder for folder in folders if folder.parent == runs or tracking.key_of(folder) not in here]


def ui_command(runs: Path, port: int) -> tuple[list[str], dict[str, str], str]:
    """The command and environment that serve a folder's runs on loopback, and the address that has the best first."""
    tracker = _caught_up(runs.resolve(), None)
    names = sorted({name for found in tracker.search() for name in found.data.metrics if name.startswith("accuracy/")})
    address = f"http://127.0.0.1:{port}/{tracker.view(names, ['store.name', 'model.streams', 'seed'])}"
    options = ["--backend-store-uri", tracking.local_uri(runs.resolve()), "--host", "127.0.0.1", "--port", str(port)]
    command = [sys.executable, "-m", "mlflow", "ui", *options, "--workers", "1"]
    return command, tracking.SETTINGS | dict(os.environ), address


def _caught_up(runs: Path, uri: str | None) -> Tracker:
    """Tells MLflow what happened behind its back: runs were copied, moved or killed, or trained on another machine."""
    keys = {folder: key for folder in sorted(runs.glob("[!.]*/")) if (key := tracking.key_of(folder))}
    has_database = bool(uri) or (runs / tracking.DATABASE).is_file()
    if not (keys or has_database):
        raise InputError(f"{runs} has no {tracking.DATABASE} and no runs. Name the folder that holds your runs.")
    tracker, shared = Tracker(runs, uri), not uri and tracking.on_network(runs)
    known = {found.data.tags.get("savqa.id") for found in tracker.search()}
    for folder, key in keys.items():
        if key in known or shared or not has_database:  # Any other was not to be tracked.
            with suppress(InputError):  # A damaged run says so when it is opened by name.
                subject = Run(folder) if (folder / "run.json").exists() else Search(folder)
                status = "FINISHED" if subject.finished else "RUNNING" if _is_busy(folder) else "KILLED"
                if status != "RUNNING" or shared:  # Otherwise its own command is sending it.
                    tracker.send(_record(subject, status))
    return tracker


def _is_busy(folder: Path) -> bool:
    with suppress(InputError), exclusive(folder, "using"):
        return False
    return True


def _record(subject: Run | Search, status: str) -> Record:
    return _run_record(subject, status) if isinstance(subject, Run) else _search_record(subject, status)


def _run_record(run: Run, status: str) -> Record:
    params, manifest = run.config.flat(), run.manifest
    # MLflow's parameters cannot change, and a resumed run's epochs can.
    tags = {"train.epochs": params.pop("train.epochs"), "attempts": len(manifest["provenance"]), "model": run.model}
    tags["scored"] = bool(run.scores)
    tags |= manifest["provenance"][-1] if manifest["provenance"] else {}
    params |= {f"store.{key}": value for key, value in manifest["store"].items()}
    params |= {
        f"{kind}.{key}": value for kind in ("init", "generator") for key, value in (manifest[kind] or {}).items()
    }
    params |= {f"parts.{name}": f"{part['name']} {part['source']}" for name, part in manifest["parts"].items()}
    tags["mlflow.note.content"], rows = _description(run), run.curves()
    started, ended = _started(run), manifest.get("sealed") if run.finished else None
    if rows and started and not ended:
        ended = rows[-1].get("time", started + rows[-1]["seconds"])
    points, data = measurements(run), manifest["store"]
    return Record(run.path.name, run.path, manifest["id"], params, tags, status, points, (), started, ended, data)


def _description(run: Run) -> str:
    """MLflow shows it as Markdown, so it has none of the user's own text."""
    config, scores = run.config, run.scores
    text = f"Streams: {', '.join(config.model.streams)}. Graphs: {config.graphs_label}. Seed {config.seed}."
    text += f" Trained on {run.manifest['questions']:,} {'toy ' * run.manifest['store']['made_up']}questions."
    return text + (f" Accuracy {scores['accuracy']:.2f} on {scores['questions']:,} others." if scores else "")


def _search_record(search: Search, status: str) -> Record:
    """One MLflow run, with a child for each trial."""
    about, trials, best = search.manifest, search.trials, []
    params = {f"space.{key}": values for key, values in about["space"].items()} | {"target": about["target"]}
    tags = {"trials": len(trials), "rungs": sum(len(trial.scores) for trial in trials)}
    with suppress(InputError):
        best.append(("score", search.winner.scores[-1], tags["rungs"], None))
    children = [_trial_record(search, trial, status == "RUNNING") for trial in trials]
    return Record(search.path.name, search.path, about["id"], params, tags, status, best, children)


def _trial_record(search: Search, trial: Trial, searching: bool) -> Record:
    folder, key = search.folder(trial.number), f"{search.manifest['id']}-{trial.number}"

    rows = read_rows(folder / METRICS)
    started, ended = (rows[n].get("time") if rows else None for n in (0, -1))

    def points() -> Iterator[Point]:
        yield from curve_points(rows, started)
        yield from (("score", score, rung, ended) for rung, score in zip(RUNGS, trial.scores, strict=False))

    statuses = {"failed": "FAILED", "unfinished": "RUNNING" if searching else "KILLED"}
    params, status = search.config.flat() | trial.values, statuses.get(trial.outcome, "FINISHED")
    name, tags = f"{search.path.name}-{folder.name}", {"outcome": trial.outcome}
    return Record(name, folder, key, params, tags, status, points(), (), started, ended)


def measurements(run: Run) -> Iterator[Point]:
    """Every number so far. Only the two that runs are compared by have "accuracy" in their names."""
    started, ended, rows = _started(run), run.manifest.get("sealed"), run.curves()
    step = int(rows[-1]["step"]) if rows else 0
    yield from curve_points(rows, started, last=run.config.checkpoint == "last")
    if "held_out_accuracy" in run.manifest and run.finished:  # of both streams, where the curve is the graph's
        yield "accuracy/held_out", run.manifest["held_out_accuracy"], step + 1, ended
    if scores := run.scores:
        # MLflow lines runs up by a metric's name, so the name says what the score was measured on.
        exam = _exam(scores)
        yield f"accuracy/{exam}", scores["accuracy"], step, ended
        left_out = ("accuracy", "counts", "by_words", "by_question_type")
        yield from _numbers(f"scores/{exam}", {k: v for k, v in scores.items() if k not in left_out}, step, ended)
    for stage in STAGES:
        if rows := run.curves(stage):
            yield from curve_points(rows, started, f"stages/{stage}/")
            if (kept := run.path / stage / "scores.json").exists():
                yield from _numbers(
                    f"stages/{stage}/kept", read_json(kept), int(rows[-1]["step"]), rows[-1].get("time")
                )


def curve_points(
    rows: Iterable[Mapping[str, float]], started: float | None, prefix: str = "", last: bool = False
) -> Iterator[Point]:
    """Also the held-out accuracy of the weights that are kept: the best so far, or the `last`."""
    kept = 0.0
    for row in rows:
        step, at = int(row["step"]), row.get("time") or (started and started + row["seconds"])
        if "held_out/accuracy" in row and not prefix:  # first, as MLflow's compare view opens on a run's first metric
            kept = row["held_out/accuracy"] if last else max(kept, row["held_out/accuracy"])
            yield "accuracy/held_out", round(kept, 2), step, at
        yield from ((prefix + _minor(name), x, step, at) for name, x in row.items() if name not in ("step", "time"))


def _numbers(prefix: str, tree: dict[str, Any], step: int, at: float | None) -> Iterator[Point]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _numbers(f"{prefix}/{name}", value, step, at)
        elif type(value) in (int, float):
            yield f"{prefix}/{_minor(name)}", value, step, at


def _minor(name: str) -> str:
    return name.replace("accuracy", "percent_right")


def _exam(scores: Mapping[str, Any]) -> str:
    return re.sub(r"[^\w./ -]", "_", f"{scores['data']}/{scores['split']}/{re.sub('[,% ]+', '-', scores['graphs'])}")


def _started(run: Run) -> float | None:
    attempts = run.manifest["provenance"]
    return datetime.fromisoformat(attempts[0]["started"]).timestamp() if attempts else None
