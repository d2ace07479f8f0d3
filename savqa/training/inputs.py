"""What the model is shown of a split, and which questions it can be shown."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa.config import Config
from savqa.data.categories import Categories
from savqa.data.scene import SceneGraph
from savqa.data.stage import open_graphs
from savqa.data.store import Split, Store, is_held_out, share
from savqa.data.table import Records
from savqa.errors import InputError
from savqa.graphs import aligned_batch
from savqa.graphs.aligned_batch import AlignedBatch, AlignedExample
from savqa.graphs.batch import Batch, Example, collate
from savqa.graphs.build import question_graph
from savqa.graphs.matching import Matcher
from savqa.models.aligned import AlignedVQA
from savqa.models.parts import Parts
from savqa.models.savqa import SAVQA


def graphs_used(config: Config) -> str:
    return config.graphs if {"semantic", "aligned"} & {*config.model.streams} else "none"


def uses_regions(config: Config) -> bool:
    return graphs_used(config) == "predicted" or "visual" in config.model.streams


def lacking(split: Split, store: Store, config: Config) -> dict[str, np.ndarray]:
    """For each thing that the model needs of an image, which questions go without it."""
    needs: dict[str, Records[Any]] = {}
    if graphs_used(config) == "true":
        needs["a scene graph"] = split.graphs
    if uses_regions(config):
        needs["regions"] = store.regions
    return {what: np.array([image not in has for image in split.images])[split.image] for what, has in needs.items()}


def complete(split: Split, store: Store, config: Config) -> np.ndarray:
    """Which questions have all that the model needs."""
    return ~np.any([np.zeros(len(split), bool), *lacking(split, store, config).values()], 0)


class Inputs:
    """All that the model is shown of a split. `predicted` is a stage of graphs; with it, no annotated one is opened."""

    def __init__(self, store: Store, name: str, config: Config, parts: Parts, predicted: Path | None = None) -> None:
        self.store, self.name, self.config, self.parts = store, name, config, parts
        self.graphs: Mapping[str, SceneGraph] = self.split.graphs if graphs_used(config) == "true" else {}
        self.lexicon = store.lexicon
        if predicted:
            self.lexicon, self.graphs = open_graphs(predicted)

    @property
    def split(self) -> Split:
        return self.store.split(self.name)

    def scene(self, image: str) -> SceneGraph:
        return self.graphs[image] if image in self.graphs else SceneGraph.annotated(self.lexicon.words)

    def example(self, row: int) -> Example:
        split, regions, model = self.split, self.store.regions, self.config.model
        image = split.images[split.image[row]]
        seen = "visual" in model.streams and image in regions
        return Example(
            question_graph(split.tokens[row], split.heads[row]),
            self.parts.semantic_graph(self.scene(image), model.grid),
            regions[image].features if seen else np.zeros((0, self.store.feature_width), np.float16),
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

    def batch(self, rows: Sequence[int] | np.ndarray, device: torch.device) -> Batch | AlignedBatch:
        return collate([self.example(row) for row in rows], self.lexicon.vectors, self.config.model, device)

    def model(self, answers: int) -> SAVQA | AlignedVQA:
        return SAVQA(self.config.model, self.lexicon.vectors.shape[1], self.store.feature_width, answers, self.parts)


class AlignedInputs(Inputs):
    """The same for the aligned stream, which needs the run's categories and its answer list."""

    def __init__(self, *arguments: Any, categories: Categories, answers: Sequence[str]) -> None:
        super().__init__(*arguments)
        self.categories, self.matcher = categories, Matcher(self.lexicon, categories)
        self.column = {answer: n for n, answer in enumerate(answers)}
        self.feature_width = self.store.feature_width * (
            self.config.graphs == "predicted" and self.config.model.regions
        )

    def pair(self, words: np.ndarray, image: str, scene: SceneGraph, **about: Any) -> AlignedExample:
        model, regions = self.config.model, self.store.regions
        scene = scene.context_as_objects()
        if not model.relations:
            scene = dataclasses.replace(scene, edges=scene.edges[:0], edge_confidences=scene.edge_confidences[:0])
        seen = self.feature_width and image in regions
        features = regions[image].features if seen else np.zeros((0, self.feature_width), np.float16)
        return AlignedExample(words, scene, features, **about)

    def collate(self, examples: Sequence[AlignedExample], device: torch.device) -> AlignedBatch:
        return aligned_batch.collate(
            examples, self.lexicon, self.matcher, self.column, self.config.model.alignment, device
        )

    def batch(self, rows: Sequence[int] | np.ndarray, device: torch.device) -> AlignedBatch:
        asked = [(self.split.tokens[row], self.split.images[self.split.image[row]]) for row in rows]
        return self.collate([self.pair(words, image, self.scene(image)) for words, image in asked], device)

    def model(self, answers: int) -> AlignedVQA:
        return AlignedVQA(self.config.model, self.lexicon.vectors.shape[1], self.feature_width, answers, self.parts)


def divide(store: Store, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the training split to train on, and those on held-out images."""
    split = store.split("train")
    usable = split.answered & complete(split, store, config)
    held = np.array([is_held_out(image, config.held_out) for image in split.images])[split.image]
    if config.unused:
        usable &= held | np.array([share(image, "unused") >= config.unused for image in split.images])[split.image]
    if not (usable & ~held).any():
        needs = " and ".join(["an answer", *lacking(split, store, config)])
        raise InputError(f"Outside the held-out images, no training question in {store.path} has {needs}.")
    return np.flatnonzero(usable & ~held), np.flatnonzero(usable & held)


def answer_list(split: Split, rows: np.ndarray, config: Config) -> list[str]:
    """The answers to `rows`, the most frequent first."""
    owners = np.repeat(np.arange(len(split)), np.diff(split.answers.offsets))
    mine = np.isin(owners, rows)
    earned = np.bincount(split.answers.values[mine], split.weights.values[mine])
    ranked = sorted(np.flatnonzero(earned).tolist(), key=lambda n: (-earned[n], split.words[n]))
    return [split.words[n] for n in ranked if split.words[n]][: config.answers]  # VQA-v2's clean-up can leave nothing.
