"""One update of a model by its team of workers: computed as it comes, or replayed on a GPU from a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from savqa.exceptions import InputError
from savqa.hardware import Parcel, autocast, seed
from savqa.task import Loss, Network, Task
from savqa.training.optimiser import make_optimiser


class Team:
    """What the workers of one training do together. Without a process group, a team is one process."""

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


class Stepper:
    """Nothing in a step waits for a GPU, so that its queue never runs dry."""

    takes_parcels = False

    def __init__(self, task: Task, model: Network, device: torch.device, team: Team) -> None:
        self.task, self.model, self.device, self.team = task, model, device, team
        self.optimiser, self.names = make_optimiser(model, task.schedule), (*model.terms, *model.gauges)
        self.parameters = [p for group in self.optimiser.param_groups for p in group["params"]]

    def __call__(self, batch: Any, step: int, rate: float) -> Tensor:
        """`batch` is this worker's part of the global one, or None. Returns its sums and counts, [2, term]."""
        # Seeded afresh, so that dropout after a resume is what it would have been.
        seed(
            self.device, int(np.random.SeedSequence([self.task.config.seed, step, self.team.rank]).generate_state(1)[0])
        )
        self.optimiser.zero_grad()
        totals = self._differentiate(batch)
        self.team.sum_gradients(self.parameters)
        if self.task.schedule.clip:
            nn.utils.clip_grad_norm_(self.parameters, self.task.schedule.clip, foreach=True)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        return totals

    def _differentiate(self, batch: Any) -> Tensor:
        sums, counted = self._losses(batch)
        counts, weights = self._weights(counted)
        if sums.requires_grad:
            (sums * weights).sum().backward()
        return torch.stack([sums.detach(), counts])

    def _losses(self, batch: Any) -> tuple[Tensor, list[int]]:
        task = self.task
        with autocast(self.device, task.config.precision):
            found = {} if batch is None else task.losses(self.model, batch)
        if unlisted := found.keys() - self.names:
            raise InputError(f"The model gave the loss {min(unlisted)!r}. List it in its `terms`, or it cannot count.")
        losses = [found.get(name) or Loss(torch.zeros((), device=self.device), 0) for name in self.names]
        return torch.stack([loss.sum for loss in losses]), [loss.count for loss in losses]

    def _weights(self, counted: list[int]) -> tuple[Tensor, Tensor]:
        """The counts, and what turns each sum into its share of the mean over all workers."""
        counts = torch.tensor(counted, dtype=torch.float32).to(self.device, non_blocking=True)
        return counts, 1 / self.team.sum(counts.clone()).clamp(min=1)


@dataclass(frozen=True)
class Recording:
    graph: "torch.cuda.CUDAGraph"
    block: Tensor  # where it reads its batch
    sums: Tensor
    counts: list[int]


class Replayer(Stepper):
    """On a small batch, launching a kernel takes longer than running it. So each shape of batch is a CUDA graph."""

    takes_parcels = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.recordings: dict[bytes, Recording] = {}
        self.gradients = [torch.zeros_like(p) for p in self.parameters]
        self.weights = torch.ones(len(self.names), device=self.device)
        self.stream, self.pool = torch.cuda.Stream(self.device), torch.cuda.graph_pool_handle()

    def _differentiate(self, batch: Parcel | None) -> Tensor:
        if batch is None:
            return super()._differentiate(None)
        with torch.cuda.device(self.device):
            if batch.skeleton not in self.recordings:
                self.recordings[batch.skeleton] = self._record(batch)
            recording = self.recordings[batch.skeleton]
            counts, weights = self._weights(recording.counts)
            self.weights.copy_(weights)
            recording.block.copy_(batch.block, non_blocking=True)
            recording.graph.replay()
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
        return torch.stack([recording.sums, counts])

    def _record(self, parcel: Parcel) -> Recording:
        block, graph = parcel.block.to(self.device), torch.cuda.CUDAGraph()
        batch = Parcel(parcel.skeleton, block).open(self.device)

        def work() -> tuple[Tensor, list[int]]:
            sums, counts = self._losses(batch)
            found = torch.autograd.grad((sums * self.weights).sum(), self.parameters, materialize_grads=True)
            torch._foreach_copy_(self.gradients, found)
            return sums.detach(), counts

        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            work()  # The libraries set themselves up for this shape, which cannot be recorded.
            self.stream.synchronize()
            graph.capture_begin(self.pool, "thread_local")  # The loaders' thread goes on pinning memory.
            sums, counts = work()
            graph.capture_end()
        return Recording(graph, block, sums, counts)


def stepper(task: Task, model: Network, device: torch.device, team: Team) -> Stepper:
    return (Replayer if task.replays(model, team.size) else Stepper)(task, model, device, team)
