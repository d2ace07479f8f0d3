"""A search's folder: what is searched, and each trial's values and scores. Nothing in it is pickled."""

import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from savqa.config import Config
from savqa.errors import InputError
from savqa.files import PathLike, build_once, digest, read_json, read_manifest, vacate, write_json
from savqa.presets import load_config
from savqa.training.space import RUNGS

FORMAT = 1


@dataclass
class Trial:
    number: int
    values: dict[str, Any]
    scores: list[float] = field(default_factory=list)  # its best held-out accuracy up to each rung
    ended: bool = False
    error: str | None = None

    @property
    def outcome(self) -> str:
        if self.error or not self.ended:
            return "failed" if self.error else "unfinished"
        return "finished" if len(self.scores) == len(RUNGS) else "stopped early"

    def __str__(self) -> str:
        values = (f"{key}={x:.3g}" if isinstance(x, float) else f"{key}={x}" for key, x in self.values.items())
        result = self.error or (f"{self.scores[-1]:.2f} on held-out images" if self.scores else "no score")
        return f"Trial {self.number} {self.outcome} ({', '.join(values)}): {result}"


class Search:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.manifest = read_manifest(self.path / "search.json", "search", FORMAT)
        self.config = load_config("paper").set(self.manifest["config"])

    def __repr__(self) -> str:
        return f"Search({str(self.path)!r})"

    @classmethod
    def open(cls, path: Path, **about: Any) -> "Search":
        """The search in `path`, which is made if there is none, and refused if it is another."""

        def build(folder: Path) -> None:
            (folder / "trials").mkdir()
            write_json(folder / "search.json", {"format": FORMAT, "id": uuid.uuid4().hex, **about}, indent=1)

        if not (path / "search.json").exists():
            vacate(path, "It is not a search. Give another --out.")
        search = cls(build_once(path, build))
        if changed := [key for key, value in about.items() if digest(value) != digest(search.manifest[key])]:
            raise InputError(f"{path} holds a search with another {' and '.join(changed)}. Give another --out.")
        return search

    @property
    def trials(self) -> list[Trial]:
        trials = (Trial(**read_json(path)) for path in (self.path / "trials").glob("[0-9]*.json"))
        return sorted(trials, key=lambda trial: trial.number)

    def folder(self, number: int) -> Path:
        return self.path / "trials" / f"{number:03}"

    def trial(self, number: int) -> Trial:
        return Trial(**read_json(self.folder(number).with_suffix(".json")))

    def save(self, trial: Trial) -> None:
        write_json(self.folder(trial.number).with_suffix(".json"), asdict(trial), indent=1)

    @property
    def winner(self) -> Trial:
        """The best of those that went furthest."""
        trials = self.trials
        if not (scored := [trial for trial in trials if trial.scores and not trial.error]):
            reason = next((f" The first said: {trial.error}" for trial in trials if trial.error), "")
            raise InputError(f"No trial of {self.path} has a score.{reason}")
        return max(scored, key=lambda trial: (len(trial.scores), trial.scores[-1]))

    @property
    def best(self) -> Config:
        return self.config.set(self.winner.values)
