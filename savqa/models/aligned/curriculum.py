"""Training the aligned stream on real questions mixed with made-up ones."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from savqa.config import Config
from savqa.data import english
from savqa.data.division import divide
from savqa.data.stage import stage
from savqa.data.store import Store, is_held_out
from savqa.data.table import Records, Table, write_table
from savqa.files import digest, file_digest, read_json, write_json
from savqa.models.aligned.batch import AlignedBatch
from savqa.questions.categories import Answered, Categories, asked_for
from savqa.questions.knowledge import gather
from savqa.questions.maker import QuestionMaker
from savqa.questions.references import Knowledge
from savqa.scene_graphs.noise import Corrupter, sample_world, thin
from savqa.training.answering import Answering
from savqa.training.inputs import AlignedInputs

log = logging.getLogger(__name__)
AT_ONCE = 8  # questions made on one visit to a graph
TEMPLATES = ("objects", "properties", "comparisons", "phrases", "references", "wordings")
MAKER = [f"data/made_up/{name}.py" for name in ("knowledge", "noise", "questions", *TEMPLATES)]
WORDS = ["data/categories.py", "data/english.py", "training/making.py"]


def answered(store: Store, config: Config) -> list[Answered]:
    """What the training questions that ask for a category were answered with."""
    split, rows = store.split("train"), divide(store, config)[0]

    def build(folder: Path) -> None:
        asked = ((q, category) for q in map(split.question, rows) if (category := asked_for(q.text)))
        found = [(q.image, category, answer) for q, category in asked for answer, credit in q.answers if credit > 0.8]
        write_json(folder / "answered.json", found)

    return read_json(stage(store, "answered", [digest(rows.tolist())], build) / "answered.json")


def mine_categories(store: Store, config: Config, inherited: Path | None) -> Path:
    split, rows, images = store.split("train"), divide(store, config)[0], askable_images(store, config)

    def build(folder: Path) -> None:
        scenes = (split.graphs[image] for image in images if image in split.graphs)
        labels = (split.words[n] for scene in scenes for n in [*scene.names[:, 0], *scene.attributes[:, 1]])
        mined = Categories.mine(answered(store, config), labels, store.lexicon)
        (mined.plus(Categories.load(inherited)) if inherited else mined).save(folder)

    parent = inherited and file_digest(inherited / "categories.json")
    return stage(store, "categories", [digest([rows.tolist(), images]), parent], build)


def askable_images(store: Store, config: Config) -> list[str]:
    """The training images that questions may be made about: also those that have none of their own."""
    split = store.split("train")
    has = store.regions if config.graphs in ("predicted", "leaked") else split.graphs
    return sorted(
        image for image in {*split.images, *split.graphs} if image in has and not is_held_out(image, config.held_out)
    )


class Mixing(Answering):
    """Examples past the end of the training split are made-up questions."""

    inputs: AlignedInputs

    def __init__(self, inputs: AlignedInputs, init: Path | None = None) -> None:
        super().__init__(inputs, init)
        self.images, settings = askable_images(inputs.store, self.config), self.config.made_up
        sources = [inputs.split.graphs, *[inputs.graphs] * self.config.generated]
        scenes = (graphs[image] for image in self.images for graphs in sources if image in graphs)
        knowledge = gather(scenes, inputs.categories, inputs.lexicon)
        self.per_epoch = self.config.made_up_per_epoch
        wanted = min(settings.questions, self._made_before(self.schedule.epochs))
        self.made = Table(self._make(knowledge, wanted) / "questions") if self.per_epoch else None
        self.corrupter = Corrupter(knowledge.near, inputs.lexicon, self.config.generator.candidates)
        column = {english.key(name): n for n, name in enumerate(inputs.categories.members)}
        self.own: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for image, category, answer in answered(inputs.store, self.config):
            cell = inputs.lexicon.index[answer], column.get(english.key(category), -1)
            if inputs.matcher.answered[cell]:
                self.own[image].add(cell)

    @property
    def slow_to_load(self) -> bool:
        return True  # The alignment is about a third of a step.

    @property
    def epoch_size(self) -> int:
        return len(self.training) + self.per_epoch * bool(self.made and self.made.rows)

    def epoch(self, n: int) -> np.ndarray:
        if not (self.made and self.made.rows):
            return self.training
        made = len(self.inputs.split) + np.arange(self._made_before(n), self._made_before(n + 1)) % self.made.rows
        return made if n < self.config.made_up.pretraining else np.concatenate([self.training, made])

    def _made_before(self, epoch: int) -> int:
        return epoch * self.per_epoch + min(epoch, self.config.made_up.pretraining) * len(self.training)

    def image(self, example: int) -> str:
        if self.made and (row := example - len(self.inputs.split)) >= 0:
            return self.images[self.made.columns["image"].values[row]]
        return super().image(example)

    def load(self, examples: np.ndarray, step: int) -> tuple[AlignedBatch, Tensor]:
        inputs, split, aligned, answers = self.inputs, self.inputs.split, [], []
        settings = self.config.made_up
        for row in examples:
            rng = np.random.default_rng([self.config.seed, step, row])
            if self.made and row >= len(split):
                made = {name: column[row - len(split)] for name, column in self.made.columns.items()}
                words = made["tokens"]
                answers.append([(inputs.lexicon.words[made["answer"][0]], 1.0)])
            else:
                words = inputs.tokens(row)
                answers.append(split.answers_to(row))
            scene = inputs.scene(image := self.image(row))
            if self.config.graphs == "true":
                scene = thin(scene, settings.edge_dropout * (row >= len(split)), rng)
                scene = self.corrupter(scene, rng) if rng.random() < settings.noise else scene
            aligned.append(inputs.pair(words, image, scene, own=self.own[image], made_up=row >= len(split)))
        batch = inputs.collate(aligned)
        return batch, self.credit(answers, batch.extra)

    def _make(self, knowledge: Knowledge, wanted: int) -> Path:
        inputs, config = self.inputs, self.config
        true, lexicon = inputs.split.graphs, inputs.lexicon

        def rows() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
            maker, rng, made = QuestionMaker(knowledge, config.seed), np.random.default_rng(config.seed), 0
            while True:
                before = made
                for n in rng.permutation(len(self.images)):
                    image = self.images[n]
                    # Asked of the true graph and answered from the predicted one, a question teaches what to trust.
                    exact = image in true and (image not in inputs.graphs or not config.generated or rng.random() < 0.5)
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
        key = [source, config.graphs, self.images, inputs.categories.members, config.seed, wanted]
        return stage(inputs.store, "made-up", key, build)
