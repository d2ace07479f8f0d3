"""A batch's scene graphs as one graph, so that each step of the alignment is one array operation."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from savqa.data.scene import SceneGraph
from savqa.models.layout import positions


class Packed:
    """The fields of `SceneGraph`, with objects numbered across the batch. Names are rows, as attributes are."""

    def __init__(self, scenes: Sequence[SceneGraph]) -> None:
        self.counts = np.array([len(scene.boxes) for scene in scenes])
        self.starts = self.counts.cumsum() - self.counts
        self.question = np.arange(len(scenes)).repeat(self.counts)  # [object]: whose graph it is in

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(scene, field).ravel() for scene in scenes])

        def first(field: str) -> np.ndarray:
            return self.starts.repeat([len(getattr(scene, field)) for scene in scenes])[:, None]

        candidates = np.repeat([scene.names.shape[1] for scene in scenes], self.counts)
        self.boxes, self.likeliest = joined("boxes").reshape(-1, 4), candidates.cumsum() - candidates
        self.names = np.stack([np.arange(len(candidates)).repeat(candidates), joined("names")], 1)
        self.attributes = joined("attributes").reshape(-1, 2) + first("attributes") * [1, 0]
        self.edges = joined("edges").reshape(-1, 3) + first("edges") * [1, 0, 1]
        self.confidences, self.attribute_confidences = joined("confidences"), joined("attribute_confidences")
        self.edge_confidences = joined("edge_confidences")

    def __len__(self) -> int:
        return len(self.boxes)

    @cached_property
    def partners(self) -> np.ndarray:
        """[object]: how many pairs it is the first of."""
        return self.counts[self.question]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Both ends of every ordered pair of objects in one graph, row by row."""
        first = np.arange(len(self)).repeat(self.partners)
        return first, self.starts[self.question][first] + positions(self.partners)

    def pair(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Where objects a and b stand in `pairs`."""
        return (self.partners.cumsum() - self.partners - self.starts[self.question])[a] + b

    def over_partners(self, x: np.ndarray) -> np.ndarray:
        """[feature, pair] to [feature, object]: the greatest among the pairs that an object is the first of."""
        return np.maximum.reduceat(x, self.partners.cumsum() - self.partners, axis=1)

    def over_objects(self, x: np.ndarray) -> np.ndarray:
        """[object, ...] to [question, ...]: the greatest in each graph, and 0 in an empty one."""
        return np.stack([part.max(0, initial=0) for part in np.split(x, self.starts[1:])])
