"""What a model is: it makes a batch of examples, and gives each answer a logit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.examples import Example
from savqa.data.jobs import Spread
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.exceptions import InputError
from savqa.hardware import SCORED_AT_ONCE, autocast, moved
from savqa.models import calibration
from savqa.models.answering import Answering, Course, answer_losses, late_fusion
from savqa.models.explanations import Attention, Steps
from savqa.models.layout import Packing
from savqa.models.mixing import Mixing, askable_images, made_up_answers
from savqa.models.parts import Parts, settings
from savqa.task import Fit, Loss, Network


@dataclass(frozen=True)
class Setup:
    """What a model is built from."""

    config: Config
    answers: Sequence[str]  # the answer list
    lexicon: Lexicon  # of the first examples; later ones may bring another
    feature_width: int  # of a region
    parts: Parts
    folder: Path  # the run's

    @property
    def word_width(self) -> int:
        return self.lexicon.vectors.shape[1]


class Model(Network):
    """A subclass writes `batch` and `forward`. All the rest has a default."""

    terms: Sequence[str] = ("answer",)
    without_muon: tuple[str, ...] = ("heads.",)
    reads: ClassVar[tuple[str, ...]] = ("graph",)  # of an image, beside the question: any of graph, features, photo
    uses: ClassVar[tuple[str, ...]] = ()  # the config keys that it reads, beyond the schedule and its own settings
    shape: ClassVar[tuple[str, ...]] = ()  # the keys that it must share with a run that it starts from
    mixes: ClassVar[bool] = True  # whether it trains on the made-up questions of `made_up`
    takes_any_graph = False  # whether a predicted graph may give way to one whose objects are not the regions
    knows: Sequence[str] = ()  # the public collections of photos that its pretrained parts have trained on
    temperature = 1.0  # A finished run's is fitted on held-out images.

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def start(self) -> None:
        """Sets the weights that a training begins with, where random ones are not the best."""

    def batch(self, examples: Sequence[Example]) -> Any:
        """Tensors, in any container. They are made on the CPU, perhaps in another process, and then moved."""
        raise InputError(f"{type(self).__name__} has no method `batch`, which turns examples into tensors.")

    def logits(self, batch: Any) -> dict[str, Tensor]:
        """What `forward` gives, by head: [question, answer]."""
        found = self(batch)
        heads = found if isinstance(found, dict) else {"answer": found}
        if odd := [type(x).__name__ for x in heads.values() if not isinstance(x, Tensor)]:
            raise InputError(f"{type(self).__name__} gave a {odd[0]} as logits; it takes a tensor, or a dict of them.")
        if any(x.ndim != 2 or x.shape[1] != len(self.answers_in(batch)) for x in heads.values()):
            shapes, expected = [list(x.shape) for x in heads.values()], len(self.answers_in(batch))
            raise InputError(f"{type(self).__name__} gave logits of {shapes}; it takes [question, {expected}].")
        return {name: x.float() for name, x in heads.items()}

    def calibrated(self, logits: Tensor) -> Tensor:
        """Probabilities, [question, answer]."""
        return (logits / self.temperature).softmax(1)

    def opinions(self, batch: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits that decide. And those of each stream that was trained to answer alone, if there are several."""
        return late_fusion(self.logits(batch)), {}

    def answers_in(self, batch: Any) -> Sequence[str]:
        """What the columns of the logits stand for. They begin with the answer list."""
        return self.setup.answers

    def losses(self, batch: Any, credit: Tensor) -> dict[str, Loss]:
        """credit: [question, answer], what each answer would earn."""
        return self.losses_of(batch, self.logits(batch), credit)

    def losses_of(self, batch: Any, logits: dict[str, Tensor], credit: Tensor) -> dict[str, Loss]:
        """Eq. 4, and the user's own loss if there is one."""
        config = self.setup.config
        losses = answer_losses(logits, credit, config.model.label_smoothing)
        if own := self.setup.parts.get("loss"):
            found = own(self, batch, late_fusion(logits), credit, **settings(own, config))
            if not isinstance(found, Tensor | Loss):
                raise InputError(f"The loss {own.__name__} gave a {type(found).__name__}; it takes a tensor.")
            losses["own"] = found if isinstance(found, Loss) else Loss(found.float().sum(), found.numel())
        return losses

    def explain(self, example: Example) -> Attention | Steps:
        """What it attended to. By default that is unknown."""
        return Attention.of(example)

    def warm(self, photo: Path) -> None:
        """Loads whatever its first question would wait for. It runs in a thread, while the detector loads."""

    def notes(self, example: Example) -> list[str]:
        """Sentences that `ask` gives beside the answers, on why they may not be trusted."""
        return []

    @property
    def packing(self) -> Packing:
        return "cpu" if self.device.type == "cpu" else "gpu"

    # These are asked of the class, before there is a model.
    @classmethod
    def choose(cls, config: Config) -> type["Model"]:
        """Which class of its folder the config means."""
        return cls

    @classmethod
    def shared(cls, parent: Config) -> Sequence[str]:
        """The keys that it must have in common with a run that it starts from."""
        return ("model.streams", *cls.shape)

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        if {*cls.reads} - {"graph", "features", "photo"}:
            raise InputError(
                f"{cls.__name__}.reads is {cls.reads!r}; it takes a tuple of 'graph', 'features' and 'photo'."
            )
        return tuple(cls.reads)

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        return list(cls.uses)

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        """The parts that a user can replace in it."""
        return []

    @classmethod
    def space(cls, config: Config) -> dict[str, Any]:
        """What `tune` searches by default, beside the schedule and any dropout."""
        return {"model.label_smoothing": {"uniform": [0, 0.3]}}

    @classmethod
    def settle(cls, config: Config, store: Store, has_generator: bool) -> Config:
        """The config with what depends on the store filled in, or an InputError where it cannot train there."""
        return config

    @classmethod
    def other_images(cls, config: Config, store: Store) -> list[str]:
        """The training images that it learns from even if they have no question."""
        return askable_images(config, store) if cls.mixes and config.made_up.per_epoch else []

    @classmethod
    def other_answers(cls, config: Config, store: Store) -> Sequence[str]:
        """What must be on the answer list even if no training question has it."""
        return made_up_answers(config, store) if cls.mixes and config.made_up.per_epoch else ()

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Answering:
        """Builds any stages of its own, and copies into the run's folder what it will need to answer."""
        return Mixing(cls, setup, course)

    @classmethod
    def derive(
        cls, config: Config, parts: Parts, photos: Sequence[Path | None], device: torch.device, spread: Spread | None
    ) -> None:
        """Caches whatever it derives from these photos, before they are trained on or asked about."""

    @classmethod
    @torch.no_grad()
    def finish(cls, task: Answering, fit: Fit) -> None:
        """What follows its training: a temperature, unless too few questions are held out."""
        device, folder = task.course.device, task.setup.folder
        rows = task.held_out[np.sort(np.random.default_rng(0).permutation(len(task.held_out))[: calibration.MOST])]
        model, size = cls.build(task.setup).trained(folder, device), SCORED_AT_ONCE[device.type]

        def marked(start: int) -> tuple[Tensor, Tensor]:
            with autocast(device, task.config.precision):
                logits, credit = task.marked(model, moved(task.show(model, rows[start : start + size]), device))
                return late_fusion(logits).cpu(), credit.cpu()

        calibration.fit(folder, map(marked, range(0, len(rows) if task.chooses else 0, size)))

    @classmethod
    def build(cls, setup: Setup) -> "Model":
        return cls(setup, **settings(cls, setup.config))
