"""The aligned model's training: categories mined from the real questions, which are mixed with made-up ones."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from savqa.config import Config
from savqa.data import english
from savqa.data.division import held_out_images
from savqa.data.examples import Example
from savqa.data.stage import adopt, stage
from savqa.data.store import Store
from savqa.data.table import Records, Table, write_table
from savqa.files import digest, file_digest, read_json, write_json
from savqa.models.interface import Answering, Course, Model, Setup
from savqa.questions.categories import Answered, Categories, asked_for
from savqa.questions.knowledge import gather
from savqa.questions.maker import QuestionMaker
from savqa.questions.references import Knowledge
from savqa.scene_graphs.noise import Corrupter, sample_world, thin

log = logging.getLogger(__name__)
AT_ONCE = 8  # questions made on one visit to a graph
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
        self.per_epoch = round(config.made_up.per_epoch * (config.made_up.predicted if config.generated else 1))
        self.pretraining = min(config.made_up.pretraining, self.schedule.epochs - 1)  # The last has real questions.
        made = Table(self._make(knowledge, categories) / "questions") if self.per_epoch else None
        self.made = made if made and made.rows else None

    @property
    def epoch_size(self) -> int:
        return len(self.training) + (self.per_epoch if self.made else 0)

    def epoch(self, n: int) -> np.ndarray:
        if not self.made:
            return self.training
        made = len(self.examples) + np.arange(self._made_before(n), self._made_before(n + 1)) % self.made.rows
        return made if n < self.pretraining else np.concatenate([self.training, made])

    def _made_before(self, epoch: int) -> int:
        return epoch * self.per_epoch + min(epoch, self.pretraining) * len(self.training)

    def image(self, row: int) -> str:
        if self.made and row >= len(self.examples):
            return self.images[self.made.columns["image"].values[row - len(self.examples)]]
        return super().image(row)

    def example(self, row: int, step: int) -> Example:
        if self.made and row >= len(self.examples):
            tokens, answer = (self.made.columns[name][row - len(self.examples)] for name in ("tokens", "answer"))
            example = self.examples.about(self.image(row), "", tokens, tokens[:0])
            example = dataclasses.replace(example, answers=[(example.lexicon.words[answer[0]], 1.0)], made_up=True)
        else:
            example = super().example(row, step)
        if self.config.graphs != "true":
            return example
        settings, rng = self.config.made_up, np.random.default_rng([self.config.seed, step, row])
        scene = thin(example.scene, settings.edge_dropout if example.made_up else 0, rng)
        return dataclasses.replace(
            example, scene=self.corrupter(scene, rng) if rng.random() < settings.noise else scene
        )

    def load(self, model: Any, rows: np.ndarray, step: int) -> tuple[Any, Tensor]:
        examples = [self.example(row, step) for row in rows]
        batch = model.batch(examples, [self.own[self.image(row)] for row in rows])
        return batch, self.credit([example.answers for example in examples], model.answers_in(batch))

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

        def build(folder: Path) -> None:
            scenes = (
                split.graphs[image] for image in self.images if image in split.graphs and image not in course.seen
            )
            labels = (split.words[n] for scene in scenes for n in [*scene.names[:, 0], *scene.attributes[:, 1]])
            mined, rows = Categories.mine(answered, labels, store.lexicon), _keyed(answered)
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
        return stage(store, "categories", [self.training.tolist(), self.images, inherited, sorted(course.seen)], build)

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

    def _make(self, knowledge: Knowledge, categories: Categories) -> Path:
        config, shown, true, lexicon = self.config, self.examples.graphs, self.examples.split.graphs, self.setup.lexicon
        wanted = min(config.made_up.questions, self._made_before(self.schedule.epochs))

        def rows() -> Iterator[tuple[str, dict[str, np.ndarray]]]:
            maker, rng, made = QuestionMaker(knowledge, config.seed), np.random.default_rng(config.seed), 0
            while True:
                before = made
                for n in rng.permutation(len(self.images)):
                    image = self.images[n]
                    # Asked of the true graph and answered from the predicted one, a question teaches what to trust.
                    exact = image in true and (image not in shown or not config.generated or rng.random() < 0.5)
                    for q in maker(true[image] if exact else sample_world(shown[image], rng), AT_ONCE):
                        words = lexicon.rows([q.answer, *english.tokens(q.text)]).astype(np.int32)
                        if words.min() < 0:  # Another run's category or label, for which this store has no word.
                            continue
                        yield "", {"tokens": words[1:], "answer": words[:1], "image": np.array([n], np.int32)}
                        if (made := made + 1) == wanted:
                            return
                if made == before:
                    return

        def build(folder: Path) -> None:
            log.info("Making up %s questions about %s training images.", f"{wanted:,}", f"{len(self.images):,}")
            write_table(folder / "questions", rows())

        source = shown.table.digest if isinstance(shown, Records) else None
        key = [source, config.graphs, self.images, categories.members, config.seed, wanted]
        return stage(self.examples.store, "made-up", key, build)


def _keyed(answered: list[Answered]) -> set[Answered]:
    return {(image, english.key(category), answer) for image, category, answer in answered}
