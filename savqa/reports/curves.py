"""Figures of trainings: by epoch, by the amount of data, and trial by trial."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, zip_longest
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from savqa.reports.comparison import Comparison, difference, full_margin, mean_credits
from savqa.reports.style import PALETTE, panels, styled
from savqa.training.run import Run
from savqa.training.search import Search
from savqa.training.space import RUNGS


@styled
def training_curves(rows: Sequence[Mapping[str, float]], data: str = "") -> Figure:
    """Each loss term and each held-out score of any training, by epoch."""
    titles = {"loss/": "Training loss", "held_out/": "Held-out images (%)"}
    if "spread/nodes" in rows[-1]:
        titles["spread/"] = "Spread (0 is a collapse)"
    figure, axes = panels(1, len(titles), 4 + 3 * len(titles), 3.6)
    figure.suptitle(data, fontsize=11)
    for ax, (prefix, title) in zip(axes, titles.items(), strict=True):
        for name in dict.fromkeys(key for row in rows for key in row if key.startswith(prefix)):
            if name != "held_out/examples":
                points = [(row["epoch"], row[name]) for row in rows if name in row]
                label = name.removeprefix(prefix).replace("_", " ").replace("accuracy/", "head: ")
                ax.plot(*zip(*points, strict=True), label=label, marker="." if len(points) < 30 else "")
        ax.set(title=title, xlabel="epoch", ylim=(0, 1) if prefix == "spread/" else None)
        if ax.lines:
            ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def learning_curves(models: Mapping[str, Sequence[Run]], data: str = "") -> Figure:
    """Each model's runs by their number of training questions, and the last of them by seconds of training."""
    figure, (by_questions, by_seconds) = panels(1, 2, 10, 3.8, sharey=True)
    figure.suptitle(data, fontsize=11)
    for name, runs in models.items():
        scored = [(run.manifest["questions"], s["accuracy"], s["margin"] or 0) for run in runs if (s := run.scores)]
        by_questions.errorbar(*zip(*scored or [(math.nan,) * 3], strict=True), marker="o", capsize=3, label=name)
        by_seconds.plot(*_held_out(runs[-1], "seconds"), marker=".", label=name)
    by_questions.set(title="Scored split, with 95% margins", xlabel="training questions, apart from made-up ones")
    by_questions.set(ylabel="accuracy (%)", xlim=(0, None), ylim=(0, 102))
    by_seconds.set(title="Held-out training images", xlabel="seconds of training")
    by_seconds.legend(fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def few_shot(lines: Mapping[str, Mapping[int, Mapping[str, Any]]], setting: str) -> Figure:
    """SelfGraphVQA's Fig. F.1: each model's scores by the percentage of the labels that it had."""
    figure, [ax] = panels(1, 1, 8, 3.8)
    for n, (label, points) in enumerate(lines.items()):
        shift = n - 1.5  # so that the lines' margins do not cover one another
        values = [(percent + shift, s["accuracy"], s["margin"] or 0) for percent, s in points.items()]
        ax.errorbar(*zip(*values, strict=True), marker="o", capsize=3, label=label)
    ax.set(title=f"{setting}; seed 0", xlabel="labelled training images (%)", ylabel="accuracy (%), with 95% margins")
    ax.set_xticks(sorted({percent for points in lines.values() for percent in points}))
    ax.legend(fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def side_by_side(comparison: Comparison) -> Figure:
    """A row for each set of models that may be ranked: every seed's held-out curve, and its score.

    A model's bar is the margin of its test against the first. Where it crosses the first's line, they are within noise.
    """
    sets = comparison.alike()
    heights = [max(3, 1 + 0.35 * len(names)) for names in sets]
    figure, axes = panels(len(sets), 2, 11, sum(heights), height_ratios=heights)
    for names, by_epoch, final in zip(sets, axes[::2], axes[1::2], strict=True):
        first = comparison.scored[names[0]]
        for n, (name, color) in enumerate(zip(names, cycle(PALETTE))):
            for run in comparison.models[name]:
                by_epoch.plot(*_held_out(run, "epoch"), color=color, marker=".")
            values = [seed.marks.accuracy for seed in comparison.scored[name]]
            final.plot(values, [n] * len(values), "o", color=color, markersize=4)
            if n == 0 and len(names) > 1:
                final.axvline(fmean(values), color=color, linestyle="--", linewidth=1)
            else:
                half = (
                    difference(comparison.scored[name], first).margin if n else full_margin(mean_credits(first), first)
                )
                final.errorbar(fmean(values), n, xerr=half, color=color, marker="|", markersize=14, capsize=3)
        by_epoch.set(title="Held-out training images", xlabel="epoch", ylabel="accuracy (%)")
        final.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        bars = "A bar that crosses the line is within noise." if len(names) > 1 else "The bar is around their mean."
        final.set_xlabel(f"accuracy (%); 95% bars over images and seeds\n{bars}")
        final.set_title(comparison.title(names).replace("; ", "\n"))
    return figure


def _held_out(run: Run, clock: str) -> tuple[list[float], list[float]]:
    rows = [row for row in run.curves() if "held_out/accuracy" in row]
    return [row[clock] for row in rows], [row["held_out/accuracy"] for row in rows]


@styled
def trials(search: Search) -> Figure:
    """Each trial's score rung by rung, and its last score against each searched key."""
    keys, scored = search.manifest["space"], [trial for trial in search.trials if trial.scores]
    rows = math.ceil((1 + len(keys)) / 3)
    figure, (by_rung, *axes) = panels(rows, 3, 11, 3 * rows, sharey=True)
    colors = {"finished": PALETTE[0], "stopped early": PALETTE[7]}
    for trial in scored:
        color = PALETTE[1] if trial == search.winner else colors.get(trial.outcome, PALETTE[3])
        by_rung.plot(RUNGS[: len(trial.scores)], trial.scores, color=color, marker="o")
        for ax, key in zip(axes, keys, strict=False):
            place = keys[key].index(trial.values[key]) if isinstance(keys[key], list) else trial.values[key]
            ax.plot(place, trial.scores[-1], "o", color=color)
    by_rung.set(xticks=RUNGS, xlabel="epochs trained (%)", ylabel="held-out accuracy (%)")
    for ax, key in zip_longest(axes, keys):
        ax.set(xlabel=key, visible=bool(key))
        if isinstance(keys.get(key), list):
            ax.set(xticks=range(len(keys[key])), xticklabels=keys[key], xlim=(-0.5, len(keys[key]) - 0.5))
        elif key and keys[key]["log"]:
            ax.set_xscale("log")
            ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter="")
    figure.suptitle("Orange: the best. Blue: finished. Grey: stopped early.", fontsize=10)
    return figure
