"""A store of one question, in memory, so that `ask` goes through the very code that `predict` does."""

from pathlib import Path
from typing import Any

import numpy as np

from savqa.data.scene import Regions
from savqa.data.store import Split, Store
from savqa.data.words import Lexicon
from savqa.metrics import Question

IMAGE = "image"  # the name of its one image


class OneQuestion(Split):
    def __init__(self, text: str, tokens: np.ndarray, heads: list[int]) -> None:
        self.text, self.images, self.image = text, [IMAGE], np.zeros(1, int)
        vars(self).update(tokens=[tokens], heads=[np.array(heads, np.int16)])

    def question(self, row: int) -> Question:
        return Question("", IMAGE, self.text)


class Moment(Store):
    def __init__(
        self,
        lexicon: Lexicon,
        feature_width: int,
        asked: OneQuestion | None = None,
        regions: Regions | None = None,
        photo: Path | None = None,
    ) -> None:
        self.lexicon, self._asked, self._photo = lexicon, asked, photo
        vars(self).update(feature_width=feature_width, regions={IMAGE: regions} if regions else {})

    def split(self, name: str) -> Any:
        return self._asked

    def photo(self, image: str) -> Path | None:
        return self._photo
