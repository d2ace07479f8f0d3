"""Which questions a model can be shown, which of them it trains on and holds out, and its answer list."""

from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from savqa.config import Config
from savqa.data.store import Split, Store, is_held_out
from savqa.exceptions import InputError
from savqa.files import share

FEWEST_IMAGES, FEWEST_QUESTIONS = 5, 30  # held out, to choose a checkpoint by more than luck
MOST_LACKING = 0.05  # the share of a split that may go without what the model needs


@dataclass(frozen=True)
class Used:
    """The images of one store that a training used."""

    trained_on: list[str]
    held_out: list[str]
    known: dict[str, str] = field(default_factory=dict)  # what tells them apart in another store
    collection: str | None = None  # the public data set that they are from. Its ids mean nothing in any other.

    def among(self, store: Store, images: Iterable[str], held_out: bool) -> Collection[str]:
        """Which of a store's `images` it trained on, or with `held_out` used in any way."""
        own, held = set(self.trained_on), set(self.held_out)
        theirs = own | held if held_out else own - held
        if self.collection in (None, store.collection):
            return store.same_images(images, theirs, self.known)
        return store.same_content(images, {image: mark for image, mark in self.known.items() if image in theirs})


def lacking(split: Split, store: Store, config: Config) -> dict[str, np.ndarray]:
    """For each thing that the model needs of an image, which questions go without it."""
    needs: dict[str, Container[str]] = {}
    # As in the published code, training takes a leak wherever there is one.
    if config.graphs_used in ("true", "named") or (config.graphs_used == "leaked" and split.name != "train"):
        needs["a scene graph"] = split.graphs
    if config.uses_regions:
        needs["regions"] = store.regions
    if "photo" in config.reads:
        needs["a photo"] = {image for image in split.images if store.photo(image)}
    return {what: np.array([image not in has for image in split.images])[split.image] for what, has in needs.items()}


def complete(split: Split, store: Store, config: Config) -> np.ndarray:
    """Which questions have all that the model needs."""
    return ~np.any([np.zeros(len(split), bool), *lacking(split, store, config).values()], 0)


def photos_at_hand(store: Store) -> bool:
    """Whether the training images that have regions, or else all, have their photos too."""
    images = [image for image in store.split("train").images if image in store.regions or not store.regions]
    return sum(bool(store.photo(image)) for image in images) > (1 - MOST_LACKING) * len(images)


def scored_splits(store: Store, config: Config) -> list[str]:
    """Test-dev and val, or failing those the others with answers. Those that have what the model needs come first."""
    counts = store.manifest["splits"]
    names = [name for name in counts if name != "train" and counts[name]["answered"]]
    names = [name for name in ("testdev", "val") if name in names] or names
    return sorted(names, key=lambda name: (~complete(store.split(name), store, config)).mean() > MOST_LACKING)


def left_out(store: Store, config: Config) -> str | None:
    """A sentence on the training questions that cannot be used, if there are any."""
    split = store.split("train")
    if count := (~(split.answered & complete(split, store, config))).sum():
        lacks = lacking(split, store, config) | {"an answer": ~split.answered}
        what = " or ".join(what for what, rows in lacks.items() if rows.any())
        return f"{count:,} of the {len(split):,} training questions lack {what}, and are left out."
    return None


@lru_cache(1)  # A training asks several times, and at full size it takes seconds.
def held_out_images(store: Store, held_out: float) -> frozenset[str]:
    """Drawn by id. One that is also there under an id that trains is not held out."""
    split = store.split("train")
    images = {*split.images, *split.graphs}
    held = frozenset(image for image in images if is_held_out(image, held_out))
    return held.difference(store.same_images(held, images - held, store.identify(images - held)))


def share_holding_out(store: Store, wanted: float) -> float:
    """The `held_out` that draws just this share of the training images, and at least one of two."""
    lots = sorted(share(image, "held out") for image in store.split("train").images)
    count = max(round(wanted * len(lots)), 1)
    return (lots[count - 1] + lots[count]) / 2 if len(lots) > 1 else 0


def annotated_images(store: Store, config: Config) -> tuple[list[str], list[str]]:
    """The training split's images that have both a graph and regions: those to train on, and those held out.

    There are none where they are too few to train a generator on, or where the regions have no features.
    """
    images = [image for image in store.split("train").graphs if image in store.regions]
    held = held_out_images(store, config.held_out) if images else ()
    training = [image for image in images if image not in held]
    if len(training) < config.generator.folds or not store.feature_width:
        return [], []
    return training, [image for image in images if image in held]


def divide(store: Store, config: Config, held_out: Collection[str] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the training split to train on, and those on held-out images."""
    split, images = store.split("train"), held_out_images(store, config.held_out) if held_out is None else set(held_out)
    usable = split.answered & complete(split, store, config)
    held = np.array([image in images for image in split.images])[split.image]
    if config.unused:
        usable &= held | np.array([share(image, "unused") >= config.unused for image in split.images])[split.image]
    if not (usable & ~held).any():
        needs = " and ".join(["an answer", *lacking(split, store, config)])
        remedy = "Prepare it with answers, and with images/ or train_sceneGraphs.json; held_out=0 holds none out."
        raise InputError(f"Outside the held-out images, no training question in {store.path} has {needs}. {remedy}")
    return np.flatnonzero(usable & ~held), np.flatnonzero(usable & held)


def can_choose(split: Split, held_out: np.ndarray) -> bool:
    return len(held_out) >= FEWEST_QUESTIONS and len(np.unique(split.image[held_out])) >= FEWEST_IMAGES


def answer_list(split: Split, rows: np.ndarray, config: Config) -> list[str]:
    """The answers to `rows`, the most frequent first."""
    owners = np.repeat(np.arange(len(split)), np.diff(split.answers.offsets))
    mine = np.isin(owners, rows)
    earned = np.bincount(split.answers.values[mine], split.weights.values[mine])
    ranked = sorted(np.flatnonzero(earned).tolist(), key=lambda n: (-earned[n], split.words[n]))
    return [split.words[n] for n in ranked if split.words[n]][: config.answers]  # VQA-v2's clean-up can leave nothing.
