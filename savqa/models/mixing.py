"""Any model's training on real questions, mixed with made-up ones."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from savqa.config import Config
from savqa.data.division import held_out_images
from savqa.data.examples import Example
from savqa.data.scene import SceneGraph
from savqa.data.stage import open_graphs, stage
from savqa.data.store import Store
from savqa.files import digest, read_json, write_json
from savqa.models.answering import Answering, Course
from savqa.questions.categories import Answered, Categories, asked_for
from savqa.questions.knowledge import Knowledge, gather, labels_of
from savqa.questions.maker import QuestionMaker, words_for
from savqa.questions.queries import ANSWERS
from savqa.questions.supply import Drawn, Supply
from savqa.questions.taxonomy import action
from savqa.scene_graphs.noise import thin, without_attribute

if TYPE_CHECKING:
    from savqa.models.interface import Model, Setup

log = logging.getLogger(__name__)
PROBES = 10  # If so many tries make no question, the graphs have nothing to ask.


@dataclasses.dataclass(frozen=True)
class Lesson:
    """A row as it is trained on."""

    example: Example
    image: str
    drawn: Drawn | None  # how it was made up
    rng: np.random.Generator  # for whatever else is left to chance in this row and step


def askable_images(config: Config, store: Store) -> list[str]:
    """The training images that questions may be made up about: also those that have none of their own."""
    split, held = store.split("train"), held_out_images(store, config.held_out)
    images = {*split.images, *split.graphs} if config.samples_graphs else {*split.graphs}
    return sorted(
        image for image in images - held if image in store.regions or not (config.uses_regions or config.samples_graphs)
    )


def made_up_answers(config: Config, store: Store) -> list[str]:
    """For a model that can only give the answers on its list."""
    images, graphs = askable_images(config, store), store.split("train").graphs
    labels = {*labels_of(graphs[image] for image in images if image in graphs)}
    return [*ANSWERS, *sorted(labels)] if images else []


def made_up_keys(kind: type[Model], config: Config) -> list[str]:
    keys, plain = ["per_epoch"], kind.takes_any_graph and config.samples_graphs
    if config.made_up.per_epoch:
        keys += ["kinds", "questions", "pretraining"]
        keys += ["predicted"] if config.on_regions else []
        keys += ["sampled"] if config.graphs in ("predicted", "leaked") else []
        keys += ["plain"] if plain else []
        keys += ["varied", "renamed"] if config.reads_true_graphs_alone or (plain and config.made_up.plain) else []
        keys += ["edge_dropout", "guessed"] if config.graphs_used == "true" else []
    return [f"made_up.{key}" for key in keys]


class Mixing(Answering):
    """Rows past the end of the training split are made-up questions."""

    def __init__(self, kind: type[Model], setup: Setup, course: Course) -> None:
        super().__init__(kind, setup, course)
        config, store = self.config, self.examples.store
        self.per_epoch = config.made_up_per_epoch
        self.pretraining = min(config.made_up.pretraining, self.schedule.epochs - 1)  # The last has real questions.
        if self.per_epoch and not any(self.supply.draw(config.seed, n) for n in range(PROBES)):
            self.per_epoch = 0
        # Logic and counting are learned late, and the held-out questions may have none to show it.
        self.unripe = self.schedule.epochs // 2 if self.per_epoch and not course.parent else 0
        if self.per_epoch and self.examples.lexicon.rows(words_for([])).min() < 0:
            log.warning("%s is too old to have all the words of made-up questions. Prepare it anew.", store.path)

    @cached_property
    def images(self) -> list[str]:
        return askable_images(self.config, self.examples.store)

    @cached_property
    def answered(self) -> list[Answered]:
        """What the training questions that ask for a category were answered with."""

        def build(folder: Path) -> None:
            asked = ((q, kind) for q in map(self.examples.split.question, self.training) if (kind := asked_for(q.text)))
            found = [(q.image, kind, answer) for q, kind in asked for answer, credit in q.answers if credit > 0.8]
            write_json(folder / "answered.json", found)

        return read_json(
            stage(self.examples.store, "answered", digest(self.training.tolist()), build) / "answered.json"
        )

    @cached_property
    def categories(self) -> Categories:
        graphs = self.examples.split.graphs
        labels = labels_of(graphs[image] for image in self.images if image in graphs)
        return Categories.mine(self.answered, labels, self.examples.store.lexicon, taxonomy=True)

    @cached_property
    def worlds(self) -> Mapping[str, SceneGraph]:
        return open_graphs(self.course.worlds)[1] if self.course.worlds else {}

    @cached_property
    def knowledge(self) -> Knowledge:
        examples = self.examples
        sources = examples.split.graphs, self.worlds
        scenes = (graphs[image] for image in self.images for graphs in sources if image in graphs)
        return gather(scenes, self.categories, examples.lexicon)

    @cached_property
    def supply(self) -> Supply:
        settings = (
            self.config.made_up if self.kind.takes_any_graph else dataclasses.replace(self.config.made_up, plain=0)
        )
        maker = QuestionMaker.like_gqa(self.knowledge) if settings.kinds == "gqa" else QuestionMaker(self.knowledge)
        return Supply(self.examples, self.images, maker, settings, self.worlds)

    @property
    def epoch_size(self) -> int:
        return len(self.training) + self.per_epoch

    def epoch(self, n: int) -> np.ndarray:
        if not self.per_epoch:
            return self.training
        numbers = np.arange(self._made_before(n), self._made_before(n + 1)) % self.config.made_up.questions
        made = len(self.examples) + numbers
        return made if n < self.pretraining else np.concatenate([self.training, made])

    def _made_before(self, epoch: int) -> int:
        return epoch * self.per_epoch + min(epoch, self.pretraining) * len(self.training)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """A made-up question has no graph until it is made, and mostly gets a small one."""
        sizes, real = np.zeros(len(rows)), rows < len(self.examples)
        sizes[real] = super().sizes(rows[real])
        return sizes

    def load(self, model: Any, rows: np.ndarray, step: int) -> Any:
        lessons = [lesson for row in rows.tolist() if (lesson := self._lesson(row, step))]
        if not lessons:
            return None
        batch = self.batch(model, lessons)
        return batch, self.credit([lesson.example.answers for lesson in lessons], model.answers_in(batch))

    def batch(self, model: Any, lessons: Sequence[Lesson]) -> Any:
        return model.batch([lesson.example for lesson in lessons])

    def _lesson(self, row: int, step: int) -> Lesson | None:
        real = len(self.examples)
        drawn = self.supply.draw(self.config.seed, row - real) if row >= real else None
        if row >= real and not drawn:
            return None
        example, image = (drawn.example, drawn.image) if drawn else (self.example(row, step), self.image(row))
        rng = np.random.default_rng([self.config.seed, step, row])
        return Lesson(self.spoilt(example, rng) if self.config.graphs_used == "true" else example, image, drawn, rng)

    def spoilt(self, example: Example, rng: np.random.Generator) -> Example:
        """With less of its true graph."""
        settings, answer = self.config.made_up, example.answers[0][0]
        # A question that takes an edge for granted can be answered without it. One that checks or counts cannot.
        if example.made_up and answer not in ANSWERS and not action(answer):
            example = dataclasses.replace(example, scene=thin(example.scene, settings.edge_dropout, rng))
        # Otherwise a knife without a color would be said to be "sharp".
        if example.made_up and rng.random() < settings.guessed and answer not in (*ANSWERS, *example.words):
            example = dataclasses.replace(example, scene=without_attribute(example.scene, answer))
        return example
