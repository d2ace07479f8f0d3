"""The run folder: the only truth about a training. MLflow holds a copy."""

import shutil
import uuid
from functools import cached_property
from pathlib import Path
from typing import Any

from savqa.config import Config
from savqa.data.division import divide
from savqa.data.store import Store
from savqa.errors import InputError
from savqa.files import (
    PathLike,
    build_once,
    digest,
    file_digest,
    read_json,
    read_manifest,
    read_rows,
    vacate,
    write_json,
)
from savqa.metrics import Marks
from savqa.models.parts import Parts
from savqa.presets import load_config
from savqa.questions.categories import Categories
from savqa.training.checkpoint import METRICS, WEIGHTS, read_progress
from savqa.training.gat_inputs import GATInputs
from savqa.training.inputs import AlignedInputs, Inputs

FORMAT = 1
SHAPE = [  # the settings that decide the weights' shapes
    *(f"model.{key}" for key in ("streams", "width", "heads", "feed_forward", "grid")),
    *(f"model.{key}" for key in ("blocks_per_stage", "decoder_blocks", "aligned_blocks")),
    *(f"selfgraph.{key}" for key in ("instructions", "layers", "graph_width", "encoder", "bert", "bert_layers")),
]


class Run:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.manifest = read_manifest(self.path / "run.json", "run", FORMAT)
        self.config = load_config("paper", self.path / "config.json")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @classmethod
    def create(
        cls,
        path: Path,
        store: Store,
        config: Config,
        parts: Parts,
        parent: "Run | None",
        donor: "Run | None",
        answers: list[str],
        images: dict[str, list[str]],
    ) -> "Run":
        def build(folder: Path) -> None:
            manifest = {
                "format": FORMAT,
                "id": uuid.uuid4().hex,
                "finished": False,
                "store": {key: store.manifest[key] for key in ("name", "dataset", "made_up", "fingerprint")},
                "signatures": store.manifest["signatures"],
                "feature_width": store.feature_width,
                "detector": store.manifest["detector"],
                "generator": donor.identity if donor else None,
                "questions": len(divide(store, config)[0]),
                "parts": parts.record(),
                "init": parent.identity if parent else None,
                "provenance": [],
            }
            write_json(folder / "run.json", manifest, indent=1)
            write_json(folder / "config.json", config.flat(), indent=1)
            write_json(folder / "answers.json", answers)
            write_json(folder / "images.json", images)

        vacate(path, "It is not a run. Give another --out.")
        return cls(build_once(path, build))

    @property
    def finished(self) -> bool:
        return self.manifest["finished"]

    @cached_property
    def answers(self) -> list[str]:
        """The answer list, the most frequent first."""
        return read_json(self.path / "answers.json")

    @property
    def images(self) -> dict[str, list[str]]:
        """The images that any stage trained on, and those that chose its checkpoints."""
        return read_json(self.path / "images.json")

    @property
    def scores(self) -> dict[str, Any] | None:
        """What `evaluate` gave when the training ended, if the store had a split to score on."""
        return read_json(self.path / "scores.json") if self.finished and (self.path / "scores.json").exists() else None

    @property
    def marks(self) -> Marks | None:
        """What each scored question earned."""
        return Marks(**read_json(self.path / "marks.json")) if self.scores else None

    @property
    def settings(self) -> dict[str, Any]:
        """All that makes the run what it is, but for its seed."""
        manifest, store = self.manifest, self.manifest["store"]
        started = {kind: manifest[kind]["name"] for kind in ("init", "generator") if manifest[kind]}
        parts = {f"parts.{name}": f"{part['name']} {part['source'][:6]}" for name, part in manifest["parts"].items()}
        config = {key: value for key, value in self.config.flat().items() if key != "seed"}
        return {"store": f"{store['name']} {store['fingerprint'][:6]}"} | config | started | parts

    @property
    def model(self) -> str:
        """A hash that one model's seeds share."""
        return digest(self.settings)[:8]

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.path.name, "weights": file_digest(self.path / WEIGHTS)}

    @cached_property
    def categories(self) -> Categories:
        return Categories.load(self.path / "categories")

    @property
    def reads_features(self) -> bool:
        return self.config.reads_features and bool(self.manifest["feature_width"])

    def inputs(self, store: Store, split: str, config: Config, parts: Parts, graphs: Path | None) -> Inputs:
        """A split as this run's model takes it."""
        if config.has("aligned"):
            return AlignedInputs(store, split, config, parts, graphs, categories=self.categories, answers=self.answers)
        if config.has("selfgraph"):
            return GATInputs(store, split, config, parts, graphs, run=self.path)
        return Inputs(store, split, config, parts, graphs)

    def curves(self, stage: str = "") -> list[dict[str, float]]:
        return read_rows(self.path / stage / METRICS)

    def update(self, **changes: Any) -> None:
        write_json(self.path / "run.json", self.manifest | changes, indent=1)
        self.manifest |= changes

    def begin(self, config: Config, provenance: dict[str, Any]) -> None:
        """Starts one more attempt, perhaps with more epochs."""
        self.update(finished=False, provenance=[*self.manifest["provenance"], provenance])
        (self.path / "scores.json").unlink(missing_ok=True)
        write_json(self.path / "config.json", config.flat(), indent=1)
        self.config = config

    def adopt(self, name: str, stage: Path, without: str = "") -> None:
        """Keeps a copy of a stage, so that the run answers without the store it was trained on."""

        def copy(folder: Path) -> None:
            shutil.copytree(stage, folder, ignore=shutil.ignore_patterns(without), dirs_exist_ok=True)

        build_once(self.path / name, copy)

    def check_parts(self, parts: Parts) -> None:
        trained, given = self.manifest["parts"], parts.record()
        for name in sorted({*trained, *given}):
            if name not in given:
                part = trained[name]["name"]
                raise InputError(
                    f'{self.path} was trained with its own {name}. From Python, pass parts={{"{name}": {part}}}.'
                )
            if given[name] != trained.get(name):
                raise InputError(
                    f"{self.path} was not trained with this source of {given[name]['name']} as its {name}."
                )

    def check_resumable(
        self, store: Store, config: Config, parts: Parts, parent: "Run | None", donor: "Run | None"
    ) -> None:
        remedy = "Give another --out."
        for option, given in (("init", parent), ("generator", donor)):
            if ((had := self.manifest[option]) and had["weights"]) != (given and given.identity["weights"]):
                raise InputError(f"{self.path} started from {had['name'] if had else 'no run'} as --{option}. {remedy}")
        if store.manifest["fingerprint"] != self.manifest["store"]["fingerprint"]:
            raise InputError(f"{self.path} was trained on another store than {store.path}. {remedy}")
        old = self.config.flat()
        changed = [
            f"{key} was {old[key]}, not {value}"
            for key, value in config.flat().items()
            if old[key] != value and key != "train.epochs"
        ]
        if changed:
            raise InputError(f"{self.path} has another config: {'; '.join(changed)}. {remedy}")
        progress = read_progress(self.path)
        if config.train.epochs != self.config.train.epochs and config.train.epochs <= progress.epochs:
            raise InputError(
                f"{self.path} has trained {progress.epochs} epochs already. Ask for more, or give another --out."
            )
        self.check_parts(parts)

    def check_inheritable(self, store: Store, config: Config, parts: Parts) -> None:
        """Whether a training can start from this run's weights."""
        for key in SHAPE:
            if (ours := self.config.flat()[key]) != (theirs := config.flat()[key]):
                raise InputError(f"--init {self.path} has {key} {ours}, not {theirs}. Use its preset.")
        self.check_parts(parts)
        self.check_compatible(store, self.config.uses_regions and config.uses_regions)

    def check_compatible(self, store: Store, regions: bool) -> None:
        for kind, remedy in (("vectors", "word vectors"), ("regions", "feature files")):
            ours, theirs = self.manifest["signatures"][kind], store.manifest["signatures"][kind]
            if ours != theirs and (regions or kind == "vectors"):
                raise InputError(
                    f"{self.path} was trained on {kind} {ours}, and {store.path} has {theirs or 'none'}. "
                    f"Prepare the store with {remedy} from the same source."
                )
