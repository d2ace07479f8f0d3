"""A run's answers on any compatible store, and their score."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa.config import Config, Stream
from savqa.data.division import complete, lacking
from savqa.data.store import Split, Store
from savqa.errors import InputError
from savqa.files import PathLike, write_json
from savqa.hardware import autocast, choose_device
from savqa.metrics import Marks, Question
from savqa.models.parts import Parts, UserParts
from savqa.models.sa_vqa.model import late_fusion
from savqa.progress import progress
from savqa.scene_graphs import altered
from savqa.scene_graphs.views import TEST_TURN, best_augmentation, view
from savqa.training import checkpoint
from savqa.training.attending import AttentionMap, Steps, attention_map, instruction_steps
from savqa.training.loader import fed
from savqa.training.loop import SCORED_AT_ONCE
from savqa.training.run import Run
from savqa.training.stages import Stages

log = logging.getLogger(__name__)
MOST_LACKING = 0.05
NOISES = ("image", "question", "both")


def open_store(store: Store | PathLike) -> Store:
    return store if isinstance(store, Store) else Store(store)


def open_finished(run: Run | PathLike) -> Run:
    run = Run(run.path if isinstance(run, Run) else run)
    if not run.finished:
        raise InputError(f"{run.path} has not finished training. The command that started it resumes it.")
    return run


class Answerer:
    """A run's model on one split of a store. Without a split named: test-dev where the graphs allow, else val."""

    def __init__(
        self,
        run: Run,
        store: Store,
        split: str | None = None,
        graphs: str | None = None,
        device: str = "auto",
        parts: UserParts = None,
        noise: str | None = None,
    ) -> None:
        if noise not in (None, *NOISES):
            raise InputError(f"--noise is {noise!r}; it takes {' or '.join(NOISES)}.")
        self.run, self.store, self.device = run, store, choose_device(device)
        self.config = config = run.config.set({"graphs": graphs}) if graphs not in (None, "auto") else run.config
        run.check_parts(Parts.of(parts))
        run.check_compatible(store, config.uses_regions)
        if config.graphs == "true" != run.config.graphs and config.has("aligned", "selfgraph") and run.reads_features:
            raise InputError(
                f"{run.path} reads each object's region, and a true graph has none. Use --graphs predicted."
            )
        if config.generated and not run.config.generated:
            raise InputError(f"{run.path} was trained on true graphs and has no generator. Use --graphs true.")
        self.split = store.split(split or default_split(store, config))
        _check_coverage(self.split, store, config)
        name, image = self.split.name, best_augmentation(store, config) if noise in ("image", "both") else None
        seen = view(store, name, image, TEST_TURN, 0, device) if image in ("photos", "regions") else None
        stages = Stages(store, config, self.device, seen)
        shown = stages.shown(name, run.path)
        shown = altered.noisy(store, name, shown) if image and config.graphs_used == "true" else shown
        self.inputs = run.inputs(store, name, config, Parts.of(parts), shown)
        self.inputs.view, self.inputs.noisy_questions = seen, noise in ("question", "both")
        self.inputs.on_gpu = self.device.type == "cuda"
        self.noise = [*filter(None, [image]), *["question"] * self.inputs.noisy_questions]
        self.model = checkpoint.load(run.path, self.inputs.model(len(run.answers)), self.device)

    @torch.no_grad()
    def answer(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        size, chosen = SCORED_AT_ONCE[self.device.type], []
        jobs = [rows[start : start + size] for start in range(0, len(rows), size)]
        feeding = fed(self.inputs.batch, jobs, len(jobs), self.device, self.config.has("aligned"))
        with autocast(self.device, self.config.precision), feeding as stream:
            for batch in progress(stream, "Answering", len(jobs)):
                answers = [*self.run.answers, *batch.extra]
                chosen += [answers[n] for n in late_fusion(self.model(batch)).argmax(1).tolist()]
        return chosen

    def steps(self, row: int) -> Steps:
        """SelfGraphVQA's Fig. F.2 for one question."""
        return instruction_steps(self.model, self.inputs, self.run.answers, row)

    def attention(self, row: int, stream: Stream | None = None) -> AttentionMap:
        """Fig. 5 for one question; by default, of the first stream."""
        return attention_map(self.model, self.inputs, self.run.answers, row, stream or self.config.model.streams[0])

    @cached_property
    def predictions(self) -> dict[str, str]:
        return dict(zip(self.split.table.keys, self.answer(range(len(self.split))), strict=True))

    @cached_property
    def questions(self) -> list[Question]:
        return [self.split.question(row) for row in range(len(self.split))]

    def marks(self) -> Marks:
        return Marks.of(self.questions, self.predictions)

    def scores(self, choices: PathLike | None = None) -> dict[str, Any]:
        split, used = self.split, {image for images in self.run.images.values() for image in images}
        if not split.answered.any():
            missing = f"{(~split.answered).sum():,} of the {len(split):,} questions of {split.name} have no answer"
            raise InputError(f"{missing}, so it cannot be scored. `savqa predict` writes a file for the server.")
        if overlap := used.intersection(split.images):
            raise InputError(
                f"{len(overlap):,} images of {split.name}, such as {min(overlap)}, trained {self.run.path} or chose "
                "its checkpoint, so a score on them would flatter it. Score a split of other images."
            )
        balanced = [q for q in self.questions if q.scored]
        if not balanced:
            raise InputError(f"{split.name} has no balanced questions, and only those are scored.")
        return {
            "data": self.store.manifest["name"],
            "made_up": self.store.manifest["made_up"],
            "split": split.name,
            "graphs": self.config.graphs_label,
            "noise": self.noise,
            "streams": list(self.config.model.streams),
            "incomplete": int((~complete(split, self.store, self.config)).sum()),
            "most_frequent_answer": round(
                100 * sum(q.credit(self.run.answers[0]) for q in balanced) / len(balanced), 2
            ),
            **self.store.dataset.scores(self.questions, self.predictions, choices),
        }


def predict(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str,
    out: PathLike | None = None,
    *,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, str]:
    """An answer for each question id of a split, written to `out` in the official submission format."""
    if out is not None and Path(out).is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    store = open_store(store)
    predictions = Answerer(open_finished(run), store, split, graphs, device, parts).predictions
    if out is not None:
        layout = store.dataset
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_json(Path(out), layout.submission(predictions))
        wanted, count = layout.server_wants or (None, 0)
        if wanted and (split != wanted or len(predictions) < count or store.manifest["max_images"]):
            log.warning(
                "The evaluation server would refuse this file for lacking ids. It wants every question of the split "
                "%s, about %s.",
                wanted,
                f"{count:,}",
            )
    return predictions


def evaluate(
    run: Run | PathLike,
    store: Store | PathLike,
    split: str | None = None,
    *,
    choices: PathLike | None = None,
    noise: str | None = None,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, Any]:
    """The official scores, with what they were measured on. `noise` is image, question or both."""
    return Answerer(open_finished(run), open_store(store), split, graphs, device, parts, noise).scores(choices)


def default_split(store: Store, config: Config) -> str:
    splits = [store.split(name) for name in ("testdev", "val") if name in store.splits]
    answered = [split for split in splits if split.answered.any()]
    if not answered:
        raise InputError(f"{store.path} has no testdev or val split with answers to score on.")
    covered = [split for split in answered if (~complete(split, store, config)).mean() <= MOST_LACKING]
    return (covered or answered)[0].name


def _check_coverage(split: Split, store: Store, config: Config) -> None:
    count = (~complete(split, store, config)).sum()
    what = " or ".join(what for what, rows in lacking(split, store, config).items() if rows.any())
    message = f"{count:,} of the {len(split):,} questions of {split.name} are on images without {what}."
    if count > MOST_LACKING * len(split):
        remedy = f"Prepare the store with {split.name}_sceneGraphs.json, or use --graphs predicted."
        raise InputError(
            f"{message} {'Prepare the store with their --features or photos.' if 'regions' in what else remedy}"
        )
    if count:
        log.warning("%s They are answered without.", message)
