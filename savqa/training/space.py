"""A search space: for each config key, a list of values or a range."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from savqa.config import Config
from savqa.exceptions import InputError
from savqa.files import PathLike, read_json
from savqa.models.registry import refuse_unused
from savqa.progress import quiet
from savqa.training.plan import Plan

RUNGS = (25, 50, 100)  # percent of its epochs at which a trial is ranked, and the worse half stops
FIXED = ("held_out", "graphs", "wrong_names", "seed")  # Trials that differ in these cannot be ranked, or win by luck.
LAYOUT = 'a list of values, {"uniform": [low, high]} or {"log": [low, high]}'


@dataclass(frozen=True)
class Range:
    low: Any
    high: Any
    log: bool

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int)


Space = Mapping[str, Range | Sequence[Any]]


def default_space(plan: Plan, target: str) -> dict[str, Any]:
    """Around the config's own learning rate."""
    prefix, schedule = ("sns.", plan.config.sns.train) if target == "sns" else ("", plan.config.train)
    rate = schedule.learning_rate or 1e-3
    decay = [1e-5, 1e-3] if schedule.optimiser == "adam" else [1e-3, 0.3]  # Adam's goes through its gradient.
    space: dict[str, Any] = {
        f"{prefix}train.learning_rate": {"log": [rate / 5, rate * 5]},
        f"{prefix}train.weight_decay": {"log": decay},
    }
    if (dropout := f"{prefix or 'model.'}dropout") in plan.keys:
        space[dropout] = {"uniform": [0, 0.5]}
    return space | ({"sns.negatives": [2, 5, 10, 20]} if target == "sns" else plan.kind.space(plan.config))


def load_space(given: Mapping[str, Any] | PathLike | None, plan: Plan, target: str) -> Space:
    is_file = isinstance(given, str | os.PathLike)
    entries = read_json(given) if isinstance(given, str | os.PathLike) else given
    entries = default_space(plan, target) if given is None else entries
    try:
        if not (isinstance(entries, Mapping) and entries):
            raise InputError(f"A search space gives, for one or more dotted config keys, {LAYOUT}.")
        space = {key: _values(key, values, plan.config, target) for key, values in entries.items()}
        refuse_unused(space, _usable(space, plan), plan.config)
    except InputError as error:
        raise InputError(f"{given}: {error}" if is_file else str(error)) from None
    return space


def _usable(space: Space, plan: Plan) -> set[str]:
    """The keys that some trial uses. One searched value can bring in others, as a loss does its weight."""
    used = set(plan.keys)
    for key, values in space.items() if space.keys() - used else ():
        for value in [values.high] if isinstance(values, Range) else values:
            with suppress(InputError), quiet():  # Such a trial fails with its own message.
                used.update(plan.with_config(plan.config.set({key: value})).keys)
    return used


def _values(key: str, given: Any, config: Config, target: str) -> Range | list[Any]:
    def checked(value: Any) -> Any:
        parsed = config.parse(key, value)
        return ",".join(parsed) if isinstance(parsed, tuple) else parsed

    if key in FIXED:
        raise InputError(f"{key} cannot be searched: trials must be scored on the same questions, graphs and seed.")
    if key.startswith("photo.") and "aligned" in config.model.streams:
        raise InputError(f"A trial of two streams trains only the graph's. To search {key}, use --preset photo.")
    if target == "sns" and not key.startswith("sns."):
        raise InputError(f"With --target sns only the keys of sns can be searched, and {key} is none.")
    if hasattr(given, "categories"):  # Ray Tune's choice, uniform, loguniform and randint
        given = given.categories
    elif hasattr(given, "sampler"):
        ends = [given.lower, given.upper - (type(given).__name__ == "Integer")]
        given = {"log" if "Log" in str(given.sampler) else "uniform": ends}
    match given:
        case [_, *_]:
            return list(dict.fromkeys(map(checked, given)))
        case {"log": [low, high]} | {"uniform": [low, high]} if len(given) == 1:
            low, high, log = checked(low), checked(high), "log" in given
            if type(low) in (int, float) and (0 if log else -math.inf) < low < high:
                return Range(low, high, log)
            raise InputError(f"{key} has the range {low} to {high}. It takes rising numbers, above 0 for log.")
    raise InputError(f"{key} is {given!r}; it takes {LAYOUT}.")
