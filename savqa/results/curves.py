"""Figures of numbers: curves and scores."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from savqa.data.store import Split
from savqa.results.style import PALETTE, panels, styled
from savqa.training.run import Run


@styled
def training_curves(rows: Sequence[Mapping[str, float]]) -> Figure:
    """Each loss term and each held-out score of any training, by epoch."""
    figure, axes = panels(1, 2, 10, 3.4)
    for ax, prefix, title in zip(axes, ("loss/", "held_out/"), ("Training loss", "Held-out images (%)"), strict=True):
        for name in dict.fromkeys(key for row in rows for key in row if key.startswith(prefix)):
            if name != "held_out/examples":
                points = [(row["epoch"], row[name]) for row in rows if name in row]
                label = name.removeprefix(prefix).replace("_", " ").replace("accuracy/", "head: ")
                ax.plot(*zip(*points, strict=True), label=label, marker="." if len(points) < 30 else "")
        ax.set(title=title, xlabel="epoch")
        if ax.lines:
            ax.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def accuracy_by_type(scores: Mapping[str, Any]) -> Figure:
    """By structural or answer type, or by length where the questions carry no types."""
    table = next((name for name in ("by_structural", "by_answer_type", "by_words") if scores.get(name)), "")
    if not table:
        return against_baselines({"this run": scores})
    figure, [ax] = panels(1, 1, 8, 1.2 + 0.3 * len(scores[table]))
    unit = " words" * (table == "by_words")
    _bars(
        ax,
        {f"{key}{unit} (n = {scores['counts'][table][key]:,})": value for key, value in scores[table].items()},
        "%.1f",
    )
    ax.set(xlim=(0, 108), xlabel="accuracy (%)", title=f"{scores['split']}, graphs: {scores['graphs']}")
    return figure


@styled
def against_baselines(runs: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Runs' scores on one split, with their margins, beside the most frequent answer."""
    first = next(iter(runs.values()))
    values = {"most frequent answer": first["most_frequent_answer"]} | {name: s["accuracy"] for name, s in runs.items()}
    figure, [ax] = panels(1, 1, 8, 1.2 + 0.45 * len(values))
    _bars(ax, values, "%.1f", xerr=[0] + [scores["margin"] or 0 for scores in runs.values()])
    title = f"{first['data']}{' (made up)' * first['made_up']}, {first['split']}: {first['questions']:,} questions"
    ax.set(xlim=(0, 108), xlabel="accuracy (%), with 95% margins", title=title)
    return figure


@styled
def learning_curves(models: Mapping[str, Sequence[Run]]) -> Figure:
    """Each model's runs by their number of training questions, and the last of them by seconds of training."""
    figure, (by_questions, by_seconds) = panels(1, 2, 10, 3.8, sharey=True)
    for name, runs in models.items():
        scored = [(run.manifest["questions"], s["accuracy"], s["margin"] or 0) for run in runs if (s := run.scores)]
        by_questions.errorbar(*zip(*scored or [(math.nan,) * 3], strict=True), marker="o", capsize=3, label=name)
        rows = [(row["seconds"], row["held_out/accuracy"]) for row in runs[-1].curves() if "held_out/accuracy" in row]
        by_seconds.plot([row[0] for row in rows], [row[1] for row in rows], marker=".", label=name)
    by_questions.set(title="Scored split, with 95% margins", xlabel="real training questions", ylabel="accuracy (%)")
    by_questions.set(xlim=(0, None), ylim=(0, 102))
    by_seconds.set(title="Held-out training images", xlabel="seconds of training")
    by_seconds.legend(fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled
def split_summary(split: Split, top: int = 12) -> Figure:
    """The commonest answers, object names and predicates of a split."""
    scenes = list(split.graphs.values())
    counts = {
        "Answers": Counter(split.answers.values.tolist()),
        "Objects": Counter(name for scene in scenes for name in scene.names[:, 0].tolist()),
        "Relations": Counter(predicate for scene in scenes for predicate in scene.edges[:, 1].tolist()),
    }
    figure, axes = panels(1, 3, 10, 3.6)
    for ax, (title, count) in zip(axes, counts.items(), strict=True):
        _bars(ax, {split.words[word]: n for word, n in count.most_common(top)}, "%d")
        ax.set(title=title, xticks=[])
        ax.margins(x=0.3)
        ax.spines.bottom.set_visible(False)
    return figure


def _bars(ax: Axes, values: Mapping[str, float], fmt: str, **options: Any) -> None:
    ax.bar_label(
        ax.barh(list(values), list(values.values()), color=PALETTE[0], **options), fmt=fmt, padding=3, fontsize=9
    )
    ax.invert_yaxis()
