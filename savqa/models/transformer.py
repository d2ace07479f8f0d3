"""Sections 5.2 and 5.3: the Transformer that each stream runs."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Model
from savqa.layers import MLP
from savqa.models.attention import Attend, GuidedAttention, QueryAttention
from savqa.models.sa_vqa.batch import Sequences

POSITIONS = 512  # learned for the image's tokens and for the question's; later tokens share the last


class Block(nn.Module):
    def __init__(self, attention: nn.Module, config: Model) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, MLP(config.width, config.feed_forward, config.width)
        self.first_norm, self.second_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)

    def forward(self, x: Tensor, *context: Any) -> Tensor:
        x = self.first_norm(x + self.attention(x, *context))
        return self.second_norm(x + self.feed_forward(x))


class Transformer(nn.Module):
    """An encoder in three mask stages, and a decoder that pools its output with one learned query."""

    def __init__(self, config: Model, attention: Callable[[], Attend]) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.positions = nn.Parameter(0.02 * torch.randn(2 * POSITIONS, width))
        self.dropout = nn.Dropout(config.dropout)
        self.stages = nn.ModuleList(
            nn.ModuleList(
                Block(GuidedAttention(width, heads, attention()), config) for _ in range(config.blocks_per_stage)
            )
            for _ in range(3)
        )
        self.query = nn.Parameter(0.02 * torch.randn(1, width))
        self.decoder = nn.ModuleList(Block(QueryAttention(width, heads), config) for _ in range(config.decoder_blocks))

    def forward(self, image: Tensor, question: Tensor, sequences: Sequences) -> Tensor:
        """Packed image and question tokens, each [token, width], to [sequence, width]."""
        places = torch.cat([sequences.image_positions, sequences.question_positions]).clamp(max=POSITIONS - 1)
        places[len(image) :] += POSITIONS
        x = self.dropout(torch.cat([image, question]) + self.positions.index_select(0, places))
        for stage, layout in zip(self.stages, sequences.stages, strict=True):
            active = F.pad(x[layout.skip :], (0, 0, 0, layout.filler))
            for block in stage.children():
                active = block(active, layout)
            x = torch.cat([x[: layout.skip], active[: len(active) - layout.filler]])

        if active.is_cuda and torch.is_autocast_enabled("cuda"):
            active = active.bfloat16()  # once, where autocast would convert it twice in every block
        memory, pooled = layout.pad(active), self.query.expand(len(layout.places), -1)
        for block in self.decoder:
            pooled = block(pooled, memory, layout.real)
        return pooled.index_select(0, layout.places)
