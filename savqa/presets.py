"""Named configs, each as changes to those before it. `Config`'s own defaults are SA-VQA at its published size."""

import dataclasses
from typing import Any

from savqa.config import ADDED, Config, MadeUp, flatten
from savqa.exceptions import InputError
from savqa.files import PathLike, read_json

Changes = dict[str, Any]

RECIPE: Changes = {  # what goes beyond the paper, at any size
    "model.streams": "aligned",
    "model.supernode": "generator",
    "model.label_smoothing": 0,
    "model.answer_start": 0,
    "train.optimiser": "muon",
    "made_up.pretraining": 1,
    "made_up.varied": 0.7,
    "made_up.edge_dropout": 0.3,
    "made_up.guessed": 0.15,
    "made_up.noise": 0.1,
}
SELFGRAPH: Changes = {  # what makes any preset SelfGraphVQA
    "answers": 1_000_000,  # all of them (Table A.1)
    "model": {"streams": "selfgraph", "supernode": "top1", "label_smoothing": 0},
}
LEARNING: Changes = {  # what lets either paper's model learn on a laptop
    "model": {"tied": True, "matching": True, "dropout": 0, "label_smoothing": 0, "answer_start": 0},
    "train": {"optimiser": "muon", "epochs": 12, "batch": 64, "learning_rate": 3e-3, "warmup": 100},
    "made_up": {"per_epoch": 48_000, "kinds": "gqa"},
    "made_up.varied": 0.7,
    "made_up.renamed": 0.5,
    "made_up.edge_dropout": 0.25,
}
QUICK: Changes = {"train.epochs": 2}


_small = Config().set(  # for thousands of questions and a laptop
    {
        "model": {"width": 128, "heads": 4, "feed_forward": 256, "blocks_per_stage": 1, "decoder_blocks": 1},
        "model.grid": 8,
        "model.dropout": 0.1,
        "model.answer_start": 4.0,
        "train": {"epochs": 8, "learning_rate": 1e-3, "warmup": 200, "decay": True, "weight_decay": 0.05, "clip": 1.0},
        "generator": {"width": 256, "train.batch": 8},
        "sns": {"width": 256, "train.batch": 8},
    }
)
_paper_small = _small.set(LEARNING).set(
    {"model": {"width": 64, "feed_forward": 128, "blocks_per_stage": 2, "decoder_blocks": 2, "graph": "compact"}}
    | {"made_up.plain": 48_000}
)
_graph = _small.set(RECIPE).set(
    {
        "precision": "float32",  # At this width bfloat16 is the slower.
        "model": {"width": 64, "feed_forward": 128, "aligned_blocks": 2},
        "train": {"epochs": 6, "batch": 64, "learning_rate": 4e-3},
        "made_up": {"per_epoch": 60_000, "predicted": 0.25},
        "model.queries": True,
        "generator": {"attributes": 108, "edges": 72, "queries": True, "sides": False, "builtin": True},
        "generator.background": 0.3,
    }
)
_default = _graph.set({"model.streams": "aligned,photo"})  # The store decides whether it can have both.
_selfgraph = Config().set(  # Table C.1 and section D.1
    {
        **dict(flatten(SELFGRAPH)),
        "model": {"width": 300, "heads": 4, "feed_forward": 1200, "dropout": 0.2},
        "train": {"optimiser": "adam", "batch": 64, "epochs": 50, "weight_decay": 1e-4, "drop_every": 20},
    }
)
_selfgraph_small = (
    _small.set(SELFGRAPH)
    .set(LEARNING)
    .set(
        {
            "precision": "float32",
            "model": {"width": 96, "heads": 1, "feed_forward": 192},
            "selfgraph": {"layers": 2, "graph_width": 96, "root": True, "views": 1},
            "train.learning_rate": 1.5e-3,
        }
    )
)
_toy_stage = {"width": 64, "dropout": 0.1, "train": {"epochs": 3, "batch": 16, "learning_rate": 3e-3}}

PRESETS = {
    "default": _default,
    "graph": _graph,
    "photo": dataclasses.replace(Config(), train=Config().photo.train).set({"model.streams": "photo"}),
    "quick": _graph.set({"train": {"epochs": 3, "learning_rate": 5e-3, "warmup": 50}, "made_up.per_epoch": 24_000}),
    "finetune": _default.set(
        {
            "inherit_answers": True,
            "fall_back": True,
            "train": {"epochs": 3, "batch": 32, "learning_rate": 2e-3},
            "made_up": {"pretraining": 0, "predicted": 0.02},
            "photo.train": {"epochs": 2, "warmup": 5},  # A few hundred questions are a few dozen steps.
        }
    ),
    "full": _default.set(  # for all of GQA on one GPU
        {
            "held_out": 0.02,
            "precision": "auto",
            "model": {"width": 256, "heads": 8, "feed_forward": 1024, "aligned_blocks": 6},
            "train": {"epochs": 8, "batch": 1024, "learning_rate": 2e-3, "warmup": 500},
            "made_up": {"per_epoch": 250_000, "predicted": 1, "questions": 3_000_000},
            "generator": {"width": 512, "train.batch": 32},
            "photo": {"made_up": 0, "train.batch": 32},
        }
    ),
    "paper": Config(),
    "paper-small": _paper_small,
    "paper-quick": _paper_small.set(QUICK),
    "selfgraph": _selfgraph,
    "selfgraph-small": _selfgraph_small,
    "selfgraph-quick": _selfgraph_small.set(QUICK),
    "selfgraph-bert": _selfgraph.set(  # Table C.1 and section D.2
        {
            "model": {"width": 512, "feed_forward": 2048},
            "selfgraph": {"encoder": "bert", "link": True},
            "train": {"optimiser": "adabelief", "batch": 32, "drop_every": 10},
        }
    ),
    "selfgraph-bert-small": _selfgraph_small.set(
        {
            "precision": "auto",
            "selfgraph": {"encoder": "bert", "frozen_bert": True, "bert_layers": 2, "link": True},
            "train.epochs": 4,
        }
    ),
    "demo": _paper_small.set(  # for the toy scenes, which have few words and few objects
        {
            "precision": "float32",
            "made_up": dataclasses.asdict(MadeUp()),
            "model": {"width": 48, "heads": 2, "feed_forward": 96, "grid": 4},
            "train": {"epochs": 10, "learning_rate": 5e-3, "warmup": 15},
            "generator": _toy_stage | {"attributes": 6, "edges": 8},
            "sns": _toy_stage,
        }
    ),
    "tiny": _small.set(  # seconds of training, for tests
        {
            "model": {"width": 32, "heads": 2, "feed_forward": 64, "blocks_per_stage": 2},
            "model.tied": True,
            "model.matching": True,
            "train": {"epochs": 2, "warmup": 5, "learning_rate": 3e-3},
            "generator": {"width": 32, "train.epochs": 2},
            "sns": {"width": 32, "train.epochs": 2},
        }
    ),
}


def load_config(preset: str = "default", file: PathLike | None = None) -> Config:
    """A preset, with the changes that a JSON file holds."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. The presets are {', '.join(PRESETS)}.")
    return changed(PRESETS[preset], file)


def changed(config: Config, file: PathLike | None) -> Config:
    if file is None:
        return config
    changes = read_json(file)
    if not isinstance(changes, dict):
        raise InputError(f'{file} must hold a JSON object of config keys, such as {{"train": {{"epochs": 3}}}}.')
    try:
        return Config.stored(changes) if is_whole(changes) else config.set(changes)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def is_whole(changes: Changes) -> bool:
    """Whether they hold every key, as a run's config.json and a search's best.json do."""
    first = {key for key in Config().flat() if key not in ADDED and not key.startswith("photo.")}
    return first <= dict(flatten(changes)).keys()
