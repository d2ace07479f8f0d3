"""Tokens stay packed for every linear layer. Only attention pads them, in groups of like length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

LIKE = 0.7  # a sequence joins a group if it is at least this share of the group's longest
GPU_GROUP = 500_000  # pairs of tokens that a further group must save on a GPU, where each costs more launches
ROUND = 64  # Rows come in multiples of this, as a CPU compiles a bfloat16 matmul anew for every shape.

Packing = Literal["cpu", "gpu", "static"]  # static: in so few shapes that a GPU can record a step for each


@dataclass(frozen=True)
class Layout:
    skip: int  # packed tokens at the front that take no part
    filler: int  # blank tokens at the back that round the count of the others up
    slots: Tensor  # [token]: where each of those stands once padded
    graphs: list[Tensor]  # for each group, [sequence, token, token]
    real: list[Tensor]  # for each group, [sequence, token], False on padding
    places: Tensor  # [sequence]: where each stands among the groups' sequences
    across: bool = False  # Groups come in pairs, of images and of their questions, and each attends to the other.

    def through(self, blocks: Callable[[Tensor, "Layout"], Tensor], x: Tensor) -> Tensor:
        """Packed tokens, [token, width], after those that take part have passed `blocks`."""
        active = blocks(self._filled(x), self)
        return torch.cat([x[: self.skip], active[: len(active) - self.filler]])

    def memory(self, x: Tensor) -> list[Tensor]:
        """The same tokens, padded for a decoder."""
        if x.is_cuda and torch.is_autocast_enabled("cuda"):
            x = x.bfloat16()  # once, where autocast would convert them twice in every block
        return self.pad(self._filled(x))

    def _filled(self, x: Tensor) -> Tensor:
        return F.pad(x[self.skip :], (0, 0, 0, self.filler))

    def pad(self, packed: Tensor, parts: int = 1, dtype: torch.dtype | None = None) -> list[Tensor]:
        """[token, parts * width] to one [sequence, token, width] for each group and part, in that order."""
        return list(_Pad.apply(self, parts, dtype or packed.dtype, packed))

    def pack(self, groups: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        return _Pack.apply(self, dtype, *groups)

    def slices(self, flat: Tensor, parts: int) -> list[Tensor]:
        """Views of all the padded rows, [row, parts * width], in the shapes that `pad` gives."""
        *groups, _ = flat.split([*(real.numel() for real in self.real), self.filler])
        rows = zip(groups, self.real, strict=True)
        return [part for group, real in rows for part in group.view(*real.shape, parts, -1).unbind(2)]

    @property
    def rows(self) -> int:
        return sum(real.numel() for real in self.real) + self.filler


# Each is the other's gradient. Left to itself, autograd would copy every token twice as often, and in float32.
class _Pad(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Layout, parts: int, dtype: torch.dtype, packed: Tensor) -> tuple[Tensor, ...]:
        ctx.layout, ctx.dtype = layout, packed.dtype
        flat = packed.new_zeros(layout.rows, packed.shape[1]).index_copy_(0, layout.slots, packed)
        return tuple(layout.slices(flat.to(dtype), parts))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, _Pack.apply(ctx.layout, ctx.dtype, *gradients)


class _Pack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Layout, dtype: torch.dtype, *groups: Tensor) -> Tensor:
        ctx.layout, ctx.parts, ctx.dtype = layout, len(groups) // len(layout.real), groups[0].dtype
        flat = groups[0].new_empty(layout.rows, ctx.parts * groups[0].shape[2], dtype=dtype)
        flat[layout.rows - layout.filler :].zero_()
        for place, group in zip(layout.slices(flat, ctx.parts), groups, strict=True):
            place.copy_(group)
        return flat.index_select(0, layout.slots)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.layout.pad(gradients[0], ctx.parts, ctx.dtype)


def lay_out(
    masks: Sequence[np.ndarray], question_lengths: Sequence[int], tokens: int, packing: Packing = "cpu"
) -> Layout:
    """One stage's layout for `tokens` packed tokens: every sequence's image tokens, then every sequence's question."""
    lengths = np.array([len(mask) for mask in masks])
    groups = _grouped(lengths, packing)
    starts, offset, graphs, real = np.empty_like(lengths), 0, [], []
    for group in groups:
        longest = coarse(lengths[group[0]], 32) if packing == "static" else lengths[group[0]]
        # Padding attends to itself, so that no softmax is over nothing.
        graph = np.tile(np.eye(longest, dtype=masks[0].dtype), (len(group), 1, 1))
        for row, n in enumerate(group):
            graph[row, : lengths[n], : lengths[n]] = masks[n]
            starts[n], offset = offset, offset + longest
        graphs.append(torch.as_tensor(graph))
        real.append(torch.as_tensor(np.arange(longest) < lengths[group, None]))
    counts = np.stack([lengths - question_lengths, np.array(question_lengths)])
    filler, slots = _slots(np.stack([starts, starts + counts[0]]), counts, offset)
    return Layout(tokens - int(counts.sum()), filler, slots, graphs, real, _places(groups))


def lay_out_across(image_lengths: np.ndarray, question_lengths: Sequence[int]) -> Layout:
    """The same for the cross-modality stage, whose G is Regions 3 and 4 whole. The other two are never computed."""
    groups, counts = _grouped(image_lengths, "cpu"), np.stack([image_lengths, np.array(question_lengths)])
    starts, offset, real = np.empty_like(counts), 0, []
    for group in groups:
        for side, lengths in enumerate(counts[:, group]):
            starts[side, group] = offset + lengths.max() * np.arange(len(group))
            offset += lengths.max() * len(group)
            real.append(torch.as_tensor(np.arange(lengths.max()) < lengths[:, None]))
    graphs = [keys[:, None] for keys in swapped(real)]
    return Layout(0, *_slots(starts, counts, offset), graphs, real, _places(groups), across=True)


def swapped(groups: Sequence[Tensor]) -> list[Tensor]:
    """Each pair of groups the other way round."""
    return [group for pair in zip(groups[1::2], groups[::2], strict=True) for group in pair]


def _grouped(lengths: np.ndarray, packing: Packing) -> list[list[int]]:
    """The sequences, the longest first."""
    order, groups = np.argsort(-lengths, kind="stable"), [list[int]()]
    worthwhile, longest = {"cpu": 0, "gpu": GPU_GROUP, "static": np.inf}[packing], lengths.max()
    for left, n, length in zip(range(len(order), 0, -1), order.tolist(), lengths[order].tolist(), strict=True):
        if length < LIKE * longest and left * (longest**2 - length**2) > worthwhile:
            groups, longest = [*groups, []], length
        groups[-1].append(n)
    return groups


def _slots(starts: np.ndarray, counts: np.ndarray, rows: int) -> tuple[int, Tensor]:
    """`filler` and `slots`, from where the images and the questions start among the padded `rows`: [2, sequence]."""
    slots = np.repeat(starts.ravel(), counts.ravel()) + positions(counts.ravel())
    filler = -len(slots) % ROUND
    return filler, torch.as_tensor(np.concatenate([slots, rows + np.arange(filler)]))


def _places(groups: list[list[int]]) -> Tensor:
    return torch.as_tensor(np.concatenate(groups).argsort())


def coarse(size: int, least: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12... times `least`."""
    step = least << max((int(size) // least).bit_length() - 2, 0)
    return max(size + -size % step, least)


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each packed token's position in its own sequence."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
