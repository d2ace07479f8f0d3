"""What the notebooks share: their parameters, and the work that one leaves for the next."""

import ast
import inspect
from collections.abc import Collection
from pathlib import Path
from textwrap import dedent
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import Code, display

from savqa.config import Config
from savqa.data.division import complete
from savqa.data.scene import SceneGraph, match
from savqa.data.stage import open_graphs
from savqa.data.store import Store
from savqa.errors import InputError
from savqa.files import PathLike
from savqa.hardware import choose_device
from savqa.models.parts import Parts, UserParts
from savqa.presets import sibling
from savqa.reproduction.experiments import EXPERIMENTS
from savqa.reproduction.study import Study
from savqa.task import Task
from savqa.training.generating import annotated_images
from savqa.training.inputs import Inputs
from savqa.training.run import Run
from savqa.training.settling import settle
from savqa.training.stages import Stages
from savqa.workflows.demo import made_up_store
from savqa.workflows.train import fitter, train


class Lab:
    """A store, a preset and a folder to work in. Without a store, it draws and prepares the made-up scenes."""

    def __init__(self, store: PathLike | None, out: PathLike, preset: str | None, workers: int, device: str) -> None:
        refuse_unknown_parameters(inspect.signature(Lab).parameters)
        self.out, self.workers, self.device = Path(out).resolve(), workers, device
        self.preset = preset or ("paper-small" if store else "demo")
        config = sibling(self.preset, "savqa")
        self.store = Store(store) if store else made_up_store(self.out)
        self.config, self.study = settle(config, self.store), Study(self.store, self.out, self.preset, device)

    def train(
        self, name: str = "savqa", config: Config | None = None, workers: int | None = None, parts: UserParts = None
    ) -> Run:
        """Trains, resumes or just opens a run. Its folder follows the store and config, so that those can change."""
        config = config or self.config
        out = self.study.folder(name, config, parts)
        return train(self.store, out, config=config, workers=workers or self.workers, device=self.device, parts=parts)

    def experiment(self, name: str, seed: int = 0) -> Run:
        """One of `savqa.experiments`. Short of full size, Ray would take longer to start than it saves."""
        return self.train(name, self.study.config(EXPERIMENTS[name], seed), None if self.preset == "paper" else 1)

    def with_regions(self) -> "Lab":
        """This lab, or one on the made-up scenes if its store has nothing to train a generator on."""
        if annotated_images(self.store, self.config)[0]:
            return self
        print(f"{self.store.manifest['name']} has no regions with graphs, so this notebook uses MADE-UP scenes.")
        return Lab(None, self.out, None, self.workers, self.device)

    def supernodes(self) -> tuple[Path, Path, Path]:
        """The stages that training on predicted graphs builds: the generator, SNS and the weighted graphs."""
        stages = Stages(self.store, self.config.set({"model.supernode": "sns"}), choose_device(self.device))

        def fit(task: Task, folder: Path) -> None:  # Ray starts only if there is something to train.
            with fitter(self.workers, self.device) as run:
                run(task, folder)

        generator, sns = stages.generator(), stages.sns(fit)
        return generator, sns, stages.weigh(stages.training_graphs(), generator, sns)

    def held_out_supernodes(self, graphs: Path, count: int = 3) -> tuple[Path | None, SceneGraph, dict[int, str]]:
        """A held-out image: its photo, its predicted graph, and the true names of a few of its regions."""
        training, held_out = annotated_images(self.store, self.config)
        predicted, true = open_graphs(graphs)[1], self.store.split("train").graphs

        def truths(image: str) -> dict[int, str]:
            found = match(predicted[image].boxes, true[image].boxes)
            regions = {int(found[n]): int(n) for n in (found >= 0).nonzero()[0][::-1]}  # each object's first
            return {n: true[image].name(found[n]) for n in sorted(regions.values())[:count]}

        image = max(held_out[:20] or training[:20], key=lambda image: len(truths(image)))
        return self.store.photo(image), predicted[image], truths(image)

    def small_example(self, objects: int = 3) -> tuple[Inputs, int]:
        """The training split with its true graphs, and the row of a question whose graph is small enough to draw."""
        inputs = Inputs(self.store, "train", self.config.set({"graphs": "true"}), Parts())
        split = inputs.split

        def distance(row: int) -> tuple[bool, int]:
            scene = inputs.scene(split.images[split.image[row]])
            return not (len(scene.edges) and len(scene.attributes)), abs(len(scene.boxes) - objects)

        rows = complete(split, self.store, inputs.config).nonzero()[0][:5000]
        return inputs, int(min(rows, key=distance, default=0))


def show(*code: Any) -> None:
    """Displays the source of functions and classes: the code that runs, not a copy."""
    source = "\n\n".join(dedent(inspect.getsource(part)) for part in code)
    display(
        {"text/html": Code(source, language="python")._repr_html_(), "text/x-python": source, "text/plain": source},
        raw=True,
    )


def refuse_unknown_parameters(known: Collection[str]) -> None:
    """papermill only warns of a misspelt parameter, and goes on with the default. It injects them as one cell."""
    shell = get_ipython()
    for cell in shell.user_ns["In"] if shell else ():
        if cell.startswith("# Parameters\n"):
            given = [ast.unparse(line.targets[0]) for line in ast.parse(cell).body if isinstance(line, ast.Assign)]
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"There is no parameter {unknown[0]!r}. The parameters are {', '.join(known)}.")
