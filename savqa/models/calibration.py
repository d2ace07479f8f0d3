"""One temperature for a model's answers, so that its confidence is what such answers earn on held-out images."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from savqa.files import read_json, write_json
from savqa.hardware import SCORED_AT_ONCE, autocast, moved
from savqa.models.interface import Answering, late_fusion

CALIBRATION = "calibration.json"
TEMPERATURES = 2 ** torch.linspace(-1.5, 2, 57)
MOST = 5000  # held-out questions; more would not move one number
CAUTION = 2  # nats for a temperature of e, so that a few lucky questions cannot make a model sure of itself


@torch.no_grad()
def calibrate(task: Answering, folder: Path, device: torch.device) -> None:
    """Fits the weights in `folder`. With too few held-out questions, the temperature stays 1."""
    rows = np.random.default_rng(0).permutation(task.held_out)[: MOST if task.chooses else 0]
    model, size = task.kind.build(task.setup).trained(folder, device), SCORED_AT_ONCE[device.type]
    losses = CAUTION * TEMPERATURES.log() ** 2
    for start in range(0, len(rows), size):
        batch, credit = task.show(model, rows[start : start + size])
        with autocast(device, task.config.precision):
            logits = late_fusion(model.logits(moved(batch, device))).cpu()
        earned = credit.gather(1, logits.argmax(1, True))[:, 0]
        for n, temperature in enumerate(TEMPERATURES):
            confidence = (logits / temperature).softmax(1).amax(1).clamp(1e-4, 1 - 1e-4)
            losses[n] += F.binary_cross_entropy(confidence, earned, reduction="sum")
    write_json(folder / CALIBRATION, {"temperature": TEMPERATURES[losses.argmin()].item(), "questions": len(rows)})


def temperature(folder: Path) -> float:
    """Runs of format 1 were not calibrated."""
    return read_json(folder / CALIBRATION)["temperature"] if (folder / CALIBRATION).exists() else 1.0
