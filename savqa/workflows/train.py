"""A store to a run."""

import dataclasses
import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from savqa import tracking
from savqa.config import Config, load_config
from savqa.data.store import Store
from savqa.errors import InputError
from savqa.files import PathLike, write_json
from savqa.hardware import choose_device
from savqa.models.parts import Parts, UserParts
from savqa.results import curves, scores
from savqa.training.answering import Answering
from savqa.training.generating import annotated_images
from savqa.training.inputs import AlignedInputs, answer_list, complete, divide, graphs_used, lacking
from savqa.training.loop import Fit
from savqa.training.making import Mixing, askable_images, mine_categories
from savqa.training.progress import fit_here
from savqa.training.provenance import provenance
from savqa.training.run import Run
from savqa.training.stages import Stages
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
    options = {"graphs": graphs, "train.epochs": epochs, "seed": seed}
    config = (
        config if isinstance(config, Config) else load_config(preset or ("finetune" if init else "default"), config)
    )
    config = config.set(set or {}).set({key: value for key, value in options.items() if value is not None})
    donor = open_finished(generator) if generator else None
    config = settle(config, store, donor)
    own.check_used(config.model)
    parent = open_finished(init) if init else None
    if parent:
        parent.check_inheritable(store, config, own)
    with ExitStack() as stack:
        stack.enter_context(_lock(out))
        run = Run(out) if (out / "run.json").exists() else None
        if run:
            run.check_resumable(store, config, own, parent, donor)
        if run and run.finished and run.config == config:
            log.info("%s has finished already.", out)
            stack.enter_context(_mirror(run) if track else nullcontext())
            return run
        answers, images = _plan(store, config, parent, donor)
        fit = stack.enter_context(fitter(workers, device, address))
        driver = "auto" if address and device == "cuda" else device  # A login node may have no GPU.
        run = run or Run.create(out, store, config, own, parent, donor, answers, images)
        run.begin(config, provenance(choose_device(driver), config.precision, workers))
        stack.enter_context(_mirror(run) if track else nullcontext())
        task = _task(run, store, own, parent, _predicted_graphs(run, store, driver, fit, donor))
        log.info(
            "Training on %s questions; %s more choose the checkpoint.",
            f"{len(task.training):,}",
            f"{len(task.held_out):,}",
        )
        fit(task, out)
        _finish(run, store, driver, parts)
    return run


def settle(config: Config, store: Store, donor: Run | None = None) -> Config:
    """The config with what depends on the store, and on the run that lends its generator, filled in."""
    if config.graphs == "auto":
        config = config.set({"graphs": "predicted" if store.regions or donor else "true"})
    streams = [stream for stream in config.model.streams if stream != "visual" or store.feature_width]
    if not streams or (graphs_used(config) == "predicted" and not store.regions):
        wanted = "Predicted graphs need regions" if streams else "The visual stream needs regions' features"
        raise InputError(f"{wanted}, and {store.path} has none. Prepare it with --features or --detector.")
    if len(streams) < len(config.model.streams):
        log.info("The store has no regions' features, so the %s stream trains alone.", " and the ".join(streams))
    config = config.set({"model.streams": streams})
    if donor:
        return _borrow(config, store, donor)
    if graphs_used(config) != "predicted" or annotated_images(store, config)[0]:
        return config
    if not store.detector_labels["names"]:
        raise InputError(
            f"{store.path} has regions without labels, and too few training scene graphs to learn any from. Give "
            "--generator a run that was trained on such regions, or prepare it with train_sceneGraphs.json."
        )
    log.info("There is nothing to train a generator on, so the regions' own labels make the graphs.")
    return config.set({"model.supernode": "even"}) if config.model.supernode == "sns" else config


def _borrow(config: Config, store: Store, donor: Run) -> Config:
    if graphs_used(config) != "predicted" or graphs_used(donor.config) != "predicted":
        raise InputError(f"--generator takes predicted graphs, both in this training and in {donor.path}.")
    if config.model.supernode == "sns" and not (donor.path / "sns").exists():
        raise InputError(f"{donor.path} has no SNS. Give a run that has, or --set model.supernode=generator.")
    donor.check_compatible(store, regions=True)
    return dataclasses.replace(config, generator=donor.config.generator, sns=donor.config.sns)


def fitter(workers: int, device: str, address: str | None = None) -> AbstractContextManager[Fit]:
    """The loop where it is to run. One worker needs no Ray."""
    if workers < 1:
        raise InputError(f"--workers is {workers}; it takes a whole number of at least 1.")
    if workers == 1 and not address:
        return nullcontext(fit_here(choose_device(device)))
    from ray_jobs.train import fit_on_ray

    return fit_on_ray(workers, device, address)


def _lock(out: Path) -> AbstractContextManager[Any]:
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(out.with_name(f".{out.name}.training")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another command is training {out}. Wait for it, or give another --out.") from None


def _plan(
    store: Store, config: Config, parent: Run | None, donor: Run | None
) -> tuple[list[str], dict[str, list[str]]]:
    """The answer list, and the images that the run's stages will train on and hold out."""
    split, groups = store.split("train"), divide(store, config)
    if left_out := (~(split.answered & complete(split, store, config))).sum():
        lacks = lacking(split, store, config) | {"an answer": ~split.answered}
        what = " or ".join(what for what, rows in lacks.items() if rows.any())
        log.warning(
            "%s of the %s training questions lack %s, and are left out.", f"{left_out:,}", f"{len(split):,}", what
        )
    trained, held = annotated_images(store, config) if graphs_used(config) == "predicted" and not donor else ([], [])
    if "aligned" in config.model.streams and config.made_up.per_epoch:
        trained += askable_images(store, config)
    for other in filter(None, (parent, donor)):
        trained += other.images["trained_on"] + other.images["held_out"]
    images = {
        name: sorted({*more, *(split.images[n] for n in np.unique(split.image[rows]))})
        for name, rows, more in zip(("trained_on", "held_out"), groups, (trained, held), strict=True)
    }
    return answer_list(split, groups[0], config), images


def _predicted_graphs(run: Run, store: Store, device: str, fit: Fit, donor: Run | None) -> Path | None:
    if graphs_used(run.config) != "predicted":
        return None
    stages, generator = Stages(store, run.config, choose_device(device)), run.path / "generator"
    run.adopt("generator", donor.path / "generator" if donor else stages.generator())
    if run.config.model.supernode == "sns":
        run.adopt("sns", donor.path / "sns" if donor else stages.sns(fit))
    return stages.weigh(stages.training_graphs(generator if donor else None), generator, run.path / "sns")


def _task(run: Run, store: Store, parts: Parts, parent: Run | None, predicted: Path | None) -> Answering:
    if "aligned" in run.config.model.streams:
        run.adopt("categories", mine_categories(store, run.config, parent.path / "categories" if parent else None))
    inputs, init = run.inputs(store, "train", run.config, parts, predicted), parent.path if parent else None
    return Mixing(inputs, init) if isinstance(inputs, AlignedInputs) else Answering(inputs, init)


def _finish(run: Run, store: Store, device: str, parts: UserParts) -> None:
    (run.path / "figures").mkdir(exist_ok=True)
    curves.training_curves(run.curves()).savefig(run.path / "figures" / "curves.png")
    try:
        result = Answerer(run, store, device=device, parts=parts).scores()
    except InputError as error:
        log.warning("The run is not scored. %s", error)
    else:
        write_json(run.path / "scores.json", result, indent=1)
        curves.accuracy_by_type(result).savefig(run.path / "figures" / "accuracy.png")
        log.info("%s", scores.headline(result))
    run.update(finished=True)


def _mirror(run: Run) -> AbstractContextManager[None]:
    params, manifest = run.config.flat(), run.manifest
    # MLflow's parameters cannot change, and a resumed run's epochs can.
    tags = {"train.epochs": params.pop("train.epochs"), **manifest["provenance"][-1]}
    params |= {f"store.{key}": value for key, value in manifest["store"].items()}
    params |= {
        f"{kind}.{key}": value for kind in ("init", "generator") for key, value in (manifest[kind] or {}).items()
    }
    params |= {f"parts.{name}": f"{part['name']} {part['source']}" for name, part in manifest["parts"].items()}
    return tracking.mirrored(run.path, manifest["id"], params, tags, run.measurements)
