"""A run's answers on a split of any compatible store, and their score."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from savqa.config import Config
from savqa.data.datasets.dataset import Dataset
from savqa.data.datasets.gqa import GQA
from savqa.data.division import MOST_LACKING, complete, lacking, scored_splits
from savqa.data.examples import Example, Examples
from savqa.data.store import Split, Store
from savqa.exceptions import InputError, counted
from savqa.files import PathLike, write_json
from savqa.hardware import SCORED_AT_ONCE, autocast, choose_device, moved
from savqa.metrics import Marks, Question, confidence_figures
from savqa.models.explanations import Attention, Steps
from savqa.models.inputs import shown_graphs
from savqa.models.interface import Model
from savqa.models.parts import Parts, UserParts
from savqa.models.registry import with_inputs
from savqa.progress import progress
from savqa.questions.exam import is_made_up, open_split
from savqa.scene_graphs.noise import lots, noisy_question
from savqa.scene_graphs.views import TEST_TURN, best_augmentation, noisy_graphs, view
from savqa.training.loader import fed
from savqa.training.run import Run

log = logging.getLogger(__name__)
KEPT = 3  # answers to each question of a split
NOISES = ("image", "question", "both")
Ranking = list[tuple[str, float]]


def rank(model: Model, example: Example) -> Ranking:
    """Every answer with its probability, the likeliest first."""
    return rankings(model, [example])[0][0]


@torch.no_grad()
def rankings(
    model: Model, examples: Sequence[Example], top: int | None = None
) -> list[tuple[Ranking, dict[str, Ranking]]]:
    """The same for each example, with each stream's own; or only the `top` of each."""
    batch = moved(model.batch(examples), model.device)
    with autocast(model.device, model.setup.config.precision):
        answers, (logits, streams) = model.answers_in(batch), model.opinions(batch)

    def ranked(shares: Tensor) -> Ranking:
        best = zip(*(x[:top].tolist() for x in shares.sort(descending=True, stable=True)), strict=True)
        # Past the list, a column of nothing is another question's or another stream's.
        return [(answers[n], share) for share, n in best if share or n < len(model.setup.answers)]

    return [
        (ranked(shares), {name: ranked(x[n].softmax(0)) for name, x in streams.items()})
        for n, shares in enumerate(model.calibrated(logits))
    ]


class Answerer:
    """A run's model on one split of a store."""

    def __init__(
        self,
        run: Run,
        store: Store,
        split: str | None = None,
        graphs: str | None = None,
        device: str = "auto",
        parts: UserParts = None,
        noise: str | None = None,
        whole: bool = True,  # whether all of the split is to be answered
    ) -> None:
        if noise not in (None, *NOISES):
            raise InputError(f"--noise is {noise!r}; it takes {' or '.join(NOISES)}.")
        self.run, self.store, own, place = run, store, Parts.of(parts), choose_device(device)
        run.check_parts(own)
        asked = run.config if graphs in (None, "auto") else run.config.set({"graphs": graphs})
        self.config = config = with_inputs(asked, own)
        run.check_compatible(store, config.uses_regions)
        if config.generated and not run.config.generated:
            raise InputError(f"{run.path} was trained on true graphs and has no generator. Use --graphs true.")
        if config.reads != run.config.reads and run.manifest["feature_width"]:
            remedy = "Use --graphs predicted."
            raise InputError(f"{run.path} reads each object's region, and a true graph has none. {remedy}")
        self.split = open_split(store, name := split or default_split(store, config))
        if whole:
            _check_coverage(self.split, store, config, run.config.generated)
        self.noise = [best_augmentation(store, config)] if noise in ("image", "both") else []
        regions = view(store, name, self.noise[0], TEST_TURN, 0, device).regions if {*self.noise} - {"graph"} else None
        shown = shown_graphs(store, name, config, run.path, view=regions)
        if self.noise and config.graphs_used == "true":
            shown = noisy_graphs(store, name, shown)
        if noise in ("question", "both"):
            self.noise.append("question")
            self.words = np.unique(self.split.tokens.values)
        self.examples = Examples(store, name, config, shown, regions)
        self.model = run.load(config, self.examples.lexicon, own, place)
        self.streams: dict[str, dict[str, str]] = defaultdict(dict)  # by stream, then by question id

    def example(self, row: int) -> Example:
        example = self.examples[row]
        if "question" not in self.noise:
            return example
        tokens = noisy_question(example.tokens, self.words, lots(self.split.table.keys[row]))
        text = " ".join(self.split.words[token] for token in tokens)
        return self.examples.about(self.examples.image(row), text, tokens, example.heads)

    def batch(self, rows: Sequence[int] | np.ndarray) -> Any:
        return self.model.batch([self.example(row) for row in rows])

    def answer(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        return [ranking[0][0] for ranking in self.rank(rows)]

    @torch.no_grad()
    def rank(self, rows: Sequence[int] | np.ndarray) -> list[Ranking]:
        """Each row's first few answers. It also notes each stream's own first in `streams`."""
        model, size, chosen = self.model, SCORED_AT_ONCE[self.model.device.type], dict[int, Ranking]()
        order = np.asarray(rows, int)
        if "photo" in self.config.reads:
            order = self.split.by_image(order)
            photos = (self.store.photo(self.split.images[n]) for n in np.unique(self.split.image[order]))
            model.derive(self.config, model.setup.parts, list(photos), model.device, None)
        jobs = [order[start : start + size] for start in range(0, len(order), size)]
        feeding = fed(self.batch, jobs, len(jobs), model.device, model.slow_to_batch)
        with autocast(model.device, self.config.precision), feeding as stream:
            for job, batch in zip(jobs, progress(stream, "Answering", len(jobs)), strict=True):
                answers, (logits, streams) = model.answers_in(batch), model.opinions(batch)
                shares, columns = model.calibrated(logits).sort(dim=1, descending=True, stable=True)
                for row, *best in zip(job.tolist(), columns[:, :KEPT].tolist(), shares[:, :KEPT].tolist(), strict=True):
                    chosen[row] = [(answers[n], share) for n, share in zip(*best, strict=True)]
                for name, own in streams.items():
                    ids = (self.split.table.keys[row] for row in job)
                    self.streams[name] |= zip(ids, (answers[n] for n in own.argmax(1).tolist()), strict=True)
        return [chosen[row] for row in rows]

    def explain(self, row: int, **options: Any) -> tuple[Attention | Steps, Ranking]:
        """What the model attended to for one question, and its answers."""
        found = self.model.explain(example := self.example(row), **options)
        photo, answers = self.store.photo(self.examples.image(row)), self.split.answers_to(row)
        answered = dataclasses.replace(found.example, photo=photo, answers=answers)
        return dataclasses.replace(found, example=answered), rank(self.model, example)

    @cached_property
    def rankings(self) -> list[Ranking]:
        return self.rank(range(len(self.split)))

    @cached_property
    def answers(self) -> list[tuple[str, float]]:
        """Each row's answer, with its confidence."""
        return [ranking[0] for ranking in self.rankings]

    @cached_property
    def predictions(self) -> dict[str, str]:
        return {key: answer for key, (answer, _) in zip(self.split.table.keys, self.answers, strict=True)}

    @cached_property
    def questions(self) -> list[Question]:
        return [self.split.question(row) for row in range(len(self.split))]

    def accuracy(self, rows: np.ndarray) -> float:
        """On some of the split's rows, such as the held-out ones."""
        given = zip(rows, self.answer(rows), strict=True)
        return 100 * float(np.mean([self.split.question(row).credit(answer) for row, answer in given]))

    def marks(self) -> Marks:
        marks = Marks.of(self.questions, self.predictions)
        alone = {name: Marks.of(self.questions, answers).credits for name, answers in self.streams.items()}
        return dataclasses.replace(marks, streams=alone)

    def record(self) -> dict[str, Any]:
        """Its scores, which become the run's own."""
        scores = self.scores()
        write_json(self.run.path / "marks.json", dataclasses.asdict(self.marks()))
        write_json(self.run.path / "scores.json", scores, indent=1)
        return scores

    def scores(self, choices: PathLike | None = None) -> dict[str, Any]:
        split = self.split
        check_scorable(self.run, self.store, split)
        balanced = [q for q in self.questions if q.scored]
        if not balanced:
            raise InputError(f"{split.name} has no balanced questions, and only those are scored.")
        earned = [
            (p, q.credit(answer)) for q, (answer, p) in zip(self.questions, self.answers, strict=True) if q.scored
        ]
        return {
            "data": self.store.manifest["name"],
            "made_up": self.store.manifest["made_up"],
            "split": split.name,
            "graphs": self.config.graphs_label,
            "noise": self.noise,
            "streams": list(self.config.model.streams),
            "incomplete": int((~complete(split, self.store, self.config)).sum()),
            "most_frequent_answer": round(100 * float(np.mean([q.credit(self.run.answers[0]) for q in balanced])), 2),
            **scorer(self.store, split).scores(self.questions, self.predictions, choices),
            **confidence_figures(*np.transpose(earned)),
            "by_stream": {name: round(100 * float(np.mean(x)), 2) for name, x in self.marks().streams.items()},
            "seen_by_backbone": sum(self.store.origin(q.image) in self.model.knows for q in balanced),
        }


def scorer(store: Store, split: Split) -> Dataset:
    """Made-up questions are like GQA's, whatever the store's own are."""
    return GQA() if is_made_up(store, split.name) else store.dataset


def check_scorable(run: Run, store: Store, split: Split) -> None:
    scorer(store, split).require("score")
    if not split.answered.any():
        raise InputError(f"The questions of {split.name} have no answers to score by. `savqa predict` answers them.")
    if message := overlap(run, store, split):
        raise InputError(f"{message} Score a split of other images.")


def overlap(run: Run, store: Store, split: Split) -> str | None:
    """A sentence on the images of a split that the run has met, if there are any."""
    if not (met := {image for used in run.images for image in used.among(store, split.images, held_out=True)}):
        return None
    lent = [other["name"] for option in ("init", "generator") if (other := run.manifest[option])]
    return (
        f"{counted(len(met), 'image')} of {split.name}, such as {min(met)}, helped to train {run} or to choose its "
        f"checkpoint, so a score there would flatter it.{f' It has weights from {lent[0]}.' if lent else ''}"
    )


def default_split(store: Store, config: Config) -> str:
    if not (names := scored_splits(store, config)):
        raise InputError(f"{store.path} has no split with answers to score on, beside any train.")
    return names[0]


def _check_coverage(split: Split, store: Store, config: Config, has_generator: bool) -> None:
    count = (~complete(split, store, config)).sum()
    what = " or ".join(what for what, rows in lacking(split, store, config).items() if rows.any())
    message = f"{count:,} of the {len(split):,} questions of {split.name} are on images without {what}."
    if count > MOST_LACKING * len(split):
        other = "use --graphs predicted" if has_generator else "train a run on a store with --features or photos"
        remedy = f"Prepare the store with {split.name}_sceneGraphs.json, or {other}."
        if "regions" in what or "photo" in what:
            photos = f"Its photos have to be in {store.manifest['source']}, as they were prepared."
            remedy = "Prepare the store with their --features or photos." if "regions" in what else photos
        raise InputError(f"{message} {remedy}")
    if count:
        log.warning("%s They are answered without.", message)
