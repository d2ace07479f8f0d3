"""Visual question answering over scene graphs."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from savqa.config import Config
    from savqa.data.datasets.dataset import Dataset
    from savqa.data.examples import Example
    from savqa.data.scene import SceneGraph
    from savqa.data.store import Store
    from savqa.exceptions import InputError
    from savqa.metrics import Question
    from savqa.models.interface import Model
    from savqa.models.pretrained.backbone import Backbone
    from savqa.presets import load_config
    from savqa.scene_graphs.detectors.detector import Detector
    from savqa.training.run import Run
    from savqa.training.search import Search
    from savqa.workflows.answer import answer
    from savqa.workflows.ask import Asker, ask
    from savqa.workflows.compare import compare, find_runs
    from savqa.workflows.demo import demo
    from savqa.workflows.download import download
    from savqa.workflows.errors import errors
    from savqa.workflows.graph import graph
    from savqa.workflows.lab import Lab
    from savqa.workflows.predict import evaluate, predict, predictions
    from savqa.workflows.prepare import prepare
    from savqa.workflows.reproduce import reproduce
    from savqa.workflows.score import score
    from savqa.workflows.train import train
    from savqa.workflows.tune import tune

__version__ = "0.1.0"
_COMMANDS = ["answer", "ask", "compare", "demo", "download", "errors", "graph", "predict", "prepare", "reproduce"]
_COMMANDS += ["score", "train", "tune"]
_HOMES = {name: f"workflows.{name}" for name in _COMMANDS} | {
    "Asker": "workflows.ask",
    "Backbone": "models.pretrained.backbone",
    "Config": "config",
    "Dataset": "data.datasets.dataset",
    "Detector": "scene_graphs.detectors.detector",
    "Example": "data.examples",
    "InputError": "exceptions",
    "Lab": "workflows.lab",
    "Model": "models.interface",
    "Question": "metrics",
    "Run": "training.run",
    "SceneGraph": "data.scene",
    "Search": "training.search",
    "Store": "data.store",
    "evaluate": "workflows.predict",
    "find_runs": "workflows.compare",
    "load_config": "presets",
    "predictions": "workflows.predict",
}
__all__ = list(_HOMES)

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
    return getattr(import_module(f"savqa.{_HOMES[name]}"), name)
