"""A page of a run's mistakes."""

from pathlib import Path

from savqa.data.store import Store
from savqa.files import PathLike
from savqa.models.parts import UserParts
from savqa.reports.evaluation import Answerer
from savqa.reports.mistakes import page
from savqa.reports.outputs import check_output, check_suffix, output
from savqa.training.run import Run
from savqa.workflows.predict import open_store


def errors(
    run: Run | PathLike,
    store: Store | PathLike,
    out: PathLike,
    *,
    split: str | None = None,
    graphs: str | None = None,
    device: str = "auto",
    parts: UserParts = None,
) -> Path:
    """Writes one HTML file with each scored question of a split, its image, its truth and the run's answer."""
    check_suffix(out, (".html", ".htm"))
    check_output(out, "errors")
    text = page(Answerer(Run.completed(run), open_store(store), split, graphs, device, parts))
    with output(out, "errors") as partial:
        partial.write_text(text, encoding="utf-8")
    return Path(out)
