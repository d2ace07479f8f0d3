"""One temperature for a model's answers, so that its confidence is what such answers earn on held-out images."""

from collections.abc import Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from savqa.files import read_json, write_json

CALIBRATION = "calibration.json"
TEMPERATURES = 2 ** torch.linspace(-1.5, 2, 57)
MOST = 5000  # held-out questions; more would not move one number
CAUTION = 2  # nats for a temperature of e, so that a few lucky questions cannot make a model sure of itself


def fit(run: Path, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Each batch has logits and what each answer would earn, both [question, answer]. With none, it stays 1."""
    losses, questions = CAUTION * TEMPERATURES.log() ** 2, 0
    for logits, credit in batches:
        earned, questions = credit.gather(1, logits.argmax(1, True))[:, 0], questions + len(credit)
        for n, temperature in enumerate(TEMPERATURES):
            confidence = (logits / temperature).softmax(1).amax(1).clamp(1e-4, 1 - 1e-4)
            losses[n] += F.binary_cross_entropy(confidence, earned, reduction="sum")
    save(run, TEMPERATURES[losses.argmin()].item(), questions)


def save(run: Path, temperature: float, questions: int) -> None:
    write_json(run / CALIBRATION, {"temperature": temperature, "questions": questions})


def temperature(run: Path) -> float:
    """Runs of format 1 were not calibrated."""
    return read_json(run / CALIBRATION)["temperature"] if (run / CALIBRATION).exists() else 1.0
