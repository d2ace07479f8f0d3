"""A search over config keys, judged on held-out training images."""

import dataclasses
import logging
import math
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from savqa.config import Config
from savqa.data.division import FEWEST_IMAGES, annotated_images, can_choose, divide, left_out
from savqa.data.store import Store
from savqa.errors import InputError, check_count
from savqa.files import PathLike, exclusive, read_rows, write_json
from savqa.models.parts import Parts, UserParts
from savqa.progress import quiet
from savqa.task import Fit, Task
from savqa.training import tracking
from savqa.training.checkpoint import METRICS, read_progress
from savqa.training.mirror import curve_points
from savqa.training.plan import Plan
from savqa.training.run import Run
from savqa.training.search import Search, Trial
from savqa.training.space import RUNGS, Range, load_space
from savqa.workflows.train import make_plan

log = logging.getLogger(__name__)
TARGETS = ("model", "sns")


def tune(
    store: Store | PathLike,
    out: PathLike,
    *,
    trials: int = 16,
    space: Mapping[str, Any] | PathLike | None = None,
    target: str = "model",
    preset: str | None = None,
    config: Config | PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    graphs: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str = "auto",
    track: bool = True,
    parts: UserParts = None,
) -> Search:
    """Searches `space` for the answering model, or for SNS, or resumes the search in `out`. Writes `out`/best.json.

    `workers` is for each trial; as many trials run at once as fit. The other options are those of `train`.
    """
    out = Path(out).resolve()
    if target not in TARGETS:
        raise InputError(f"--target is {target!r}; it takes {' or '.join(TARGETS)}.")
    check_count("workers", workers)
    check_count("trials", trials)
    preset, options = preset or ("paper-small" if target == "sns" else None), {"graphs": graphs, "seed": seed}
    plan = make_plan(store, preset, config, set, options | {"train.epochs": epochs}, parts)
    store, config, own = plan.store, plan.config, plan.parts
    _check_target(store, config, target)
    if message := left_out(store, config):
        log.warning("%s", message)
    ranges = load_space(space, plan, target)
    plain = {key: dataclasses.asdict(values) if isinstance(values, Range) else values for key, values in ranges.items()}
    about = {"store": store.manifest["fingerprint"], "config": config.flat(), "target": target, "space": plain}
    with exclusive(out, "searching"), ExitStack() as stack:
        search = Search.open(out, **about, parts=own.record)
        earlier = search.trials
        watcher = _Watcher(search, max(trials, len(earlier)), stack, track)
        for trial in earlier:
            if trial.ended and not trial.error:
                watcher.mirror(trial).close("FINISHED", outcome=trial.outcome)
        if len(earlier) < trials or not all(trial.ended and not trial.error for trial in earlier):
            from ray_jobs.tune import search_on_ray

            log.info("Searching %s with %d trials.", ", ".join(ranges), watcher.total)
            run, values = partial(_trial, store, search, own), [trial.values for trial in earlier]
            search_on_ray(run, ranges, watcher.total, values, watcher, config.seed, workers, device, address, out)
        winner = search.winner
        write_json(out / "best.json", search.best.flat(), indent=1)
    log.info("The best: %s", winner)
    return search


def _check_target(store: Store, config: Config, target: str) -> None:
    if target == "sns" and not (config.generated and config.model.supernode == "sns"):
        raise InputError("This model has no SNS. Use --preset paper-small or paper, on regions with training graphs.")
    if target == "sns":
        enough = len(annotated_images(store, config)[1]) >= FEWEST_IMAGES
    else:
        enough = can_choose(store.split("train"), divide(store, config)[1])
    if not enough:
        raise InputError(f"{store.path} has too few held-out images to judge a trial. Raise held_out with --set.")


def _trial(
    store: Store, search: Search, parts: Parts, number: int, values: dict[str, Any], device: torch.device, fit: Fit
) -> Iterator[float]:
    """Its best held-out accuracy up to each rung. It never meets the split that is reported."""
    trial, folder = search.trial(number), search.folder(number)
    yield from trial.scores
    if trial.ended:
        return
    with quiet():
        plan = Plan(store, search.config.set(values), parts)
        if search.manifest["target"] == "sns":
            folder.mkdir(exist_ok=True)
            task: Task = plan.selecting(device)
        else:
            task = plan.task(Run(folder) if (folder / "run.json").exists() else plan.create(folder), device, fit)
        for rung in RUNGS[len(trial.scores) :]:
            task.until = math.ceil(task.schedule.epochs * rung / 100)
            if read_progress(folder).epochs < task.until:
                fit(task, folder)
            rows = [row for row in read_rows(folder / METRICS) if row["epoch"] <= task.until]
            yield max(row.get("held_out/accuracy", 0.0) for row in rows)


class _Watcher:
    """Keeps the search's folder and MLflow up to date: one parent run, with a child for each trial."""

    def __init__(self, search: Search, total: int, stack: ExitStack, track: bool) -> None:
        self.search, self.total, self.stack, self.track = search, total, stack, track
        self.earlier = len(search.trials)
        self.running: dict[int, tracking.Mirror] = {}
        about = search.manifest
        params = {f"space.{key}": values for key, values in about["space"].items()} | {"target": about["target"]}
        tags = {"trials": total, "attempt": uuid.uuid4().hex}
        self.parent = stack.enter_context(tracking.Mirror(search.path, about["id"], params, tags, self._best, on=track))

    def mirror(self, trial: Trial) -> tracking.Mirror:
        folder = self.search.folder(trial.number)

        def measurements() -> Iterator[tuple[str, float, int]]:
            yield from curve_points(read_rows(folder / METRICS))
            yield from (
                ("score", score, rung)
                for rung, score in zip(RUNGS, self.search.trial(trial.number).scores, strict=False)
            )

        key, params = f"{self.parent.key}-{trial.number}", self.search.config.flat() | trial.values
        return self.stack.enter_context(tracking.Mirror(folder, key, params, {}, measurements, self.parent, self.track))

    def suggested(self, number: int, values: dict[str, Any]) -> None:
        trial = self.search.trial(number) if number < self.earlier else Trial(number, values)
        if trial.error or not trial.ended:  # What failed may have failed by accident.
            self.search.save(dataclasses.replace(trial, ended=False, error=None))
            self.running[number] = self.mirror(trial)

    def scored(self, number: int, rung: int, score: float) -> None:
        trial = self.search.trial(number)
        if RUNGS.index(rung) == len(trial.scores):
            self.search.save(dataclasses.replace(trial, scores=[*trial.scores, score]))

    def ended(self, number: int, error: str | None) -> None:
        if number in self.running:
            self.search.save(trial := dataclasses.replace(self.search.trial(number), ended=True, error=error))
            log.info("%s", trial)
            self.running.pop(number).close("FAILED" if error else "FINISHED", outcome=trial.outcome)

    def _best(self) -> Iterator[tuple[str, float, int]]:
        with suppress(InputError):
            yield "score", self.search.winner.scores[-1], sum(len(trial.scores) for trial in self.search.trials)
