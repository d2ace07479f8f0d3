"""Questions a second of a preset on a store's true graphs, with batching, through the real training step.

    python benchmarks/speed.py STORE [--preset paper] [--steps 12] [--device auto]

Prints one JSON line. Run it on an idle machine.
"""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
import torch

import savqa
from savqa.data.categories import Categories
from savqa.hardware import autocast, choose_device
from savqa.models.parts import Parts
from savqa.training.answering import Answering
from savqa.training.inputs import AlignedInputs, Inputs
from savqa.training.loop import batches, take_step
from savqa.training.making import mine_categories
from savqa.training.optimiser import make_optimiser
from savqa.training.team import Team
from savqa.workflows.train import settle

WARM_UP = 2  # steps that are not timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    store, device = savqa.Store(args.store), choose_device(args.device)
    config = settle(savqa.load_config(args.preset).set({"graphs": "true"}), store)
    inputs = Inputs(store, "train", config, Parts())
    if "aligned" in config.model.streams:
        categories, answers = Categories.load(mine_categories(store, config, None)), Answering(inputs).answers
        inputs = AlignedInputs(store, "train", config, Parts(), categories=categories, answers=answers)
    task = Answering(inputs)
    model = task.model().to(device)
    optimiser = make_optimiser(model, config.train)
    work = list(batches(task, 0, WARM_UP + args.steps))

    def rate(step: Callable[[np.ndarray], object]) -> float:
        for n, rows in enumerate(work):
            if n == WARM_UP:
                start = time.perf_counter()
            step(rows)
            if device.type == "cuda":
                torch.cuda.synchronize()
        return round(sum(map(len, work[WARM_UP:])) / (time.perf_counter() - start), 1)

    result = {"train": rate(lambda rows: take_step(task, model, optimiser, rows, 0, 1e-4, device, Team()))}
    with torch.no_grad(), autocast(device, config.precision):
        result["predict"] = rate(lambda rows: model.eval()(task.inputs.batch(rows, device)))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
