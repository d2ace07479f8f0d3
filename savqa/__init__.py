"""Visual question answering over scene graphs."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from savqa.config import Config
    from savqa.data.store import Store
    from savqa.errors import InputError
    from savqa.presets import load_config
    from savqa.training.run import Run
    from savqa.workflows.ask import Asker, ask
    from savqa.workflows.demo import demo
    from savqa.workflows.download import download
    from savqa.workflows.lab import Lab
    from savqa.workflows.predict import evaluate, predict
    from savqa.workflows.prepare import prepare
    from savqa.workflows.score import score
    from savqa.workflows.train import train

__all__ = [
    "Asker",
    "Config",
    "InputError",
    "Lab",
    "Run",
    "Store",
    "ask",
    "demo",
    "download",
    "evaluate",
    "load_config",
    "predict",
    "prepare",
    "score",
    "train",
]

_HOMES = {
    "Config": "config",
    "load_config": "presets",
    "InputError": "errors",
    "Store": "data.store",
    "Run": "training.run",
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
