"""`model.matching`: weights with which an instruction is the question's words, and finds the nodes that are like them.

From a random start, three layers of products have to line up by chance before a word's match with a node counts.
"""

from typing import Any

import torch
from torch import nn

RESIDUAL = 0.1  # of what a layer adds, against a random start


def start_matching(model: Any) -> None:
    width = model.attributes.in_features
    same, summing = torch.eye(width), width**-0.5  # A row of the second adds up a product into a dot product.
    for layer in (*getattr(model.questions, "layers", ()), *model.instructions.layers):
        layer.self_attn.out_proj.weight *= RESIDUAL
        layer.linear2.weight *= RESIDUAL

    model.instructions.queries *= 5
    for layer in model.instructions.layers:  # It passes on the words that it attends to as they are.
        layer.multihead_attn.in_proj_weight[2 * width :] = same
        layer.multihead_attn.out_proj.weight.copy_(2 * same)

    model.attributes.weight.copy_(0.7 * same)
    model.boxes[-1].weight *= 5
    model.directions.weight.copy_(torch.cat([same, nn.init.orthogonal_(same.clone())]))
    for step in model.steps:
        step.steer.weight[:width] = step.steer.weight[2 * width :] = 0.5 * same
        step.gat.lin.weight *= RESIDUAL
        step.gat.lin.weight[:: step.gat.head_width] = summing
        if step.gat.res is not None:
            step.gat.res.weight *= RESIDUAL
            step.gat.res.weight[::8] = summing

    pooling = model.pooling
    for layer in (pooling.nodes, pooling.question[0], pooling.question[-1]):
        nn.init.eye_(layer.weight)
    # The MLP between the question and the gates is linear for now, as the bias keeps its ReLU open.
    pooling.question[0].bias.fill_(1)
    pooling.question[-1].weight *= 3
    pooling.question[-1].bias.fill_(-3)
    pooling.gate[0].weight[:4], pooling.gate[0].bias[:4] = summing, 0
