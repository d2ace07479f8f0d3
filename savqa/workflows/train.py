"""A store to a run."""

import dataclasses
import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from savqa.config import Config
from savqa.data.store import Store
from savqa.errors import InputError, check_count
from savqa.files import PathLike, exclusive, write_json
from savqa.hardware import choose_device
from savqa.models.parts import Parts, UserParts
from savqa.presets import load_config
from savqa.reports import bars, curves, scores
from savqa.training.assembly import assemble, plan
from savqa.training.loop import Fit
from savqa.training.mirror import mirror
from savqa.training.monitor import fit_here
from savqa.training.provenance import provenance
from savqa.training.run import Run
from savqa.training.settling import settle
from savqa.workflows.predict import Answerer, open_finished, open_store

log = logging.getLogger(__name__)


def train(
    store: Store | PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    config: Config | PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    graphs: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    init: Run | PathLike | None = None,
    generator: Run | PathLike | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str = "auto",
    track: bool = True,
    parts: UserParts = None,
) -> Run:
    """Trains a model and every stage it needs into the folder `out`, or resumes the training there, and scores it.

    The preset is `default`, or `finetune` with `init`.
    `config`, a JSON file, changes the preset, and `set` changes single keys after that; a `Config` replaces the preset.
    `init` is a finished run whose weights the model starts from, and `generator` one whose generator and SNS
    label this store.
    """
    store, out, own = open_store(store), Path(out).resolve(), Parts.of(parts)
    config = configure(preset or ("finetune" if init else "default"), config, set, graphs, epochs, seed)
    donor = open_finished(generator) if generator else None
    config = settle(config, store, donor)
    own.check_used(config.model)
    parent = open_finished(init) if init else None
    if parent:
        parent.check_inheritable(store, config, own)
    with ExitStack() as stack:
        stack.enter_context(exclusive(out, "training"))
        run = Run(out) if (out / "run.json").exists() else None
        if run:
            run.check_resumable(store, config, own, parent, donor)
        if run and run.finished and run.config == config:
            log.info("%s has finished already.", out)
            stack.enter_context(mirror(run, track))
            return run
        answers, images = plan(store, config, parent, donor)
        fit = stack.enter_context(fitter(workers, device, address))
        driver = "auto" if address and device == "cuda" else device  # A login node may have no GPU.
        run = run or Run.create(out, store, config, own, parent, donor, answers, images)
        run.begin(config, provenance(choose_device(driver), config.precision, workers))
        stack.enter_context(mirror(run, track))
        task = assemble(run, store, own, choose_device(driver), fit, parent, donor)
        log.info(
            "Training on %s questions; %s more choose the checkpoint.",
            f"{len(task.training):,}",
            f"{len(task.held_out):,}",
        )
        fit(task, out)
        _finish(run, store, driver, parts)
    return run


def configure(
    preset: str,
    config: Config | PathLike | None,
    changes: Mapping[str, Any] | None,
    graphs: str | None,
    epochs: int | None,
    seed: int | None,
) -> Config:
    """What the options that `train` and `tune` share add up to."""
    options = {"graphs": graphs, "train.epochs": epochs, "seed": seed}
    config = config if isinstance(config, Config) else load_config(preset, config)
    return config.set(changes or {}).set({key: value for key, value in options.items() if value is not None})


def fitter(workers: int, device: str, address: str | None = None) -> AbstractContextManager[Fit]:
    """The loop where it is to run. One worker needs no Ray."""
    check_count("workers", workers)
    if workers == 1 and not address:
        return nullcontext(fit_here(choose_device(device)))
    from ray_jobs.train import fit_on_ray

    return fit_on_ray(workers, device, address)


def _finish(run: Run, store: Store, device: str, parts: UserParts) -> None:
    (run.path / "figures").mkdir(exist_ok=True)
    curves.training_curves(run.curves()).savefig(run.path / "figures" / "curves.png")
    try:
        answerer = Answerer(run, store, device=device, parts=parts)
        result = answerer.scores()
    except InputError as error:
        log.warning("The run is not scored. %s", error)
    else:
        write_json(run.path / "marks.json", dataclasses.asdict(answerer.marks()))
        write_json(run.path / "scores.json", result, indent=1)
        bars.accuracy_by_type(result).savefig(run.path / "figures" / "accuracy.png")
        log.info("%s", scores.headline(result))
    run.update(finished=True)
