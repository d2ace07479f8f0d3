"""The run folder: the only truth about a training. MLflow holds a copy."""

import dataclasses
import platform
import shutil
import subprocess
import time
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa import __version__
from savqa.checksums import checksum, damaged, seal
from savqa.config import Config
from savqa.data.division import Used
from savqa.data.features.networks import same_network
from savqa.data.store import Store
from savqa.data.words import Lexicon
from savqa.exceptions import InputError
from savqa.files import (
    BUILTIN,
    PathLike,
    build_once,
    digest,
    read_json,
    read_manifest,
    read_rows,
    replacing,
    write_json,
)
from savqa.hardware import uses_bfloat16
from savqa.metrics import Marks
from savqa.models.calibration import CALIBRATION, temperature
from savqa.models.interface import Model, Setup
from savqa.models.parts import Parts
from savqa.models.registry import find_model
from savqa.presets import load_config
from savqa.source import PACKAGE
from savqa.task import STATE, WEIGHTS, read_tensors
from savqa.training.checkpoint import METRICS
from savqa.training.migrations import first_hash, migrated

FORMAT = 2
# What no longer changes once its stages are built.
FIXED = ("answers.json", "images.json", "generator", "sns", "categories", "vocabulary.json", "bert", "photo")
FINAL = ("config.json", WEIGHTS, CALIBRATION, "fusion.json", METRICS, "scores.json", "marks.json")  # once finished


class Run:
    """Opening one verifies its files."""

    def __init__(self, path: PathLike) -> None:
        self.path = _builtin(str(path)) if str(path).startswith("builtin:") else Path(path).resolve()
        manifest = read_manifest(self.path / "run.json", "run", FORMAT)
        lost = damaged(self.path, manifest.get("files", {}))
        if not lost:
            config = load_config("paper", self.path / "config.json")
            self.manifest = migrated(manifest, config)
            self.config = dataclasses.replace(config, reads=tuple(self.manifest["reads"]))
            lost = self._lost_generator()
        if lost:
            raise InputError(
                f"{lost[0]} is missing or damaged. Copy the run again, or train it anew with another --out."
            )

    def _lost_generator(self) -> list[Path]:
        """Format 1 has no checksums, and a generator without its labels would pass for a stand-in."""
        scores, labels = self.path / "generator" / "scores.json", self.path / "generator" / "labels.json"
        if not (self.finished and self.config.generated):
            return []
        needed = labels if scores.exists() and read_json(scores) else scores
        return [] if needed.exists() else [needed]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __str__(self) -> str:
        """As a command takes it."""
        return self.name if self.is_builtin else str(self.path)

    @property
    def is_builtin(self) -> bool:
        return self.path.parent == BUILTIN.resolve()

    @property
    def name(self) -> str:
        return f"builtin:{self.path.name}" if self.is_builtin else self.path.name

    @classmethod
    def completed(cls, run: "Run | PathLike") -> "Run":
        """Opened anew, and refused unless it has finished."""
        run = cls(run.path if isinstance(run, Run) else run)
        if not run.finished:
            raise InputError(f"{run.path} has not finished training. The command that started it resumes it.")
        return run

    @property
    def finished(self) -> bool:
        return self.manifest["finished"]

    @cached_property
    def answers(self) -> list[str]:
        """The answer list, the most frequent first."""
        return read_json(self.path / "answers.json")

    @cached_property
    def images(self) -> list[Used]:
        """The images that it trained on and held out, then those of each run that it took weights from."""
        own = read_json(self.path / "images.json")
        earlier = own.pop("earlier", [])
        return [Used(**record) for record in (own, *earlier)]

    @property
    def scores(self) -> dict[str, Any] | None:
        """What `evaluate` gave when the training ended, if the store had a split to score on."""
        return read_json(self.path / "scores.json") if self.finished and (self.path / "scores.json").exists() else None

    @property
    def marks(self) -> Marks | None:
        """What each scored question earned."""
        scored = self.finished and (self.path / "scores.json").exists()
        return Marks(**read_json(self.path / "marks.json")) if scored else None

    def curves(self, stage: str = "") -> list[dict[str, float]]:
        return read_rows(self.path / stage / METRICS)

    @property
    def settings(self) -> dict[str, Any]:
        """All that makes the run what it is, but for its seed."""
        manifest, store, values = self.manifest, self.manifest["store"], self.config.flat()
        found = {"store": f"{store['name']} {store['fingerprint'][:6]}", "code": (manifest["code"] or "unknown")[:8]}
        found |= {key: values[key] for key in manifest["keys"] if key != "seed"}
        for option in ("init", "generator"):
            if other := manifest[option]:  # Its name says nothing, and its seed is no difference.
                found[option] = f"model {other['model']}" if "model" in other else f"weights {other['weights'][:8]}"
        return found | {f"parts.{name}": f"{x['name']} {x['source'][:8]}" for name, x in manifest["parts"].items()}

    @property
    def model(self) -> str:
        """A hash that one model's seeds share."""
        return digest(self.settings)[:8]

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.name, "weights": checksum(self.path / WEIGHTS), "model": self.model}

    def load(self, config: Config, lexicon: Lexicon, parts: Parts, device: torch.device) -> Model:
        """Its model, ready to answer."""
        setup = Setup(config, self.answers, lexicon, self.manifest["feature_width"], parts, self.path)
        model = find_model(config, parts).build(setup).trained(self.path, device)
        model.temperature = temperature(self.path)
        return model

    def check_parts(self, parts: Parts, training: bool = False) -> None:
        """Only going on with its `training` takes its loss again."""
        check_parts(self.path, self.manifest["parts"], parts, without=() if training else ["loss"])

    def check_compatible(self, store: Store, regions: bool) -> None:
        ours, theirs = self.manifest["signatures"], store.manifest["signatures"]
        if ours["vectors"] != theirs["vectors"]:
            raise InputError(
                f"{self.path} was trained on vectors {ours['vectors']}, and {store.path} has {theirs['vectors']}. "
                "Prepare the store with word vectors from the same source."
            )
        if regions and not same_network(ours, theirs):
            raise InputError(
                f"{self.path} was trained on the regions of another network ({ours['regions']}) than {store.path} has "
                f"({theirs['regions'] or 'none'}). Prepare it with the detector or feature files from the same source."
            )
        if regions and self.config.model.queries and not store.queries:
            raise InputError(f"{store.path} is too old to have the detector's view of its words. Prepare it anew.")

    def update(self, **changes: Any) -> None:
        write_json(self.path / "run.json", self.manifest | changes, indent=1)
        self.manifest |= changes

    def begin(self, config: Config, code: str, provenance: dict[str, Any]) -> None:
        """Starts one more attempt, perhaps with more epochs."""
        code = code if self.manifest["code"] == code else digest([self.manifest["code"], code])
        files = {name: x for name, x in self.manifest["files"].items() if name not in FINAL}
        self.update(finished=False, code=code, files=files, provenance=[*self.manifest["provenance"], provenance])
        (self.path / "scores.json").unlink(missing_ok=True)
        write_json(self.path / "config.json", config.flat(), indent=1)
        self.config = config

    def seal(self, finished: bool) -> None:
        """Records the checksums of what will not change. Whatever the user keeps in the folder is theirs."""
        kept = (*FIXED, *FINAL) if finished else FIXED
        state = checksum(self.path / STATE) if finished and (self.path / STATE).exists() else None  # It may be deleted.
        self.update(finished=finished, files=seal(self.path, only=kept), checkpoint=state, sealed=time.time())

    def discard(self) -> bool:
        """Removes a run that never came to its first checkpoint, unless the user keeps something in it."""
        if self.finished or {path.name for path in self.path.iterdir()} - {*FIXED, "run.json", "config.json", METRICS}:
            return False
        shutil.rmtree(self.path)
        return True

    def continuation(self, epochs: int) -> Path | None:
        """Where a finished run trains on to `epochs`, so that it stays whole and usable until those are done."""
        folder = self.path / f".to-epoch-{epochs}"
        if not (self.finished or folder.exists()):
            return None
        if not folder.exists():
            if self.manifest.get("checkpoint") not in (None, checksum(self.path / STATE)):
                raise InputError(
                    f"{self.path / STATE} is damaged, or is another run's. Copy it again, or give another --out, with "
                    "this run as --init."
                )
            read_tensors(self.path / STATE)  # Format 1 has no record of it, and damage must not be copied.
        return build_once(folder, lambda partial: _copy_training(self.path, partial))

    def take_over(self, continuation: Path) -> None:
        _copy_training(continuation, self.path)
        for folder in self.path.glob(".to-epoch-*"):
            shutil.rmtree(folder.rename(folder.with_name(f".old{folder.name}")))  # Half of one must not be resumed.


def _builtin(name: str) -> Path:
    if name not in (names := ("builtin:photos", "builtin:graphs")):
        raise InputError(f"There is no run {name}. The built-in ones are {' and '.join(names)}.")
    return (BUILTIN / name.removeprefix("builtin:")).resolve()


def check_parts(folder: Path, trained: dict[str, Any], parts: Parts, without: Collection[str] = ()) -> None:
    """Refuses `parts` that are not those which a run or a search recorded."""
    for name in sorted({*trained, *parts}.difference(without)):
        then, now = trained.get(name, {}), parts.record.get(name)
        if not now:
            remedy = f'From Python, pass parts={{"{name}": {then["name"]}}}.'
            raise InputError(f"{folder} was trained with its own {name}. {remedy}")
        message = f"{folder} was not trained with this source of {now['name']} as its {name}."
        remedy = "Give the source that it had, or train anew in another folder."
        if "code" not in then:
            if then.get("source") != first_hash(parts[name]):
                raise InputError(f"{message} {remedy}")
        elif changed := [key for key in now["code"] | then["code"] if then["code"].get(key) != now["code"].get(key)]:
            raise InputError(f"{message} It differs in {', '.join(changed[:5])}. {remedy}")


def _copy_training(source: Path, target: Path) -> None:
    for name in (METRICS, WEIGHTS, STATE):
        with replacing(target / name) as partial:
            shutil.copyfile(source / name, partial)


def provenance(device: torch.device, precision: str, workers: int) -> dict[str, Any]:
    """The hardware is the driver's."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "savqa": __version__,
        "commit": _commit(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "bfloat16": uses_bfloat16(device, precision),
        "threads": torch.get_num_threads(),
        "workers": workers,
    }


def _commit() -> str | None:
    if not (PACKAGE.parent / ".git").exists():
        return None
    try:
        found = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=PACKAGE, capture_output=True, text=True)
    except OSError:
        return None
    return found.stdout.strip() or None
