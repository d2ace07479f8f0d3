"""The optimisers that a schedule can name."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from savqa.config import Schedule
from savqa.task import Network

MOMENTUM = 0.95
ADAM_RMS = 0.2  # the usual size of Adam's update, at which both can share one learning rate


def make_optimiser(model: Network, schedule: Schedule) -> torch.optim.Optimizer:
    """Any weight decay is on matrices alone."""
    trained = [p for p in model.parameters() if p.requires_grad]
    hidden = [layer for name, layer in model.named_modules() if not name.startswith(model.without_muon)]
    linear = {layer.weight for layer in hidden if isinstance(layer, nn.Linear) and schedule.optimiser == "muon"}
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p in linear]},
        {"params": [p for p in trained if p not in linear and p.ndim > 1]},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if schedule.optimiser == "adabelief":
        return AdaBelief(groups, {"lr": 0.0, "weight_decay": schedule.weight_decay})
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[schedule.optimiser]
    return kind(groups, weight_decay=schedule.weight_decay, fused=True)


class AdaBelief(torch.optim.Optimizer):
    """AdamW that divides by how far the gradient strays from its mean, not by its size (Zhuang et al.)."""

    BETAS, EPSILON = (0.9, 0.999), 1e-16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        first, second = self.BETAS
        for group in self.param_groups:
            if not (weights := [p for p in group["params"] if p.grad is not None]):
                continue
            for p in weights:
                fresh = {} if self.state[p] else {"mean": torch.zeros_like(p), "surprise": torch.zeros_like(p)}
                self.state[p] |= fresh | {"step": self.state[p].get("step", torch.zeros(())) + 1}
            means, surprises = ([self.state[p][name] for p in weights] for name in ("mean", "surprise"))
            gradients, step = [p.grad for p in weights], self.state[weights[0]]["step"].item()
            torch._foreach_lerp_(means, gradients, 1 - first)
            strays = torch._foreach_sub(gradients, means)
            torch._foreach_lerp_(surprises, torch._foreach_mul(strays, strays), 1 - second)
            torch._foreach_add_(surprises, self.EPSILON)
            scales = torch._foreach_sqrt(torch._foreach_div(surprises, 1 - second**step))
            torch._foreach_add_(scales, self.EPSILON)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_addcdiv_(weights, means, scales, -group["lr"] / (1 - first**step))


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al.) for the first group, AdamW for the others.

    torch's own Muon takes matrices one by one and in bfloat16, which many CPUs only emulate.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group, alike = self.param_groups[0], defaultdict(list)
        for p in group["params"]:
            if p.grad is not None:
                if not self.state[p]:  # AdamW loads no state that lacks a step.
                    self.state[p] = {"momentum": torch.zeros_like(p), "step": p.new_zeros(())}
                alike[p.shape].append(p)
        for shape, weights in alike.items():
            gradients, momenta = [p.grad for p in weights], [self.state[p]["momentum"] for p in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            updates = orthogonal(torch.stack(gradients)).contiguous().unbind()
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates, alpha=group["lr"] * ADAM_RMS * max(shape) ** 0.5)
            for p in weights:
                p.grad = None  # so that AdamW passes it by
        return super().step(closure)


def orthogonal(x: Tensor) -> Tensor:
    """[matrix, row, column] with every singular value brought near 1, by five Newton-Schulz steps."""
    if x.shape[1] > x.shape[2]:
        return orthogonal(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
