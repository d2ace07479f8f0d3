"""Runs side by side: their mean over seeds, and whether a difference is more than noise."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from savqa.config import Config, spelt
from savqa.exceptions import InputError
from savqa.metrics import Marks, margin
from savqa.reports.scores import data_name
from savqa.reports.tables import Table
from savqa.training.run import Run

TYPES = ("by_structural", "by_semantic", "by_answer_type")
Z = 1.96


@dataclass(frozen=True)
class Scored:
    scores: Mapping[str, Any]
    marks: Marks

    @classmethod
    def of(cls, run: Run) -> "Scored":
        scores, marks = run.scores, run.marks
        if not (scores and marks):
            raise InputError(f"{run.path} has no scores: it has not finished, or its store had no split to score on.")
        return cls(scores, marks)

    @property
    def setting(self) -> str:
        return setting(self.scores, len(self.marks.credits))


def setting(scores: Mapping[str, Any], questions: int) -> str:
    return f"{data_name(scores['data'], scores['made_up'])}, {scores['split']}, {questions:,} questions"


@dataclass(frozen=True)
class Difference:
    points: float  # of accuracy
    margin: float | None  # half its 95% interval; None on a single image
    one_seed: bool  # on both sides, so that the margin knows nothing of seeds

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return "too few images to tell"
        if abs(self.points) <= self.margin:
            return "within noise"
        side = "higher" if self.points > 0 else "lower"
        return f"{side} (one seed)" if self.one_seed else side

    @property
    def figure(self) -> str:
        return f"{self.points:+.2f}{'' if self.margin is None else f' ± {self.margin:.2f}'}"

    def __str__(self) -> str:
        return f"{self.figure}, {self.verdict}"


def mean_credits(seeds: Sequence[Scored]) -> np.ndarray:
    return np.mean([seed.marks.credits for seed in seeds], 0)


def accuracy(seeds: Sequence[Scored]) -> str:
    """The mean over seeds, with its margin over images."""
    half = margin(mean_credits(seeds), seeds[0].marks.images)
    return f"{100 * mean_credits(seeds).mean():.2f}" + ("" if half is None else f" ± {half:.2f}")


def spread(seeds: Sequence[Scored]) -> str:
    values = [seed.marks.accuracy for seed in seeds]
    return f"{len(values)}, sd {np.std(values, ddof=1):.2f}" if len(values) > 1 else "1"


def difference(ours: Sequence[Scored], theirs: Sequence[Scored]) -> Difference:
    """Two models' seeds on the same questions. Both are taken to vary alike from seed to seed."""
    if len({seed.marks.exam for seed in (*ours, *theirs)}) > 1:
        raise InputError("A paired test takes scores on the same questions.")
    gains = mean_credits(ours) - mean_credits(theirs)
    return Difference(100 * float(gains.mean()), full_margin(gains, ours, theirs), len(ours) == len(theirs) == 1)


def full_margin(credits: np.ndarray, *models: Sequence[Scored]) -> float | None:
    """The margin over images of one model's credits, or of two models' gains, widened by the spread over seeds."""
    half = margin(credits, models[0][0].marks.images)
    squares = sum(len(seeds) * np.var([seed.marks.accuracy for seed in seeds]) for seeds in models)
    if half is None or not squares:
        return half
    freedom = sum(len(seeds) - 1 for seeds in models)
    by_seeds = squares / freedom * sum(1 / len(seeds) for seeds in models)
    variance = (half / Z) ** 2 + by_seeds
    # A few seeds give their spread only roughly, for which Welch and Satterthwaite's t allows.
    return float(stdtrit(freedom * (variance / by_seeds) ** 2, 0.975) * np.sqrt(variance))


class Comparison:
    """Runs that differ only in their seed are one model, named after the first of them."""

    def __init__(self, entries: Iterable[Run | Path], scores: Sequence[Scored] | None = None) -> None:
        """An entry is a run, or another system's file of predictions. Without `scores`, each run has its own."""
        entries, groups = list(entries), defaultdict[str, dict[int, int]](dict)
        scores = scores or [Scored.of(entry) for entry in entries if isinstance(entry, Run)]
        paths = [entry.path if isinstance(entry, Run) else entry.resolve() for entry in entries]
        for n, entry in enumerate(entries):
            settings, seed = (entry.settings, entry.config.seed) if isinstance(entry, Run) else (paths[n], 0)
            # A second run of one seed is no new evidence, so it becomes a row of its own.
            key = repr([settings, scores[n].marks.exam])
            while paths[groups[key].setdefault(seed, n)] != paths[n]:
                key += "'"
        members = [list(seeds.values()) for seeds in groups.values()]
        # A model takes the shortest of these names that no other could have.
        firsts = [(entries[n].name, str(paths[n])) for n, *_ in members]
        forms = [[re.sub(r"(?<=.)-seed\d+(-\w+)?$", "", name), name, path] for name, path in firsts]
        taken = Counter(form for shortest_first in forms for form in set(shortest_first))
        named = {next(x for x in row if taken[x] == 1): ns for row, ns in zip(forms, members, strict=True)}
        self.models = {name: [x for n in ns if isinstance(x := entries[n], Run)] for name, ns in named.items()}
        self.scored = {name: [scores[n] for n in ns] for name, ns in named.items()}

    @property
    def frame(self) -> Any:
        """A DataFrame of one row a model and table. Accuracies and their 95% margins are in points."""
        import pandas as pd  # It takes a while, and printing does without.

        rows = []
        for first, *others in self.alike():
            for name in (first, *others):
                seeds, gain = self.scored[name], difference(self.scored[name], self.scored[first])
                values, about = [seed.marks.accuracy for seed in seeds], seeds[0].scores
                row = {"model": name, "data": setting(about, len(seeds[0].marks.credits)), "graphs": about["graphs"]}
                row |= {"seeds": len(seeds), "accuracy": np.mean(values)}
                row |= {"margin": margin(mean_credits(seeds), seeds[0].marks.images)}
                row |= {"sd": np.std(values, ddof=1) if len(seeds) > 1 else None}
                test = {"against": first, "difference": gain.points, "difference_margin": gain.margin}
                rows.append(row | (test | {"verdict": gain.verdict} if name in others else {}))
        numbers = dict.fromkeys(["accuracy", "margin", "sd", "difference", "difference_margin"], float)
        columns = [*row, *test, "verdict"]
        return pd.DataFrame(rows, columns=columns).astype(numbers).round(2)

    def alike(self) -> list[list[str]]:
        """Sets of models that may be ranked: on the same questions and graphs. One that sees no graph joins each."""
        kind = {name: (seeds[0].marks.exam, seeds[0].scores["graphs"]) for name, seeds in self.scored.items()}
        with_graphs = {exam for exam, graphs in kind.values() if graphs != "none"}
        kinds = [key for key in dict.fromkeys(kind.values()) if key[1] != "none" or key[0] not in with_graphs]
        return [[name for name in kind if kind[name] in (key, (key[0], "none"))] for key in kinds]

    def title(self, names: Sequence[str]) -> str:
        labels = (self.scored[name][0].scores["graphs"] for name in names)
        graphs = next((label for label in labels if label != "none"), "none")
        return f"{self.scored[names[0]][0].setting}; graphs: {graphs}"

    def differences(self) -> Table:
        values = {name: seeds[0].settings for name, seeds in self.models.items() if seeds}
        config_keys = Config().flat().keys() | {key for found in values.values() for key in found if key[:4] == "own."}
        rows = []
        for key in dict.fromkeys(key for found in values.values() for key in found):
            cells = [spelt(found.get(key, "-")) for found in values.values()]
            # That a model has no use for a config key is no difference. That it lacks a parent or a part is one.
            used = [spelt(found[key]) for found in values.values() if key in found]
            if len(set(used if key in config_keys else cells)) > 1:
                rows.append([key, *cells])
        return Table("What differs", ["", *values], rows)

    def accuracies(self) -> list[Table]:
        tables, sets = [], self.alike()
        for first, *others in sets:
            scored = {name: self.scored[name] for name in (first, *others)}
            rows = [
                [name, accuracy(seeds), spread(seeds), str(difference(seeds, scored[first])) if name in others else ""]
                for name, seeds in scored.items()
            ]
            title = f"Accuracy on {self.title([first, *others])}"
            notes = ["An accuracy's ± is over images. A difference's is paired, and also holds the spread over seeds."]
            if len(sets) > 1:
                notes.append("Other tables have other questions or graphs, and cannot be ranked with this one.")
            tables.append(Table(title, ["", "accuracy", "seeds", f"against {first}"], rows, notes))
            if seen := max(seeds[0].scores.get("seen_by_backbone", 0) for seeds in scored.values()):
                notes.append(f"A pretrained backbone may have trained on the photos of {seen:,} questions.")
            tables += filter(None, [self.by_stream([first, *others]), self.by_type([first, *others])])
        return tables

    def by_stream(self, names: Sequence[str]) -> Table | None:
        rows = []
        for name in names:
            seeds = self.scored[name]
            for stream in seeds[0].marks.streams:
                alone = [Scored(x.scores, replace(x.marks, credits=x.marks.streams[stream])) for x in seeds]
                rows.append([f"{name}: {stream}", accuracy(alone), str(difference(seeds, alone))])
        return Table("Each stream alone", ["", "accuracy", "fused, against it"], rows) if rows else None

    def by_type(self, names: Sequence[str]) -> Table | None:
        first, rows = self.scored[names[0]][0].scores, []
        for table in filter(first.get, TYPES):
            for key, count in first["counts"][table].items():
                means = (np.mean([seed.scores[table][key] for seed in self.scored[name]]) for name in names)
                rows.append(
                    [
                        f"{table.removeprefix('by_').replace('_', ' ')}: {key}",
                        f"{count:,}",
                        *(f"{x:.1f}" for x in means),
                    ]
                )
        return Table("By question type", ["", "questions", *names], rows) if rows else None

    def tables(self) -> list[Table]:
        several = sum(map(bool, self.models.values())) > 1
        return [self.differences(), *self.accuracies()] if several else self.accuracies()

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))
