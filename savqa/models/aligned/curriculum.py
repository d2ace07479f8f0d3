"""The aligned model's training: categories mined from the real questions, which are mixed with made-up ones."""

import dataclasses
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from savqa.config import Config
from savqa.data import english
from savqa.data.division import held_out_images
from savqa.data.examples import Example
from savqa.data.stage import adopt, stage
from savqa.data.store import Store
from savqa.files import digest, file_digest, read_json, write_json
from savqa.models.aligned.cells import marks
from savqa.models.interface import Answering, Course, Model, Setup
from savqa.questions.categories import Answered, Categories, asked_for
from savqa.questions.knowledge import Knowledge, gather
from savqa.questions.maker import words_for
from savqa.questions.queries import ANSWERS, NOTHING
from savqa.questions.supply import Supply
from savqa.questions.taxonomy import action
from savqa.scene_graphs.noise import Corrupter, thin, without_attribute

log = logging.getLogger(__name__)
PROBES = 10  # If so many tries make no question, the graphs have nothing to ask.
VOCABULARY = "vocabulary.json"  # in a run: the words of all the questions that it learns from
COUNTED = "counted.json"  # beside a run's categories: the image, category and answer behind each count


def askable_images(config: Config, store: Store) -> list[str]:
    """The training images that questions may be made up about: also those that have none of their own."""
    split, held = store.split("train"), held_out_images(store, config.held_out)
    has = store.regions if config.graphs in ("predicted", "leaked") else split.graphs
    return sorted(image for image in {*split.images, *split.graphs} if image in has and image not in held)


class Mixing(Answering):
    """Rows past the end of the training split are made-up questions."""

    def __init__(self, kind: type[Model], setup: Setup, course: Course) -> None:
        super().__init__(kind, setup, course)
        config, examples, store = self.config, self.examples, self.examples.store
        split, self.images = examples.split, askable_images(config, store)
        answered, folder = self._answered(), setup.folder / "categories"
        if not folder.exists():
            adopt(self._mine(answered, course), folder)
        categories = Categories.load(folder)

        # The model sees those counts less its own image's, or it would learn to find its answers there.
        column = {english.key(name): (n, members) for n, (name, members) in enumerate(categories.members.items())}
        self.own: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for image, key, answer in (
            read_json(folder / COUNTED)["rows"] if (folder / COUNTED).exists() else _keyed(answered)
        ):
            if key in column and answer in column[key][1] and answer in examples.lexicon.index:
                self.own[image].add((examples.lexicon.index[answer], column[key][0]))

        sources = [split.graphs, examples.graphs] if config.generated else [split.graphs]
        scenes = (graphs[image] for image in self.images for graphs in sources if image in graphs)
        knowledge = gather(scenes, categories, examples.lexicon)
        self.corrupter = Corrupter(knowledge.near, examples.lexicon, config.generator.candidates)
        self.per_epoch = config.made_up_per_epoch
        self.pretraining = min(config.made_up.pretraining, self.schedule.epochs - 1)  # The last has real questions.
        self.supply = Supply(examples, self.images, knowledge, config.made_up.varied)
        if self.per_epoch and not any(self.supply.draw(config.seed, n) for n in range(PROBES)):
            self.per_epoch = 0
        # Logic and counting are learned late, and the held-out questions may have none to show it.
        self.unripe = self.schedule.epochs // 2 if self.per_epoch and not course.parent else 0
        if self.per_epoch and examples.lexicon.rows(words_for([])).min() < 0:
            log.warning("%s is too old to have all the words of made-up questions. Prepare it anew.", store.path)
        if config.model.grounding and not (setup.folder / VOCABULARY).exists():
            write_json(setup.folder / VOCABULARY, sorted(self._vocabulary(knowledge)))

    def _vocabulary(self, knowledge: Knowledge) -> set[str]:
        split, trained = self.examples.split, np.zeros(len(self.examples), bool)
        trained[self.training] = True
        tokens = np.flatnonzero(np.bincount(split.tokens.values[trained.repeat(np.diff(split.tokens.offsets))]))
        labels = [*knowledge.categories, *knowledge.kinds, *knowledge.near_predicates]
        inherited = read_json(self.parent / VOCABULARY) if self.parent else []
        return {*(split.words[token] for token in tokens.tolist()), *words_for(labels, "varied"), *inherited}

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
        examples, own, drawn, real = [], [], [], len(self.examples)
        for row in rows.tolist():
            one = self.supply.draw(self.config.seed, row - real) if row >= real else None
            if one or row < real:
                rng = np.random.default_rng([self.config.seed, step, row])
                examples.append(self._spoilt(one.example if one else self.example(row, step), rng))
                own.append(self.own[one.image if one else self.image(row)])
                drawn.append(one)
        if not examples:
            return None
        batch = model.batch(examples, own)
        if batch.cells:
            batch = dataclasses.replace(batch, marks=marks(drawn, [e.scene for e in examples], batch.cells))
        return batch, self.credit([example.answers for example in examples], model.answers_in(batch))

    def _spoilt(self, example: Example, rng: np.random.Generator) -> Example:
        if self.config.graphs != "true":
            return example
        settings, answer = self.config.made_up, example.answers[0][0]
        # A question that takes an edge for granted can be answered without it. One that checks or counts cannot.
        if example.made_up and answer not in ANSWERS and not action(answer):
            example = dataclasses.replace(example, scene=thin(example.scene, settings.edge_dropout, rng))
        # Otherwise a knife without a color would be said to be "sharp".
        if example.made_up and rng.random() < settings.guessed and answer not in (*ANSWERS, *example.words):
            example = dataclasses.replace(example, scene=without_attribute(example.scene, answer))
        if rng.random() < settings.noise and answer != NOTHING:
            example = dataclasses.replace(example, scene=self.corrupter(example.scene, rng))
        return example

    def _answered(self) -> list[Answered]:
        """What the training questions that ask for a category were answered with."""

        def build(folder: Path) -> None:
            asked = ((q, kind) for q in map(self.examples.split.question, self.training) if (kind := asked_for(q.text)))
            found = [(q.image, kind, answer) for q, kind in asked for answer, credit in q.answers if credit > 0.8]
            write_json(folder / "answered.json", found)

        return read_json(
            stage(self.examples.store, "answered", digest(self.training.tolist()), build) / "answered.json"
        )

    def _mine(self, answered: list[Answered], course: Course) -> Path:
        store, split, parent = self.examples.store, self.examples.split, self.parent and self.parent / "categories"
        taxonomy = self.config.model.taxonomy

        def build(folder: Path) -> None:
            scenes = (
                split.graphs[image] for image in self.images if image in split.graphs and image not in course.seen
            )
            labels = (split.words[n] for scene in scenes for n in [*scene.names[:, 0], *scene.attributes[:, 1]])
            mined, rows = Categories.mine(answered, labels, store.lexicon, taxonomy), _keyed(answered)
            known = store.identify({image for image, _, _ in rows})
            if parent:
                theirs, their_known = self._inherited(parent, rows, course.seen)
                mined, rows, known = (
                    mined.plus(Categories.load(parent), rows & theirs),
                    rows | theirs,
                    their_known | known,
                )
            mined.save(folder)
            write_json(folder / COUNTED, {"rows": sorted(rows), "known": known})

        inherited = [file_digest(path) for path in sorted(parent.glob("*.json"))] if parent else None
        key = [self.training.tolist(), self.images, inherited, sorted(course.seen), taxonomy]
        return stage(store, "categories", key, build)

    def _inherited(
        self, parent: Path, ours: set[Answered], seen: frozenset[str]
    ) -> tuple[set[Answered], dict[str, str]]:
        """What the parent's categories have counted, with its images under this store's ids where it has them."""
        if not (parent / COUNTED).exists():  # Format 1 kept no such list.
            return {row for row in ours if row[0] in seen}, {}
        record, images = read_json(parent / COUNTED), {*self.examples.split.images, *self.images}
        theirs = {image for image, _, _ in record["rows"]}
        names: dict[str, list[str]] = {image: [] if image in images else [image] for image in theirs}
        for here, there in self.examples.store.same_images(images, theirs, record["known"]).items():
            names[there].append(here)
        return {(name, key, answer) for image, key, answer in record["rows"] for name in names[image]}, record["known"]


def _keyed(answered: list[Answered]) -> set[Answered]:
    return {(image, english.key(category), answer) for image, category, answer in answered}
