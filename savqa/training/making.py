"""Training the aligned stream on real questions mixed with made-up ones."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from savqa.config import Config
from savqa.data import english
from savqa.data.categories import Categories
from savqa.data.made_up.knowledge import gather
from savqa.data.made_up.noise import Corrupter, sample_world
from savqa.data.made_up.questions import QuestionMaker
from savqa.data.made_up.references import Knowledge
from savqa.data.stage import code, stage
from savqa.data.store import Store, is_held_out
from savqa.data.table import Records, Table, write_table
from savqa.files import digest
from savqa.graphs.aligned_batch import AlignedBatch
from savqa.training.answering import Answering, Answers
from savqa.training.inputs import AlignedInputs, divide

log = logging.getLogger(__name__)
AT_ONCE = 8  # questions made on one visit to a graph
MAKER = [f"data/made_up/{name}.py" for name in ("knowledge", "noise", "questions", "references", "wordings")]
WORDS = ["data/categories.py", "data/english.py", "training/making.py"]


def mine_categories(store: Store, config: Config) -> Path:
    split, rows = store.split("train"), divide(store, config)[0]

    def build(folder: Path) -> None:
        pairs = ((q.text, answer) for q in map(split.question, rows) for answer, _ in q.answers)
        Categories.mine(pairs, store.lexicon).save(folder)

    return stage(store, "categories", [digest(rows.tolist()), code(*WORDS)], build)


def askable_images(store: Store, config: Config) -> list[str]:
    """The training images that questions may be made about: also those that have none of their own."""
    split = store.split("train")
    has = store.regions if config.graphs == "predicted" else split.graphs
    return sorted(
        image for image in {*split.images, *split.graphs} if image in has and not is_held_out(image, config.held_out)
    )


class Mixing(Answering):
    """Examples past the end of the training split are made-up questions."""

    inputs: AlignedInputs

    def __init__(self, inputs: AlignedInputs, init: Path | None = None) -> None:
        super().__init__(inputs, init)
        self.images, settings = askable_images(inputs.store, self.config), self.config.made_up
        true = inputs.split.graphs
        scenes = [graphs[image] for image in self.images for graphs in (true, inputs.graphs) if image in graphs]
        knowledge = gather(scenes, inputs.categories, inputs.lexicon)
        self.made = Table(self._make(knowledge) / "questions") if settings.per_epoch else None
        self.corrupter = Corrupter(knowledge.near, inputs.lexicon, self.config.generator.candidates)

    @property
    def epoch_size(self) -> int:
        return len(self.training) + self.config.made_up.per_epoch * bool(self.made and self.made.rows)

    def epoch(self, n: int) -> np.ndarray:
        if not (self.made and self.made.rows):
            return self.training
        settings, real = self.config.made_up, len(self.training)
        start, stop = (m * settings.per_epoch + min(m, settings.pretraining) * real for m in (n, n + 1))
        made = len(self.inputs.split) + np.arange(start, stop) % self.made.rows
        return made if n < settings.pretraining else np.concatenate([self.training, made])

    def load(self, examples: np.ndarray, step: int, device: torch.device) -> tuple[AlignedBatch, Answers]:
        inputs, split, aligned, answers = self.inputs, self.inputs.split, [], []
        for row in examples:
            if self.made and row >= len(split):
                made = {name: column[row - len(split)] for name, column in self.made.columns.items()}
                words, image = made["tokens"], self.images[made["image"][0]]
                answers.append([(inputs.lexicon.words[made["answer"][0]], 1.0)])
            else:
                words, image = split.tokens[row], split.images[split.image[row]]
                answers.append(split.answers_to(row))
            scene = inputs.scene(image)
            if self.config.made_up.noise and self.config.graphs == "true":
                rng = np.random.default_rng([self.config.seed, step, row])
                scene = self.corrupter(scene, rng) if rng.random() < self.config.made_up.noise else scene
            aligned.append(inputs.align(words, image, scene))
        return inputs.collate(aligned, device), answers

    def _make(self, knowledge: Knowledge) -> Path:
        inputs, config = self.inputs, self.config
        true, lexicon, wanted = inputs.split.graphs, inputs.lexicon, config.made_up.questions

        def rows() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
            maker, rng, made = QuestionMaker(knowledge, config.seed), np.random.default_rng(config.seed), 0
            while True:
                before = made
                for n in rng.permutation(len(self.images)):
                    image = self.images[n]
                    # Asked of the true graph and answered from the predicted one, a question teaches what to trust.
                    exact = config.graphs == "true" or (image in true and rng.random() < 0.5)
                    for q in maker(true[image] if exact else sample_world(inputs.graphs[image], rng), AT_ONCE):
                        ids = {"tokens": lexicon.ids(english.tokens(q.text)), "answer": lexicon.ids([q.answer])}
                        yield "", ids | {"image": np.array([n], np.int32)}
                        if (made := made + 1) == wanted:
                            return
                if made == before:
                    return

        def build(folder: Path) -> None:
            log.info("Making up %s questions about %s training images.", f"{wanted:,}", f"{len(self.images):,}")
            write_table(folder / "questions", rows())

        source = inputs.graphs.table.digest if isinstance(inputs.graphs, Records) else None
        key = [source, config.graphs, self.images, inputs.categories.members, config.seed, wanted, code(*MAKER, *WORDS)]
        return stage(inputs.store, "made-up", key, build)
