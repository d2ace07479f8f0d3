"""Runs side by side."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from savqa.config import Config
from savqa.data.checks import counting_repairs
from savqa.data.datasets.questions import by_question
from savqa.data.store import Store
from savqa.exceptions import InputError
from savqa.files import PathLike
from savqa.metrics import Marks
from savqa.models.parts import UserParts
from savqa.questions.exam import open_split
from savqa.reports import curves
from savqa.reports.comparison import Comparison, Scored
from savqa.reports.evaluation import Answerer, default_split, scorer
from savqa.reports.outputs import check_output, check_suffix, output
from savqa.reports.style import check_figure, save_figure
from savqa.training import mirror
from savqa.training.run import Run
from savqa.workflows.predict import open_store


def compare(
    runs: Iterable[Run | PathLike] | Run | PathLike,
    out: PathLike | None = None,
    *,
    figure: PathLike | None = None,
    store: Store | PathLike | None = None,
    split: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> Comparison:
    """Print it, or take its `frame`. Each model is tested against the first that has the same questions and graphs.

    With `store`, all are scored on one of its splits, and may include other systems' files of predictions.
    """
    if figure is not None:
        check_figure(figure, "compare")
    if out is not None:
        check_suffix(out, (".csv", ".md", ".tex"))
        check_output(out, "compare")
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else runs
    entries = [*map(_entry, given)]
    if not entries:
        raise InputError("There are no runs to compare.")
    if store is None and (split or any(isinstance(entry, Path) for entry in entries)):
        raise InputError("A file of predictions, or a split, takes the true answers. Give --store the store of those.")
    if store is None:
        comparison = Comparison(entries)
    else:
        comparison = Comparison(entries, _scored(entries, open_store(store), split, device, parts))
    if figure is not None:
        save_figure(curves.side_by_side(comparison), figure, "compare")
    if out is not None:
        with output(out, "compare") as partial:
            if (suffix := Path(out).suffix.lower()) == ".csv":
                from savqa.data.datasets.sheets import write_sheet  # pandas takes a while to import

                write_sheet(comparison.frame, partial, suffix)
            else:
                tables = [x.markdown() if suffix == ".md" else x.latex() for x in comparison.accuracies()]
                partial.write_text("\n\n".join(tables) + "\n", encoding="utf-8")
    return comparison


def _entry(given: Run | PathLike) -> Run | Path:
    if isinstance(given, Run) or Path(given).is_dir() or str(given).startswith("builtin:"):
        return Run.completed(given)
    if not Path(given).is_file():
        raise InputError(f"There is no run or file {given}.")
    return Path(given)


def _scored(
    entries: Sequence[Run | Path], store: Store, name: str | None, device: str, parts: UserParts
) -> list[Scored]:
    """A run that has been scored on these very questions is not asked again."""
    config = next((entry.config for entry in entries if isinstance(entry, Run)), None)
    split = open_split(store, name or default_split(store, config or dataclasses.replace(Config(), reads=())))
    questions = [split.question(row) for row in range(len(split))]
    exam, found = Marks.of(questions, dict.fromkeys(split.table.keys, "")).exam, []
    for entry in entries:
        if isinstance(entry, Path):
            with counting_repairs():
                answers = by_question(entry, "prediction", store.dataset.read_predictions(entry), questions)
            about = {"data": store.manifest["name"], "made_up": store.manifest["made_up"], "split": split.name}
            scores = about | {"graphs": "none"} | scorer(store, split).scores(questions, answers)
            found.append(Scored(scores, Marks.of(questions, answers)))
        elif entry.marks and entry.marks.exam == exam:
            found.append(Scored.of(entry))
        else:
            answerer = Answerer(
                entry, store, split.name, device=device, parts=parts if entry.manifest["parts"] else None
            )
            found.append(Scored(answerer.scores(), answerer.marks()))
    return found


def find_runs(folder: PathLike, where: str = "") -> list[Run]:
    """The finished runs that an MLflow filter finds, oldest first. `folder` holds the runs and their database."""
    paths = mirror.find(Path(folder).resolve(), where)
    return [run for run in (Run(path) for path in paths if (path / "run.json").exists()) if run.finished]
