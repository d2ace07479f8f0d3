"""Both papers' architectures as boxes and arrows, and small matrices with their numbers."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from savqa.reports.style import panels, styled

GIVEN, DERIVED, LEARNED = "#eeeeee", "#dcebf7", "#fbe6c2"
Boxes = Mapping[str, tuple[float, float, str, str]]  # by name: column, row, text and color


@styled
def sa_vqa() -> Figure:
    """Fig. 2."""
    boxes = {
        "photo": (0, 1, "photo", GIVEN),
        "question": (0, 3, "question", GIVEN),
        "regions": (1, 1, "detector:\nregions", DERIVED),
        "visual": (2.2, 0, "visual graph\n4.2", DERIVED),
        "generator": (1, 2, "names, edges;\nSNS, 4.1.1", LEARNED),
        "semantic": (2.2, 2, "semantic graph\n4.1", DERIVED),
        "tree": (2.2, 3, "question graph\n4.3", DERIVED),
        "first": (3.6, 0.6, "visual\nTransformer\n5.2", LEARNED),
        "second": (3.6, 2.4, "semantic\nTransformer\n5.3", LEARNED),
        "heads": (4.7, 1.5, "three heads\n5.4", LEARNED),
        "answer": (5.7, 1.5, "answer", GIVEN),
    }
    paths = [
        "photo regions visual first heads answer",
        "regions generator semantic second heads",
        "question tree first",
        "tree second",
    ]
    return _diagram("SA-VQA, with the paper's sections", boxes, paths)


@styled
def selfgraph() -> Figure:
    """Fig. B.1."""
    boxes = {
        "photo": (0, 0, "photo", GIVEN),
        "generator": (1, 0, "generator g,\nfrozen", DERIVED),
        "graph": (2.1, 0, "scene graph", DERIVED),
        "question": (0, 3, "question", GIVEN),
        "encoder": (1, 3, "question\nencoder", LEARNED),
        "decoder": (2.1, 1.6, "decoder: five\ninstructions", LEARNED),
        "gat": (3.3, 0.8, "graph encoder:\nfive GAT layers", LEARNED),
        "pooling": (4.5, 0.8, "gated\npooling", LEARNED),
        "classifier": (4.5, 3, "classifier", LEARNED),
        "answer": (5.7, 3, "answer", GIVEN),
    }
    paths = [
        "photo generator graph gat pooling classifier answer",
        "question encoder decoder gat",
        "encoder pooling",
        "encoder classifier",
    ]
    return _diagram("SelfGraphVQA's baseline", boxes, paths)


def _diagram(title: str, boxes: Boxes, paths: Sequence[str]) -> Figure:
    figure, [ax] = panels(1, 1, 10, 3.8)
    ax.set(title=f"{title}. Orange parts are trained.", xlim=(-0.4, 6.1), ylim=(3.5, -0.5))
    ax.axis("off")
    patches = {}
    for name, (x, y, text, color) in boxes.items():
        style = {"boxstyle": "round,pad=0.45", "facecolor": color, "edgecolor": "0.5"}
        patches[name] = ax.text(x, y, text, ha="center", va="center", bbox=style).get_bbox_patch()
    for path in map(str.split, paths):
        for a, b in pairwise(path):
            arrow = {"arrowstyle": "-|>", "color": "0.3", "patchA": patches[a], "patchB": patches[b]}
            ax.annotate("", boxes[b][:2], boxes[a][:2], arrowprops=arrow)
    return figure


@styled
def matrices(named: Mapping[str, Any], rows: Sequence[str], columns: Sequence[str]) -> Figure:
    """Matrices of one shape side by side, with values from 0 to 1."""
    width, height = 1.2 + 0.46 * len(columns) * len(named), 1.2 + 0.42 * len(rows)
    figure, axes = panels(1, len(named), width, height, sharey=True, gridspec_kw={"wspace": 0.12})
    for ax, (title, matrix) in zip(axes, named.items(), strict=True):
        values = np.asarray(matrix, float)
        ax.imshow(values, cmap="Blues", vmin=0, vmax=1.8, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            ax.text(column, row, f"{round(value, 2):g}", ha="center", va="center", fontsize=9)
        ax.set_xticks(range(len(columns)), columns, rotation=30, ha="right", rotation_mode="anchor")
        ax.set(title=title, yticks=range(len(rows)), yticklabels=rows)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    return figure
