"""Questions a second of `transformers`' LXMERT, a peer of `paper`: model and optimiser only, on random values.

python benchmarks/lxmert.py [float32|bfloat16]
"""

import sys
import time
from collections.abc import Callable

import torch
from transformers import LxmertConfig, LxmertForQuestionAnswering

BATCH, WORDS, REGIONS, ANSWERS, STEPS = 32, 20, 36, 1878, 3
model = LxmertForQuestionAnswering(LxmertConfig(num_qa_labels=ANSWERS))
optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
batch = torch.randint(3000, (BATCH, WORDS)), torch.randn(BATCH, REGIONS, 2048), torch.rand(BATCH, REGIONS, 4)


def loss() -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=sys.argv[1:] == ["bfloat16"]):
        return model(*batch, labels=torch.zeros(BATCH, dtype=torch.long)).loss


def train() -> None:
    optimiser.zero_grad()
    loss().backward()
    optimiser.step()


def rate(work: Callable[[], object]) -> float:
    work()
    start = time.perf_counter()
    for _ in range(STEPS):
        work()
    return round(BATCH * STEPS / (time.perf_counter() - start), 1)


trained = rate(train)
model.eval()
print({"train": trained, "predict": rate(torch.no_grad()(loss))})
