"""From regions to the graphs that a model is shown: generator, predicted graphs, SNS, weights. Each is built once."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from savqa.config import Config
from savqa.data.scene import Regions
from savqa.data.stage import open_graphs, stage, write_graphs
from savqa.data.store import Store, share
from savqa.data.table import Records
from savqa.files import file_digest, write_json
from savqa.progress import progress
from savqa.scene_graphs import altered, oracle
from savqa.scene_graphs.labels import Labels
from savqa.scene_graphs.views import View
from savqa.task import Task
from savqa.training import checkpoint
from savqa.training.generating import Generating, annotated_images
from savqa.training.labellers import identity, labeller, weigher
from savqa.training.loop import Fit, measure
from savqa.training.monitor import fit_here
from savqa.training.selecting import Selecting

log = logging.getLogger(__name__)
SAMPLE = 2000  # training images on which a stage's fit to its own data is measured
SHARED_CODE = (
    "training/stages.py",
    "training/loop.py",
    "training/stepping.py",
    "training/optimiser.py",
    "training/labellers.py",
    "models/layers.py",
    "data/scene.py",
)
CODE = {
    "generator": ("models/generator.py", "training/generating.py", "training/labelling.py"),
    "sns": ("models/sns.py", "training/selecting.py"),
}


@dataclass(frozen=True)
class Stages:
    store: Store
    config: Config
    device: torch.device
    view: View | None = None  # regions to label in place of the store's; the generators still learn from those

    @property
    def regions(self) -> Records[Regions]:
        return self.view.regions if self.view else self.store.regions

    def generator(self, without: Sequence[str] = ()) -> Path:
        """A generator trained on the annotated training images, less `without`; with none, an empty stand-in."""
        training, held_out = annotated_images(self.store, self.config)

        def build(folder: Path) -> None:
            if not training:
                return write_json(folder / "scores.json", {})
            labels, kept = Labels.collect(self.store, training), sorted(set(training) - set(without))
            labels.save(folder)
            log.info("Training the generator%s on %s images.", " of one fold" * bool(without), f"{len(kept):,}")
            self._train(Generating(self.store, self.config, labels, kept, held_out), folder, fit_here(self.device))

        return stage(self.store, "generator", self._key("generator", without), build, resume=True)

    def graphs(self, split: str, generator: Path) -> Path:
        """The graphs that `generator` gives the images of a split's questions."""
        return self._label({generator: self.store.split(split).images})

    def training_graphs(self, borrowed: Path | None = None) -> Path:
        """Graphs for the training split, each from a generator that never trained on its image, or from `borrowed`.

        A generator's graphs are cleaner on its own images, and a model trained on those would trust them too much.
        """
        split, folds = self.store.split("train"), [] if borrowed else list(filter(None, self.folds()))
        unseen = sorted({*split.images, *split.graphs}.difference(*folds))
        return self._label(
            {borrowed or self.generator(): unseen} | {self.generator(without=fold): fold for fold in folds}
        )

    def folds(self) -> list[list[str]]:
        images = sorted(annotated_images(self.store, self.config)[0], key=lambda image: share(image, "fold"))
        return [images[n :: self.config.generator.folds] for n in range(self.config.generator.folds)]

    def selecting(self) -> Selecting:
        return Selecting(self.store, self.config, Labels.load(self.generator()).names, self.training_graphs())

    def sns(self, fit: Fit) -> Path:
        def build(folder: Path) -> None:
            task = self.selecting()
            log.info("Training SNS on %s images.", f"{len(task.training):,}")
            self._train(task, folder, fit)

        return stage(self.store, "sns", self._key("sns", self.training_graphs().name), build, resume=True)

    def shown(self, split: str, run: Path, training: bool = False, borrowed: bool = False) -> Path | None:
        """The graphs that the model in `run` is shown of a split, or None where those are the annotated ones."""
        config, generator = self.config, run / "generator"
        if not config.generated:
            wrong = config.graphs_used == "true" and config.wrong_names
            return altered.misnamed(self.store, split, config) if wrong else None
        graphs = self.training_graphs(generator if borrowed else None) if training else self.graphs(split, generator)
        if config.graphs == "leaked":
            graphs = altered.mixed(self.store, split, config, graphs, oracle.leaked)
        graphs = self.weigh(graphs, generator, run / "sns")
        return altered.mixed(self.store, split, config, graphs, oracle.named) if config.graphs == "named" else graphs

    def weigh(self, graphs: Path, generator: Path, sns: Path) -> Path:
        """`graphs` with the weights of `model.supernode` in place of the generator's confidences."""
        mode = self.config.model.supernode

        def build(folder: Path) -> None:
            lexicon, scenes = open_graphs(graphs)
            weighed = weigher(self.store, self.config, lexicon, generator, sns, self.device)
            write_graphs(folder, lexicon, ((image, weighed(scenes[image], self.regions[image])) for image in scenes))

        source = file_digest(sns / checkpoint.WEIGHTS) if mode == "sns" else mode
        return stage(self.store, "weighed", [graphs.name, source], build)

    def _label(self, work: Mapping[Path, Sequence[str]]) -> Path:
        """Each generator's graphs for its images. The generators share one list of labels."""
        regions = self.regions

        def build(folder: Path) -> None:
            lexicons, labellers = zip(
                *(labeller(self.store, self.config, path, self.device) for path in work), strict=True
            )
            jobs = ((label, image) for label, images in zip(labellers, work.values(), strict=True) for image in images)
            labelled = progress(jobs, "Predicting graphs", sum(map(len, work.values())))
            write_graphs(
                folder, lexicons[0], ((image, label(regions[image])) for label, image in labelled if image in regions)
            )

        inputs = [[identity(generator), images] for generator, images in work.items()]
        return stage(self.store, "graphs", self._key("generator", [inputs, regions.table.digest]), build)

    def _train(self, task: Task, folder: Path, fit: Fit) -> None:
        fit(task, folder)
        model = checkpoint.load(folder, task.model(), self.device)
        groups = {"held_out": task.held_out, "trained_on": task.training[:SAMPLE]}
        write_json(
            folder / "scores.json",
            {name: measure(task, model, rows, self.device) for name, rows in groups.items()},
            indent=1,
        )
        (folder / checkpoint.STATE).unlink()

    def _key(self, section: str, inputs: Any) -> list[Any]:
        config = self.config
        settings = [dataclasses.asdict(getattr(config, section)), config.seed, config.held_out, config.precision]
        return [settings, inputs]
