"""What SelfGraphVQA is shown of a split."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import as_tensor as tensor
from torch import nn

from savqa.data.scene import Regions, SceneGraph
from savqa.models.selfgraph.batch import GATBatch, Text, collate, padded
from savqa.models.selfgraph.bert import WordPieces
from savqa.models.selfgraph.encoders import BertQuestions, TransformerQuestions
from savqa.scene_graphs.labels import Labelling, Labels
from savqa.training.inputs import Inputs


class GATInputs(Inputs):
    """`run` is the folder with the run's BERT and its generator's labels, where it needs those."""

    def __init__(self, *arguments: Any, run: Path) -> None:
        super().__init__(*arguments)
        own, self.run = self.config.selfgraph, run
        self.pieces = WordPieces(run / "bert") if own.encoder == "bert" else None
        self.labelling = Labelling(self.store, self.config, Labels.load(run / "generator")) if own.link else None
        if self.labelling:
            self.lexicon = self.lexicon.plus(self.labelling.labels.predicates)
        self.predicates = self.lexicon.ids(self.labelling.labels.predicates.words if self.labelling else ())

    def scene(self, image: str) -> SceneGraph:
        return super().scene(image).context_as_objects()

    def batch(self, rows: Sequence[int] | np.ndarray) -> GATBatch:
        images = [self.image(row) for row in rows]
        scenes, regions = [self.scene(image) for image in images], [self.regions.get(image) for image in images]
        return self.collate([self.tokens(row) for row in rows], scenes, regions)

    def collate(
        self,
        questions: Sequence[np.ndarray],
        scenes: Sequence[SceneGraph],
        regions: Sequence[Regions | None],
        twins: np.ndarray | None = None,
    ) -> GATBatch:
        """With `twins`, the generator also gets each edge as the other view shows it."""
        batch = collate(questions, scenes, self._spell, self.predicates)
        if not self.labelling:
            return batch
        pairs = batch.edges.numpy().T
        if twins is not None:
            pairs = np.concatenate([pairs, twins[pairs][(twins[pairs] >= 0).all(1)]])
        seen = [found for found in regions if found] or [Regions.none(self.store.feature_width)]
        return dataclasses.replace(batch, regions=self.labelling.batch(seen, pairs))

    def _spell(self, labels: np.ndarray, questions: Sequence[np.ndarray]) -> Text:
        words, vectors = self.lexicon.words, self.lexicon.vectors
        if not self.pieces:
            tokens = padded(questions)
            return Text(tensor(vectors[labels]), tensor(vectors[tokens]), tensor(tokens >= 0))
        tokens = padded([self.pieces.question(words[n] for n in question) for question in questions])
        return Text(tensor(padded([self.pieces.label(words[n]) for n in labels])), tensor(tokens), tensor(tokens >= 0))

    def model(self, answers: int) -> nn.Module:
        from savqa.models.selfgraph.model import SelfGraphVQA  # torch_geometric takes seconds to import.

        config, width = self.config, self.lexicon.vectors.shape[1]
        questions = BertQuestions(config, self.run / "bert") if self.pieces else TransformerQuestions(config, width)
        return SelfGraphVQA(config, questions, answers, self.parts, self.labelling.model() if self.labelling else None)
