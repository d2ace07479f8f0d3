"""The aligned model's training: the categories that it reads, what its grounding is told, and spoilt graphs."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from savqa.data import english
from savqa.data.examples import Example
from savqa.data.stage import adopt, stage
from savqa.files import file_digest, read_json, write_json
from savqa.models.aligned.cells import targets
from savqa.models.answering import Course
from savqa.models.interface import Model, Setup
from savqa.models.mixing import Lesson, Mixing
from savqa.questions.categories import Answered, Categories
from savqa.questions.knowledge import Knowledge, labels_of
from savqa.questions.maker import words_for
from savqa.questions.queries import NOTHING
from savqa.scene_graphs.noise import Corrupter

VOCABULARY = "vocabulary.json"  # in a run: the words of all the questions that it learns from
COUNTED = "counted.json"  # beside a run's categories: the image, category and answer behind each count


class Curriculum(Mixing):
    def __init__(self, kind: type[Model], setup: Setup, course: Course) -> None:
        super().__init__(kind, setup, course)
        config, lexicon, counted = self.config, self.examples.lexicon, setup.folder / "categories" / COUNTED
        # The model sees the categories' counts less its own image's, or it would learn to find its answers there.
        column = {english.key(name): (n, members) for n, (name, members) in enumerate(self.categories.members.items())}
        self.own: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for image, key, answer in read_json(counted)["rows"] if counted.exists() else _keyed(self.answered):
            if key in column and answer in column[key][1] and answer in lexicon.index:
                self.own[image].add((lexicon.index[answer], column[key][0]))
        self.corrupter = Corrupter(self.knowledge.near, lexicon, config.generator.candidates)
        if config.model.grounding and not (setup.folder / VOCABULARY).exists():
            write_json(setup.folder / VOCABULARY, sorted(self._vocabulary(self.knowledge)))

    @cached_property
    def categories(self) -> Categories:
        """The model reads them too, so the run keeps them."""
        if not (folder := self.setup.folder / "categories").exists():
            adopt(self._mine(self.answered, self.course), folder)
        return Categories.load(folder)

    def batch(self, model: Any, lessons: Sequence[Lesson]) -> Any:
        batch = model.batch([x.example for x in lessons], [self.own[x.image] for x in lessons])
        if not batch.cells:
            return batch
        drawn, scenes = [x.drawn for x in lessons], [x.example.scene for x in lessons]
        return dataclasses.replace(batch, targets=targets(drawn, scenes, batch.cells))

    def spoilt(self, example: Example, rng: np.random.Generator) -> Example:
        example = super().spoilt(example, rng)
        if rng.random() < self.config.made_up.noise and example.answers[0][0] != NOTHING:
            return dataclasses.replace(example, scene=self.corrupter(example.scene, rng))
        return example

    def _vocabulary(self, knowledge: Knowledge) -> set[str]:
        split, trained = self.examples.split, np.zeros(len(self.examples), bool)
        trained[self.training] = True
        tokens = np.flatnonzero(np.bincount(split.tokens.values[trained.repeat(np.diff(split.tokens.offsets))]))
        labels = [*knowledge.categories, *knowledge.kinds, *knowledge.near_predicates]
        inherited = read_json(self.parent / VOCABULARY) if self.parent else []
        return {*(split.words[token] for token in tokens.tolist()), *words_for(labels, "varied"), *inherited}

    def _mine(self, answered: list[Answered], course: Course) -> Path:
        store, split, parent = self.examples.store, self.examples.split, self.parent and self.parent / "categories"
        taxonomy = self.config.model.taxonomy

        def build(folder: Path) -> None:
            scenes = (
                split.graphs[image] for image in self.images if image in split.graphs and image not in course.seen
            )
            mined, rows = Categories.mine(answered, labels_of(scenes), store.lexicon, taxonomy), _keyed(answered)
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
