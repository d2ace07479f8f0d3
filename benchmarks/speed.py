"""Questions a second of a preset, through the real training step and its loaders.

    python benchmarks/speed.py STORE [--preset paper] [--set KEY=VALUE]... [--steps 12] [--device auto]

Prints one JSON line. `waiting` is the share of training spent waiting for a batch. On a CPU, `ceiling` is the GFLOPS
of one large matrix product, and the shares are of that: a prediction's products, and thrice those for training.
It takes true graphs and real questions, unless `--set` says otherwise. Run it on an idle machine.
"""

import argparse
import json
import time
import timeit
from functools import partial

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import savqa
from savqa.hardware import autocast, choose_device
from savqa.models.answering import Answering
from savqa.training.loader import fed
from savqa.training.plan import Plan
from savqa.training.timing import throwaway, time_steps


def measure(task: Answering, device: torch.device, steps: int) -> dict[str, float]:
    model, size, warm_up = task.model().to(device), task.schedule.batch, max(2, steps // 4)
    rng, photos = np.random.default_rng(0), "photo" in task.config.reads

    def drawn(rows: np.ndarray) -> list[np.ndarray]:
        """Every batch is full and new, however small the store is."""
        return [rng.choice(rows, size) for _ in range(warm_up + steps)]

    timing = time_steps(task, model, jobs := drawn(task.epoch(task.schedule.epochs - 1)), warm_up)
    views = 2 if "selfgraph" in task.config.model.streams and task.config.selfgraph.siamese else 1
    train = timing.examples / views / timing.seconds
    rates = {"train": round(train, 1), "waiting": round(timing.waiting / timing.seconds, 3)}
    if photos:  # How long an answer takes depends on the weights. ask.py times that.
        return rates
    jobs = drawn(task.training) if task.config.made_up.per_epoch else jobs
    feeding = fed(partial(task.show, model.eval()), jobs, len(jobs), device, model.slow_to_batch)
    with torch.no_grad(), autocast(device, task.config.precision), feeding as stream:
        ends = []
        for batch in stream:
            float(task.tally(model, batch)["accuracy"][0])  # which waits for a GPU
            ends.append(time.perf_counter())
    rates["predict"] = round(predict := size * steps / (ends[-1] - ends[warm_up - 1]), 1)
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
    plan, device = Plan(savqa.Store(args.store), config), choose_device(args.device)
    plan.derive(device)
    with throwaway(plan, device) as task:
        print(json.dumps(measure(task, device, args.steps)))


if __name__ == "__main__":
    main()
