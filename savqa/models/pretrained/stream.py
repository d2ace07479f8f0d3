"""The photo stream, and its adaptation to the training questions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config, Photo, Schedule
from savqa.data.examples import Example
from savqa.data.jobs import Spread
from savqa.data.words import first_seen
from savqa.exceptions import InputError
from savqa.models.answering import Answering, Course
from savqa.models.interface import Model, Setup
from savqa.models.parts import Parts
from savqa.models.pretrained.backbone import Asked, Backbone
from savqa.models.pretrained.blip import Blip
from savqa.models.pretrained.states import States
from savqa.questions.knowledge import from_taxonomy
from savqa.questions.maker import VISIBLE, QuestionMaker
from savqa.task import WEIGHTS, Loss, fill, read_tensors

STAGE = "photo"  # the folder of a fused run that holds its photo stream
ADAPTERS = ("photo.backbone", "photo.layers", "photo.rank")
MOST_HELD_OUT = 3000  # questions; more would take long, and choose no better


@dataclass
class PhotoBatch:
    asked: Asked
    order: list[int]  # the example that each of its questions is
    said: tuple[Tensor, list[str]] | None = None  # Which answers there are is known only once it has answered.


class PhotoStream(Model):
    terms: Sequence[str] = ("photo",)
    reads, mixes = ("photo",), False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.backbone = open_backbone(setup.config.photo, setup.parts)
        self.states, self.knows = States(self.backbone), self.backbone.knows

    def batch(self, examples: Sequence[Example]) -> PhotoBatch:
        _, place = first_seen(np.array([str(example.photo) for example in examples]))
        order, counts = place.argsort(kind="stable"), np.bincount(place)
        states = torch.stack([self.states(examples[n].photo) for n in order[counts.cumsum() - counts]])
        return PhotoBatch(Asked(states, counts.tolist(), [examples[n].text for n in order]), order.tolist())

    def forward(self, batch: PhotoBatch) -> dict[str, Tensor]:
        return {"photo": self._said(batch)[0]}

    def answers_in(self, batch: PhotoBatch) -> list[str]:
        return [*self.setup.answers, *self._said(batch)[1]]

    def warm(self, photo: Path) -> None:
        self._said(PhotoBatch(Asked(self.states(photo)[None].to(self.device), [1], ["Is it day?"]), [0]))

    @torch.no_grad()
    def _said(self, batch: PhotoBatch) -> tuple[Tensor, list[str]]:
        if batch.said is None:
            with torch.autocast(self.device.type, enabled=False):  # The backbone has its own precision.
                scores, extra = self.backbone.answer(batch.asked, self.setup.answers)
            batch.said = scores[np.argsort(batch.order)].to(self.device).float().log_softmax(1), extra
        return batch.said

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        return [*ADAPTERS, "photo.pixels", "photo.precision", "photo.visit", "photo.made_up"]

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return ["backbone"]

    @classmethod
    def shared(cls, parent: Config) -> Sequence[str]:
        return ADAPTERS if "photo" in parent.model.streams else ["model.streams"]

    @classmethod
    def space(cls, config: Config) -> dict[str, Any]:
        return {}

    @classmethod
    def derive(
        cls, config: Config, parts: Parts, photos: Sequence[Path | None], device: torch.device, spread: Spread | None
    ) -> None:
        States(open_backbone(config.photo, parts).to(device).eval()).fill(photos, spread)

    @classmethod
    def task(cls, setup: Setup, course: Course) -> "Adapting":
        if "loss" in setup.parts:
            raise InputError("The photo stream learns by its answers' likelihood alone, and takes no loss of your own.")
        return Adapting(setup, course, setup.config.train)


def open_backbone(settings: Photo, parts: Parts) -> Backbone:
    kind = parts.get("backbone", Blip)
    if not (isinstance(kind, type) and issubclass(kind, Backbone)):
        raise InputError(f"The part 'backbone' must be a subclass of savqa.Backbone, and {kind.__name__} is none.")
    return kind(settings)


def adapters_of(run: Path) -> Path | None:
    """The folder that holds a run's photo stream, if it has one."""
    folder = run / STAGE if (run / STAGE).exists() else run
    return folder if any(name.startswith("backbone.") for name in read_tensors(folder / WEIGHTS)) else None


class Adapting(Answering):
    """It trains on visits: a few questions of one photo, whose keys they share. Held-out rows are questions."""

    def __init__(self, setup: Setup, course: Course, schedule: Schedule) -> None:
        super().__init__(PhotoStream, setup, course)
        self.schedule, self.starts_trained, image = schedule, True, self.examples.split.image
        self.held_out = self.examples.split.by_image(course.held_out)[:MOST_HELD_OUT]
        rows = self.examples.split.by_image(course.training)
        self.photos = np.split(rows, np.flatnonzero(np.diff(image[rows])) + 1)
        counts = [math.ceil(len(rows) / self.config.photo.visit) for rows in self.photos]
        self.visits = [(photo, n, count) for photo, count in enumerate(counts) for n in range(count)]
        self.training = np.arange(len(self.visits))

    def model(self) -> PhotoStream:
        model = PhotoStream(self.setup)
        if source := self.parent and adapters_of(self.parent):
            fill(model, read_tensors(source / WEIGHTS), source)
        return model

    def load(self, model: Any, rows: np.ndarray, step: int) -> Any:
        steps, examples = self.steps_per_epoch, list[Example]()
        epoch, left = step // steps, 1 - step / (steps * self.schedule.epochs)
        for photo, n, count in map(self.visits.__getitem__, rows):
            drawn = np.random.default_rng([self.config.seed, epoch, photo]).permutation(self.photos[photo])
            examples += [self.example(row, step) for row in drawn[n::count]]
            if n == 0:
                examples += self._made_up(
                    examples[-1], self.image(drawn[0]), left, f"{self.config.seed} {step} {photo}"
                )
        batch = model.batch(examples)
        given = [examples[n].answers for n in batch.order]
        shares = [weight / sum(weight for _, weight in row) for row in given for _, weight in row]
        return batch.asked, [[answer for answer, _ in row] for row in given], torch.tensor(shares)

    def _made_up(self, like: Example, image: str, left: float, seed: str) -> list[Example]:
        """They teach the graphs' names for things. They grow fewer, so that the real questions' habits come last."""
        graphs, count = self.examples.split.graphs, round(2 * left * self.config.photo.made_up)
        if not count or image not in graphs:
            return []
        self._maker.rng.seed(seed)
        return [replace(like, text=q.text, answers=[(q.answer, 1.0)]) for q in self._maker(graphs[image], count)]

    @cached_property
    def _maker(self) -> QuestionMaker:
        graphs, lexicon = self.examples.split.graphs, self.examples.store.lexicon
        scenes = [graphs[image] for rows in self.photos if (image := self.image(rows[0])) in graphs]
        return QuestionMaker(from_taxonomy(scenes, lexicon), depth=1, skills=VISIBLE, style="plain")

    def losses(self, model: Any, batch: Any) -> dict[str, Loss]:
        asked, answers, shares = batch
        with torch.autocast(shares.device.type, enabled=False):
            return {"photo": Loss(-(shares * model.backbone.likelihoods(asked, answers)).sum(), len(answers))}

    def show(self, model: Any, rows: np.ndarray) -> Any:
        return model.batch([self.examples[row] for row in rows]), [*map(self.examples.split.answers_to, rows)]

    def marked(self, model: Model, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        return model.logits(batch[0]), self.credit(batch[1], model.answers_in(batch[0])).to(model.device)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows))
