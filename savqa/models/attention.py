"""Section 5.1: attention that a graph guides."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.hardware import float32_on_cpu
from savqa.layers import MLP
from savqa.models.layout import Layout, swapped

Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def guided_attention(q: Tensor, k: Tensor, v: Tensor, graph: Tensor) -> Tensor:
    """Eq. 3. q, k, v: [batch, head, token, dim]; graph: [batch, token, token], True where attention may go."""
    # Masking before the softmax equals masking after it and renormalising.
    return F.scaled_dot_product_attention(q, k, v, attn_mask=graph[:, None])


def aligned_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """Eq. 3 with a soft, learned G, whose logarithm is `bias`: [batch, head, token, token]."""
    return (q @ k.mT * q.shape[-1] ** -0.5 + bias).softmax(-1) @ v


class GuidedAttention(nn.Module):
    """Multi-head self-attention over packed tokens, [token, width]."""

    def __init__(self, width: int, heads: int, attend: Attend) -> None:
        super().__init__()
        self.heads, self.attend = heads, attend
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        qkv = self.qkv(x)
        with float32_on_cpu():
            attended = [self.attend(*group).transpose(1, 2).flatten(2) for group in self._groups(qkv, layout)]
        return self.out(layout.pack(attended, qkv.dtype))

    def weights(self, x: Tensor, layout: Layout) -> Tensor:
        """[head, token, token] for a batch of one. Attending to one-hot values gives back the weights."""
        [(q, k, _, graph)] = self._groups(self.qkv(x), layout)
        return self.attend(q, k, torch.eye(q.shape[2]).to(q).expand(1, self.heads, -1, -1), graph)[0]

    def _groups(self, qkv: Tensor, layout: Layout) -> list[tuple[Tensor, ...]]:
        """Each group's q, k, v and graph."""
        padded = layout.pad(qkv, 3, torch.float32 if qkv.is_cpu else None)
        heads = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in padded]
        keys, values = (swapped(groups) if layout.across else groups for groups in (heads[1::3], heads[2::3]))
        return list(zip(heads[::3], keys, values, layout.graphs, strict=True))


class QueryAttention(nn.Module):
    """Multi-head attention of one query a sequence, [sequence, width], over that sequence's tokens."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        # No biases: a key's cancels in the softmax, and a value's is part of `out`'s.
        self.key, self.value = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, memory: list[Tensor], real: list[Tensor]) -> Tensor:
        # q.(Wm) = (qW).m, so the query is projected in place of every token; values are projected once pooled.
        key, value = (layer.weight.unflatten(0, (self.heads, -1)) for layer in (self.key, self.value))
        q = torch.einsum("shd,hdw->shw", self.query(x).unflatten(1, (self.heads, -1)), key) * key.shape[1] ** -0.5
        queries = (q.float() if q.is_cpu else q).split([len(group) for group in memory])
        with float32_on_cpu():
            pooled = [
                (part @ tokens.mT).masked_fill(~mask[:, None], -torch.inf).softmax(-1) @ tokens
                for part, tokens, mask in zip(queries, memory, real, strict=True)
            ]
        return self.out(torch.einsum("shw,hdw->shd", torch.cat(pooled), value).flatten(1))


class Block(nn.Module):
    def __init__(self, attention: nn.Module, width: int, feed_forward: int) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, MLP(width, feed_forward, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        x = self.first_norm(x + self.attention(x, *context))
        return self.second_norm(x + self.feed_forward(x))
