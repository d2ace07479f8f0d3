"""What MLflow is told of a run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from savqa.files import read_json
from savqa.training import tracking
from savqa.training.run import Run

STAGES = ("generator", "sns")


def mirror(run: Run, on: bool = True) -> tracking.Mirror:
    params, manifest = run.config.flat(), run.manifest
    # MLflow's parameters cannot change, and a resumed run's epochs can.
    tags = {"train.epochs": params.pop("train.epochs"), **manifest["provenance"][-1]}
    tags |= {"attempts": len(manifest["provenance"]), "model": run.model}
    params |= {f"store.{key}": value for key, value in manifest["store"].items()}
    params |= {
        f"{kind}.{key}": value for kind in ("init", "generator") for key, value in (manifest[kind] or {}).items()
    }
    params |= {f"parts.{name}": f"{part['name']} {part['source']}" for name, part in manifest["parts"].items()}
    return tracking.Mirror(run.path, manifest["id"], params, tags, lambda: measurements(run), on=on)


def measurements(run: Run) -> Iterator[tuple[str, float, int]]:
    """Every number so far, as name, value and step."""
    yield from curve_points(rows := run.curves())
    if scores := run.scores:
        # MLflow lines runs up by a metric's name, so the name says what the score was measured on.
        exam, step = (
            f"{scores['data']}/{scores['split']}/{re.sub('[,% ]+', '-', scores['graphs'])}",
            int(rows[-1]["step"]),
        )
        yield f"accuracy/{exam}", scores["accuracy"], step
        left_out = ("accuracy", "counts", "by_words", "by_question_type")
        yield from _numbers(f"scores/{exam}", {k: v for k, v in scores.items() if k not in left_out}, step)
    for stage in STAGES:
        if rows := run.curves(stage):
            yield from curve_points(rows, f"stages/{stage}/")
            kept = read_json(run.path / stage / "scores.json")
            yield from _numbers(f"stages/{stage}/kept", kept, int(rows[-1]["step"]))


def curve_points(rows: Iterable[Mapping[str, float]], prefix: str = "") -> Iterator[tuple[str, float, int]]:
    """Also the best held-out accuracy so far, which is that of the weights that are kept."""
    best = 0.0
    for row in rows:
        step = int(row["step"])
        if "held_out/accuracy" in row:  # first, as MLflow's compare view opens on a run's first metric
            yield f"{prefix}accuracy/held_out", (best := max(best, row["held_out/accuracy"])), step
        yield from ((prefix + name, value, step) for name, value in row.items() if name != "step")


def _numbers(prefix: str, tree: dict[str, Any], step: int) -> Iterator[tuple[str, float, int]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _numbers(f"{prefix}/{name}", value, step)
        elif type(value) in (int, float):
            yield f"{prefix}/{name}", value, step
