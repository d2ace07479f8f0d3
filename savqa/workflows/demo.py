"""The notebooks that tell the papers, on made-up scenes."""

import logging
from pathlib import Path

from savqa.data.store import Store
from savqa.files import PathLike, build_once, exclusive
from savqa.hardware import choose_device, processors
from savqa.presets import RECIPE, load_config
from savqa.reproduction import toy
from savqa.reproduction.experiments import families
from savqa.reproduction.notebooks import check_folder, narrate, notebooks
from savqa.training.run import Run
from savqa.workflows.prepare import prepare
from savqa.workflows.train import train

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
    families(preset)
    workers = min(2, processors(choose_device(device))) if workers is None else workers
    own = Store(store) if store else None
    check_folder(out, own)
    with exclusive(out, "writing a report into"):
        return narrate(notebooks(STORY), own or made_up_store(out), out, preset, workers, device)


def made_up_store(out: Path) -> Store:
    toy.check_folder(out)
    if (out / toy.STORE).exists():
        return Store(out / toy.STORE)
    log.info("Drawing made-up scenes in %s", out)
    return prepare("gqa", _made_up_scenes(out), out / toy.STORE)


def _made_up_scenes(out: PathLike) -> Path:
    toy.check_folder(Path(out))
    return build_once(Path(out) / toy.SCENES, toy.write_dataset)


def made_up_photo(out: PathLike) -> Path:
    return _made_up_scenes(out) / "images" / "val0.jpg"


def toy_run(out: PathLike, device: str) -> Run:
    """A run that takes photos, trained on a few of the made-up ones."""
    scenes, store = _made_up_scenes(out), Path(out) / toy.DETECTED_STORE
    if not store.exists():
        prepare("gqa", scenes, store, splits=["train"], max_images=60, detector="owlvit", device=device)
    config = load_config("demo").set(
        RECIPE | {"train": {"epochs": 6, "batch": 16}, "made_up.per_epoch": 300, "generator.train.epochs": 20}
    )
    return train(store, Path(out) / "runs" / "toy-on-photos", config=config, device=device)
