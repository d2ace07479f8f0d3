"""Small pieces that several networks share."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from savqa.config import Model

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)  # of CLIP's pixels
NEVER = -1e4  # a logit that gets no share, and unlike -inf makes no NaN
QUESTION_POSITIONS = 64  # learned for a question's words; later ones share the last


class MLP(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0, bend: Any = nn.ReLU) -> None:
        super().__init__(nn.Linear(inputs, hidden), bend(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def standard(x: Tensor) -> Tensor:
    """Each row at mean 0 and variance 1: word vectors and region features come at any scale."""
    return F.layer_norm(x, x.shape[-1:])


def answer_head(inputs: int, answers: int, config: Model, bend: Any = nn.ReLU) -> nn.Module:
    """SA-VQA's head (5.4) and SelfGraphVQA's classifier (C.1): pooled features, [question, inputs], to logits."""
    return MLP(inputs, config.width, answers, config.dropout, bend)


def normalised(photos: Sequence[Image.Image], side: int, device: torch.device) -> torch.Tensor:
    """[photo, channel, side, side], as CLIP and the networks after it take them."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        pixels = np.stack([*threads.map(lambda photo: photo.resize((side, side), Image.Resampling.BICUBIC), photos)])
    x = torch.as_tensor(pixels, device=device).float().div_(255)
    return ((x - x.new_tensor(MEAN)) / x.new_tensor(STD)).permute(0, 3, 1, 2)
