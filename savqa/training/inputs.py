"""What a model is shown of a split."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from savqa.config import Config
from savqa.data.scene import Regions, SceneGraph
from savqa.data.stage import open_graphs
from savqa.data.store import Split, Store
from savqa.models.aligned import batch
from savqa.models.aligned.batch import AlignedBatch, AlignedExample
from savqa.models.aligned.matcher import Matcher
from savqa.models.aligned.model import AlignedVQA
from savqa.models.layout import Packing
from savqa.models.parts import Parts
from savqa.models.sa_vqa.batch import Batch, Example, collate
from savqa.models.sa_vqa.graphs import question_graph
from savqa.models.sa_vqa.model import SAVQA
from savqa.questions.categories import Categories
from savqa.scene_graphs.noise import lots, noisy_question
from savqa.scene_graphs.views import View


class Inputs:
    """All that SA-VQA is shown of a split. `graphs` is a stage; with it, no annotated graph is opened."""

    view: View | None = None  # regions to show in place of the store's
    noisy_questions = False
    on_gpu = False

    def __init__(self, store: Store, name: str, config: Config, parts: Parts, graphs: Path | None = None) -> None:
        self.store, self.name, self.config, self.parts = store, name, config, parts
        self.shown: Mapping[str, SceneGraph] | None  # in place of the annotated graphs
        self.lexicon, self.shown = open_graphs(graphs) if graphs else (store.lexicon, None)

    # These three come from the store as they are needed, so that a worker reads its node's own copy.
    @property
    def split(self) -> Split:
        return self.store.split(self.name)

    @property
    def graphs(self) -> Mapping[str, SceneGraph]:
        if self.shown is not None:
            return self.shown
        return self.split.graphs if self.config.graphs_used == "true" else {}

    @property
    def regions(self) -> Mapping[str, Regions]:
        return self.view.regions if self.view else self.store.regions

    @property
    def packing(self) -> Packing:
        return "gpu" if self.on_gpu else "cpu"

    def image(self, row: int) -> str:
        return self.split.images[self.split.image[row]]

    def tokens(self, row: int) -> np.ndarray:
        tokens = self.split.tokens[row]
        return noisy_question(tokens, self._words, lots(self.split.table.keys[row])) if self.noisy_questions else tokens

    @cached_property
    def _words(self) -> np.ndarray:
        return np.unique(self.split.tokens.values)

    def scene(self, image: str) -> SceneGraph:
        return self.graphs[image] if image in self.graphs else SceneGraph.annotated(self.lexicon.words)

    def features(self, image: str) -> np.ndarray:
        """[region, width]. A model that reads none gets no rows."""
        if self.config.reads_features and image in self.regions:
            return self.regions[image].features
        return np.zeros((0, self.store.feature_width), np.float16)

    def example(self, row: int) -> Example:
        return Example(
            question_graph(self.tokens(row), self.split.heads[row]),
            self.parts.semantic_graph(self.scene(self.image(row)), self.config.model.grid),
            self.features(self.image(row)),
        )

    def labelled_graphs(self, row: int) -> dict[str, tuple[list[str], np.ndarray]]:
        """An example's graphs for drawing: node labels and adjacency matrices."""
        example, words, grid = self.example(row), self.lexicon.words, self.config.model.grid
        graphs = {
            "semantic": (example.semantic.labels(words, grid), example.semantic.adjacency),
            "visual": ([f"v{n}" for n in range(len(example.features))], example.image_graph("visual")),
            "question": (example.question.labels(words, grid), example.question.adjacency),
        }
        return {name: graph for name, graph in graphs.items() if graph[0]}

    def batch(self, rows: Sequence[int] | np.ndarray) -> Any:
        return collate([self.example(row) for row in rows], self.lexicon.vectors, self.config.model, self.packing)

    def static_batch(self, rows: np.ndarray) -> Batch:
        return collate([self.example(row) for row in rows], self.lexicon.vectors, self.config.model, "static")

    def model(self, answers: int) -> nn.Module:
        return SAVQA(self.config.model, self.lexicon.vectors.shape[1], self.store.feature_width, answers, self.parts)


class AlignedInputs(Inputs):
    """The same for the aligned stream, which needs the run's categories and its answer list."""

    def __init__(self, *arguments: Any, categories: Categories, answers: Sequence[str]) -> None:
        super().__init__(*arguments)
        self.categories, self.matcher = categories, Matcher(self.lexicon, categories)
        self.column = {answer: n for n, answer in enumerate(answers)}

    def pair(self, words: np.ndarray, image: str, scene: SceneGraph, **about: Any) -> AlignedExample:
        scene = scene.context_as_objects()
        if not self.config.model.relations:
            scene = dataclasses.replace(scene, edges=scene.edges[:0], edge_confidences=scene.edge_confidences[:0])
        features = self.features(image)
        return AlignedExample(words, scene, features if features.size else features[:0], **about)

    def collate(self, examples: Sequence[AlignedExample]) -> AlignedBatch:
        return batch.collate(
            examples, self.lexicon, self.matcher, self.column, self.config.model.alignment, self.packing
        )

    def batch(self, rows: Sequence[int] | np.ndarray) -> AlignedBatch:
        asked = [(self.tokens(row), self.image(row)) for row in rows]
        return self.collate([self.pair(words, image, self.scene(image)) for words, image in asked])

    def model(self, answers: int) -> AlignedVQA:
        feature_width = self.store.feature_width * self.config.reads_features
        return AlignedVQA(self.config.model, self.lexicon.vectors.shape[1], feature_width, answers, self.parts)
