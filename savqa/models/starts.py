"""Where a training's weights start: at word vectors, or at another run's."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.exceptions import InputError
from savqa.files import read_json
from savqa.task import WEIGHTS, read_tensors


@torch.no_grad()
def start_answers_at(layer: nn.Linear, vectors: Tensor, length: float) -> None:
    """Starts a head's last layer at the answers' word vectors, [answer, width]. This is not in the paper.

    With a few examples of each answer, naming a node is then one map to learn, not one for every answer.
    """
    vectors = vectors - vectors.mean(0)
    main = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: layer.in_features].T
    rotation = nn.init.orthogonal_(torch.empty(main.shape[1], layer.in_features))
    layer.weight.copy_(length * F.normalize(main @ rotation))


def answer_layers(model: nn.Module, answers: Sequence[str]) -> dict[str, nn.Linear]:
    """The last layer of each of its `heads`, or else of the model, by name."""
    heads, last = isinstance(getattr(model, "heads", None), nn.ModuleDict), {}
    for name, layer in model.named_modules():
        gives_answers = isinstance(layer, nn.Linear) and layer.out_features == len(answers)
        if gives_answers and (name.startswith("heads.") or not heads):
            last[name.split(".")[1] if heads else ""] = name, layer
    return dict(last.values())


def inherit(model: nn.Module, answers: Sequence[str], run: Path) -> None:
    """Takes every weight that the two models share. Answers are matched by string."""
    theirs = {answer: n for n, answer in enumerate(read_json(run / "answers.json"))}
    shared = {n: theirs[answer] for n, answer in enumerate(answers) if answer in theirs}
    own, by_answer = model.state_dict(), answer_layers(model, answers)
    for name, value in read_tensors(run / WEIGHTS).items():
        if name not in own or name.startswith(("generator.", "tie.vectors")):  # Each run has its own labels.
            continue
        by_row = name.rpartition(".")[0] in by_answer
        if own[name].shape[by_row:] != value.shape[by_row:]:
            raise InputError(f"--init {run} has {name} of {list(value.shape)}, not {list(own[name].shape)}.")
        if by_row:
            own[name][list(shared)] = value[list(shared.values())]
        else:
            own[name].copy_(value)
