"""Runs side by side."""

from collections.abc import Iterable
from pathlib import Path

from savqa.errors import InputError
from savqa.files import PathLike
from savqa.reports import curves
from savqa.reports.comparison import Comparison
from savqa.reports.style import check_figure, save_figure
from savqa.training import mirror
from savqa.training.run import Run


def compare(runs: Iterable[Run | PathLike], *, figure: PathLike | None = None) -> Comparison:
    """Print it, or take its tables. Each model is tested against the first that has the same questions and graphs."""
    if figure is not None:
        check_figure(figure, "compare")
    opened = [Run.completed(run) for run in ([runs] if isinstance(runs, Run | str | Path) else runs)]
    if not opened:
        raise InputError("There are no runs to compare.")
    comparison = Comparison(opened)
    if figure is not None:
        save_figure(curves.side_by_side(comparison), figure, "compare")
    return comparison


def find_runs(folder: PathLike, where: str = "") -> list[Run]:
    """The finished runs that an MLflow filter finds, oldest first. `folder` holds the runs and their database."""
    paths = mirror.find(Path(folder).resolve(), where)
    return [run for run in (Run(path) for path in paths if (path / "run.json").exists()) if run.finished]
