"""The runs of many experiments on one store, in one folder. No config is trained twice."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from savqa.config import Config
from savqa.data.division import divide, left_out
from savqa.data.store import Store
from savqa.errors import InputError
from savqa.files import PathLike, digest, read_json, write_json
from savqa.metrics import Marks
from savqa.models.parts import Parts, UserParts
from savqa.presets import sibling
from savqa.progress import quiet
from savqa.reports.comparison import Scored
from savqa.reproduction.experiments import Experiment
from savqa.training.checkpoint import read_progress
from savqa.training.mirror import mirror
from savqa.training.provenance import source_digest
from savqa.training.run import Run
from savqa.training.selecting import naming_marks
from savqa.training.settling import settle
from savqa.workflows.predict import Answerer, open_store
from savqa.workflows.train import train

log = logging.getLogger(__name__)
Job = tuple[Path, Config]


class Study:
    """`preset` is one of SA-VQA's. It sets the size of every model."""

    def __init__(self, store: Store | PathLike, out: PathLike, preset: str, device: str = "auto") -> None:
        self.store, self.out, self.preset, self.device = open_store(store), Path(out).resolve(), preset, device
        sibling(preset, "savqa")

    def config(self, experiment: Experiment, seed: int = 0) -> Config:
        """Raises an InputError that says why, where this store cannot carry the experiment."""
        changes = {**experiment.changes, "seed": seed}
        if changes.get("graphs") == "named" and not self.store.regions:
            changes["graphs"] = "true"  # Table 3 says so.
        asked = sibling(self.preset, experiment.family).set(changes)
        with quiet():
            config = settle(asked, self.store)
        if lost := [key for key in changes if config.flat()[key] != asked.flat()[key]]:
            raise InputError(f"The store lacks the features or training graphs that its {lost[0]} needs.")
        return config

    def folder(self, name: str, config: Config, parts: UserParts = None) -> Path:
        """It follows the store, the config and any own parts, under the name that the first to ask for those gave."""
        key = digest([self.store.manifest["fingerprint"], config.flat() | Parts.of(parts).record()])[:8]
        runs = self.out / "runs"
        return next(runs.glob(f"[!.]*-{key}"), runs / f"{name}-seed{config.seed}-{key}")

    def runs(self, experiment: Experiment) -> list[Run]:
        """Its finished and scored seeds. Where there is none, raises an InputError that says why."""
        folders = (self.folder(experiment.name, self.config(experiment, seed)) for seed in count())
        if not (runs := [Run(folder) for folder in takewhile(_is_finished, folders)]):
            excuse = _excuse(self.folder(experiment.name, self.config(experiment)))
            raise InputError(read_json(excuse) if excuse.exists() else "Not trained yet. `--only NAME` trains one.")
        if not runs[0].scores:
            Answerer(runs[0], self.store, device=self.device).scores()  # raises the reason
        return runs

    def scored(self, experiment: Experiment, choices: str | None = None, **options: Any) -> list[Scored]:
        """Each seed's scores: its own, or those with `evaluate`'s options, which are worked out once."""

        def evaluate(run: Run) -> list[Scored]:
            answerer = Answerer(run, self.store, device=self.device, **options)
            return [Scored(answerer.scores(choices), answerer.marks())]

        asked = options | ({"choices": choices} if choices else {})
        return [self._once(run, asked, evaluate)[0] if asked else Scored.of(run) for run in self.runs(experiment)]

    def named_regions(self, experiment: Experiment) -> list[Sequence[Scored]]:
        """Each seed's marks on val's matched regions: of the heaviest candidate, of the first, and of any."""

        def evaluate(run: Run) -> list[Scored]:
            inputs = Answerer(run, self.store, "val", device=self.device).inputs
            return [Scored({}, marks) for marks in naming_marks(inputs.graphs, inputs.split.graphs)]

        return list(zip(*(self._once(run, "names", evaluate) for run in self.runs(experiment)), strict=True))

    def _once(self, run: Run, key: Any, evaluate: Callable[[Run], list[Scored]]) -> list[Scored]:
        path = self.out / "evaluations" / f"{run.path.name}-{digest([run.manifest, key])}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_json(path, [dataclasses.astuple(scored) for scored in evaluate(run)])
        return [Scored(scores, Marks(*marks)) for scores, marks in read_json(path)]

    def jobs(self, experiments: Iterable[Experiment], seeds: int) -> list[Job]:
        """Every distinct training that this store can carry. Only headline experiments get several seeds."""
        jobs: dict[Config, Path] = {}
        for experiment in experiments:
            try:
                for config in [self.config(experiment, seed) for seed in range(seeds if experiment.headline else 1)]:
                    jobs.setdefault(config, self.folder(experiment.name, config))
            except InputError as error:
                log.info("%s will not run. %s", experiment.name, error)
        return [(folder, config) for config, folder in jobs.items()]

    def questions_left(self, job: Job) -> int:
        """How many questions the job still has to train on, counting each every time."""
        folder, config = job
        if _is_finished(folder):
            return 0
        try:
            epoch = len(divide(self.store, config)[0]) + config.made_up_per_epoch
        except InputError:  # The training will say so.
            return 0
        return max(config.train.epochs * epoch - read_progress(folder).step * config.train.batch, 1)

    def train(self, jobs: Sequence[Job], workers: int = 1, address: str | None = None) -> None:
        """Trains `workers` jobs at a time. One that is refused or diverges leaves its reason, and the others go on."""
        waiting = [job for job in jobs if not _is_finished(job[0])]
        for message in dict.fromkeys(filter(None, (left_out(self.store, config) for _, config in waiting))):
            log.warning("In some trainings, %s", message)  # A Ray worker's own messages stay in its log.
        source, finished = source_digest(), (Run(folder) for folder, _ in jobs if _is_finished(folder))
        if older := sum(run.manifest["provenance"][-1]["source"] != source for run in finished):
            log.warning(
                "%d finished runs are from before an edit to savqa, and are kept. Another --out trains anew.", older
            )
        pool: Any = nullcontext(lambda work, jobs: (work(job, self.device) for job in jobs))
        if (address and waiting) or min(workers, len(waiting)) > 1:
            from ray_jobs.spread import spread_on_ray

            pool = spread_on_ray(min(workers, len(waiting)), self.device, address)
        for job in jobs:
            self._mirror(job)
        with pool as spread:
            for n, (job, outcome) in enumerate(spread(partial(_attempt, self.store), waiting), 1):
                log.info("[%d/%d] %s: %s", n, len(waiting), job[0].name, outcome)
                self._mirror(job)

    def _mirror(self, job: Job) -> None:
        """Only this process writes to MLflow."""
        if _is_finished(job[0]):
            with mirror(Run(job[0])):
                pass


def _attempt(store: Store, job: Job, device: str) -> tuple[Job, str]:
    folder, config = job
    try:
        with quiet():
            run = train(store, folder, config=config, device=device, track=False)
    except InputError as error:
        write_json(_excuse(folder), str(error))
        return job, f"not run. {error}"
    _excuse(folder).unlink(missing_ok=True)
    return job, f"accuracy {run.scores['accuracy'] if run.scores else math.nan:.2f}"


def _excuse(folder: Path) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_name(f".{folder.name}.refused")


def _is_finished(folder: Path) -> bool:
    return (folder / "run.json").exists() and Run(folder).finished
