"""`model.matching`: weights with which a word finds the nodes that are like it, before any training.

From a random start the blocks blur all tokens into one, and telling which word is which node takes most of a short
training to find. The idea is Trockman and Kolter's mimetic initialisation.
"""

from typing import Any

import torch
from torch import Tensor, nn

from savqa.models.sa_vqa.batch import POSITIONS

RESIDUAL = 0.3  # of what a block adds, against a random start
SHARPNESS = 1.8


def word_width(width: int) -> int:
    """A token starts with its word in this many dimensions, and with its box or position in the rest."""
    return width - width // 4


def beside_words(rows: int, width: int) -> Tensor:
    return nn.functional.pad(torch.randn(rows, width // 4), (word_width(width), 0))


def start_matching(transformer: Any) -> None:
    width = transformer.positions.shape[1]
    modality = beside_words(1, width)
    transformer.positions[:POSITIONS] += modality
    transformer.positions[POSITIONS:] = 0.4 * beside_words(POSITIONS, width) - modality
    for blocks in (*transformer.stages, transformer.decoder):
        for layer in (layer for block in blocks for layer in (block.attention.out, block.feed_forward[-1])):
            layer.weight *= RESIDUAL
            layer.bias.zero_()
    for block in transformer.stages[1]:  # With equal queries and keys, like attends to like.
        alike = SHARPNESS * _rotation(width)
        alike[:, word_width(width) :] = 0
        block.attention.qkv.weight[: 2 * width] = alike.repeat(2, 1)
    for block in transformer.decoder:  # It passes on the tokens that it attends to as they are.
        block.attention.value.weight.copy_(rotation := _rotation(width))
        block.attention.out.weight.copy_(rotation.T)


def _rotation(width: int) -> Tensor:
    return nn.init.orthogonal_(torch.empty(width, width))
