"""Beyond the papers: SA-VQA's two streams with today's parts. One looks at the photo, and one reads its graph."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from savqa.config import Config
from savqa.data.division import answer_list, photos_at_hand
from savqa.data.examples import Example
from savqa.data.stage import adopt, stage
from savqa.data.store import Store
from savqa.files import BUILTIN, file_digest, read_json
from savqa.hardware import SCORED_AT_ONCE, moved
from savqa.layers import NEVER
from savqa.models import calibration
from savqa.models.aligned.batch import AlignedBatch
from savqa.models.aligned.model import AlignedVQA
from savqa.models.answering import Answering, Course
from savqa.models.explanations import Attention
from savqa.models.interface import Model, Setup
from savqa.models.parts import Parts
from savqa.models.pretrained.fusion import FUSION, PHOTO_ALONE, Fusion
from savqa.models.pretrained.stream import STAGE, Adapting, PhotoBatch, PhotoStream, adapters_of
from savqa.progress import progress
from savqa.task import STATE, WEIGHTS, Fit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Both:
    photo: PhotoBatch
    graph: AlignedBatch


class Fused(Model):
    """Each stream is trained on its own: the aligned one as the run itself, and then the photo's as a stage."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.graph, self.photo = AlignedVQA(setup), PhotoStream(setup)
        self.fusion, self.knows = Fusion(PHOTO_ALONE), self.photo.knows

    def trained(self, folder: Path, device: torch.device) -> Self:
        self.graph.trained(folder, device)
        self.photo.trained(folder / STAGE, device)
        self.fusion = Fusion.load(folder)
        return self.eval()

    def batch(self, examples: Sequence[Example]) -> Both:
        return Both(self.photo.batch(examples), self.graph.batch(examples))

    def answers_in(self, batch: Both) -> list[str]:
        return list(dict.fromkeys([*self.photo.answers_in(batch.photo), *batch.graph.extra]))

    def forward(self, batch: Both) -> dict[str, Tensor]:
        return {"fused": self.opinions(batch)[0]}

    def opinions(self, batch: Both) -> tuple[Tensor, dict[str, Tensor]]:
        column = {answer: n for n, answer in enumerate(self.answers_in(batch))}
        photo = self.photo(batch.photo)["photo"]
        photo = F.pad(photo, (0, len(column) - photo.shape[1]), value=NEVER)
        graph, own = torch.full_like(photo, NEVER), [column[answer] for answer in self.graph.answers_in(batch.graph)]
        graph[:, own] = self.graph.logits(batch.graph)["aligned"].log_softmax(1)
        return self.fusion(photo, graph, self.setup.answers), {"photo": photo, "aligned": graph}

    def warm(self, photo: Path) -> None:
        self.photo.warm(photo)

    def explain(self, example: Example) -> Attention:
        return self.graph.explain(example)

    @classmethod
    def choose(cls, config: Config) -> type[Model]:
        return cls if "aligned" in config.model.streams else PhotoStream

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        return (*AlignedVQA.inputs(config), "photo")

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        return [*AlignedVQA.keys(config), "photo"]

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return [*AlignedVQA.part_names(config), "backbone"]

    @classmethod
    def shared(cls, parent: Config) -> Sequence[str]:
        keys = [key for kind in (AlignedVQA, PhotoStream) for key in kind.shared(parent) if key != "model.streams"]
        return keys or ["model.streams"]

    @classmethod
    def settle(cls, config: Config, store: Store, has_generator: bool) -> Config:
        """Without photos, or on true graphs, it is the aligned model. With nothing but photos, the photo stream."""
        if not (store.regions or store.split("train").graphs) and photos_at_hand(store):
            return dataclasses.replace(config.set({"model.streams": "photo"}), train=config.photo.train)
        both = config.graphs != "true" and photos_at_hand(store)
        if config.graphs != "true" and store.manifest["detector"] and not both:
            log.warning(
                "The photos are no longer in %s, so it trains without a photo stream.", store.manifest["source"]
            )
        config = config.set({"model.streams": "aligned,photo" if both else "aligned"})
        return AlignedVQA.settle(config, store, has_generator)

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Answering:
        aligned = course.parent and adapters_of(course.parent) != course.parent
        task = AlignedVQA.task(setup, course if aligned else dataclasses.replace(course, parent=None))
        task.course = course
        return task

    @classmethod
    def finish(cls, task: Answering, fit: Fit) -> None:
        setup, course = task.setup, task.course
        adapting = Adapting(setup, course, setup.config.photo.train)
        if not (setup.folder / STAGE).exists():
            adopt(_adapted(adapting, setup.parts, fit), setup.folder / STAGE)
        _fuse(cls(setup), adapting)

    space, other_answers = AlignedVQA.space, AlignedVQA.other_answers
    derive = PhotoStream.derive


def _adapted(task: Adapting, parts: Parts, fit: Fit) -> Path:
    def build(folder: Path) -> None:
        log.info("Adapting the photo stream to %s questions.", f"{len(task.course.training):,}")
        fit(task, folder)
        (folder / STATE).unlink()

    config, course, parent = task.config, task.course, task.parent and adapters_of(task.parent)
    start = [parent and file_digest(parent / WEIGHTS), parts.record.get("backbone"), task.setup.answers]
    rows = [course.training.tolist(), course.held_out.tolist()]
    photos = task.examples.store.identify(task.examples.split.images)
    key = [dataclasses.asdict(config.photo), config.seed, start, rows, photos]
    return stage(task.examples.store, STAGE, key, build, resume=True)


def _fuse(model: Fused, task: Adapting) -> None:
    """Fits the weights and the temperature, on held-out photos that the backbone has not seen either."""
    run, course, split, store = model.setup.folder, task.course, task.examples.split, task.examples.store
    new = np.array([store.origin(image) not in model.knows for image in split.images])
    rows = split.by_image(course.held_out[new[split.image[course.held_out]]])[: calibration.MOST if task.chooses else 0]
    real, source = {*answer_list(split, course.training, task.config)}, None
    if course.parent and (course.parent / FUSION).exists():
        source = course.parent
        real |= {*read_json(source / "answers.json")} - {*Fusion.load(source).made_up}
    elif not (len(rows) or new.all()):
        source = BUILTIN / "photos"
    made_up = [answer for answer in model.other_answers(task.config, store) if answer not in real]
    Fusion(Fusion.load(source).weights if source else PHOTO_ALONE, made_up).save(run)
    if not len(rows):
        return calibration.save(run, calibration.temperature(source) if source else 1.0, 0)
    photo, graph, credit = _opinions(model.trained(run, course.device), task, rows)
    fusion = model.fusion.fitted(photo, graph, credit, model.setup.answers)
    fusion.save(run)
    calibration.fit(run, [(fusion(photo, graph, model.setup.answers), credit)])


@torch.no_grad()
def _opinions(model: Fused, task: Adapting, rows: np.ndarray) -> list[Tensor]:
    """Each stream's log-probabilities, and what each answer would earn. Past the list, columns differ by batch."""
    size, found = SCORED_AT_ONCE[model.device.type], list[tuple[Tensor, ...]]()
    for start in progress(range(0, len(rows), size), "Fusing", math.ceil(len(rows) / size)):
        batch, given = moved(task.show(model, rows[start : start + size]), model.device)
        streams, credit = model.opinions(batch)[1], task.credit(given, model.answers_in(batch))
        found += zip(streams["photo"].cpu(), streams["aligned"].cpu(), credit, strict=True)
    columns = zip(zip(*found, strict=True), (NEVER, NEVER, 0), strict=True)
    return [pad_sequence(list(column), batch_first=True, padding_value=value) for column, value in columns]
