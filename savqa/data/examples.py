"""What a model is shown: one question, with what is known of its image."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from savqa.config import Config
from savqa.data.scene import Regions, SceneGraph
from savqa.data.stage import open_graphs
from savqa.data.store import Split, Store
from savqa.data.words import Lexicon


@dataclass(frozen=True)
class Example:
    """Tokens, and the labels of the scene and of the regions, are rows of `lexicon`. A batch's examples share one."""

    text: str
    tokens: np.ndarray  # [token]
    heads: np.ndarray  # [token]: the position of each one's head in the dependency tree
    scene: SceneGraph  # annotated or predicted; empty for a model that reads no graph
    regions: Regions  # none for a model that reads no features
    lexicon: Lexicon = field(repr=False)
    photo: Path | None = None  # its file, for a model that reads it
    answers: Sequence[tuple[str, float]] = ()  # each with what it earns; only in training
    made_up: bool = False
    queries: np.ndarray | None = field(default=None, repr=False)  # [token, width], from the detector's text encoder

    @property
    def words(self) -> list[str]:
        return [self.lexicon.words[token] for token in self.tokens]


class Examples:
    """A split's examples by row, without their answers. With a stage of `graphs`, no annotated graph is opened."""

    def __init__(
        self, store: Store, name: str, config: Config, graphs: Path | None, regions: Mapping[str, Regions] | None = None
    ) -> None:
        self.store, self.name, self.config, self._regions = store, name, config, regions
        self._graphs: Mapping[str, SceneGraph] | None
        self.lexicon, self._graphs = open_graphs(graphs) if graphs else (store.lexicon, None)
        self._no_scene, self._no_regions = SceneGraph.annotated(self.lexicon.words), Regions.none(store.feature_width)

    # These come from the store as they are needed, so that a worker reads its node's own copy.
    @property
    def split(self) -> Split:
        return self.store.split(self.name)

    @property
    def graphs(self) -> Mapping[str, SceneGraph]:
        if self._graphs is not None:
            return self._graphs
        return self.split.graphs if self.config.graphs_used == "true" else {}

    @property
    def regions(self) -> Mapping[str, Regions]:
        if "features" not in self.config.reads:
            return {}
        return self.store.regions if self._regions is None else self._regions

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, row: int) -> Example:
        return self.about(self.image(row), *self.question(row))

    def image(self, row: int) -> str:
        return self.split.images[self.split.image[row]]

    def question(self, row: int) -> tuple[str, np.ndarray, np.ndarray]:
        split = self.split
        return json.loads(split.table.columns["details"][row].tobytes())["text"], split.tokens[row], split.heads[row]

    def about(self, image: str, text: str, tokens: np.ndarray, heads: np.ndarray) -> Example:
        """Any question about one of the split's images."""
        scene, regions = self.graphs.get(image, self._no_scene), self.regions.get(image, self._no_regions)
        photo = self.store.photo(image) if "photo" in self.config.reads else None
        known = self.store.queries if self.config.model.queries else None
        queries = known.lookup(self.lexicon.words[token] for token in tokens) if known else None
        return Example(text, tokens, heads, scene, regions, self.lexicon, photo, queries=queries)
