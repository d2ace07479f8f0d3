"""AdamW, and Muon for the hidden linear layers where a schedule asks for it."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from savqa.config import Schedule

OUTPUTS = ("heads.", "bias.")  # of logits, of answers and of attention, where Muon did worse than Adam
MOMENTUM = 0.95
ADAM_RMS = 0.2  # the usual size of Adam's update, at which both can share one learning rate


def make_optimiser(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Any weight decay is on matrices alone."""
    hidden = [layer for name, layer in model.named_modules() if not name.startswith(OUTPUTS)]
    linear = {layer.weight for layer in hidden if isinstance(layer, nn.Linear) and schedule.muon}
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p in linear]},
        {"params": [p for p in model.parameters() if p not in linear and p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return Muon(groups, weight_decay=schedule.weight_decay, fused=True)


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
                momentum = self.state[p]["momentum"].lerp_(p.grad, 1 - MOMENTUM)
                alike[p.shape].append((p, p.grad.lerp_(momentum, MOMENTUM)))
                p.grad = None  # so that AdamW passes it by
        for shape, pairs in alike.items():
            for (p, _), update in zip(pairs, orthogonal(torch.stack([g for _, g in pairs])), strict=True):
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(update, alpha=group["lr"] * ADAM_RMS * max(shape) ** 0.5)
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
