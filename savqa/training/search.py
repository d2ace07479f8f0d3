"""A search's folder: what is searched, and Ray Tune's record of each trial. Nothing in it is pickled."""

import logging
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from savqa.config import Config
from savqa.exceptions import InputError
from savqa.files import PathLike, build_once, digest, read_json, read_manifest, read_rows, replacing, vacate, write_json
from savqa.training.plan import Plan
from savqa.training.run import check_parts
from savqa.training.space import RUNGS

log = logging.getLogger(__name__)
FORMAT = 2
VALUES, RESULTS, ERROR = "params.json", "result.json", "error.txt"  # as Tune names them


@dataclass
class Trial:
    number: int
    values: dict[str, Any]
    scores: list[float]  # its best held-out accuracy up to each rung
    ended: bool
    error: str | None

    @property
    def done(self) -> bool:
        """What failed may have failed by accident, and is tried again."""
        return self.ended and not self.error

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
        self.config = Config.stored(self.manifest["config"])

    def __repr__(self) -> str:
        return f"Search({str(self.path)!r})"

    @classmethod
    def open(cls, path: Path, plan: Plan, target: str, space: dict[str, Any]) -> "Search":
        """The search in `path`, which is made if there is none, and refused if it is another."""
        about = {"store": plan.store.manifest["fingerprint"], "config": plan.config.flat()}
        about |= {"target": target, "space": space}
        lenders = {"init": plan.parent, "generator": plan.donor}
        about |= {option: run and run.identity["weights"] for option, run in lenders.items()}

        def build(folder: Path) -> None:
            (folder / "trials").mkdir()
            manifest = {"format": FORMAT, "id": uuid.uuid4().hex, "parts": plan.parts.record, "code": plan.code}
            manifest["lenders"] = {option: str(run) for option, run in lenders.items() if run}
            write_json(folder / "search.json", manifest | about, indent=1)

        if not (path / "search.json").exists():
            vacate(path, "It is not a search. Give another --out.")
        had = cls(build_once(path, build)).manifest
        # An older search lacks the newer keys, and goes on with the values that it had to have.
        about["config"] = {key: x for key, x in about["config"].items() if key in had["config"] or key[:4] == "own."}
        if changed := [key for key, value in about.items() if digest(value) != digest(had.get(key))]:
            raise InputError(f"{path} holds a search with another {' and '.join(changed)}. Give another --out.")
        check_parts(path, had["parts"], plan.parts)
        if had.get("code", plan.code) != plan.code:
            log.warning("%s was searched with another source of savqa. Another --out searches anew.", path)
        write_json(path / "search.json", had | {"format": FORMAT}, indent=1)
        return cls(path)

    @property
    def finished(self) -> bool:
        return (self.path / "best.json").exists() and all(trial.ended for trial in self.trials)

    @property
    def trials(self) -> list[Trial]:
        numbers = {int(path.parent.name) for path in self.path.glob(f"records/*/{VALUES}")}
        numbers |= {int(path.stem) for path in self.path.glob("trials/[0-9]*.json")}
        return [self.trial(number) for number in sorted(numbers)]

    def folder(self, number: int) -> Path:
        return self.path / "trials" / f"{number:03}"

    def trial(self, number: int) -> Trial:
        record = self.path / "records" / f"{number:03}"
        if not (record / VALUES).exists():  # Format 1 had a file of its own for each trial.
            return Trial(**read_json(self.folder(number).with_suffix(".json")))
        values, results, error = read_json(record / VALUES), read_rows(record / RESULTS), _message(record / ERROR)
        ended = bool(error) or any(result["done"] for result in results)
        return Trial(number, values, [result["score"] for result in results], ended, error)

    def keep(self, number: int, source: Path) -> None:
        """Copies Tune's record of a trial. The values come last, since they make the record count."""
        record = self.path / "records" / f"{number:03}"
        record.mkdir(parents=True, exist_ok=True)
        for name in (ERROR, RESULTS, VALUES):
            if (source / name).exists():
                with replacing(record / name) as partial:
                    shutil.copyfile(source / name, partial)
            else:
                (record / name).unlink(missing_ok=True)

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


def _message(error: Path) -> str | None:
    """The first line that follows the traceback, or Tune's heading where a process died and left none."""
    if not error.exists():
        return None
    lines = error.read_text().rpartition("\n  File ")[2].splitlines()[1:]
    return next((line for line in lines if line[:1].strip()), "It failed.").rpartition(".InputError: ")[2]
