"""SelfGraphVQA's Fig. F.2."""

from textwrap import fill, shorten

import numpy as np
from matplotlib.figure import Figure

from savqa.data.scene import suppress
from savqa.results.pictures import draw_photo, draw_scene
from savqa.results.style import PALETTE, styled
from savqa.training.attending import Steps


@styled
def steps(found: Steps, most: int = 6, top: int = 4) -> Figure:
    """The photo, the graph of the objects that the answer leans on, and what each instruction attended to most."""
    figure, scene = Figure((12, 7.6), dpi=100, layout="constrained"), found.scene
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[6, 5])[:, 0]
    (photo, graph), columns = above.subplots(1, 2), below.subplots(2, len(found.nodes), squeeze=False).T
    names = [f"{n} {scene.name(n)}" for n in range(len(scene.boxes))]
    order = suppress(scene.boxes, found.gates, most, 0.6)
    draw_photo(photo, found.photo, scene.boxes[order], [names[n] for n in order])
    asked = fill(shorten(found.question, 160), 60)
    photo.set_title(f"{asked}\npredicted: {found.prediction}; annotated: {found.answer}")
    draw_scene(graph, scene, order, [names[n] for n in order])
    # A pair of nodes is one edge to the GAT, and is named here by its likeliest predicate.
    likeliest = [*{(*scene.edges[n, ::2],): n for n in np.argsort(scene.edge_confidences, kind="stable")}.values()]
    edges = [f"{names[a]} {scene.words[predicate]} {names[b]}" for a, predicate, b in scene.edges[likeliest].tolist()]
    kinds = (found.nodes, found.edges[:, likeliest])
    for step, axes in enumerate(columns):
        axes[0].set_title(f"Instruction {step + 1}")
        for ax, weights, labels, color in zip(axes, kinds, (names, edges), PALETTE, strict=False):
            best = np.argsort(-weights[step], kind="stable")[:top]
            ax.barh(range(len(best)), weights[step, best], color=color, alpha=0.3)
            for row, n in enumerate(best):
                ax.annotate(shorten(labels[n], 42), (0, row), (2, 0), textcoords="offset points", va="center", size=7)
            ax.set(yticks=[], ylim=(top - 0.5, -0.5), xlim=(0, weights.max(initial=0.01)))
            ax.tick_params(labelsize=7)
    columns[0][0].set_ylabel("nodes")
    columns[0][1].set_ylabel("edges")
    return figure
