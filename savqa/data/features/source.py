"""What every source of regions shares."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from savqa.data.checks import MAX_OBJECTS
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.files import digest

Labelled = tuple[Any, Any]  # labels as text, and their confidences; each [region] or [region, k]


class Source(ABC):
    """One network's output."""

    layout: str

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.width = vocabulary, -1
        self.labels: dict[str, dict[str, None]] = {"names": {}, "attributes": {}}  # that the network can give
        self.listed: str | None = None

    @abstractmethod
    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        """The regions of those of `images`, bare ids, that it has: streamed, and each once."""

    @property
    def signature(self) -> str:
        """Tells networks apart as far as their output can: by layout, width and any list of labels."""
        return "/".join(filter(None, [self.layout, str(self.width), self.listed]))

    def list_labels(self, names: Sequence[str], attributes: Sequence[str]) -> None:
        self.listed = digest([sorted(names), sorted(attributes)])
        self._ids("names", names)
        self._ids("attributes", attributes)

    def regions(
        self,
        boxes: Any,
        size: tuple[float, float],
        features: np.ndarray,
        names: Labelled | None = None,
        attributes: Labelled | None = None,
    ) -> Regions:
        """Checks one image's output, and raises a ValueError that says what is wrong. `size` is width and height."""
        boxes, count = np.asarray(boxes, np.float32).reshape(-1, 4), len(features)
        if not (all(0 < side < np.inf for side in size) and count <= MAX_OBJECTS):
            raise ValueError(f"{count} regions (the limit is {MAX_OBJECTS}) in an image of {size[0]} by {size[1]}")
        if len(boxes) != count:
            raise ValueError(f"it has {len(boxes)} boxes and {count} feature vectors")
        if self.width not in (-1, features.shape[1]):
            raise ValueError(f"its features are {features.shape[1]} wide, and those before it {self.width}")
        labelled = []
        for kind, given in (("names", names), ("attributes", attributes)):
            labels, sure = (np.asarray(part) for part in given or (np.zeros((count, 0)),) * 2)
            if len(labels) != count or labels.shape != sure.shape:
                raise ValueError(f"it has {len(labels)} {kind} and {len(sure)} confidences for {count} regions")
            shape = (count, *(labels.shape[1:] or [1]))
            labelled += [
                self._ids(kind, labels.ravel().tolist()).reshape(shape),
                sure.astype(np.float32).reshape(shape),
            ]
        if not all(np.abs(x).max(initial=0) <= np.finfo(np.float16).max for x in (boxes, features, *labelled[1::2])):
            raise ValueError("it has a value that is not finite in float16")
        self.width, shares = features.shape[1], (boxes / np.array(size * 2, np.float32)).clip(0, 1)
        ids, confidences, more_ids, more_confidences = labelled
        return Regions(
            shares, features.astype(np.float16), ids, confidences, more_ids, more_confidences, self.vocabulary.words
        )

    def _ids(self, kind: str, labels: Sequence[str]) -> np.ndarray:
        self.labels[kind].update(dict.fromkeys(labels))
        return np.array([self.vocabulary[label] for label in labels], np.int32)
