"""MLflow: where the database of a folder of runs lies, and how a record gets into it."""

import getpass
import json
import os
import re
import shutil
import socket
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import psutil

from savqa.config import spelt
from savqa.exceptions import InputError
from savqa.files import cache_folder, digest, locked, read_manifest

DATABASE, ARTIFACTS = "mlflow.db", "mlflow-artifacts"
FILES = ("config.json", "run.json", "scores.json", "best.json", "figures/*.png")
NETWORKS = r"nfs\d*|cifs|smb.*|afs|afpfs|lustre|gpfs|beegfs|panfs|wekafs|ceph.*|glusterfs|sshfs|s3fs|gcsfuse|rclone"
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or the UI fetches a list of models
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the mirror tries again by itself
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # A connection that is kept would follow a database that is moved.
}
Point = tuple[str, float, int, float | None]  # a measurement's name, value, step and time
ABOUT = "Choose a run by accuracy/held_out, and report its accuracy/DATA/SPLIT/GRAPHS. Seeds share the tag model."
# Without this, MLflow opens on traces of language models, of which there are none.
EXPERIMENT = {"mlflow.experimentKind": "custom_model_development", "mlflow.note.content": ABOUT}


@dataclass
class Record:
    """What MLflow is told of one folder."""

    name: str
    folder: Path
    key: str  # A copy of the folder has the same one.
    params: Mapping[str, Any]
    tags: Mapping[str, Any]
    status: str
    measurements: Iterable[Point]
    children: Iterable["Record"] = ()
    started: float | None = None  # in seconds since 1970; None for now
    ended: float | None = None
    data: Mapping[str, Any] | None = None  # its store's name and fingerprint


def on_network(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    mounts.sort(key=lambda mount: len(mount.mountpoint))
    return bool(mounts and re.fullmatch(NETWORKS, mounts[-1].fstype.removeprefix("fuse.")))


def home(runs: Path) -> Path:
    """Where the runs' database lies. SQLite is unsafe on a network's storage, so there each machine has its own."""
    if not on_network(runs):
        return runs
    name = f"mlflow-{digest([socket.gethostname(), getpass.getuser(), str(runs)])}"
    return Path(tempfile.gettempdir(), f"savqa-{name}") if on_network(cache_folder()) else cache_folder() / name


def local_uri(runs: Path) -> str:
    return _uri(home(runs))


def key_of(folder: Path) -> str | None:
    """The id of the run or the search that lies in a folder now, in whatever format."""
    for kind in ("run", "search"):
        with suppress(InputError, OSError):
            return read_manifest(folder / f"{kind}.json", kind, sys.maxsize).get("id")
    return None


def load_mlflow() -> Any:
    os.environ.update(SETTINGS | dict(os.environ))
    import mlflow

    return mlflow


class Tracker:
    """One experiment: at `uri`, or else in the database of the folder `runs`."""

    def __init__(self, runs: Path, uri: str | None) -> None:
        self.mlflow, self.runs, self.named = load_mlflow(), runs, bool(uri)
        self.sent: dict[str, set[tuple[str, int]]] = {}  # the measurements that each MLflow run has
        folder = home(runs)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Left to itself, a database puts artifacts under the working directory.
        uri, artifacts = uri or _uri(folder), runs / ARTIFACTS if uri else folder / ARTIFACTS
        if uri.startswith("sqlite:///"):
            artifacts = Path(unquote(uri.removeprefix("sqlite:///"))).resolve().with_name(ARTIFACTS)
        # Processes that meet a fresh database at once crash in its migrations.
        with locked(folder / f".{DATABASE}.lock"):
            if uri == _uri(folder):
                _prepare_database(folder, runs)
            self.client, name = self.mlflow.MlflowClient(uri), os.environ.get("MLFLOW_EXPERIMENT_NAME", "savqa")
            if not self.client.get_experiment_by_name(name):
                self.client.create_experiment(name, None if uri.startswith("http") else artifacts.as_uri())
            found = self.client.get_experiment_by_name(name)
            self.experiment = found.experiment_id
            for key in EXPERIMENT.keys() - found.tags.keys() if name == "savqa" else ():
                self.client.set_experiment_tag(self.experiment, key, EXPERIMENT[key])

    def search(self, where: str = "") -> list[Any]:
        """The MLflow runs that pass a filter, oldest first."""
        try:
            return self.client.search_runs([self.experiment], where, max_results=50_000, order_by=["start_time ASC"])
        except self.mlflow.MlflowException as error:
            raise InputError(f"MLflow cannot search for {where!r}: {error.message}") from None

    def view(self, metrics: list[str], params: list[str]) -> str:
        """The UI's route to the runs with these columns, the best on held-out images first."""
        columns = [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)]
        state = {"selectedColumns": columns, "orderByKey": "metrics.`accuracy/held_out`"}
        self.client.set_experiment_tag(self.experiment, "mlflow.sharedViewState.best", json.dumps(state))
        return f"#/experiments/{self.experiment}/runs?workflowType=machine_learning&viewStateShareKey=best"

    def folder(self, found: Any) -> Path | None:
        """Where an MLflow run's folder is, unless it has gone. A folder's own database moves with its runs."""
        tags = found.data.tags
        if "savqa.path" not in tags:
            return None
        path = Path(tags["savqa.path"]) if self.named else self.runs / Path(tags["savqa.path"]).name
        return path if key_of(path) == tags.get("savqa.id", "") else None

    def send(self, record: Record, parent: str | None = None) -> None:
        """Sends what MLflow lacks."""
        found, entities = self._find_or_create(record, parent), self.mlflow.entities
        run_id, had = found.info.run_id, found.data
        for child in record.children:
            self.send(child, run_id)
        # A folder cannot tell a failure from a kill.
        status = "FAILED" if (found.info.status, record.status) == ("FAILED", "KILLED") else record.status
        tags = {key: spelt(value) for key, value in {**record.tags, "savqa.path": record.folder}.items()}
        state = digest([tags, found.info.artifact_uri])  # marks an MLflow run that is whole
        if status != "RUNNING" and (found.info.status, had.tags.get("savqa.state")) == (status, state):
            return
        self.client.update_run(run_id, "RUNNING", record.name)
        params = [entities.Param(key, spelt(value)) for key, value in record.params.items() if key not in had.params]
        self.client.log_batch(run_id, params=params, tags=[entities.RunTag(*tag) for tag in tags.items()])
        if record.data and not (found.inputs and found.inputs.dataset_inputs):
            data = entities.Dataset(record.data["name"], record.data["fingerprint"], "code", "{}")
            self.client.log_inputs(
                run_id, [entities.DatasetInput(data, [entities.InputTag("mlflow.data.context", "train")])]
            )
        self._send_measurements(record, found)
        if status != "RUNNING":
            # MLflow remembers where a run's files go by its id, which is the same in a copy of the database.
            self.mlflow.tracking._tracking_service.utils._artifact_repos_cache.pop(run_id, None)
            for path in (path for pattern in FILES for path in record.folder.glob(pattern)):
                self.client.log_artifact(run_id, path, None if path.parent == record.folder else path.parent.name)
            self.client.set_tag(run_id, "savqa.state", state)
            self.client.set_terminated(run_id, status, _milliseconds(record.ended))

    def _find_or_create(self, record: Record, parent: str | None) -> Any:
        """The folder's own MLflow run, or that of the folder it was before it moved. A copy gets a new one."""
        tags = {"savqa.id": record.key} | ({"mlflow.parentRunId": parent} if parent else {})
        candidates = self.search(" and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items()))
        own = [found for found in candidates if parent or self.folder(found) == record.folder]
        if earlier := own or [found for found in candidates if not self.folder(found)]:
            return earlier[0]
        tags |= {"savqa.path": str(record.folder)}
        return self.client.create_run(self.experiment, _milliseconds(record.started), tags, record.name)

    def _send_measurements(self, record: Record, found: Any) -> None:
        run_id, metric = found.info.run_id, self.mlflow.entities.Metric
        if run_id not in self.sent:
            history = (point for key in found.data.metrics for point in self.client.get_metric_history(run_id, key))
            self.sent[run_id] = {(point.key, point.step) for point in history}
        named = {(re.sub(r"[^\w./ -]", "_", name), step): (value, at) for name, value, step, at in record.measurements}
        new = {key: point for key, point in named.items() if key not in self.sent[run_id]}
        points = [metric(name, value, _milliseconds(at), step) for (name, step), (value, at) in new.items()]
        self.client.log_batch(run_id, points)
        self.sent[run_id].update(new)


def _milliseconds(seconds: float | None) -> int:
    return int(1000 * (seconds or time.time()))


def _uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / DATABASE))}"


def _prepare_database(folder: Path, runs: Path) -> None:
    """Makes it if there is none, and points it at the artifacts beside it: MLflow stores their absolute paths."""
    if not (folder / DATABASE).exists():
        for stale in folder.glob(".new-mlflow-*"):
            shutil.rmtree(stale)
        # Apart, since a database whose migrations were interrupted never opens again.
        with tempfile.TemporaryDirectory(prefix=".new-mlflow-", dir=folder) as apart:
            if (runs / DATABASE).exists():  # on a network's storage, where it is left as it is
                shutil.copyfile(runs / DATABASE, Path(apart, DATABASE))
            load_mlflow().MlflowClient(_uri(Path(apart))).search_experiments()
            Path(apart, DATABASE).rename(folder / DATABASE)
    here = (folder / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(folder / DATABASE, timeout=60)) as database, database:
        for (old,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
            if old != here and old.endswith(f"/{ARTIFACTS}"):
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, here))
