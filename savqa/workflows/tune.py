"""A search over config keys, judged on held-out training images."""

import dataclasses
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from savqa.config import Config
from savqa.data.division import FEWEST_IMAGES, annotated_images, can_choose, left_out
from savqa.data.store import Store
from savqa.exceptions import InputError, check_count
from savqa.files import PathLike, exclusive, read_rows, write_json
from savqa.hardware import choose_device
from savqa.models.parts import UserParts
from savqa.progress import quiet
from savqa.task import Fit, Task
from savqa.training.checkpoint import METRICS, read_progress
from savqa.training.mirror import mirror
from savqa.training.plan import Plan
from savqa.training.run import Run
from savqa.training.search import Search
from savqa.training.space import RUNGS, Range, load_space
from savqa.workflows.train import make_plan
from savqa.workflows.workers import spreader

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
    init: Run | PathLike | None = None,
    generator: Run | PathLike | None = None,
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
    plan = make_plan(store, preset, config, set, options | {"train.epochs": epochs}, parts, init, generator)
    store, config = plan.store, plan.config
    if target == "sns" and plan.donor:
        raise InputError("--generator lends its SNS too, which leaves --target sns nothing to train. Leave one out.")
    _check_target(plan, target)
    if message := left_out(store, config):
        log.warning("%s", message)
    ranges = load_space(space, plan, target)
    plain = {key: dataclasses.asdict(values) if isinstance(values, Range) else values for key, values in ranges.items()}
    with exclusive(out, "searching"), ExitStack() as stack:
        search = Search.open(out, plan, target, plain)
        stack.enter_context(mirror(search, track))
        earlier = search.trials
        if config.model.streams == ("photo",):
            plan.derive(choose_device("auto" if address else device), spreader(workers, device, address))
        if len(earlier) < trials or not all(trial.done for trial in earlier):
            from ray_jobs.tune import search_on_ray

            trials = max(trials, len(earlier))
            log.info("Searching %s with %d trials.", ", ".join(ranges), trials)
            search_on_ray(partial(_trial, plan, search), search, ranges, trials, workers, device, address)
        winner = search.winner
        write_json(out / "best.json", search.best.flat(), indent=1)
    log.info("The best: %s", winner)
    return search


def _check_target(plan: Plan, target: str) -> None:
    store, config = plan.store, plan.config
    if target == "sns" and not (config.generated and config.model.supernode == "sns"):
        raise InputError("This model has no SNS. Use --preset paper-small or paper, on regions with training graphs.")
    if target == "sns":
        enough = len(annotated_images(store, config)[1]) >= FEWEST_IMAGES
    else:
        enough = can_choose(store.split("train"), plan.division[1])
    if not enough:
        raise InputError(f"{store.path} has too few held-out images to judge a trial. Raise held_out with --set.")


def _trial(
    start: Plan, search: Search, number: int, values: dict[str, Any], device: torch.device, fit: Fit
) -> Iterator[float]:
    """Its best held-out accuracy up to each rung. It never meets the split that is reported."""
    folder = search.folder(number)
    with quiet():
        plan = start.with_config(search.config.set(values))
        if search.manifest["target"] == "sns":
            folder.mkdir(exist_ok=True)
            task: Task = plan.selecting(device)
        else:
            task = plan.task(Run(folder) if (folder / "run.json").exists() else plan.create(folder), device)
        for rung in RUNGS:
            task.until = math.ceil(task.schedule.epochs * rung / 100)
            if read_progress(folder).epochs < task.until:
                fit(task, folder)
            rows = [row for row in read_rows(folder / METRICS) if row["epoch"] <= task.until]
            yield max(row.get("held_out/accuracy", 0.0) for row in rows)
