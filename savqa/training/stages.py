"""The trainings of a stage, such as a generator and its folds: one after another here, or side by side on Ray."""

from collections.abc import Mapping
from pathlib import Path

import torch

from savqa.data.jobs import Spread
from savqa.files import write_json
from savqa.hardware import choose_device
from savqa.task import STATE, Pretrain, Task
from savqa.training.loop import STOP, fit, measure
from savqa.training.monitor import narrated, stoppable

SAMPLE = 2000  # training images on which a stage's fit to its own data is measured
SCORES = "scores.json"


def pretrainer(device: torch.device, spread: Spread | None = None) -> Pretrain:
    """Each training has one worker, so that a stage is the same however many there are."""

    def pretrain(tasks: Mapping[Path, Task]) -> None:
        jobs = [(task, folder) for folder, task in tasks.items() if not (folder / SCORES).exists()]
        for _, folder in jobs:
            folder.mkdir(exist_ok=True)
        for group in [jobs] if spread and jobs else [[job] for job in jobs]:
            with stoppable(*(folder for _, folder in group)), narrated(*group[0]):
                if spread:
                    list(spread(_train, group))
                else:
                    _train(group[0], str(device))
        for folder in tasks:
            (folder / STATE).unlink(missing_ok=True)

    return pretrain


def _train(job: tuple[Task, Path], name: str) -> None:
    (task, folder), device = job, choose_device(name)
    fit(task, folder, device)
    if not (folder / STOP).exists():
        model = task.model().trained(folder, device)
        groups = {"held_out": task.held_out, "trained_on": task.training[:SAMPLE]}
        write_json(folder / SCORES, {key: measure(task, model, rows, device) for key, rows in groups.items()}, indent=1)
