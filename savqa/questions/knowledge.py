"""What the question maker knows beyond one graph, gathered from the training split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon
from savqa.questions.categories import Categories, unit
from savqa.questions.taxonomy import KINDS, SCALES

LIKE = 0.5  # a label this like a category's members counts as one
CLEAR = 0.15  # a name leans to a pole of a scale from this cosine on
NEAR = 8  # look-alikes a label
COMMON = 600  # names that look-alikes and absent objects are drawn from


@dataclass(frozen=True)
class Knowledge:
    names: Sequence[str]  # to draw absent objects from
    categories: Mapping[str, Sequence[str]]  # of each name
    kinds: Mapping[str, Sequence[str]]  # of each attribute, such as color
    near: Mapping[str, Sequence[str]]  # for each name and attribute, others that are easily taken for it
    near_predicates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    leanings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by scale, then by name

    @cached_property
    def hypernyms(self) -> list[str]:
        return sorted({category for found in self.categories.values() for category in found})

    @cached_property
    def siblings(self) -> dict[str, list[str]]:
        """For each name that has categories, all the names that have the same."""
        alike: dict[tuple[str, ...], list[str]] = {}
        for name, found in sorted(self.categories.items()):
            alike.setdefault(tuple(found), []).append(name)
        return {name: names for found, names in alike.items() if found for name in names}

    @cached_property
    def _by_plural(self) -> dict[str, str]:
        return {english.plural(word): name for name in self.hypernyms for word in english.ALSO.get(name, [name])}

    def category(self, noun: str) -> str | None:
        """The category that a noun names, in either number."""
        return self._by_plural.get(noun) or self._by_plural.get(english.plural(noun))


def gather(scenes: Iterable[SceneGraph], categories: Categories, lexicon: Lexicon) -> Knowledge:
    names, attributes, predicates = counts = [Counter[str]() for _ in range(3)]
    for scene in scenes:
        for count, labels in zip(counts, (scene.names.ravel(), scene.attributes[:, 1], scene.edges[:, 1]), strict=True):
            count.update(map(scene.words.__getitem__, labels.tolist()))
    _, seen, likeness = categories.membership(lexicon)
    # A word that is nearly always in other categories came here from a misread question.
    belongs = ((seen > 0) & (seen >= 0.05 * seen.max(1, keepdims=True, initial=0))) | (likeness >= LIKE)
    titles = list(categories.members)

    def of(label: str, kinds: bool) -> list[str]:
        found = (titles[n] for n in np.flatnonzero(belongs[lexicon.index[label]]))
        return [name for name in found if (name in KINDS) == kinds and english.key(name) != english.key(label)]

    common = [sorted(count, key=lambda label: (-count[label], label))[:COMMON] for count in counts]
    return Knowledge(
        names=common[0],
        categories={name: of(name, False) for name in names},
        kinds={attribute: of(attribute, True) for attribute in attributes},
        near=_near(sorted(names), common[0], lexicon) | _near(sorted(attributes), common[1][: COMMON // 3], lexicon),
        near_predicates=_near(sorted(predicates), common[2][:30], lexicon, 2 * NEAR),
        leanings={scale: _leaning(sorted(names), *poles, lexicon) for scale, poles in SCALES.items()},
    )


def from_taxonomy(scenes: Sequence[SceneGraph], lexicon: Lexicon) -> Knowledge:
    """With the built-in categories alone, so that it takes no questions."""
    return gather(scenes, Categories.mine([], labels_of(scenes), lexicon, taxonomy=True), lexicon)


def labels_of(scenes: Iterable[SceneGraph]) -> Iterator[str]:
    """Each object's first name and its attributes."""
    return (scene.words[n] for scene in scenes for n in [*scene.names[:, 0], *scene.attributes[:, 1]])


def _leaning(names: list[str], high: str, low: str, lexicon: Lexicon) -> dict[str, float]:
    scale = np.subtract(*(unit(lexicon.only(pole.split()).vectors).mean(0) for pole in (high, low)))
    cosines = (unit(lexicon.only(names).vectors) @ unit(scale)).tolist()
    return {name: cosine for name, cosine in zip(names, cosines, strict=True) if abs(cosine) >= CLEAR}


def _near(labels: list[str], among: list[str], lexicon: Lexicon, count: int = NEAR) -> dict[str, list[str]]:
    """Neighbours among word vectors are opposites and siblings, which make hard wrong answers."""
    order = np.argsort(-unit(lexicon.only(labels).vectors) @ unit(lexicon.only(among).vectors).T, kind="stable")
    return {
        label: [among[n] for n in row[: 2 * count] if english.key(among[n]) != english.key(label)][:count]
        for label, row in zip(labels, order.tolist(), strict=True)
    }
