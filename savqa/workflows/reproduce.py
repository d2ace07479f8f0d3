"""Every experiment and every notebook, as one report."""

import logging
import os
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from savqa.data.division import left_out
from savqa.data.store import Store
from savqa.exceptions import InputError, check_count
from savqa.files import PathLike, exclusive, write_json
from savqa.hardware import choose_device, processors
from savqa.progress import quiet
from savqa.questions.exam import MADE_UP
from savqa.reproduction import costs
from savqa.reproduction.experiments import EXPERIMENTS, GROUPS, SIZES
from savqa.reproduction.notebooks import check_folder, narrate, notebooks
from savqa.reproduction.study import Job, Study
from savqa.training.mirror import mirror_all
from savqa.workflows.predict import open_store
from savqa.workflows.train import train

log = logging.getLogger(__name__)
TABLES = "10-tables"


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
            from ray_jobs.cluster import capacity, environment, session

            stack.enter_context(environment({"RAY_ADDRESS": address}))  # for the notebooks
            stack.enter_context(session(address))
        workers = workers or (capacity(device) if address else processors(choose_device(device)))
        jobs = study.jobs([e for name in only or GROUPS for e in names.get(name, ())], seeds)
        train_jobs(study, jobs, workers, address, for_tables=True)
        chosen = [path for name, path in sources.items() if not only or name in (*only, TABLES)]
        here = "auto" if address and device == "cuda" else device  # A login node may have no GPU.
        return narrate(chosen, study.store, study.out, study.preset, min(workers, 2), here)


def train_jobs(
    study: Study, jobs: Sequence[Job], workers: int = 1, address: str | None = None, for_tables: bool = False
) -> None:
    """Trains `workers` jobs at a time. One that is refused, diverges or crashes leaves its reason; the rest go on.

    `for_tables` adds an estimate beforehand, and each run's score on the made-up questions.
    """
    waiting = [job for job in jobs if not job.finished]
    workers = min(workers, len(waiting))
    for message in dict.fromkeys(filter(None, (left_out(study.store, job.config) for job in waiting))):
        log.warning("In some trainings, %s", message)  # A Ray worker's own messages stay in its log.
    if for_tables:
        log.info("%d of %d trainings are to do.", len(waiting), len(jobs))
    pool: Any = nullcontext(lambda work, jobs, died: (work(job, study.device) for job in jobs))
    if (address and waiting) or workers > 1:
        from ray_jobs.spread import spread_on_ray

        pool = spread_on_ray(workers, study.device, address)
    with pool as spread, mirror_all([job.folder for job in jobs]) as ended:  # Only the driver writes to MLflow.
        if for_tables and waiting:
            seconds = costs.seconds_left(study.store, waiting, spread)
            log.info("%s", costs.estimate(seconds.values(), workers))
            waiting.sort(key=lambda job: -seconds[job])  # The longest first, so that the workers end together.
        attempt = partial(_attempt, study, for_tables)
        outcomes = spread(attempt, waiting, lambda job: _excused(job, "Its worker died, each time."))
        for n, (job, outcome) in enumerate(outcomes, 1):
            log.info("[%d/%d] %s: %s", n, len(waiting), job.folder.name, outcome)
            ended(job.folder)


def _attempt(study: Study, for_tables: bool, job: Job, device: str) -> tuple[Job, str]:
    try:
        with quiet():
            run = train(study.store, job.folder, config=job.config, device=device, track=False)
            outcome = f"accuracy {run.scores['accuracy']:.2f}" if run.scores else "not scored"
            if for_tables:
                with suppress(InputError):  # The tables say why there is none.
                    outcome += f", on made-up questions {study.score(run, device, split=MADE_UP).marks.accuracy:.2f}"
    except InputError as error:
        return _excused(job, str(error))
    except OSError:  # A full disk would stop the others too.
        raise
    except Exception as error:
        excused = _excused(job, f"It crashed with {error!r:.300}. runs/{job.traceback.name} has the traceback.")
        job.traceback.write_text(traceback.format_exc())
        return excused
    for path in (job.excuse, job.traceback):
        path.unlink(missing_ok=True)
    return job, outcome


def _excused(job: Job, reason: str) -> tuple[Job, str]:
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    write_json(job.excuse, reason)
    return job, f"not run. {reason}"
