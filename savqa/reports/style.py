"""One look for every figure."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.reports.outputs import check_output, output

# seaborn's "colorblind"
PALETTE = ["#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc", "#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"]
STYLE: dict[Any, Any] = {
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "text.color", "xtick.color", "ytick.color"], ".15"),
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.family": "DejaVu Sans",
    "legend.frameon": False,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "text.parse_math": False,  # a $ in a question stays a $
}


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(STYLE):
            figure = draw(*args, **kwargs)
            figure.draw_without_rendering()  # Tick labels are made at the first draw, in the style then in force.
        return figure

    return wrapper


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure that pyplot does not know of, so that no window opens and nothing piles up, and its axes, flat."""
    figure = Figure((width, height), dpi=100, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def check_figure(name: PathLike, command: str) -> Path:
    """Call it before the work, so that a refusal comes at once."""
    if Path(name).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{name} has no known ending for a figure. Use .png, .svg or .pdf.")
    return check_output(name, command)


def save_figure(figure: Figure, name: PathLike, command: str) -> None:
    path = check_figure(name, command)
    with output(path, command) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower())
