"""Bar charts of scores and counts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from savqa.data.store import Split
from savqa.reports.comparison import setting
from savqa.reports.style import PALETTE, panels, styled


@styled
def accuracy_by_type(scores: Mapping[str, Any]) -> Figure:
    """By structural or answer type, or by length where the questions carry no types."""
    table = next((name for name in ("by_structural", "by_answer_type", "by_words") if scores.get(name)), "")
    if not table:
        return against_baselines({"this run": scores})
    figure, [ax] = panels(1, 1, 8, 1.2 + 0.3 * len(scores[table]))
    unit = " words" if table == "by_words" else ""
    counts = scores["counts"][table]
    _bars(ax, {f"{key}{unit} (n = {counts[key]:,})": value for key, value in scores[table].items()}, "%.1f")
    title = f"{setting(scores, scores['questions'])}; graphs: {scores['graphs']}"
    ax.set(xlim=(0, 108), xlabel="accuracy (%)", title=title)
    return figure


@styled
def against_baselines(runs: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Runs' scores on one split, with their margins, beside the most frequent answer."""
    first = next(iter(runs.values()))
    values = {"most frequent answer": first["most_frequent_answer"]} | {name: s["accuracy"] for name, s in runs.items()}
    figure, [ax] = panels(1, 1, 8, 1.2 + 0.45 * len(values))
    _bars(ax, values, "%.1f", xerr=[0] + [scores["margin"] or 0 for scores in runs.values()])
    ax.set(xlim=(0, 108), xlabel="accuracy (%), with 95% margins", title=setting(first, first["questions"]))
    return figure


@styled
def split_summary(split: Split, top: int = 12, data: str = "") -> Figure:
    """The commonest answers, object names and predicates of a split."""
    scenes = list(split.graphs.values())
    counts = {
        "Answers": Counter(split.answers.values.tolist()),
        "Objects": Counter(name for scene in scenes for name in scene.names[:, 0].tolist()),
        "Relations": Counter(predicate for scene in scenes for predicate in scene.edges[:, 1].tolist()),
    }
    figure, axes = panels(1, 3, 10, 3.8)
    figure.suptitle(f"{data}, {split.name}" if data else split.name, fontsize=11)
    for ax, (title, count) in zip(axes, counts.items(), strict=True):
        _bars(ax, {split.words[word]: n for word, n in count.most_common(top)}, "%d")
        ax.set(title=title, xticks=[])
        ax.margins(x=0.3)
        ax.spines.bottom.set_visible(False)
    return figure


def _bars(ax: Axes, values: Mapping[str, float], fmt: str, **options: Any) -> None:
    bars = ax.barh(list(values), list(values.values()), color=PALETTE[0], **options)
    ax.bar_label(bars, fmt=fmt, padding=3, fontsize=9)
    ax.invert_yaxis()
