"""What the notebooks share: their parameters, and the work that one leaves for the next."""

import ast
import inspect
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from textwrap import dedent
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import Code, display

from savqa.config import Config
from savqa.data.division import annotated_images, complete, divide
from savqa.data.examples import Example, Examples
from savqa.data.scene import SIDES, SceneGraph, match
from savqa.data.stage import open_graphs
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.hardware import choose_device
from savqa.models.parts import UserParts
from savqa.models.sa_vqa.selection import train_sns, weighed_graphs
from savqa.reproduction.experiments import EXPERIMENTS, Experiment, families
from savqa.reproduction.notebooks import FOLDER
from savqa.reproduction.study import Study
from savqa.scene_graphs.stages import predicted_graphs, train_generator
from savqa.training.plan import Plan
from savqa.training.run import Run
from savqa.training.stages import pretrainer
from savqa.workflows.demo import toy_store
from savqa.workflows.reproduce import train_jobs
from savqa.workflows.train import train

COFFEE = FOLDER / "coffee.jpg"  # by Rachel Michetti, CC0. Its graph, coffee.json, is model-labelled.


class Lab(Study):
    """A study that trains what a notebook asks for. Without a store, it draws and prepares the toy scenes."""

    def __init__(
        self, store: PathLike | None, out: PathLike | None, preset: str | None, workers: int, device: str
    ) -> None:
        refuse_unknown_parameters(inspect.signature(Lab).parameters)
        # Jupyter starts a notebook in its own folder, and `make demo` works one above that.
        out = out or (FOLDER.parent if Path.cwd() == FOLDER else Path()) / "savqa-demo"
        preset = preset or ("paper-quick" if store else "demo")
        config, self.workers = families(preset)["savqa"], workers
        super().__init__(Store(store) if store else toy_store(Path(out).resolve()), out, preset, device)
        self.config = Plan(self.store, config).config

    def train(
        self, name: str = "savqa", config: Config | None = None, workers: int | None = None, parts: UserParts = None
    ) -> Run:
        """Trains, resumes or just opens a run. Its folder follows the store, the config and the code."""
        config = config or self.config
        out = self.folder(name, config, parts)
        return train(self.store, out, config=config, workers=workers or self.workers, device=self.device, parts=parts)

    def experiment(self, name: str, seed: int = 0) -> Run:
        """One of `EXPERIMENTS`. Short of full size, Ray would take longer to start than it saves."""
        return self.train(name, self.job(EXPERIMENTS[name], seed).config, None if self.preset == "paper" else 1)

    def train_all(self, experiments: Iterable[Experiment]) -> None:
        """`workers` at a time. After it, `train` and `experiment` just open those runs."""
        train_jobs(self, self.jobs(experiments), self.workers)

    def with_regions(self) -> "Lab":
        """This lab, or one on the toy scenes if its store has nothing to train a generator on."""
        if annotated_images(self.store, self.config)[0]:
            return self
        print(f"{self.store.manifest['name']} has no regions with graphs, so this notebook uses the TOY scenes.")
        return Lab(None, self.out, None, self.workers, self.device)

    def supernodes(self) -> tuple[Path, Path, Path]:
        """The stages that training on predicted graphs builds: the generator, SNS and the weighted graphs."""
        store, config, device = self.store, self.config.set({"model.supernode": "sns"}), choose_device(self.device)
        generator = train_generator(store, config, pretrain := pretrainer(device))
        graphs = predicted_graphs(store, "train", config, generator, training=True)
        sns = train_sns(store, config, generator, graphs, pretrain)
        return generator, sns, weighed_graphs(store, "train", config, graphs, generator, sns, training=True)

    def held_out_supernodes(self, graphs: Path, count: int = 3) -> tuple[Path | None, SceneGraph, dict[int, str]]:
        """A held-out image, if possible with a wrong first name: its photo, its graph, and some regions' true names."""
        training, held_out = annotated_images(self.store, self.config)
        predicted, true = open_graphs(graphs)[1], self.store.split("train").graphs

        def truths(image: str) -> dict[int, str]:
            found = match(predicted[image].boxes, true[image].boxes)
            regions = {int(found[n]): int(n) for n in (found >= 0).nonzero()[0][::-1]}  # each object's first
            return {n: true[image].name(found[n]) for n in sorted(regions.values())[:count]}

        def telling(image: str) -> tuple[bool, int]:
            named = truths(image)
            return any(predicted[image].name(n) != name for n, name in named.items()), len(named)

        image = max(held_out[:20] or training[:20], key=telling)
        return self.store.photo(image), predicted[image], truths(image)

    def small_example(self, objects: int = 3) -> Example:
        """The question that the notebooks follow, with its image's true graph."""
        row = self.small_row(objects)
        examples = Examples(self.store, "train", self.config.set({"graphs": "true"}), None)
        return replace(
            examples[row], photo=self.store.photo(examples.image(row)), answers=examples.split.answers_to(row)
        )

    def small_row(self, objects: int = 3) -> int:
        """Its place in the training split. It is held out, small to draw, and asks what is left or right of a thing."""
        config = self.config.set({"graphs": "true"})
        examples = Examples(self.store, "train", config, None)
        rows = complete(examples.split, self.store, config).nonzero()[0]
        held_out = np.intersect1d(rows, divide(self.store, self.config)[1])

        def distance(row: int) -> tuple[bool, bool, int, int]:
            example, answers = examples[row], dict(examples.split.answers_to(row))
            scene, text = example.scene, example.text
            sided = (a for a, side, _ in scene.edges if scene.words[side] in SIDES and scene.words[side] in text)
            across = any(scene.name(n) in answers for n in sided)
            bare = not (len(scene.edges) and len(scene.attributes))
            return bare, not (across and len(scene.boxes) <= 2 * objects), abs(len(scene.boxes) - objects), len(text)

        return int(min((held_out if len(held_out) else rows)[:5000], key=distance, default=0))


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
