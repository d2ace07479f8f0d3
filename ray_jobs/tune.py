"""Ray Tune with Optuna and ASHA.

A trial trains to a rung, lets its workers go, and only then reports. So one that ASHA stops holds nothing, where a
trial stopped in the middle of Ray Train would keep its workers' CPUs for ever.
"""

import logging
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import optuna
import torch
from ray import tune
from ray.tune.logger import JsonLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from ray_jobs.cluster import capacity, environment, scratch_in, session, worker_resources
from ray_jobs.train import on_workers
from savqa.task import Fit
from savqa.training.monitor import fit_here
from savqa.training.search import Search
from savqa.training.space import RUNGS, Range, Space

log = logging.getLogger(__name__)
Values = dict[str, Any]
Training = Callable[[int, Values, torch.device, Fit], Iterator[float]]  # yields a trial's score at each rung
QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


def search_on_ray(
    train: Training, search: Search, space: Space, trials: int, workers: int, device: str, address: str | None
) -> None:
    """The search's earlier trials come first, so that Optuna and ASHA learn again what they knew."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # A trial's failure is in its record.
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    earlier = {trial.number: trial for trial in search.trials}
    done = {number: trial.scores for number, trial in earlier.items() if trial.done}
    numbers = iter([*earlier, *(number for number in range(trials) if number not in earlier)])
    with session(address), environment(QUIET), scratch_in(search.path) as scratch:
        at_once = max(min(capacity(device) // workers, trials - len(done)), 1)
        has = worker_resources(at_once * workers, device)

        def run(values: Values) -> None:
            torch.set_num_threads(has["CPU"])
            here = torch.device("cuda" if has["GPU"] and workers == 1 else "cpu")
            fit = fit_here(here) if workers == 1 else on_workers(workers, has)
            number = int(tune.get_context().get_trial_name())
            for rung, score in zip(RUNGS, done.get(number) or train(number, values, here, fit), strict=False):
                tune.report({"score": score, "rung": rung})

        # A trial that held a CPU itself would leave its workers waiting for one for ever.
        holds = {"cpu": has["CPU"], "gpu": has["GPU"]} if workers == 1 else {"cpu": 0, "memory": 1e6}
        seed = (search.config.seed + len(earlier)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(trials // 3, 2))
        distributions = {key: _distribution(values) for key, values in space.items()}
        settings = tune.TuneConfig(
            search_alg=_Optuna(distributions, "score", "max", [trial.values for trial in earlier.values()], sampler),
            scheduler=ASHAScheduler("rung", "score", "max", max_t=RUNGS[-1], grace_period=RUNGS[0], reduction_factor=2),
            num_samples=trials,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            trial_name_creator=lambda _: str(next(numbers)),
        )
        # In a notebook, Tune's usual reporter would leave an empty output.
        silent = {"verbose": 0, "progress_reporter": tune.CLIReporter()}
        where = tune.RunConfig(name="search", storage_path=scratch, callbacks=[_Records(search, done)], **silent)
        tune.Tuner(tune.with_resources(run, holds), tune_config=settings, run_config=where).fit()


def _distribution(values: Range | Sequence[Any]) -> Any:
    if not isinstance(values, Range):
        return optuna.distributions.CategoricalDistribution(values)
    kind = optuna.distributions.IntDistribution if values.whole else optuna.distributions.FloatDistribution
    return kind(values.low, values.high, log=values.log)


class _Optuna(OptunaSearch):
    def on_trial_complete(self, trial_id: str, result: Values | None = None, error: bool = False) -> None:
        # Optuna ignores a failed trial, and so would keep proposing values that fail as if they were unexplored.
        super().on_trial_complete(trial_id, {"score": 0.0} if error else result)


class _Records(JsonLoggerCallback):
    """Keeps Tune's records as they are written. Tune itself copies them from /tmp only now and then, with pickles."""

    def __init__(self, search: Search, done: Container[int]) -> None:
        super().__init__()
        self.search, self.done = search, done

    def log_trial_start(self, trial: Any) -> None:
        super().log_trial_start(trial)
        self._keep(trial)

    def log_trial_result(self, iteration: int, trial: Any, result: Values) -> None:
        super().log_trial_result(iteration, trial, result)
        self._keep(trial)

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        super().log_trial_end(trial, failed)
        self.update_config(trial, trial.config)  # One whose process never started has no values yet.
        self._keep(trial)
        if (number := int(str(trial))) not in self.done:
            log.info("%s", self.search.trial(number))

    def _keep(self, trial: Any) -> None:
        if (number := int(str(trial))) not in self.done:
            self.search.keep(number, Path(trial.local_path))
