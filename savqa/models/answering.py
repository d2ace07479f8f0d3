"""How a model learns to answer: its losses, and the task that the loop is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from savqa.data.division import can_choose
from savqa.data.examples import Example, Examples
from savqa.data.jobs import Spread
from savqa.models.starts import answer_layers, inherit, start_answers_at
from savqa.task import Loss, Tally, Task

if TYPE_CHECKING:
    from savqa.models.interface import Model, Setup


@dataclass(frozen=True)
class Course:
    """What a model trains on: rows of the training split's examples."""

    examples: Examples
    training: np.ndarray
    held_out: np.ndarray
    device: torch.device  # for any stages
    parent: Path | None = None  # the run that it starts from
    seen: frozenset[str] = frozenset()  # the images that this has trained on
    spread: Spread | None = None  # for the stages that a cluster can build
    worlds: Path | None = None  # the stage of predicted graphs that made-up questions are also asked about


def answer_losses(logits: dict[str, Tensor], credit: Tensor, smoothing: float) -> dict[str, Loss]:
    """Eq. 4: a cross-entropy for each head. credit: [question, answer], what each answer would earn."""
    target = credit / credit.sum(1, keepdim=True).clamp(min=1e-9)
    return {
        name: Loss(F.cross_entropy(x, target, reduction="sum", label_smoothing=smoothing), len(target))
        for name, x in logits.items()
    }


def late_fusion(logits: dict[str, Tensor]) -> Tensor:
    """The mean of the heads' log-probabilities, [question, answer]."""
    return torch.stack([x.log_softmax(-1) for x in logits.values()]).mean(0)


class Answering(Task):
    """A model's training: rows become examples, those a batch, and that losses."""

    def __init__(self, kind: type[Model], setup: Setup, course: Course) -> None:
        self.kind, self.setup, self.examples, self.parent = kind, setup, course.examples, course.parent
        self.config, self.schedule, self.starts_trained = setup.config, setup.config.train, bool(course.parent)
        self.course, self.training, self.held_out = course, course.training, course.held_out
        self.chooses = can_choose(self.examples.split, self.held_out)
        self.keeps_last = self.config.checkpoint == "last"
        self.column = {answer: n for n, answer in enumerate(setup.answers)}

    def model(self) -> Model:
        model = self.kind.build(self.setup)
        if "loss" in self.setup.parts:
            model.terms = (*model.terms, "own")
        self.start(model)
        if self.parent:
            inherit(model, self.setup.answers, self.parent)
        return model

    @torch.no_grad()
    def start(self, model: Model) -> None:
        if length := self.config.model.answer_start:
            for layer in answer_layers(model, self.setup.answers).values():
                start_answers_at(layer, torch.tensor(self.setup.lexicon.lookup(self.setup.answers)), length)
        model.start()

    def example(self, row: int, step: int) -> Example:
        """A row as it is trained on."""
        return dataclasses.replace(self.examples[row], answers=self.examples.split.answers_to(row))

    def load(self, model: Any, rows: np.ndarray, step: int) -> tuple[Any, Tensor]:
        examples = [self.example(row, step) for row in rows]
        batch = model.batch(examples)
        return batch, self.credit([example.answers for example in examples], model.answers_in(batch))

    def losses(self, model: Model, batch: tuple[Any, Tensor]) -> dict[str, Loss]:
        return model.losses(*batch)

    def show(self, model: Model, rows: np.ndarray) -> tuple[Any, Tensor]:
        batch = model.batch([self.examples[row] for row in rows])
        return batch, self.credit([self.examples.split.answers_to(row) for row in rows], model.answers_in(batch))

    def marked(self, model: Model, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        """For what `show` gave: the heads' logits, and what each answer would earn."""
        return model.logits(batch[0]), batch[1]

    def tally(self, model: Model, batch: Any) -> Tally:
        logits, credit = self.marked(model, batch)
        heads = {f"accuracy/{name}": x for name, x in logits.items() if len(logits) > 1}
        scores = heads | {"accuracy": late_fusion(logits)}
        return {name: (credit.gather(1, x.argmax(1, True)).sum(), len(credit)) for name, x in scores.items()}

    def credit(self, given: Sequence[Sequence[tuple[str, float]]], answers: Sequence[str]) -> Tensor:
        """What each of `answers` would earn: [question, answer]."""
        listed, credit = len(self.column), np.zeros((len(given), len(answers)), np.float32)
        beyond = {answer: n for n, answer in enumerate(answers[listed:], listed)}
        for n, row in enumerate(given):
            for answer, weight in row:
                if (column := self.column.get(answer, beyond.get(answer))) is not None:
                    credit[n, column] = weight
        return torch.from_numpy(credit)

    def image(self, row: int) -> str:
        return self.examples.image(row)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._objects.get(self.image(row), 0) for row in rows])

    @cached_property
    def _objects(self) -> dict[str, int]:
        return {image: len(scene.boxes) for image, scene in self.examples.graphs.items()}
