"""The notebooks that tell the papers, on made-up scenes."""

import logging
from pathlib import Path

from savqa.data.store import Store
from savqa.files import PathLike, exclusive
from savqa.hardware import choose_device, processors
from savqa.presets import sibling
from savqa.reproduction.notebooks import narrate, notebooks
from savqa.workflows.lab import made_up_store

log = logging.getLogger(__name__)
STORY = "0[1-8]-*"  # The later notebooks train dozens of models; `reproduce` executes those too.


def demo(
    out: PathLike = "savqa-demo",
    *,
    store: PathLike | None = None,
    preset: str | None = None,
    workers: int | None = None,
    device: str = "auto",
) -> Path:
    """Runs the notebooks on `store`, or on scenes that it draws, and returns the report. Finished work is reused."""
    out, preset = Path(out).resolve(), preset or ("paper-small" if store else "demo")
    sibling(preset, "savqa")
    workers = min(2, processors(choose_device(device))) if workers is None else workers
    with exclusive(out, "writing a report into"):
        if not store:
            log.info("Drawing made-up scenes in %s", out)
        return narrate(notebooks(STORY), Store(store) if store else made_up_store(out), out, preset, workers, device)
