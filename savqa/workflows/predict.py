"""A run's answers on any compatible store, and their score."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa.config import Config, Stream
from savqa.data.datasets import find_dataset
from savqa.data.store import Split, Store
from savqa.errors import InputError
from savqa.files import PathLike, write_json
from savqa.hardware import autocast, choose_device
from savqa.models.parts import Parts, UserParts
from savqa.models.savqa import late_fusion
from savqa.training import checkpoint
from savqa.training.attending import AttentionMap, attention_map
from savqa.training.inputs import complete, graphs_used, lacking, uses_regions
from savqa.training.run import Run
from savqa.training.stages import Stages
from savqa.workflows.score import official

log = logging.getLogger(__name__)
MOST_LACKING = 0.05
BATCH = 64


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
    ) -> None:
        self.run, self.store, self.device = run, store, choose_device(device)
        self.config = config = run.config.set({"graphs": graphs}) if graphs not in (None, "auto") else run.config
        run.check_parts(Parts.of(parts))
        run.check_compatible(store, uses_regions(config))
        if config.graphs == "true" != run.config.graphs and "aligned" in config.model.streams and run.reads_features:
            raise InputError(
                f"{run.path} reads each object's region, and a true graph has none. Use --graphs predicted."
            )
        self.split = store.split(split or _default_split(store, config))
        _check_coverage(self.split, store, config)
        predicted = None
        if graphs_used(config) == "predicted":
            if graphs_used(run.config) != "predicted":
                raise InputError(f"{run.path} was trained on true graphs and has no generator. Use --graphs true.")
            stages, generator = Stages(store, config, self.device), run.path / "generator"
            predicted = stages.weigh(stages.graphs(self.split.name, generator), generator, run.path / "sns")
        self.inputs = run.inputs(store, self.split.name, config, Parts.of(parts), predicted)
        self.model = checkpoint.load(run.path, self.inputs.model(len(run.answers)), self.device)

    @torch.no_grad()
    def answer(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        chosen = []
        with autocast(self.device, self.config.precision):
            for start in range(0, len(rows), BATCH):
                batch = self.inputs.batch(rows[start : start + BATCH], self.device)
                answers = [*self.run.answers, *batch.extra]
                chosen += [answers[n] for n in late_fusion(self.model(batch)).argmax(1).tolist()]
        return chosen

    def attention(self, row: int, stream: Stream | None = None) -> AttentionMap:
        """Fig. 5 for one question; by default, of the first stream."""
        return attention_map(self.model, self.inputs, self.run.answers, row, stream or self.config.model.streams[0])

    def predictions(self) -> dict[str, str]:
        return dict(zip(self.split.table.keys, self.answer(range(len(self.split))), strict=True))

    def scores(self, choices: PathLike | None = None) -> dict[str, Any]:
        split, used = self.split, {image for images in self.run.images.values() for image in images}
        if not split.answered.all():
            missing = f"{(~split.answered).sum():,} of the {len(split):,} questions of {split.name} have no answer"
            raise InputError(f"{missing}, so it cannot be scored. `savqa predict` writes a file for the server.")
        if overlap := used.intersection(split.images):
            raise InputError(
                f"{len(overlap):,} images of {split.name}, such as {min(overlap)}, trained {self.run.path} or chose "
                "its checkpoint, so a score on them would flatter it. Score a split of other images."
            )
        questions = [split.question(row) for row in range(len(split))]
        balanced = [q for q in questions if q.balanced]
        if not balanced:
            raise InputError(f"{split.name} has no balanced questions, and only those are scored.")
        return {
            "data": self.store.manifest["name"],
            "made_up": self.store.manifest["made_up"],
            "split": split.name,
            "graphs": graphs_used(self.config),
            "streams": list(self.config.model.streams),
            "incomplete": int((~complete(split, self.store, self.config)).sum()),
            "most_frequent_answer": round(
                100 * sum(q.credit(self.run.answers[0]) for q in balanced) / len(balanced), 2
            ),
            **official(self.store.manifest["dataset"], questions, self.predictions(), choices),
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
    predictions = Answerer(open_finished(run), store, split, graphs, device, parts).predictions()
    if out is not None:
        layout = find_dataset(store.manifest["dataset"])
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        write_json(Path(out), layout.submission(predictions))
        wanted, count = layout.server_wants
        if split != wanted or len(predictions) < count or store.manifest["max_images"]:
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
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> dict[str, Any]:
    """The official scores, with what they were measured on."""
    return Answerer(open_finished(run), open_store(store), split, graphs, device, parts).scores(choices)


def _default_split(store: Store, config: Config) -> str:
    splits = [store.split(name) for name in ("testdev", "val") if name in store.splits]
    answered = [split for split in splits if split.answered.all()]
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
