"""The parts of SA-VQA that a user can replace with their own."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from torch import nn

from savqa.config import Model
from savqa.data.scene import SceneGraph
from savqa.errors import InputError
from savqa.files import digest
from savqa.layers import MLP
from savqa.models.attention import Attend, aligned_attention, guided_attention
from savqa.models.sa_vqa.graphs import Graph, semantic_graph

UserParts = Mapping[str, Callable[..., Any]] | None


def answer_head(inputs: int, answers: int, config: Model) -> nn.Module:
    """SA-VQA's head (5.4) and SelfGraphVQA's classifier (C.1): pooled features, [question, inputs], to logits."""
    return MLP(inputs, config.width, answers, config.dropout, nn.ELU if "selfgraph" in config.streams else nn.ReLU)


@dataclass(frozen=True)
class Parts:
    attention: Callable[..., Any] = guided_attention  # or a module class, built for each block from the model's config
    aligned_attention: Callable[..., Any] = aligned_attention  # likewise, in the aligned stream
    semantic_graph: Callable[[SceneGraph, int], Graph] = semantic_graph
    head: Callable[[int, int, Model], nn.Module] = answer_head

    @classmethod
    def of(cls, parts: UserParts) -> "Parts":
        names = [field.name for field in dataclasses.fields(cls)]
        for name, part in (parts or {}).items():
            if name not in names:
                raise InputError(f"There is no part {name!r}. The parts are {', '.join(names)}.")
            if not (inspect.isfunction(part) or inspect.isclass(part)):
                raise InputError(f"The part {name!r} must be a function or a class, not {type(part).__name__}.")
        return cls(**(parts or {}))

    def attend(self, config: Model, aligned: bool = False) -> Attend:
        part: Any = self.aligned_attention if aligned else self.attention
        return cast(Any, part)(config) if inspect.isclass(part) else part

    def check_used(self, config: Model) -> None:
        """A part that no stream uses would be recorded with the run and change nothing."""
        streams = {*config.streams}
        used = {
            "attention": streams - {"aligned", "selfgraph"},
            "aligned_attention": streams & {"aligned"},
            "semantic_graph": streams & {"semantic", "joint"},
        }
        for name in self.record():
            if not used.get(name, True):
                named = ", ".join(config.streams)
                raise InputError(f"The part {name!r} is not used by the streams {named}. Choose another preset.")

    def record(self) -> dict[str, dict[str, str]]:
        """The name and source hash of each part that is the user's own."""
        own = {f.name: part for f in dataclasses.fields(self) if (part := getattr(self, f.name)) is not f.default}
        return {name: {"name": part.__name__, "source": digest(_source(part))} for name, part in own.items()}


def _source(part: Any) -> Any:
    # Python cannot find the source of a class defined in a notebook, only that of its methods.
    if inspect.isclass(part):
        return [_source(method) for method in vars(part).values() if inspect.isfunction(method)]
    try:
        return inspect.getsource(part).strip()
    except OSError:
        raise InputError(
            f"Python has no source for {part.__qualname__}. Define it in a file or a notebook cell."
        ) from None
