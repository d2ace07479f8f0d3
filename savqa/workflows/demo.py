"""The notebooks that tell the papers, on toy scenes."""

import logging
from pathlib import Path

from savqa.data.store import Store
from savqa.exceptions import check_count
from savqa.files import PathLike, build_once, exclusive
from savqa.hardware import choose_device, processors
from savqa.reproduction import toy
from savqa.reproduction.experiments import BLIND, EXPERIMENTS, FEWER, NO_MASKS, PLAIN, RECIPE_STEPS, families
from savqa.reproduction.notebooks import check_folder, narrate, notebooks
from savqa.reproduction.study import Study
from savqa.workflows.prepare import prepare
from savqa.workflows.reproduce import train_jobs

log = logging.getLogger(__name__)
STORY = "0[0-8]-*"  # The later notebooks train dozens of models; `reproduce` executes those too.
# What those notebooks train, the longest first
MODELS = [PLAIN, NO_MASKS, EXPERIMENTS["selfgraph-selfsim"], BLIND, *RECIPE_STEPS, *FEWER]


def demo(
    out: PathLike = "savqa-demo",
    *,
    store: PathLike | None = None,
    preset: str | None = None,
    workers: int | None = None,
    device: str = "auto",
) -> Path:
    """Runs the notebooks on `store`, or on scenes that it draws, and returns the report. Finished work is reused."""
    out, preset = Path(out).resolve(), preset or ("paper-quick" if store else "demo")
    families(preset)
    workers = min(2, processors(choose_device(device))) if workers is None else workers
    check_count("workers", workers)
    own = Store(store) if store else None
    check_folder(out, own)
    with exclusive(out, "writing a report into"):
        study = Study(own or toy_store(out), out, preset, device)
        # Side by side beforehand, since one notebook at a time would leave cores idle and start Ray thrice.
        log.info("Training the notebooks' models, %d at a time. The first take the longest.", workers)
        train_jobs(study, study.jobs(MODELS), workers)
        return narrate(notebooks(STORY), study.store, out, preset, workers, device)


def toy_store(out: Path) -> Store:
    toy.check_folder(out)
    if (out / toy.STORE).exists():
        return Store(out / toy.STORE)
    log.info("Drawing toy scenes in %s", out)
    return prepare("gqa", build_once(out / toy.SCENES, toy.write_dataset), out / toy.STORE)
