"""Mirrors a run folder to MLflow, from a thread, so that a slow or dead server never stalls a training."""

import logging
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from filelock import FileLock

from savqa.config import spelt
from savqa.errors import InputError, Stopped
from savqa.files import digest, watching

log = logging.getLogger(__name__)
Measurements = Callable[[], Iterable[tuple[str, float, int]]]
DATABASE = "mlflow.db"
ARTIFACTS = ("config.json", "run.json", "scores.json", "best.json", "figures/*.png")
PATIENCE = 60  # seconds that a finished training waits for the server
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or the UI fetches a list of models
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the mirror tries again by itself
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}


def local_uri(runs: Path) -> str:
    """Runs in one folder share a database there."""
    return f"sqlite:///{quote(str(runs / DATABASE))}"


def ui_command(runs: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment that serve a folder's runs on loopback."""
    _check_database(runs)
    options = ["--backend-store-uri", local_uri(runs.resolve()), "--host", "127.0.0.1", "--port", str(port)]
    return [sys.executable, "-m", "mlflow", "ui", *options, "--workers", "1"], SETTINGS | dict(os.environ)


def find(runs: Path, where: str) -> list[Path]:
    """The folders of the MLflow runs that pass a filter. One that has moved with its database is found beside that."""
    mlflow = _mlflow()
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        _check_database(runs)
    try:
        client, experiment = _connect(runs)
        found = client.search_runs([experiment], where, max_results=50_000, order_by=["start_time ASC"])
    except mlflow.MlflowException as error:
        raise InputError(f"MLflow cannot search for {where!r}: {error.message}") from None
    paths = (Path(run.data.tags["savqa.path"]) for run in found if "savqa.path" in run.data.tags)
    return [path if path.exists() else runs / path.name for path in paths]


def _check_database(runs: Path) -> None:
    if not (runs / DATABASE).is_file():
        raise InputError(f"{runs} has no {DATABASE}. Name the folder that holds your runs.")


def _mlflow() -> Any:
    os.environ.update(SETTINGS | dict(os.environ))
    import mlflow

    return mlflow


def _connect(runs: Path) -> tuple[Any, str]:
    """A client, and the id of the experiment."""
    uri, name = (
        os.environ.get("MLFLOW_TRACKING_URI") or local_uri(runs),
        os.environ.get("MLFLOW_EXPERIMENT_NAME", "savqa"),
    )
    # Processes that meet a fresh database at once crash in its migrations.
    with FileLock(runs / f".{DATABASE}.lock"):
        if uri == local_uri(runs) and not (runs / DATABASE).exists():
            _create_database(runs)
        client = _mlflow().MlflowClient(uri)
        found = client.get_experiment_by_name(name)
        # Left to itself, a database puts artifacts under the working directory.
        artifacts = None if uri.startswith("http") else (runs / "mlflow-artifacts").as_uri()
        return client, found.experiment_id if found else client.create_experiment(name, artifacts)


def _create_database(runs: Path) -> None:
    """Apart, since one whose migrations were interrupted never opens again."""
    for stale in runs.glob(".new-mlflow-*"):
        shutil.rmtree(stale)
    with tempfile.TemporaryDirectory(prefix=".new-mlflow-", dir=runs) as folder:
        _mlflow().MlflowClient(local_uri(Path(folder))).search_experiments()
        Path(folder, DATABASE).rename(runs / DATABASE)


class Mirror:
    """Keeps the one MLflow run that is tagged with `key` up to date, for a `with` block or until it is closed."""

    def __init__(
        self,
        folder: Path,
        key: str,
        params: Mapping[str, Any],
        tags: Mapping[str, Any],
        measurements: Measurements,
        parent: "Mirror | None" = None,
        on: bool = True,
    ) -> None:
        self.folder, self.key, self.params, self.measurements, self.parent = folder, key, params, measurements, parent
        self.tags, self.on = {**tags, "savqa.path": folder}, on and bool(find_spec("mlflow"))
        self.home: Path = parent.home if parent else folder.parent
        self.state = digest([spelt(value) for value in self.tags.values()])  # marks a run that MLflow has whole
        self.status, self.whole, self.trouble = "RUNNING", False, "it did not answer"
        self.run_id: str | None = None
        self.sent: set[tuple[str, int]] = set()
        self.opening, self.thread = threading.Lock(), ExitStack()
        if on and not self.on and not parent:
            log.warning("MLflow is not installed, so this run is kept in its folder alone.")

    def __enter__(self) -> Self:
        if self.on:
            self.entities = _mlflow().entities
            self.thread.enter_context(watching(self._try_sync, seconds=10, patience=PATIENCE))
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: Any) -> None:
        self.close(
            "FINISHED" if not error else "KILLED" if isinstance(error, KeyboardInterrupt | Stopped) else "FAILED"
        )

    def close(self, status: str, **tags: Any) -> None:
        if self.on and self.status == "RUNNING":
            self.tags, self.status = self.tags | tags, status
            self.thread.close()
            if not self.whole:
                remedy = "The same command sends it, and trains nothing again."
                log.warning("MLflow lacks part of %s (%s). %s", self.folder.name, self.trouble, remedy)

    def _try_sync(self) -> None:
        try:
            self._sync()
        except Exception as error:  # whatever the server does, the training goes on
            self.trouble = " ".join(str(error).split())[:300]

    def _sync(self) -> None:
        status = self.status  # read first: a run is closed only with all that came before its end
        run_id, now = self._open(), int(time.time() * 1000)
        if self.whole:
            return
        named = ((re.sub(r"[^\w./ -]", "_", name), value, step) for name, value, step in self.measurements())
        new = [
            self.entities.Metric(name, value, now, step) for name, value, step in named if (name, step) not in self.sent
        ]
        self.client.log_batch(run_id, metrics=new)
        self.sent |= {(metric.key, metric.step) for metric in new}
        if status != "RUNNING":
            for path in (path for pattern in ARTIFACTS for path in self.folder.glob(pattern)):
                self.client.log_artifact(run_id, path, None if path.parent == self.folder else path.parent.name)
            self._tag(run_id, self.tags | {"savqa.state": self.state})
            self.client.set_terminated(run_id, status)
            self.whole = True

    def _open(self) -> str:
        with self.opening:
            if self.run_id:
                return self.run_id
            tags = {"savqa.id": self.key} | ({"mlflow.parentRunId": self.parent._open()} if self.parent else {})
            self.client, experiment = client, _ = _connect(self.home)
            name = f"{self.parent.folder.name}-{self.folder.name}" if self.parent else self.folder.name
            earlier = client.search_runs([experiment], f"tags.`savqa.id` = '{self.key}'")
            run = earlier[0] if earlier else client.create_run(experiment, tags=tags, run_name=name)
            run_id, self.whole = (
                run.info.run_id,
                (run.info.status, run.data.tags.get("savqa.state")) == ("FINISHED", self.state),
            )
            if not self.whole:
                client.update_run(run_id, "RUNNING")
                client.log_batch(run_id, params=[self.entities.Param(k, spelt(v)) for k, v in self.params.items()])
                self._tag(run_id, self.tags)
                self.sent = {(key, m.step) for key in run.data.metrics for m in client.get_metric_history(run_id, key)}
            self.run_id = run_id
            return run_id

    def _tag(self, run_id: str, tags: Mapping[str, Any]) -> None:
        self.client.log_batch(run_id, tags=[self.entities.RunTag(key, spelt(value)) for key, value in tags.items()])
