"""Visual question answering over scene graphs."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from savqa.config import Config
    from savqa.data.datasets.dataset import Dataset
    from savqa.data.store import Store
    from savqa.errors import InputError
    from savqa.metrics import Question
    from savqa.presets import load_config
    from savqa.scene_graphs.detectors.detector import Detector
    from savqa.training.run import Run
    from savqa.training.search import Search
    from savqa.workflows.ask import Asker, ask
    from savqa.workflows.compare import compare, find_runs
    from savqa.workflows.demo import demo
    from savqa.workflows.download import download
    from savqa.workflows.lab import Lab
    from savqa.workflows.predict import evaluate, predict
    from savqa.workflows.prepare import prepare
    from savqa.workflows.reproduce import reproduce
    from savqa.workflows.score import score
    from savqa.workflows.train import train
    from savqa.workflows.tune import tune

__version__ = "0.1.0"
__all__ = [
    "Asker",
    "Config",
    "Dataset",
    "Detector",
    "InputError",
    "Lab",
    "Question",
    "Run",
    "Search",
    "Store",
    "ask",
    "compare",
    "demo",
    "download",
    "evaluate",
    "find_runs",
    "load_config",
    "predict",
    "prepare",
    "reproduce",
    "score",
    "train",
    "tune",
]

_HOMES = {
    "Config": "config",
    "load_config": "presets",
    "InputError": "errors",
    "Dataset": "data.datasets.dataset",
    "Detector": "scene_graphs.detectors.detector",
    "Question": "metrics",
    "Store": "data.store",
    "Run": "training.run",
    "Search": "training.search",
    "find_runs": "workflows.compare",
    "Asker": "workflows.ask",
    "Lab": "workflows.lab",
    "evaluate": "workflows.predict",
}

# Progress goes to standard error, unless the program has set up logging itself.
if not logging.getLogger().handlers:
    for _package in ("savqa", "ray_jobs"):
        logging.getLogger(_package).addHandler(logging.StreamHandler())
        logging.getLogger(_package).setLevel(logging.INFO)
        logging.getLogger(_package).propagate = False


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `score` and `--help` do not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'savqa' has no attribute {name!r}")
    return getattr(import_module(f"savqa.{_HOMES.get(name, f'workflows.{name}')}"), name)
