"""A run's mistakes as one page that needs no other file."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure
from PIL import Image

from savqa.data import english
from savqa.data.examples import Example
from savqa.data.photos import open_photo
from savqa.data.scene import SIDES, SceneGraph
from savqa.progress import progress
from savqa.questions.queries import ANSWERS
from savqa.questions.taxonomy import HYPERNYMS, KINDS
from savqa.questions.wording.grammar import fixed_words
from savqa.reports.evaluation import Answerer
from savqa.reports.rows import rows
from savqa.reports.scores import headline
from savqa.reports.style import panels, styled
from savqa.scene_graphs.summary import summary

CONFUSIONS, BINS = 12, 10
PIXELS = 150_000_000  # of all its photos together
SIDE = (96, 420)  # the least and the most of a photo's longer side
MOST_SHOWN = 30  # edges of a graph


def page(answerer: Answerer) -> str:
    scores, frame = answerer.scores(), rows(answerer)
    frame = frame[frame.credit.notna()]
    wrong, graphs = frame[frame.credit < 1], answerer.examples.graphs
    names = _names(graphs)
    listed = [
        row | _in_graph(answerer.example(n), row["truth"], names) if row["image"] in graphs else row
        for n, row in frame.to_dict("index").items()
    ]
    images = list(dict.fromkeys(frame.image))
    side = int(np.clip((PIXELS / len(images)) ** 0.5, *SIDE))
    pictures = {
        image: {"photo": _thumbnail(answerer.store.photo(image), side)}
        | (_outline(graphs[image], answerer.config.generated) if image in graphs else {})
        for image in progress(images, "Images", len(images))
    }
    counted = (
        wrong[wrong.credit == 0].groupby(["truth", "prediction"]).size().sort_values(ascending=False, kind="stable")
    )
    reliability(frame).savefig(plot := io.BytesIO(), format="png")
    template = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True).get_template(
        "errors.html.j2"
    )
    return template.render(
        title=f"Errors of {answerer.run.name}",
        headline=headline(scores),
        plot=_address(plot, "png"),
        calibration=scores["calibration_error"],
        confusions=[(*pair, count) for pair, count in counted.head(CONFUSIONS).items()],
        types=[(name, len(part), 100 * part.credit.mean()) for name, part in frame.groupby("type")],
        data={"rows": listed, "images": [*pictures.items()]},
    )


@styled
def reliability(frame: pd.DataFrame) -> Figure:
    """Accuracy against confidence, in bins of equal count."""
    figure, [ax] = panels(1, 1, 3.8, 3.6)
    order = frame.sort_values("confidence")[["confidence", "credit"]].to_numpy()
    points = [part.mean(0) for part in np.array_split(order, min(len(order), BINS))]
    ax.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="calibrated")
    ax.plot(*np.transpose(points), marker="o", label=f"{len(order) // len(points):,} questions a point", clip_on=False)
    ax.set(xlabel="confidence", ylabel="share that is right", xlim=(0, 1), ylim=(0, 1))
    ax.legend(fontsize=9)
    return figure


def _names(graphs: Mapping[str, SceneGraph]) -> set[str]:
    """The keys of the words that name a thing in some graph. "Animal" and "picture" need no object of that name."""
    labels = {scene.words[n] for scene in graphs.values() for n in scene.names.ravel().tolist()}
    others = [*HYPERNYMS, *KINDS, *KINDS["color"], *fixed_words(), *ANSWERS]
    return {*map(english.key, labels)} - {*map(english.key, others)}


def _in_graph(example: Example, truth: str, names: set[str]) -> dict[str, Any]:
    """Which things of the question its graph has and lacks, and whether it has an answer that could be a label."""
    scene = example.scene
    labels = {
        scene.words[n] for n in [*scene.names.ravel(), *scene.attributes[:, 1], *scene.edges[:, 1], *scene.context]
    }
    shown = {english.key(word) for label in labels for word in english.tokens(label)}
    things = [word for word in dict.fromkeys(example.words) if english.key(word) in names]
    has, lacking = ([word for word in things if (english.key(word) in shown) == x] for x in (True, False))
    return {"has": has, "lacking": lacking, "listed": None if truth in ANSWERS else english.key(truth) in shown}


def _outline(scene: SceneGraph, predicted: bool) -> dict[str, Any]:
    scene = summary(scene) if predicted else scene
    objects = [
        [" ".join([*scene.attributes_of(n)[:3], scene.name(n)]), *(round(x, 2) for x in box)]
        for n, box in enumerate(scene.boxes.tolist())
    ]
    edges = [
        f"{scene.name(a)} {scene.words[p]} {scene.name(b)}" for a, p, b in scene.edges if scene.words[p] not in SIDES
    ]
    return {"objects": objects, "edges": [*dict.fromkeys(edges)][:MOST_SHOWN]}


def _thumbnail(path: Path | None, side: int) -> str | None:
    if not path:
        return None
    photo = open_photo(path, side)
    photo.thumbnail((side, side), Image.Resampling.LANCZOS)
    photo.save(file := io.BytesIO(), "jpeg", quality=70)
    return _address(file, "jpeg")


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
