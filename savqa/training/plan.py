"""A training as it is asked for: fitted to its store, checked against its run folder, and turned into a task."""

import dataclasses
import logging
import uuid
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from savqa.config import Config, spelt
from savqa.data.division import Used, annotated_images, answer_list, divide, held_out_images, scored_splits
from savqa.data.examples import Examples
from savqa.data.features.networks import same_network
from savqa.data.jobs import Spread
from savqa.data.stage import adopt
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.files import build_once, file_digest, vacate, write_json
from savqa.models.answering import Answering, Course
from savqa.models.inputs import shown_graphs
from savqa.models.interface import Setup
from savqa.models.parts import Parts, UserParts, with_settings
from savqa.models.registry import find_model, used_keys, with_inputs
from savqa.models.sa_vqa.selection import Selecting, fit_sns, train_sns
from savqa.scene_graphs.folds import FOLDS
from savqa.scene_graphs.labels import is_trained
from savqa.scene_graphs.stages import fit_generator, predicted_graphs, train_generator
from savqa.source import package_code
from savqa.task import STATE, WEIGHTS, Pretrain
from savqa.training.checkpoint import read_progress
from savqa.training.run import FORMAT, Run
from savqa.training.stages import pretrainer

log = logging.getLogger(__name__)


class Plan:
    """The model starts from `parent`'s weights, and `donor` lends its generator and SNS.

    Making one raises an InputError that says why, where the config cannot train on the store.
    """

    def __init__(
        self, store: Store, config: Config, parts: UserParts = None, parent: Run | None = None, donor: Run | None = None
    ) -> None:
        self.store, self.parts, self.parent, self.donor = store, Parts.of(parts), parent, donor
        self.kind = find_model(config, self.parts)
        self.config = self._settle(config)
        self.kind = find_model(self.config, self.parts)  # The store can decide the streams.
        names = ["model", "loss", *self.kind.part_names(self.config)]
        if unused := self.parts.keys() - names:
            raise InputError(f"The part {min(unused)!r} is not used by this model. Its parts are {', '.join(names)}.")
        if parent:
            self._check_parent(parent)
        if self.config.fall_back and not self._could_be(parent):
            self.config = self.config.set({"fall_back": False})

    def with_config(self, config: Config) -> "Plan":
        return Plan(self.store, config, self.parts, self.parent, self.donor)

    def _could_be(self, parent: Run | None) -> bool:
        """Whether the parent's weights would answer in this run just as they do in their own."""
        if not parent or parent.config.reads != self.config.reads or parent.config.graphs != self.config.graphs:
            return False
        generators = [run and run.path / "generator" / WEIGHTS for run in (parent, self.donor)]
        found = {file_digest(path) if path and path.exists() else None for path in generators}
        same_graphs = not self.config.generated or (len(found) == 1 and self.config.model.supernode != "sns")
        ours, theirs = self.config.flat(), parent.config.flat()
        return same_graphs and all(ours[key] == theirs[key] for key in self.keys if key.startswith(("model.", "own.")))

    def _settle(self, config: Config) -> Config:
        """The config with what depends on the store, on own parts and on the donor filled in."""
        store = self.store
        config = with_settings(config, self.kind, self.parts.get("loss"), self.parent.config if self.parent else None)
        if "model" in self.parts:
            config = config.set({"model.streams": self.kind.__name__})
        if config.graphs == "auto":
            config = config.set({"graphs": "predicted" if store.regions or self.donor else "true"})
        donor = self.donor = self.donor or self._builtin_generator(config)
        self.has_generator = is_trained(donor.path / "generator") if donor else bool(annotated_images(store, config)[0])
        config = with_inputs(self.kind.settle(with_inputs(config, self.parts), store, self.has_generator), self.parts)
        if config.uses_regions and not (store.regions if config.generated else store.feature_width):
            wanted = "Predicted graphs need regions" if config.generated else "The model reads regions' features"
            raise InputError(f"{wanted}, and {store.path} has none. Prepare it with --features or --detector.")
        if config.wrong_names and config.graphs_used not in ("true", "named"):
            raise InputError("wrong_names replaces annotated names, so it takes --graphs true or named.")
        if not (store.queries and config.generated):
            config = config.set({"model.queries": False, "generator.queries": False})
        if donor:
            if not config.generated or not donor.config.generated:
                raise InputError(f"--generator takes predicted graphs, both in this training and in {donor.path}.")
            if config.model.supernode == "sns" and not (donor.path / "sns").exists():
                raise InputError(f"{donor.path} has no SNS. Give a run that has, or --set model.supernode=generator.")
            donor.check_compatible(store, regions=True)
            sns = dataclasses.replace(donor.config.sns, folds=max(donor.config.sns.folds, config.sns.folds))
            return dataclasses.replace(config, generator=donor.config.generator, sns=sns)
        if self.has_generator:
            return config
        labelled = store.regions and store.detector_labels["names"]
        if not config.generated:
            return config.set({"made_up.sampled": False}) if config.samples_graphs and not labelled else config
        if not labelled:
            raise InputError(
                f"{store.path} has regions without labels, and too few training scene graphs to learn any from. Give "
                "--generator a run that was trained on such regions, or prepare it with train_sceneGraphs.json."
            )
        log.info("There is nothing to train a generator on, so the regions' own labels make the graphs.")
        return config.set({"model.supernode": "even"}) if config.model.supernode == "sns" else config

    def _builtin_generator(self, config: Config) -> Run | None:
        store, wanted = self.store, config.generator.builtin and with_inputs(config, self.parts).generated
        if not (wanted and store.queries and config.model.supernode != "sns") or annotated_images(store, config)[0]:
            return None
        run = Run("builtin:photos")
        ours, theirs = store.manifest["signatures"], run.manifest["signatures"]
        return run if ours["vectors"] == theirs["vectors"] and same_network(ours, theirs) else None

    def _check_parent(self, parent: Run) -> None:
        parent.check_parts(self.parts)
        theirs, ours = parent.config.flat(), self.config.flat()
        for key in self.kind.shared(parent.config):
            if theirs[key] != ours[key]:
                had = spelt(theirs[key])
                raise InputError(
                    f"--init {parent.path} has {key} {had}, not {spelt(ours[key])}. Use its preset, or --set "
                    f"{key}={had}."
                )
        parent.check_compatible(self.store, parent.config.uses_regions and self.config.uses_regions)

    @property
    def keys(self) -> list[str]:
        """The config keys that this training uses."""
        return used_keys(self.config, self.parts, self._learns_graphs)

    @cached_property
    def code(self) -> str:
        """A hash of the source that trains it. A user's own parts have theirs."""
        return package_code(__name__, self.kind.__module__)

    @cached_property
    def seen(self) -> frozenset[str]:
        """The store's training images that the parent has trained on, which cannot choose a checkpoint."""
        split, earlier = self.store.split("train"), self.parent.images if self.parent else []
        images = {*split.images, *split.graphs} if earlier else set()
        return frozenset(image for used in earlier for image in used.among(self.store, images, held_out=False))

    @cached_property
    def division(self) -> tuple[np.ndarray, np.ndarray]:
        return divide(self.store, self.config, held_out_images(self.store, self.config.held_out) - self.seen)

    def create(self, path: Path) -> Run:
        store, config, split = self.store, self.config, self.store.split("train")
        trained, held = ({split.images[n] for n in np.unique(split.image[rows])} for rows in self.division)
        annotated = annotated_images(store, config) if self._learns_graphs else ([], [])
        trained, held = trained.union(annotated[0], self.kind.other_images(config, store)), held.union(annotated[1])
        used = Used(sorted(trained), sorted(held - self.seen), store.identify(trained | held), store.collection)
        earlier = [vars(record) for other in (self.parent, self.donor) if other for record in other.images]
        manifest = {
            "format": FORMAT,
            "id": uuid.uuid4().hex,
            "finished": False,
            "store": {key: store.manifest[key] for key in ("name", "dataset", "made_up", "fingerprint")},
            "signatures": store.manifest["signatures"],
            "feature_width": store.feature_width,
            "detector": store.manifest["detector"],
            "questions": len(self.division[0]),
            "reads": config.reads,
            "keys": self.keys,
            "added": [],  # the keys that its first format lacked
            "code": self.code,
            "parts": self.parts.record,
            "init": self.parent.identity if self.parent else None,
            "generator": self.donor.identity if self.donor else None,
            "provenance": [],
            "files": {},
        }

        def build(folder: Path) -> None:
            write_json(folder / "run.json", manifest, indent=1)
            write_json(folder / "config.json", config.flat(), indent=1)
            inherited = self.parent.answers if self.parent and config.inherit_answers else []
            answers = [
                *answer_list(split, self.division[0], config),
                *inherited,
                *self.kind.other_answers(config, store),
            ]
            write_json(folder / "answers.json", list(dict.fromkeys(answers)))
            write_json(folder / "images.json", vars(used) | {"earlier": earlier})

        vacate(path, "It is not a run. Give another --out.")
        return Run(build_once(path, build))

    def resume(self, run: Run) -> None:
        """Refuses a run that is not this training's. One of an older format keeps the values that it had to have."""
        remedy, old = "Give another --out.", run.config.flat()
        for option, given in (("init", self.parent), ("generator", self.donor)):
            if ((had := run.manifest[option]) and had["weights"]) != (given and given.identity["weights"]):
                raise InputError(f"{run.path} started from {had['name'] if had else 'no run'} as --{option}. {remedy}")
        if self.store.manifest["fingerprint"] != run.manifest["store"]["fingerprint"]:
            raise InputError(f"{run.path} was trained on another store than {self.store.path}. {remedy}")
        run.check_parts(self.parts, training=True)
        idle = old.keys() - {*self.keys, *run.manifest["keys"]}  # A preset may have changed in those since.
        config = self.config.set({key: old[key] for key in [*run.manifest["added"], *idle]})
        new, epochs = config.flat(), config.train.epochs
        changed = [
            f"{key} was {old[key]}, not {new[key]}" for key in new if old[key] != new[key] and key != "train.epochs"
        ]
        if changed:
            raise InputError(f"{run.path} has another config: {'; '.join(changed)}. {remedy}")
        self.config = config
        if run.manifest["code"] not in (None, self.code):
            log.warning("%s was trained with another source of savqa. Another --out trains anew.", run.path)
        if run.finished and epochs == run.config.train.epochs:
            return
        if run.manifest.get("kept_parent") and epochs != run.config.train.epochs:
            raise InputError(f"{run.path} kept the weights that it started from, and cannot train on. {remedy}")
        if (run.path / WEIGHTS).exists() and not (run.path / STATE).exists():
            raise InputError(f"{run.path} has no {STATE} to go on from. Give another --out, with this run as --init.")
        if epochs != run.config.train.epochs and epochs <= (done := read_progress(run.path).epochs):
            raise InputError(f"{run.path} has trained up to epoch {done}. Ask for more, or give another --out.")

    def derive(self, device: torch.device, spread: Spread | None = None) -> None:
        """What the model derives from the photos that it will train and be scored on."""
        if "photo" in self.config.reads:
            names = ["train", *scored_splits(self.store, self.config)[:1]]
            self.kind.derive(self.config, self.parts, self.store.photos_of(names), device, spread)

    def task(self, run: Run, device: torch.device, spread: Spread | None = None) -> Answering:
        """Builds every stage on the way. The run gets its own copy of those that it needs, and trains with that."""
        store, config, pretrain = self.store, self.config, pretrainer(device, spread)
        generator, worlds = run.path / "generator", None
        if config.generated:
            self._adopt_stages(run, pretrain, spread)
        if self._samples_graphs:  # A model that reads no graph is asked the same questions as one that does.
            generator = generator if config.generated else train_generator(store, config, pretrain)
            worlds = predicted_graphs(store, "train", config, generator, training=True, spread=spread)
        shown = shown_graphs(store, "train", config, run.path, training=True, spread=spread)
        for name in scored_splits(store, config)[:1] if spread else ():  # Scoring would label them in this process.
            shown_graphs(store, name, config, run.path, spread=spread)
        examples = Examples(store, "train", config, shown)
        training, held_out = divide(store, config, run.images[0].held_out)
        setup = Setup(config, run.answers, examples.lexicon, store.feature_width, self.parts, run.path)
        parent = self.parent.path if self.parent else None
        return self.kind.task(setup, Course(examples, training, held_out, device, parent, self.seen, spread, worlds))

    @property
    def _learns_graphs(self) -> bool:
        """Whether it trains a generator of its own."""
        return self.has_generator and not self.donor and (self.config.generated or self._samples_graphs)

    @property
    def _samples_graphs(self) -> bool:
        return self.kind.mixes and self.config.samples_graphs

    def selecting(self, device: torch.device) -> Selecting:
        """SNS's own task, for a search of its keys."""
        store, config = self.store, self.config
        generator = train_generator(store, config, pretrainer(device))
        graphs = predicted_graphs(store, "train", config, generator, training=True)
        return Selecting(store, config, generator, graphs, annotated_images(store, config)[0])

    def _adopt_stages(self, run: Run, pretrain: Pretrain, spread: Spread | None) -> None:
        store, config, donor = self.store, self.config, self.donor
        generator, sns = run.path / "generator", run.path / "sns"

        def trained_on() -> list[str]:
            """Format 1 kept no folds, so those are trained here, for the images of this store that it has seen."""
            images = annotated_images(store, config)[0]
            return sorted(donor.images[0].among(store, images, held_out=False)) if donor else images

        if not generator.exists():
            adopt(donor.path / "generator" if donor else train_generator(store, config, pretrain), generator)
        if not (generator / FOLDS).exists():
            fit_generator(generator, store, config, trained_on(), pretrain)
        if config.model.supernode == "sns":
            graphs = predicted_graphs(store, "train", config, generator, training=True, spread=spread)
            if not sns.exists():
                adopt(donor.path / "sns" if donor else train_sns(store, config, generator, graphs, pretrain), sns)
            if not (sns / FOLDS).exists():
                fit_sns(sns, store, config, generator, graphs, trained_on(), pretrain)
