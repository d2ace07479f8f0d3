"""What the question maker knows, gathered from the training split."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from savqa.data import english
from savqa.data.scene import SceneGraph
from savqa.data.words import Lexicon
from savqa.questions.categories import KINDS, Categories, unit
from savqa.questions.references import Knowledge
from savqa.questions.wordings import SCALES

LIKE = 0.45  # a label this like a category's members counts as one
CLEAR = 0.15  # a name leans to a pole of a scale from this cosine on
NEAR = 8  # look-alikes a label
COMMON = 600  # labels that look-alikes and absent objects are drawn from


def gather(scenes: Iterable[SceneGraph], categories: Categories, lexicon: Lexicon) -> Knowledge:
    names: Counter[str] = Counter()
    attributes: Counter[str] = Counter()
    for scene in scenes:
        names.update(scene.words[n] for n in scene.names.ravel().tolist())
        attributes.update(scene.words[n] for n in scene.attributes[:, 1].tolist())
    _, seen, likeness = categories.membership(lexicon)
    # A word that is nearly always in other categories came here from a misread question.
    belongs = ((seen > 0) & (seen >= 0.05 * seen.max(1, keepdims=True, initial=0))) | (likeness >= LIKE)

    def of(label: str, kinds: bool) -> list[str]:
        row = belongs[lexicon.index[label]]
        return [
            name for name, inside in zip(categories.members, row, strict=True) if inside and (name in KINDS) == kinds
        ]

    common = [sorted(count, key=lambda label: (-count[label], label))[:COMMON] for count in (names, attributes)]
    return Knowledge(
        names=common[0],
        categories={name: [c for c in of(name, False) if english.key(c) != english.key(name)] for name in names},
        kinds={attribute: found[0] for attribute in attributes if (found := of(attribute, True))},
        leanings={scale: _leaning(sorted(names), *poles, lexicon) for scale, poles in SCALES.items()},
        near=_near(sorted(names), common[0], lexicon) | _near(sorted(attributes), common[1][: COMMON // 3], lexicon),
    )


def _leaning(names: list[str], high: str, low: str, lexicon: Lexicon) -> dict[str, float]:
    scale = np.subtract(*(unit(lexicon.only(pole.split()).vectors).mean(0) for pole in (high, low)))
    cosines = (unit(lexicon.only(names).vectors) @ unit(scale)).tolist()
    return {name: cosine for name, cosine in zip(names, cosines, strict=True) if abs(cosine) >= CLEAR}


def _near(labels: list[str], among: list[str], lexicon: Lexicon) -> dict[str, list[str]]:
    """Neighbours among word vectors are opposites and siblings, which make hard wrong answers."""
    order = np.argsort(-unit(lexicon.only(labels).vectors) @ unit(lexicon.only(among).vectors).T, kind="stable")
    return {
        label: [among[n] for n in row[: 2 * NEAR] if english.key(among[n]) != english.key(label)][:NEAR]
        for label, row in zip(labels, order.tolist(), strict=True)
    }
