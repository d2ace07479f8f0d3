"""A store to a run."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from savqa.config import Config
from savqa.data.division import FEWEST_IMAGES, FEWEST_QUESTIONS, left_out, share_holding_out
from savqa.data.jobs import Spread
from savqa.data.store import Store
from savqa.exceptions import InputError, check_count
from savqa.files import PathLike, exclusive, read_json
from savqa.hardware import choose_device
from savqa.models.answering import Answering
from savqa.models.parts import Parts, UserParts
from savqa.models.registry import find_model, refuse_unused
from savqa.presets import PRESETS, changed, is_whole, load_config
from savqa.reports import bars, curves, scores
from savqa.reports.evaluation import Answerer, check_scorable, default_split
from savqa.task import Fit
from savqa.training.fallback import fall_back
from savqa.training.mirror import mirror
from savqa.training.plan import Plan
from savqa.training.run import Run, provenance
from savqa.workflows.predict import open_store
from savqa.workflows.workers import fitter, spreader

log = logging.getLogger(__name__)
MOST_JUDGED = 5000  # held-out questions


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
    seeds: int | None = None,
    init: Run | PathLike | None = None,
    generator: Run | PathLike | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str = "auto",
    track: bool = True,
    parts: UserParts = None,
) -> Any:
    """Trains a model and every stage it needs into the folder `out`, or resumes the training there, and scores it.

    The preset is `default`, or `finetune` at the size of `init`, or much like `paper-quick` for a model of your own.
    `config`, a JSON file, changes the preset, and `set` changes single keys after that; a `Config` replaces the preset.
    `init` is a finished run whose weights the model starts from, and `generator` one whose generator and SNS
    label this store. It returns the `Run`, or with `seeds` a list of so many, in `out`-seed0 and so on.
    """
    if seeds is not None:
        arguments = dict(locals(), seeds=None)
        check_count("seeds", seeds)
        first = make_plan(store, preset, config, set, {"seed": seed}, parts, init, generator).config.seed
        return [
            train(**dict[str, Any](arguments, out=f"{Path(out)}-seed{n}", seed=n)) for n in range(first, first + seeds)
        ]
    if str(out).startswith("builtin:"):
        raise InputError(f"{out} comes with savqa, and stays as it is. Give it as --init, with another --out.")
    out, options = Path(out).resolve(), {"graphs": graphs, "train.epochs": epochs, "seed": seed}
    plan = make_plan(store, preset, config, set, options, parts, init, generator)
    with ExitStack() as stack:
        stack.enter_context(exclusive(out, "training"))
        run, here = _resumed(out, plan), "auto" if address and device == "cuda" else device  # A login node has no GPU.
        if run and run.finished and run.config == plan.config:
            log.info("%s has finished already.", out)
            stack.enter_context(mirror(run, track))
            if not run.scores and not _unscorable(run, plan):  # Its own data set may have been absent.
                _finish(run, plan, here)
            return run
        fit, driver = stack.enter_context(fitter(workers, device, address)), choose_device(here)
        run, attempt = run or plan.create(out), provenance(driver, plan.config.precision, workers)
        if message := left_out(plan.store, plan.config):
            log.warning("%s", message)
        if reason := _unscorable(run, plan):
            log.warning("The run will not be scored. %s", reason)
        plan.derive(driver, spread := spreader(workers, device, address))
        if longer := run.continuation(plan.config.train.epochs):
            log.info("The run stays as it is until the further epochs are done.")
            fit(task := plan.task(run, driver, spread), longer)
        run.begin(plan.config, plan.code, attempt)
        stack.enter_context(mirror(run, track))
        if longer:
            run.take_over(longer)
        elif not run.manifest.get("kept_parent"):
            task = _train(run, plan, driver, fit, spread)
        if not run.manifest.get("kept_parent"):
            plan.kind.finish(task, fit)
        _judge(run, plan, str(driver))
        _finish(run, plan, str(driver))
    return run


def make_plan(
    store: Store | PathLike,
    preset: str | None,
    config: Config | PathLike | None,
    changes: Mapping[str, Any] | None,
    options: Mapping[str, Any],
    parts: UserParts,
    init: Run | PathLike | None = None,
    generator: Run | PathLike | None = None,
) -> Plan:
    """What the options that `train` and `tune` share add up to. A change to a key that would not count is refused."""
    store = open_store(store)
    # A whole config, such as a run's own, holds every model's keys.
    whole = isinstance(config, Config) or (config is not None and is_whole(read_json(config)))
    graphs = options.get("graphs")
    if store.manifest["dataset"] == "table" and not (preset or whole or init or generator or parts):
        init, generator = _builtin_start(store, graphs)
    parent = Run.completed(init) if init else None
    donor = Run.completed(generator) if generator else None
    start = load_config(preset or ("finetune" if init else "default"))
    if "model" in (parts or ()) and not preset:  # It has no `model.tied`, so its answers start at their word vectors.
        start = load_config("paper-quick").set({"model.answer_start": 4.0})
    if parent and not preset:
        start = load_config("photo") if parent.config.model.streams == ("photo",) else start
        shared = find_model(start, Parts()).shared(parent.config)
        start = start if "model.streams" in shared else start.set({key: parent.config.flat()[key] for key in shared})
    if parent and not preset and store.manifest["dataset"] == "table":
        # A table is small, and must still show whether training helps. So a fifth is held out, not left to chance.
        start = start.set({"held_out": share_holding_out(store, 0.2)})
    base = config if isinstance(config, Config) else changed(start, config)
    asked = base.set(changes or {}).set({key: value for key, value in options.items() if value is not None})
    plan = Plan(store, asked, parts, parent, donor)
    before, presets = (base if whole else start).flat(), [x.flat() for x in PRESETS.values()]
    refuse_unused((key for key, value in asked.flat().items() if value != before.get(key)), plan.keys, plan.config)
    # A key that starts as "auto" may have been set by an earlier plan, and not by the user.
    idle = {key for key, value in Config().flat().items() if value != "auto"} - {*plan.keys}
    if odd := sorted(key for key in idle if all(before[key] != values[key] for values in presets)):
        log.warning("This training does not use %s.", ", ".join(odd))
    return plan


def _builtin_start(store: Store, graphs: str | None) -> tuple[Run | None, Run | None]:
    """The built-in run that fits a store, if one does, and the same again if its generator makes the graphs."""
    predicted = bool(store.regions) and graphs != "true"
    run = Run("builtin:graphs" if store.split("train").graphs and not predicted else "builtin:photos")
    try:
        run.check_compatible(store, predicted)
    except InputError as error:
        log.info("It starts from nothing. %s", error)
        return None, None
    log.info("It starts from %s. --preset default starts from nothing.", run)
    return run, run if predicted else None


def _resumed(out: Path, plan: Plan) -> Run | None:
    """The run in `out`. Another training's is refused, unless it has nothing to lose."""
    if not (out / "run.json").exists():
        return None
    run = Run(out)
    try:
        plan.resume(run)
    except InputError:
        if run.discard():
            return None
        raise
    return run


def _unscorable(run: Run, plan: Plan) -> InputError | None:
    try:
        check_scorable(run, plan.store, plan.store.split(default_split(plan.store, plan.config)))
    except InputError as error:
        return error
    return None


def _train(run: Run, plan: Plan, device: torch.device, fit: Fit, spread: Spread | None) -> Answering:
    task = plan.task(run, device, spread)
    run.seal(finished=False)
    training, held_out = f"{len(task.training):,}", f"{len(task.held_out):,}"
    if task.keeps_last:
        log.info("Training on %s questions; %s more are held out. The last epoch is kept.", training, held_out)
    elif task.chooses:
        log.info("Training on %s questions; %s more choose the checkpoint.", training, held_out)
    else:
        enough = f"{FEWEST_QUESTIONS} on {FEWEST_IMAGES} images"
        message = "Training on %s questions. The last epoch is kept: %s questions are held out, and choosing takes %s."
        log.warning(message, training, held_out, enough)
    fit(task, run.path)
    return task


def _judge(run: Run, plan: Plan, device: str) -> None:
    """Notes the whole model's held-out accuracy where its curves lack that, and holds it against the parent's."""
    rows, guarded = plan.division[1][:MOST_JUDGED], plan.parent and plan.config.fall_back
    if not len(rows) or not (guarded or (run.path / "fusion.json").exists()):
        return

    def accuracy(one: Run) -> float:
        return Answerer(one, plan.store, "train", device=device, parts=plan.parts, whole=False).accuracy(rows)

    ours = -1.0 if run.manifest.get("kept_parent") else accuracy(run)
    if guarded and plan.parent:
        theirs = accuracy(plan.parent)
        log.info(
            "On %s held-out questions it gets %.1f, and %s %.1f.", len(rows), max(ours, 0), plan.parent.name, theirs
        )
        if ours < theirs:
            log.warning("Training did not help, so the run keeps the weights of %s.", plan.parent.name)
            fall_back(run, plan.parent)
        ours = max(ours, theirs)
    run.update(held_out_accuracy=round(ours, 2))


def _finish(run: Run, plan: Plan, device: str) -> None:
    (run.path / "figures").mkdir(exist_ok=True)
    data = scores.data_name(plan.store.manifest["name"], plan.store.manifest["made_up"])
    curves.training_curves(run.curves(), data).savefig(run.path / "figures" / "curves.png")
    try:
        result = Answerer(run, plan.store, device=device, parts=plan.parts).record()
    except InputError as error:
        log.warning("The run is not scored. %s", error)
    else:
        bars.accuracy_by_type(result).savefig(run.path / "figures" / "accuracy.png")
        log.info("%s", scores.headline(result))
    run.seal(finished=True)
