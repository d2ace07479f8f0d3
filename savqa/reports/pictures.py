"""Figures of examples: photos, graphs, masks, SuperNodes and attention."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from PIL import Image

from savqa.data.examples import Example
from savqa.data.photos import open_photo
from savqa.data.scene import SIDES, SceneGraph, iou, suppress
from savqa.data.store import Store
from savqa.models.explanations import Attention, Steps, mentioned
from savqa.models.sa_vqa.graphs import Masks
from savqa.reports.style import PALETTE, panels, styled

Labelled = tuple[Sequence[str], np.ndarray]  # node labels and their adjacency matrix
Ranking = Sequence[tuple[str, float]]
MOST_BOXES = 8  # drawn on a photo, so that the labels stay legible
MOST_TICKS = 45


@styled
def examples(store: Store, split: str, count: int = 3) -> Figure:
    """Images with their largest annotated objects and one question each."""
    data = store.split(split)
    rows = np.unique(data.image, return_index=True)[1]
    questions = [
        data.question(row)
        for row in sorted(rows, key=lambda row: data.images[data.image[row]] not in data.graphs)[:count]
    ]
    figure, axes = panels(1, len(questions), 10, 3.6)
    for ax, q in zip(axes, questions, strict=True):
        scene = data.graphs.get(q.image) or SceneGraph.annotated([])
        largest = np.argsort(-(scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1))[:MOST_BOXES]
        draw_photo(ax, store.photo(q.image), scene.boxes[largest], [scene.name(n) for n in largest])
        ax.set_title(f"{fill(q.text, 38)}\n{', '.join(answer for answer, _ in q.answers)}", fontsize=9)
    return figure


@styled
def graphs(named: Mapping[str, Labelled]) -> Figure:
    """Fig. 3: each graph above its adjacency matrix. An arrow is a link that goes one way."""
    figure, axes = panels(2, len(named), 5 * len(named) if len(named) < 3 else 13, 9)
    for (title, (labels, adjacency)), top, bottom in zip(named.items(), axes, axes[len(named) :], strict=False):
        links = adjacency & ~np.eye(len(labels), dtype=bool)
        graph = nx.from_numpy_array(links | links.T)
        # Parts that no path joins are placed as if three links did.
        apart = {a: dict.fromkeys(graph, 3) | dict(found) for a, found in nx.shortest_path_length(graph)}
        places = _spaced([*nx.kamada_kawai_layout(graph, apart).values()] if len(labels) > 1 else [(0, 0)])
        box = {"boxstyle": "round,pad=0.2", "facecolor": "#dcebf7", "edgecolor": "none"}
        nodes = [top.text(*places[n], x, ha="center", va="center", size=9, bbox=box) for n, x in enumerate(labels)]
        for a, b in graph.edges:
            ends = {"patchA": nodes[a].get_bbox_patch(), "patchB": nodes[b].get_bbox_patch()}
            shape = "-" if links[a, b] == links[b, a] else "-|>" if links[a, b] else "<|-"
            arrow = {"arrowstyle": shape, "color": "0.75" if shape == "-" else "0.35", **ends}
            top.annotate("", places[b], places[a], arrowprops=arrow)
        top.update_datalim(places)
        top.autoscale_view()
        top.set_title(title)
        top.axis("off")
        _matrix(bottom, adjacency, labels, labels, "Greens", vmax=1.4)
    return figure


def _spaced(points: Any, width: float = 0.65, height: float = 0.17) -> np.ndarray:
    """[node, 2]: the points, moved up until labels of that size no longer cover one another."""
    places = np.array(points, float)
    order = np.argsort(places[:, 1])
    for n, node in enumerate(order):
        below = places[order[:n]]
        beside = below[np.abs(below[:, 0] - places[node, 0]) < width, 1]
        places[node, 1] = max(places[node, 1], beside.max(initial=-np.inf) + height)
    return places


@styled
def masks(stages: Masks, image: Sequence[str], question: Sequence[str]) -> Figure:
    """Fig. 4 (c): G in each stage. A row attends to the columns that are filled in."""
    labels = [*image, *question]
    figure, (*axes, spare) = panels(2, 2, 10, 10)
    spare.axis("off")
    for ax, mask, title in zip(axes, stages, ("1. Question", "2. Cross-modality", "3. All four regions"), strict=True):
        _matrix(ax, np.pad(mask, (len(labels) - len(mask), 0)), labels, labels, "Greens", vmax=1.4)
        ax.axhline(len(image) - 0.5, color="black", linewidth=0.8)
        ax.axvline(len(image) - 0.5, color="black", linewidth=0.8)
        ax.set_title(title)
    return figure


@styled
def supernodes(photo: Path | None, scene: SceneGraph, truths: Mapping[int, str]) -> Figure:
    """The weights of some regions' candidate names. `truths` gives those regions and their annotated names."""
    figure, axes = panels(1, 1 + len(truths), 4 + 2.3 * len(truths), 3, width_ratios=[3] + [1] * len(truths))
    draw_photo(axes[0], photo, scene.boxes[list(truths)], [str(n) for n in truths])
    for ax, color, (n, truth) in zip(axes[1:], PALETTE, truths.items(), strict=False):
        ax.barh([scene.words[name] for name in scene.names[n]], scene.confidences[n], color=color)
        ax.set(title=f"{n}: {truth}", xlim=(0, 1), xlabel="weight")
        ax.invert_yaxis()
    return figure


@styled
def attention(maps: Sequence[tuple[Any, Ranking]], top: int = 3, most: int = 12) -> Figure:
    """Fig. 5: for each question, the boxes that its words attend to most, and the weights of the `most` strongest."""
    figure, axes = panels(len(maps), 2, 10, 3.5 * len(maps))
    for (found, ranking), left, right in zip(maps, axes[::2], axes[1::2], strict=True):
        order = np.argsort(-found.weights.sum(1), kind="stable")[:most]
        labels = [found.labels[n] for n in order]
        draw_photo(left, found.example.photo, found.boxes[order[:top]], labels[:top])
        left.set_title(_caption(found.example, ranking), fontsize=9)
        image = _matrix(right, found.weights[order], labels, found.example.words, "magma", aspect="auto")
        figure.colorbar(image, label=f"attention, {found.stream} stream")
    return figure


@styled
def explanation(
    found: Attention | Steps, ranking: Ranking, streams: Mapping[str, Ranking] | None = None, most: int = 6
) -> Figure:
    """One answer: the objects that it or the question names, those that drew the most attention, and who said what."""
    if isinstance(found, Steps):
        return _steps(found, ranking, most)
    if not len(found.boxes):
        figure, (photo, answers) = panels(1, 2, 11, 4.5)
        order = list[int]()
    else:
        figure, (photo, graph, weights, answers) = panels(2, 2, 11, 8, height_ratios=[3, 2])
        drawn = found.boxes[:, 2] - found.boxes[:, 0] if found.weights is None else found.weights.sum(1)
        answering = [n for n, label in enumerate(found.labels) if label == f"{n} {ranking[0][0]}"]
        order = _shown(found.boxes, found.labels, drawn, [*dict.fromkeys([*found.named, *answering[:1]])], most)
        if len(found.example.scene.boxes):
            draw_scene(graph, found.example.scene, order, [found.labels[n] for n in order])
        graph.axis("off")
        if found.weights is not None:
            rows, words = [found.labels[n] for n in order], found.example.words
            figure.colorbar(_matrix(weights, found.weights[order], rows, words, "magma", aspect="auto"))
            weights.set_title("Attention of each word, last block")
        else:
            weights.axis("off")
    draw_photo(photo, found.example.photo, found.boxes[order], [found.labels[n] for n in order])
    photo.set_title(_caption(found.example, ranking))
    _answers(answers, [ranking[0], *(row for row in ranking[1:10] if row[1] >= 0.005)], streams or {})
    return figure


def _shown(boxes: np.ndarray, labels: Sequence[str], drawn: np.ndarray, named: Sequence[int], most: int) -> list[int]:
    """The named objects, and then others up to `most`, each of a new name. Detectors find one thing several times."""
    shown, names = list(named)[: len(PALETTE)], [label.partition(" ")[2] or label for label in labels]
    for n in suppress(boxes, drawn, len(boxes), 0.6):
        is_new = names[n] not in {names[m] for m in shown} and iou(boxes[[n]], boxes[shown]).max(initial=0) < 0.6
        if is_new and len(shown) < most:
            shown.append(n)
    return shown


def _answers(ax: Axes, ranking: Ranking, streams: Mapping[str, Ranking]) -> None:
    """Each stream's first answer is shown, even if it lost."""
    shares = {"fused": dict(ranking)} | {f"{name} stream": dict(own) for name, own in streams.items()}
    answers, height = [*dict.fromkeys([*dict(ranking), *(own[0][0] for own in streams.values())])], 0.85 / len(shares)
    for n, (name, known) in enumerate(shares.items()):
        places = np.arange(len(answers)) + (n - (len(shares) - 1) / 2) * height
        bars = ax.barh(places, [known.get(answer, 0) for answer in answers], height, label=name)
        ax.bar_label(
            bars, [f"{known[x]:.2f}" if x in known else "" for x in answers], padding=3, fontsize=9 - len(streams)
        )
    ax.set_yticks(range(len(answers)), answers)
    ax.set(title="Answers", xlabel="probability", xlim=(0, 1.1), ylim=(len(answers) - 0.5, -0.5))
    if streams:
        ax.legend(loc="lower right", fontsize=8)


@styled
def scenes(found: Sequence[tuple[Path | None, SceneGraph]]) -> Figure:
    """Each photo with its graph's first objects, beside those as a graph."""
    figure, axes = panels(len(found), 2, 12, 5 * len(found))
    for (path, scene), photo, graph in zip(found, axes[::2], axes[1::2], strict=True):
        shown = list(range(len(scene.boxes)))[:MOST_BOXES]
        labels = [f"{n:02} {scene.words[scene.names[n, scene.confidences[n].argmax()]]}" for n in shown]
        draw_photo(photo, path, scene.boxes[shown], labels)
        draw_scene(graph, scene, shown, labels)
    return figure


@styled
def photos(named: Mapping[str, Image.Image]) -> Figure:
    figure, axes = panels(1, len(named), 10, 0.5 + 7 / len(named))
    for ax, (title, photo) in zip(axes, named.items(), strict=True):
        ax.imshow(photo)
        ax.set_title(title)
        ax.axis("off")
    return figure


def _caption(example: Example, ranking: Ranking) -> str:
    caption = f"{fill(shorten(example.text, 160), 55)}\npredicted: {ranking[0][0]}"
    return f"{caption}; annotated: {', '.join(answer for answer, _ in example.answers)}" if example.answers else caption


def draw_scene(ax: Axes, scene: SceneGraph, objects: list[int], labels: Sequence[str]) -> None:
    """Some objects in a ring, each with its two likeliest attributes, and one edge for each of some pairs."""
    turns = np.linspace(0, 2 * np.pi, len(objects), endpoint=False)
    places, drawn = dict(zip(objects, np.stack([np.sin(turns), np.cos(turns)], 1), strict=True)), set[frozenset[int]]()
    likeliest, patches = scene.attributes[np.argsort(-scene.attribute_confidences, kind="stable")], {}
    for n, label, color in zip(objects, labels, PALETTE, strict=False):
        about = [scene.words[attribute] for owner, attribute in likeliest if owner == n][:2]
        style = {"boxstyle": "round", "facecolor": "white", "edgecolor": color, "linewidth": 2}
        (x, y), text = places[n], f"{label}\n{', '.join(about)}".strip()
        patches[n] = ax.text(x, y, text, ha="center", va="center", fontsize=9, bbox=style).get_bbox_patch()
    sided = [scene.words[predicate] in SIDES for predicate in scene.edges[:, 1]]
    for a, predicate, b in scene.edges[np.argsort(sided - 2 * scene.edge_confidences, kind="stable")].tolist():
        if a != b and {a, b} <= patches.keys() and {a, b} not in drawn and len(drawn) <= len(objects):
            drawn.add(frozenset((a, b)))
            arrow = {"arrowstyle": "-|>", "color": "0.45", "patchA": patches[a], "patchB": patches[b]}
            ax.annotate("", places[b], places[a], arrowprops=arrow | {"mutation_scale": 14})
            box, (x, y) = {"facecolor": "white", "edgecolor": "none", "pad": 1}, 0.58 * places[a] + 0.42 * places[b]
            ax.text(x, y, scene.words[predicate], ha="center", va="center", fontsize=9, bbox=box)
    ax.set(title=f"Scene graph: {len(objects)} of {len(scene.boxes)} objects", xlim=(-1.3, 1.3), ylim=(-1.25, 1.25))
    ax.axis("off")


def draw_photo(ax: Axes, path: Path | None, boxes: np.ndarray, labels: Sequence[str]) -> None:
    """Boxes on their photo, or on a blank where the data came without photos."""
    photo = open_photo(path) if path else Image.new("RGB", (400, 300), "whitesmoke")
    ax.imshow(photo, extent=(0, 1, 1, 0), aspect=photo.height / photo.width)
    taken: list[tuple[float, float, float]] = []
    for (left, top, right, bottom), label, color in zip(boxes, labels, PALETTE, strict=False):
        ax.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=color, linewidth=1.8))
        y, end = max(top, 0.06), left + max(0.22, 0.026 * len(label))
        while any(left < other_end and start < end and abs(y - level) < 0.06 for start, other_end, level in taken):
            y += 0.02
        taken.append((left, end, y))
        box = {"facecolor": color, "edgecolor": "none", "pad": 1}
        ax.text(left, y, label, fontsize=8, color="white", va="bottom", bbox=box, in_layout=False)
    ax.axis("off")


def _matrix(
    ax: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], colors: Any, **options: Any
) -> AxesImage:
    image = ax.imshow(values, cmap=colors, vmin=0, interpolation="nearest", **options)
    for axis, labels, rotation in ((ax.yaxis, rows, 0), (ax.xaxis, columns, 90)):
        if len(labels) <= MOST_TICKS:
            axis.set_ticks(range(len(labels)), labels, rotation=rotation, fontsize=9 if len(labels) < 30 else 7)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return image


def _steps(found: Steps, ranking: Ranking, most: int, top: int = 4) -> Figure:
    """Fig. F.2: the objects that the answer leans on, and what each instruction attended to most."""
    figure, scene = Figure((12, 7.6), dpi=100, layout="constrained"), found.example.scene
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[6, 5])[:, 0]
    (photo, graph), columns = above.subplots(1, 2), below.subplots(2, len(found.nodes), squeeze=False).T
    names = [f"{n} {scene.name(n)}" for n in range(len(scene.boxes))]
    order = _shown(scene.boxes, names, found.gates, list(mentioned(found.example, scene)), most)
    draw_photo(photo, found.example.photo, scene.boxes[order], [names[n] for n in order])
    photo.set_title(_caption(found.example, ranking))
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
