"""Every experiment and every notebook, as one report."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from savqa.data.division import divide, left_out
from savqa.data.store import Store
from savqa.exceptions import InputError, check_count
from savqa.files import PathLike, exclusive, write_json
from savqa.hardware import choose_device, processors
from savqa.progress import quiet
from savqa.reproduction.experiments import EXPERIMENTS, GROUPS, SIZES
from savqa.reproduction.notebooks import check_folder, narrate, notebooks
from savqa.reproduction.study import Job, Study
from savqa.training.checkpoint import read_progress
from savqa.training.mirror import mirror
from savqa.training.run import Run
from savqa.workflows.predict import open_store
from savqa.workflows.train import train

log = logging.getLogger(__name__)
TABLES = "10-tables"
# Questions trained in a second, on one CPU core and on one H100: partly measured, partly guessed. They only estimate.
RATES = {
    "tiny": {"savqa": (700, 2000), "selfgraph": (600, 700), "bert": (250, 600), "recipe": (500, 800)},
    "small": {"savqa": (230, 2000), "selfgraph": (190, 700), "bert": (30, 600), "recipe": (300, 800)},
    "full": {"savqa": (10, 2900), "selfgraph": (30, 1600), "bert": (6, 500), "recipe": (60, 16_000)},
}


def reproduce(
    store: Store | PathLike,
    out: PathLike,
    *,
    size: str = "small",
    seeds: int | None = None,
    only: Sequence[str] = (),
    workers: int | None = None,
    address: str | None = None,
    device: str = "auto",
) -> Path:
    """Trains what is missing, `workers` experiments at a time, executes the notebooks, and returns the report.

    `seeds` is for the headline rows: three, or one at the size tiny. `only` names tables, experiments or notebooks.
    """
    if size not in SIZES:
        raise InputError(f"--size is {size!r}; it takes {' or '.join(SIZES)}.")
    seeds = (1 if size == "tiny" else 3) if seeds is None else seeds
    check_count("seeds", seeds)
    check_count("workers", workers)
    study, sources = Study(open_store(store), out, SIZES[size], device), {path.stem: path for path in notebooks()}
    names = {name: [experiment] for name, experiment in EXPERIMENTS.items()} | GROUPS
    only = [only] if isinstance(only, str) else only
    if unknown := [name for name in only if name not in names and name not in sources]:
        raise InputError(f"--only {unknown[0]} names nothing. It takes {', '.join([*GROUPS, *sources, *EXPERIMENTS])}.")
    study.store.split("train")
    check_folder(study.out, study.store)
    with exclusive(study.out, "reproducing into"), ExitStack() as stack:
        if address := address or os.environ.get("RAY_ADDRESS"):
            from ray_jobs.cluster import capacity, environment, on_gpus, session

            stack.enter_context(environment({"RAY_ADDRESS": address}))  # for the notebooks
            stack.enter_context(session(address))
            workers, on_gpu = workers or capacity(device), on_gpus(device)
        else:
            workers, on_gpu = workers or processors(choose_device(device)), choose_device(device).type == "cuda"
        jobs = study.jobs([e for name in only or GROUPS for e in names.get(name, ())], seeds)
        seconds = {job: _questions_left(study.store, job) / RATES[size][job.family][on_gpu] for job in jobs}
        log.info("%s", _estimate(seconds, workers, on_gpu))
        jobs.sort(key=lambda job: -seconds[job])  # The longest first, so that the workers end together.
        train_jobs(study, jobs, workers, address)
        chosen = [path for name, path in sources.items() if not only or name in (*only, TABLES)]
        here = "auto" if address and device == "cuda" else device  # A login node may have no GPU.
        return narrate(chosen, study.store, study.out, study.preset, min(workers, 2), here)


def train_jobs(study: Study, jobs: Sequence[Job], workers: int = 1, address: str | None = None) -> None:
    """Trains `workers` jobs at a time. One that is refused or diverges leaves its reason, and the others go on."""
    waiting = [job for job in jobs if not job.finished]
    for message in dict.fromkeys(filter(None, (left_out(study.store, job.config) for job in waiting))):
        log.warning("In some trainings, %s", message)  # A Ray worker's own messages stay in its log.
    pool: Any = nullcontext(lambda work, jobs: (work(job, study.device) for job in jobs))
    if (address and waiting) or min(workers, len(waiting)) > 1:
        from ray_jobs.spread import spread_on_ray

        pool = spread_on_ray(min(workers, len(waiting)), study.device, address)
    for job in jobs:
        _mirror(job)
    with pool as spread:
        for n, (job, outcome) in enumerate(spread(partial(_attempt, study.store), waiting), 1):
            log.info("[%d/%d] %s: %s", n, len(waiting), job.folder.name, outcome)
            _mirror(job)


def _mirror(job: Job) -> None:
    """Only the driver writes to MLflow."""
    if job.finished:
        with mirror(Run(job.folder)):
            pass


def _attempt(store: Store, job: Job, device: str) -> tuple[Job, str]:
    try:
        with quiet():
            scores = train(store, job.folder, config=job.config, device=device, track=False).scores
    except InputError as error:
        job.folder.parent.mkdir(parents=True, exist_ok=True)
        write_json(job.excuse, str(error))
        return job, f"not run. {error}"
    job.excuse.unlink(missing_ok=True)
    return job, f"accuracy {scores['accuracy']:.2f}" if scores else "not scored"


def _questions_left(store: Store, job: Job) -> float:
    """How many the job still has to train on, counting each every time."""
    config = job.config
    if job.finished:
        return 0
    try:
        epoch = len(divide(store, config)[0]) + config.made_up_per_epoch
    except InputError:  # The training will say so.
        return 0
    return max(config.train.epochs * epoch - read_progress(job.folder).step * config.train.batch, 1)


def _estimate(seconds: dict[Job, float], workers: int, on_gpu: bool) -> str:
    left = [time for time in seconds.values() if time]
    if not left:
        return f"All {len(seconds)} trainings have finished already."
    minutes = max(sum(left) / workers, *left) / 60
    span = f"{minutes / 60:,.1f} hours" if minutes > 90 else f"{max(minutes, 2):.0f} minutes"
    return (
        f"{len(left)} of {len(seconds)} trainings are to do. Estimate: {span}, give or take half, for {workers} at a "
        f"time on {'an H100' if on_gpu else 'a core'} each. Shared stages and the notebooks come on top."
    )
