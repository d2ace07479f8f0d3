"""Which model a config means, and which of its keys that model uses. A folder here is a model."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Iterable
from importlib import import_module

from savqa import models
from savqa.config import Config
from savqa.exceptions import InputError
from savqa.models.interface import Model
from savqa.models.mixing import made_up_keys
from savqa.models.parts import Parts

COMMON = ["graphs", "wrong_names", "seed", "held_out", "unused", "answers", "precision", "train", "own"]
COMMON += ["checkpoint", "inherit_answers", "fall_back"]
ANSWERS = ("model.streams", "model.label_smoothing", "model.answer_start")


def find_model(config: Config, parts: Parts) -> type[Model]:
    """The user's own, or the one in `model.py` of the folder whose `STREAMS` the config names."""
    if own := parts.get("model"):
        if not (inspect.isclass(own) and issubclass(own, Model)):
            raise InputError(f"The part 'model' must be a subclass of savqa.Model, and {own.__name__} is none.")
        return own
    folders = (found.name for found in pkgutil.iter_modules(models.__path__, "savqa.models.") if found.ispkg)
    streams, asked = {folder: import_module(folder).STREAMS for folder in folders}, config.model.streams
    for folder, names in streams.items():
        if {*asked} <= {*names} and (len(asked) == 1 or len(names) > 1):
            module = import_module(f"{folder}.model")
            classes = (kind for _, kind in inspect.getmembers(module, inspect.isclass) if issubclass(kind, Model))
            return next(kind for kind in classes if kind.__module__ == module.__name__).choose(config)
    choices = "; ".join(" or ".join(names) for names in streams.values())
    raise InputError(f"model.streams is {','.join(asked)!r}; it takes the streams of one model: {choices}.")


def with_inputs(config: Config, parts: Parts) -> Config:
    """The config, told what its model reads."""
    return dataclasses.replace(config, reads=find_model(config, parts).inputs(config))


def used_keys(config: Config, parts: Parts, learns_graphs: bool) -> list[str]:
    """The keys that change what a settled config trains. It `learns_graphs` if it trains a generator of its own."""
    used = [*COMMON, *ANSWERS, *(kind := find_model(config, parts)).keys(config)]
    if kind.mixes:
        used += made_up_keys(kind, config)
    if "semantic_graph" in parts:
        used.append("model.grid")
    if any(name == "head" or (inspect.isclass(part) and name != "model") for name, part in parts.items()):
        used.append("model")  # Such a part is handed all of those.
    if config.generated:
        used += ["model.supernode", "generator.candidates", "generator.attributes", "generator.edges"]
    if learns_graphs:
        used += ["generator", "sns"] if config.generated and config.model.supernode == "sns" else ["generator"]
    return [key for key in config.flat() if any(key == name or key.startswith(f"{name}.") for name in used)]


def refuse_unused(keys: Iterable[str], used: Iterable[str], config: Config) -> None:
    if unused := sorted({*keys} - {*used}):
        raise InputError(
            f"{unused[0]} would change nothing: this training (streams: {','.join(config.model.streams)}; graphs: "
            f"{config.graphs_used}) does not use it. Leave it out, or choose a preset that does."
        )
