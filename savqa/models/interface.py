"""What a model is: it makes a batch of examples, and gives each answer a logit. And how it learns to."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Config
from savqa.data.division import can_choose
from savqa.data.examples import Example, Examples
from savqa.data.stage import Spread
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.exceptions import InputError
from savqa.files import read_json
from savqa.hardware import SCORED_AT_ONCE, autocast, moved
from savqa.models import calibration
from savqa.models.explanations import Attention, Steps
from savqa.models.layout import Packing
from savqa.models.parts import Parts, settings
from savqa.task import WEIGHTS, Fit, Loss, Network, Tally, Task, read_tensors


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


@dataclass(frozen=True)
class Course:
    """What a model trains on: rows of the training split's examples."""

    examples: Examples
    training: np.ndarray
    held_out: np.ndarray
    device: torch.device  # for any stages
    parent: Path | None = None  # the run that it starts from
    seen: frozenset[str] = frozenset()  # the images that this has trained on


class Model(Network):
    """A subclass writes `batch` and `forward`. All the rest has a default."""

    terms: Sequence[str] = ("answer",)
    outputs: tuple[str, ...] = ("heads.",)
    reads: ClassVar[tuple[str, ...]] = ("graph",)  # of an image, beside the question: any of graph, features, photo
    uses: ClassVar[tuple[str, ...]] = ()  # the config keys that it reads, beyond the schedule and its own settings
    shape: ClassVar[tuple[str, ...]] = ()  # the keys that it must share with a run that it starts from
    knows: Sequence[str] = ()  # the public collections of photos that its pretrained parts have trained on
    temperature = 1.0  # A finished run's is fitted on held-out images.

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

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
        return []

    @classmethod
    def other_answers(cls, config: Config) -> Sequence[str]:
        """What must be on the answer list even if no training question has it."""
        return ()

    @classmethod
    def task(cls, setup: Setup, course: Course) -> "Answering":
        """Builds any stages of its own, and copies into the run's folder what it will need to answer."""
        return Answering(cls, setup, course)

    @classmethod
    def derive(
        cls, config: Config, parts: Parts, photos: Sequence[Path | None], device: torch.device, spread: Spread | None
    ) -> None:
        """Caches whatever it derives from these photos, before they are trained on or asked about."""

    @classmethod
    @torch.no_grad()
    def finish(cls, task: "Answering", fit: Fit) -> None:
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
        self.column = {answer: n for n, answer in enumerate(setup.answers)}

    def model(self) -> Model:
        model = self.kind.build(self.setup)
        if "loss" in self.setup.parts:
            model.terms = (*model.terms, "own")
        if length := self.config.model.answer_start:
            for layer in _answer_layers(model).values():
                start_answers_at(layer, torch.tensor(self.setup.lexicon.lookup(self.setup.answers)), length)
        if self.parent:
            _inherit(model, self.parent)
        return model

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


@torch.no_grad()
def start_answers_at(layer: nn.Linear, vectors: Tensor, length: float) -> None:
    """Starts a head's last layer at the answers' word vectors, [answer, width]. This is not in the paper.

    With a few examples of each answer, naming a node is then one map to learn, not one for every answer.
    """
    vectors = vectors - vectors.mean(0)
    main = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: layer.in_features].T
    rotation = nn.init.orthogonal_(torch.empty(main.shape[1], layer.in_features))
    layer.weight.copy_(length * F.normalize(main @ rotation))


def _answer_layers(model: Model) -> dict[str, nn.Linear]:
    """The last layer of each of its `heads`, or else of the model, by name."""
    heads, last = isinstance(getattr(model, "heads", None), nn.ModuleDict), {}
    for name, layer in model.named_modules():
        gives_answers = isinstance(layer, nn.Linear) and layer.out_features == len(model.setup.answers)
        if gives_answers and (name.startswith("heads.") or not heads):
            last[name.split(".")[1] if heads else ""] = name, layer
    return dict(last.values())


def _inherit(model: Model, run: Path) -> None:
    """Takes every weight that the two models share. Answers are matched by string."""
    theirs = {answer: n for n, answer in enumerate(read_json(run / "answers.json"))}
    shared = {n: theirs[answer] for n, answer in enumerate(model.setup.answers) if answer in theirs}
    own, by_answer = model.state_dict(), _answer_layers(model)
    for name, value in read_tensors(run / WEIGHTS).items():
        if name not in own or name.startswith("generator."):  # A generator's labels are its own run's.
            continue
        answers = name.rpartition(".")[0] in by_answer
        if own[name].shape[answers:] != value.shape[answers:]:
            raise InputError(f"--init {run} has {name} of {list(value.shape)}, not {list(own[name].shape)}.")
        if answers:
            own[name][list(shared)] = value[list(shared.values())]
        else:
            own[name].copy_(value)
