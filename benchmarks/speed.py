"""Questions a second of a preset on a store's true graphs, through the real training step and its loaders.

    python benchmarks/speed.py STORE [--preset paper] [--set KEY=VALUE]... [--steps 12] [--device auto]

Prints one JSON line. `waiting` is the share of training spent waiting for a batch. On a CPU, `ceiling` is the GFLOPS
of one large matrix product, and the shares are of that: a prediction's products, and thrice those for training.
Run it on an idle machine.
"""

import argparse
import json
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import savqa
from savqa.hardware import autocast, choose_device
from savqa.task import Task
from savqa.training.loader import fed
from savqa.training.plan import Plan
from savqa.training.step import Team, stepper


def measure(task: Task, device: torch.device, steps: int) -> dict[str, float]:
    model, size, warm_up = task.model().to(device), task.schedule.batch, max(2, steps // 4)
    take_step, rng = stepper(task, model, device, Team()), np.random.default_rng(0)
    # Every batch is full and new, however small the store is.
    jobs = [rng.choice(task.training, size) for _ in range(warm_up + steps)]

    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def rate(stream: Iterator[Any], work: Callable[[Any], object]) -> tuple[float, float]:
        for _ in range(warm_up):
            work(next(stream))
        start, waited = clock(), 0.0
        for _ in range(steps):
            asked, batch = time.perf_counter(), next(stream)
            waited += time.perf_counter() - asked
            work(batch)
        seconds = clock() - start
        return round(size * steps / seconds, 1), round(waited / seconds, 3)

    with fed(
        lambda rows: task.load(model, rows, 0), jobs, len(jobs), device, model.slow_to_batch, take_step.takes_parcels
    ) as stream:
        train, waiting = rate(stream, lambda batch: take_step(batch, 0, 1e-4))
    model.eval()
    feeding = fed(lambda rows: task.show(model, rows), jobs, len(jobs), device, model.slow_to_batch)
    with torch.no_grad(), autocast(device, task.config.precision), feeding as stream:
        predict, _ = rate(stream, lambda batch: task.tally(model, batch))
    rates = {"train": train, "waiting": waiting, "predict": predict}
    if device.type == "cuda":
        return rates
    model.requires_grad_(False)
    with autocast(device, task.config.precision):
        with FlopCounterMode(display=False) as counter:
            for rows in jobs[warm_up:]:
                task.tally(model, task.show(model, rows))
        each, most = counter.get_total_flops() / 1e9 / (size * steps), ceiling()
    shares = {"train_share": 3 * each * train / most, "predict_share": each * predict / most}
    return rates | {"ceiling": round(most)} | {name: round(share, 2) for name, share in shares.items()}


def ceiling() -> float:
    dtype = (torch.ones(1, 1) @ torch.ones(1, 1)).dtype  # the precision in use
    a, b = torch.randn(4096, 512, dtype=dtype), torch.randn(512, 2048, dtype=dtype)
    return 2 * a.numel() * b.shape[1] / 1e9 / min(timeit.repeat(lambda: a @ b, number=1, repeat=8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    changes = {"graphs": "true", "made_up.per_epoch": 0, "made_up.pretraining": 0}
    config = savqa.load_config(args.preset).set(changes | dict(change.split("=", 1) for change in args.set))
    device = choose_device(args.device)
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(savqa.Store(args.store), config)
        task = plan.task(plan.create(Path(folder, "run")), device)
        print(json.dumps(measure(task, device, args.steps)))


if __name__ == "__main__":
    main()
