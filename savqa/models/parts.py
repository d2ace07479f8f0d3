"""A user's own model, loss, or part of one of our models."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

from savqa.config import Config
from savqa.exceptions import InputError
from savqa.files import digest
from savqa.source import own_code

UserParts = Mapping[str, Callable[..., Any]] | None


class Parts(dict[str, Any]):
    """By name. They are hashed once, as they are given, since a training may change what they refer to."""

    def __init__(self, given: UserParts = None) -> None:
        super().__init__(given or {})
        for name, part in self.items():
            if not (inspect.isfunction(part) or inspect.isclass(part)):
                raise InputError(f"The part {name!r} must be a function or a class, not {type(part).__name__}.")
        self.record: dict[str, Any] = {}
        for name, part in self.items():
            code = own_code(part)
            self.record[name] = {"name": part.__name__, "source": digest(code), "code": code}

    @classmethod
    def of(cls, parts: UserParts) -> "Parts":
        return parts if isinstance(parts, cls) else cls(parts)

    def attend(self, name: str, default: Any, config: Config) -> Any:
        """An attention function. A class is built anew for each block."""
        part = self.get(name, default)
        return cast(Any, part)(config.model) if inspect.isclass(part) else part


def defaults(part: Any) -> dict[str, Any]:
    """A model's or a loss's own settings: its parameters that have a number, a boolean or a text as their default."""
    found = inspect.signature(part).parameters.items()
    return {name: given.default for name, given in found if type(given.default) in (bool, int, float, str)}


def settings(part: Any, config: Config) -> dict[str, Any]:
    return {name: dict(config.own)[name] for name in defaults(part)}


def with_settings(config: Config, model: Any, loss: Any, parent: Config | None) -> Config:
    """The config with a key own.NAME for each setting of the two. The model's start as its `parent` had them."""
    of_model, of_loss = defaults(model), defaults(loss) if loss else {}
    if both := of_model.keys() & of_loss:
        raise InputError(f"{model.__name__} and {loss.__name__} both have a setting {min(both)!r}. Rename one.")
    inherited = {name: value for name, value in (parent.own if parent else ()) if name in of_model}
    known = of_model | inherited | of_loss
    if unknown := dict(config.own).keys() - known:
        have = ", ".join(f"own.{name}" for name in known) or "none"
        raise InputError(
            f"There is no config key 'own.{min(unknown)}'. Those of the model and loss given in `parts`: {have}."
        )
    return dataclasses.replace(config, own=tuple(sorted(known.items()))).set({"own": dict(config.own)})
