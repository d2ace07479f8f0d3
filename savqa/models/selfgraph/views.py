"""SelfGraphVQA's training, in which each image comes in two views."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

from savqa.config import Config
from savqa.data.examples import Examples
from savqa.data.stage import adopt
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.models.answering import Course
from savqa.models.inputs import shown_graphs
from savqa.models.interface import Model, Setup
from savqa.models.mixing import Lesson, Mixing
from savqa.models.selfgraph.bert import fetch_bert
from savqa.models.selfgraph.losses import Predictor
from savqa.scene_graphs.noise import noisy_graph
from savqa.scene_graphs.views import TRAINING_TURN, best_augmentation, view
from savqa.task import WEIGHTS, read_tensors


def with_views(config: Config, store: Store, has_generator: bool) -> Config:
    """The config with the kind of view that the store allows."""
    own, best = config.selfgraph, best_augmentation(store, config)
    kind = best if own.augment == "auto" else own.augment
    if kind not in (best, "graph") and (kind, best) != ("regions", "photos"):
        needs = "a store whose own detector found its regions" if kind == "photos" else "regions"
        raise InputError(f"selfgraph.augment={kind} takes predicted graphs and {needs}. Here the best is {best}.")
    if own.link and not (has_generator and kind != "graph"):
        raise InputError(
            "The link regulariser trains a generator on two views of the regions, so it takes predicted graphs from "
            "a trained generator. Without one, --set selfgraph.link=false."
        )
    return config.set({"selfgraph.augment": kind})


class Siamese(Mixing):
    """The other view is of regions, computed ahead with their graphs, or else the graph itself, disturbed."""

    def __init__(self, kind: type[Model], setup: Setup, course: Course) -> None:
        super().__init__(kind, setup, course)
        config, own, store = self.config, self.config.selfgraph, self.examples.store
        self.bert = fetch_bert(store, own) if own.encoder == "bert" else None
        if self.bert:
            adopt(self.bert, setup.folder / "bert", without=WEIGHTS)  # Those become part of the model's.
        self.views = []
        for number in range(own.views if own.siamese and own.augment != "graph" else 0):
            other = view(store, "train", own.augment, TRAINING_TURN, number, str(course.device), course.spread)
            graphs = shown_graphs(store, "train", config, setup.folder, True, other.regions, course.spread)
            self.views.append((other, Examples(store, "train", config, graphs, other.regions)))

    def model(self) -> Model:
        model, own = cast(Any, super().model()), self.config.selfgraph
        if own.link:
            model.generator.load_state_dict(read_tensors(self.setup.folder / "generator" / WEIGHTS))
        model.predictor = Predictor(own.graph_width if own.similarity == "global" else self.config.model.width)
        return model

    def start(self, model: Any) -> None:
        if self.bert:
            model.questions.bert.load_state_dict(read_tensors(self.bert / WEIGHTS))
        super().start(model)

    def batch(self, model: Any, lessons: Sequence[Lesson]) -> Any:
        if not self.config.selfgraph.siamese:
            return super().batch(model, lessons)
        others, frames = [], []
        for lesson in lessons:
            anchor, rng = lesson.example, lesson.rng
            if self.views:
                other, examples = self.views[int(rng.integers(len(self.views)))]
                others.append(examples.about(lesson.image, anchor.text, anchor.tokens, anchor.heads))
                frames.append(other.frame(lesson.image))
            else:
                others.append(dataclasses.replace(anchor, scene=noisy_graph(anchor.scene.context_as_objects(), rng)))
                frames.append(others[-1].scene.boxes)
        return model.batcher([lesson.example for lesson in lessons], others, frames)
