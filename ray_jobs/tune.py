"""Ray Tune with Optuna and ASHA.

A trial trains to a rung, lets its workers go, and only then reports. So one that ASHA stops holds nothing, where a
trial stopped in the middle of Ray Train would keep its workers' CPUs for ever.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import optuna
import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from ray_jobs.cluster import capacity, environment, scratch_in, session, worker_resources
from ray_jobs.train import on_workers
from savqa.task import Fit
from savqa.training.monitor import fit_here
from savqa.training.space import RUNGS, Range, Space

Values = dict[str, Any]
Trial = Callable[[int, Values, torch.device, Fit], Iterator[float]]  # yields its score at each rung
QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


class Watcher(Protocol):
    """Told in the driver how each numbered trial goes."""

    def suggested(self, number: int, values: Values) -> None: ...
    def scored(self, number: int, rung: int, score: float) -> None: ...
    def ended(self, number: int, error: str | None) -> None: ...


def search_on_ray(
    trial: Trial,
    space: Space,
    trials: int,
    earlier: Sequence[Values],
    watcher: Watcher,
    seed: int,
    workers: int,
    device: str,
    address: str | None,
    folder: Path,
) -> None:
    """The `earlier` trials come first, so that Optuna and ASHA learn again what an interrupted search knew."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # A trial's failure goes to the watcher.
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with session(address), environment(QUIET), scratch_in(folder) as scratch:
        at_once = max(min(capacity(device) // workers, trials), 1)
        has = worker_resources(at_once * workers, device)

        def run(values: Values) -> None:
            torch.set_num_threads(has["CPU"])
            here = torch.device("cuda" if has["GPU"] and workers == 1 else "cpu")
            fit = fit_here(here) if workers == 1 else on_workers(workers, has)
            number = values.pop("trial")
            try:
                for rung, score in zip(RUNGS, trial(number, values, here, fit), strict=False):
                    tune.report({"score": score, "rung": rung})
            except Exception as error:  # Tune tells its callbacks that a trial failed, and not why.
                Path(scratch, str(number)).write_text(f"{type(error).__name__}: {error}".removeprefix("InputError: "))
                raise

        # A trial that held a CPU itself would leave its workers waiting for one for ever.
        holds = {"cpu": has["CPU"], "gpu": has["GPU"]} if workers == 1 else {"cpu": 0, "memory": 1e6}
        sampler = optuna.samplers.TPESampler(seed=(seed + len(earlier)) % 2**32, n_startup_trials=max(trials // 3, 2))
        suggester = _Numbered(_distributions(space), "score", "max", list(earlier), sampler)
        suggester.watcher, suggester.numbers = watcher, count()
        settings = tune.TuneConfig(
            search_alg=suggester,
            scheduler=ASHAScheduler("rung", "score", "max", max_t=RUNGS[-1], grace_period=RUNGS[0], reduction_factor=2),
            num_samples=trials,
            max_concurrent_trials=at_once,
            reuse_actors=True,
        )
        # In a notebook, Tune's usual reporter would leave an empty output.
        silent = {"verbose": 0, "progress_reporter": tune.CLIReporter()}
        where = tune.RunConfig(
            name="search", storage_path=scratch, callbacks=[_Relay(watcher, Path(scratch))], **silent
        )
        tune.Tuner(tune.with_resources(run, holds), tune_config=settings, run_config=where).fit()


def _distributions(space: Space) -> Mapping[str, Any]:
    def distribution(values: Range | Sequence[Any]) -> Any:
        if not isinstance(values, Range):
            return optuna.distributions.CategoricalDistribution(values)
        kind = optuna.distributions.IntDistribution if values.whole else optuna.distributions.FloatDistribution
        return kind(values.low, values.high, log=values.log)

    return {key: distribution(values) for key, values in space.items()}


class _Unsaved:
    """Tune pickles its parts in order to resume. The search's own folder does the resuming."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, path: str) -> None:
        Path(path).touch()


class _Numbered(_Unsaved, OptunaSearch):
    watcher: Watcher
    numbers: Iterator[int]

    def suggest(self, trial_id: str) -> Values:
        values, number = super().suggest(trial_id), next(self.numbers)
        self.watcher.suggested(number, values)
        return values | {"trial": number}

    def on_trial_complete(self, trial_id: str, result: Values | None = None, error: bool = False) -> None:
        # Optuna ignores a failed trial, and so would keep proposing values that fail as if they were unexplored.
        super().on_trial_complete(trial_id, {"score": 0.0} if error else result)


class _Relay(_Unsaved, tune.Callback):
    def __init__(self, watcher: Watcher, errors: Path) -> None:
        self.watcher, self.errors, self.numbers = watcher, errors, dict[str, int]()

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.numbers[trial.trial_id] = trial.config["trial"]

    def on_trial_result(self, trial: Any, result: Values, **_: Any) -> None:
        self.watcher.scored(self.numbers[trial.trial_id], result["rung"], result["score"])

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self.watcher.ended(self.numbers[trial.trial_id], None)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        error = self.errors / str(number := self.numbers[trial.trial_id])
        self.watcher.ended(number, error.read_text() if error.exists() else "Its process died.")
