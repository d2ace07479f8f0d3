"""The runs of many experiments on one store, in one folder. No config is trained twice by the same code."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from savqa.config import Config
from savqa.data.division import divide
from savqa.data.scene import SceneGraph, match
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.files import PathLike, digest, read_json, write_json
from savqa.metrics import Marks
from savqa.models.parts import UserParts
from savqa.presets import PRESETS
from savqa.progress import quiet
from savqa.reports.comparison import Scored
from savqa.reports.evaluation import Answerer
from savqa.reports.scores import data_name
from savqa.reproduction.experiments import Experiment, families
from savqa.source import package_code
from savqa.training.plan import Plan
from savqa.training.run import Run

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    folder: Path
    config: Config
    family: str

    @property
    def finished(self) -> bool:
        return (self.folder / "run.json").exists() and read_json(self.folder / "run.json")["finished"]

    @property
    def excuse(self) -> Path:
        """The file that says why it was refused, diverged or crashed."""
        return self.folder.with_name(f".{self.folder.name}.refused")

    @property
    def traceback(self) -> Path:
        return self.folder.with_name(f"crashed.{self.folder.name}.txt")


class Study:
    """`preset` is one of SA-VQA's. It sets the size of every model."""

    def __init__(self, store: Store, out: PathLike, preset: str, device: str = "auto") -> None:
        self.store, self.out, self.preset, self.device = store, Path(out).resolve(), preset, device
        self.families = families(preset)
        self.data = data_name(store.manifest["name"], store.manifest["made_up"])

    def job(self, experiment: Experiment, seed: int = 0) -> Job:
        """Raises an InputError that says why, where this store cannot carry the experiment."""
        changes = {**experiment.changes, "seed": seed}
        if changes.get("graphs") == "named" and not self.store.regions:
            changes["graphs"] = "true"  # Table 3 says so.
        if experiment.preset and self.preset != "paper-small":
            raise InputError("The small presets are trained at --size small.")
        start = PRESETS[experiment.preset] if experiment.preset else self.families[experiment.family]
        asked = start.set(changes)
        with quiet():
            config = Plan(self.store, asked).config
        if experiment.real_only:
            epochs = config.train.epochs * (1 + config.made_up_per_epoch / len(divide(self.store, config)[0]))
            config = config.set({"train.epochs": round(epochs), "made_up.per_epoch": 0})
        if experiment.labelled < 100:
            config = _with_fewer_labels(config, experiment.labelled / 100)
        if lost := [key for key in changes if config.flat()[key] != asked.flat()[key]]:
            raise InputError(f"The store lacks the features or training graphs that its {lost[0]} needs.")
        return Job(self.folder(experiment.name, config), config, experiment.family)

    def jobs(self, experiments: Iterable[Experiment], seeds: int = 1) -> list[Job]:
        """Every distinct training that this store can carry. Only headline experiments get several seeds."""
        jobs: dict[Config, Job] = {}
        for experiment in experiments:
            try:
                for job in [self.job(experiment, seed) for seed in range(seeds if experiment.headline else 1)]:
                    jobs.setdefault(job.config, job)
            except InputError as error:
                log.info("%s will not run. %s", experiment.name, error)
        return list(jobs.values())

    def folder(self, name: str, config: Config, parts: UserParts = None) -> Path:
        """It follows the store, the config and the code, under the name that the first to ask for those gave."""
        with quiet():
            plan = Plan(self.store, config, parts)
        key = digest([self.store.manifest["fingerprint"], plan.config.flat(), plan.parts.record, plan.code])[:8]
        runs = self.out / "runs"
        return next(runs.glob(f"[!.]*-{key}/"), runs / f"{name}-seed{config.seed}-{key}")

    def runs(self, experiment: Experiment) -> list[Run]:
        """Its finished and scored seeds. Where there is none, raises an InputError that says why."""
        jobs = (self.job(experiment, seed) for seed in count())
        if not (runs := [Run(job.folder) for job in takewhile(lambda job: job.finished, jobs)]):
            excuse = self.job(experiment).excuse
            raise InputError(read_json(excuse) if excuse.exists() else "Not trained yet. `--only NAME` trains one.")
        if not runs[0].scores:
            Answerer(runs[0], self.store, device=self.device).scores()  # raises the reason
        return runs

    def scored(self, experiment: Experiment, choices: str | None = None, **options: Any) -> list[Scored]:
        """Each seed's scores: its own, or those with `evaluate`'s options, which are worked out once."""

        return [self.score(run, self.device, choices, **options) for run in self.runs(experiment)]

    def score(self, run: Run, device: str, choices: str | None = None, **options: Any) -> Scored:
        def evaluate(run: Run) -> list[Scored]:
            answerer = Answerer(run, self.store, device=device, **options)
            return [Scored(answerer.scores(choices), answerer.marks())]

        asked = options | ({"choices": choices} if choices else {})
        return self._once(run, asked, evaluate)[0] if asked else Scored.of(run)

    def named_regions(self, experiment: Experiment) -> list[Sequence[Scored]]:
        """Each seed's marks on val's matched regions: of the heaviest candidate, of the first, and of any."""

        def evaluate(run: Run) -> list[Scored]:
            examples = Answerer(run, self.store, "val", device=self.device).examples
            return [Scored({}, marks) for marks in _naming_marks(examples.graphs, examples.split.graphs)]

        return list(zip(*(self._once(run, "names", evaluate) for run in self.runs(experiment)), strict=True))

    def _once(self, run: Run, key: Any, evaluate: Callable[[Run], list[Scored]]) -> list[Scored]:
        code = package_code(Answerer.__module__)
        path = self.out / "evaluations" / f"{run.path.name}-{digest([run.manifest, key, code])}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_json(path, [dataclasses.astuple(scored) for scored in evaluate(run)])
        return [Scored(scores, Marks(*marks)) for scores, marks in read_json(path)]


def _with_fewer_labels(config: Config, share: float) -> Config:
    """A share of the different questions, each seen so much more often."""
    train, made = config.train, config.made_up
    questions = round(share * min(made.questions, train.epochs * config.made_up_per_epoch)) or made.questions
    return config.set(
        {
            "unused": round(1 - share, 2),
            "train": {"epochs": round(train.epochs / share), "drop_every": round(train.drop_every / share)},
            "made_up": {"per_epoch": round(made.per_epoch * share), "questions": questions},
        }
    )


def _naming_marks(predicted: Mapping[str, SceneGraph], true: Mapping[str, SceneGraph]) -> list[Marks]:
    """For each region that matches an object: is its heaviest candidate the true name, is its first, and is any?"""
    images, rows = [], []
    for image in (image for image in predicted if image in true):
        scene, found = predicted[image], match(predicted[image].boxes, true[image].boxes)
        for region in np.flatnonzero(found >= 0):
            right = scene.names[region] == true[image].names[found[region], 0]
            images.append(image)
            rows.append([float(x) for x in (right[scene.confidences[region].argmax()], right[0], right.any())])
    if not rows:
        raise InputError("No region of the split matches an annotated object.")
    return [Marks("", images, column) for column in zip(*rows, strict=True)]
