"""Mirrors a run folder to MLflow, from a thread, so that a slow or dead server never stalls a training."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from savqa.errors import InputError
from savqa.files import watching

log = logging.getLogger(__name__)
Measurements = Callable[[], Iterable[tuple[str, float, int]]]
DATABASE = "mlflow.db"
ARTIFACTS = ("config.json", "run.json", "scores.json", "figures/*.png")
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
    if not (runs / DATABASE).is_file():
        raise InputError(f"{runs} has no {DATABASE}. Name the folder that holds your runs.")
    options = ["--backend-store-uri", local_uri(runs.resolve()), "--host", "127.0.0.1", "--port", str(port)]
    return [sys.executable, "-m", "mlflow", "ui", *options, "--workers", "1"], SETTINGS | dict(os.environ)


@contextmanager
def mirrored(
    folder: Path, key: str, params: Mapping[str, Any], tags: Mapping[str, Any], measurements: Measurements
) -> Iterator[None]:
    """Keeps the one MLflow run that is tagged with `key` up to date while the block runs."""
    if not find_spec("mlflow"):
        log.warning("MLflow is not installed, so this run is kept in its folder alone.")
        yield
        return
    mirror = _Mirror(folder, key, params, tags, measurements)
    with watching(mirror.try_sync, seconds=10, patience=PATIENCE):
        try:
            yield
            mirror.status = "FINISHED"
        except BaseException as error:
            mirror.status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
            raise
    if not mirror.closed:
        log.warning(
            "MLflow lacks part of this run (%s). The same command sends it, and trains nothing again.", mirror.trouble
        )


class _Mirror:
    def __init__(
        self, folder: Path, key: str, params: Mapping[str, Any], tags: Mapping[str, Any], measurements: Measurements
    ) -> None:
        os.environ.update(SETTINGS | dict(os.environ))
        import mlflow

        self.mlflow, self.folder, self.key = mlflow, folder, key
        self.params, self.tags, self.measurements = params, tags, measurements
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or local_uri(folder.parent)
        self.status, self.closed, self.trouble = "RUNNING", False, "it did not answer"
        self.run_id: str | None = None
        self.sent: set[tuple[str, int]] = set()

    def try_sync(self) -> None:
        try:
            self.sync()
        except Exception as error:  # whatever the server does, the training goes on
            self.trouble = " ".join(str(error).split())[:300]

    def sync(self) -> None:
        status = self.status  # read first: a run is closed only with all that came before its end
        self.run_id = self.run_id or self._open()
        now = int(time.time() * 1000)
        named = ((re.sub(r"[^\w./ -]", "_", name), value, step) for name, value, step in self.measurements())
        new = [
            self.mlflow.entities.Metric(name, value, now, step)
            for name, value, step in named
            if (name, step) not in self.sent
        ]
        self.client.log_batch(self.run_id, metrics=new)
        self.sent |= {(metric.key, metric.step) for metric in new}
        if status != "RUNNING":
            for path in (path for pattern in ARTIFACTS for path in self.folder.glob(pattern)):
                self.client.log_artifact(self.run_id, path, None if path.parent == self.folder else path.parent.name)
            self.client.set_terminated(self.run_id, status)
            self.closed = True

    def _open(self) -> str:
        name, runs = os.environ.get("MLFLOW_EXPERIMENT_NAME", "savqa"), self.folder.parent
        # Processes that meet a fresh database at once crash in its migrations.
        with FileLock(runs / f".{DATABASE}.lock"):
            self.client = client = self.mlflow.MlflowClient(self.uri)
            found = client.get_experiment_by_name(name)
            # Left to itself, a database puts artifacts under the working directory.
            artifacts = None if self.uri.startswith("http") else (runs / "mlflow-artifacts").as_uri()
            experiment = found.experiment_id if found else client.create_experiment(name, artifacts)
        earlier = client.search_runs([experiment], f"tags.`savqa.id` = '{self.key}'")
        run = (
            earlier[0]
            if earlier
            else client.create_run(experiment, tags={"savqa.id": self.key}, run_name=self.folder.name)
        )
        run_id, entities = run.info.run_id, self.mlflow.entities
        client.update_run(run_id, "RUNNING")
        client.log_batch(
            run_id,
            params=[entities.Param(key, _text(value)) for key, value in self.params.items()],
            tags=[entities.RunTag(key, _text(value)) for key, value in self.tags.items()],
        )
        self.sent = {
            (key, metric.step) for key in run.data.metrics for metric in client.get_metric_history(run_id, key)
        }
        return run_id


def _text(value: Any) -> str:
    return ",".join(value) if isinstance(value, tuple) else str(value)
