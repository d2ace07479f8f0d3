"""What the workers of one training do together. Without a process group, a team is one process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn


class Team:
    def __init__(self, distributed: bool = False) -> None:
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)

    def share(self, examples: np.ndarray, sizes: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """This worker's part of a batch. Dealt by size, there and back, so that none waits long for another."""
        if self.size == 1:
            return examples
        turn = np.arange(len(examples)) % (2 * self.size)
        largest_first = examples[np.argsort(-sizes(examples), kind="stable")]
        return largest_first[np.minimum(turn, 2 * self.size - 1 - turn) == self.rank]

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        # A parameter that nothing touched gets zeros, so that Adam moves it alike whatever the number of workers.
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        if self.size > 1:
            total = self.sum(torch.cat([gradient.flatten() for gradient in gradients]))
            parts = total.split([p.numel() for p in parameters])
            gradients = [part.view_as(p) for part, p in zip(parts, parameters, strict=True)]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient

    def align(self, model: nn.Module) -> None:
        """Gives every worker the first one's weights: on unlike machines, one seed need not give the same."""
        for value in model.state_dict().values() if self.size > 1 else ():
            dist.broadcast(value, 0)

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values
