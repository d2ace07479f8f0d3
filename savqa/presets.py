"""Named configs."""

from typing import Any, Literal

from savqa.config import Config
from savqa.errors import InputError
from savqa.files import PathLike, read_json


def paper() -> Config:
    """SA-VQA at its published size."""
    return Config()


def paper_small() -> Config:
    """The same model, sized for thousands of questions and a laptop."""
    stage = {"width": 256, "train.batch": 8}
    return paper().set(
        {
            "model": {"width": 128, "heads": 4, "feed_forward": 256, "blocks_per_stage": 1, "decoder_blocks": 1},
            "model.grid": 8,
            "model.dropout": 0.1,
            "model.answer_start": 4.0,
            "train": {"epochs": 8, "learning_rate": 1e-3, "warmup": 200, "decay": True, "weight_decay": 0.05},
            "train.clip": 1.0,
            "generator": stage,
            "sns": stage,
        }
    )


RECIPE: dict[str, Any] = {  # what goes beyond the paper, at any size
    "model.streams": "aligned",
    "model.supernode": "generator",
    "model.label_smoothing": 0,
    "model.answer_start": 0,
    "train.optimiser": "muon",
    "made_up.pretraining": 1,
    "made_up.edge_dropout": 0.2,
    "made_up.noise": 0.3,
}


def default() -> Config:
    """The recipe, sized for a laptop."""
    return paper_small().set(
        RECIPE
        | {
            "precision": "float32",  # At this width bfloat16 is the slower.
            "model": {"width": 64, "feed_forward": 128},
            "train": {"epochs": 5, "learning_rate": 3e-3},
            "made_up": {"per_epoch": 54_000, "predicted": 0.1},
            "generator": {"attributes": 108, "edges": 216},
        }
    )


def finetune() -> Config:
    """`default` for a model that starts from another run, and so needs no pre-training."""
    return default().set({"train": {"epochs": 3, "learning_rate": 2e-3}, "made_up.pretraining": 0})


def full() -> Config:
    """The recipe, sized for all of GQA on one GPU."""
    return default().set(
        {
            "held_out": 0.02,
            "precision": "auto",
            "model": {"width": 256, "heads": 8, "feed_forward": 1024, "aligned_blocks": 6},
            "train": {"epochs": 8, "batch": 1024, "learning_rate": 2e-3, "warmup": 500},
            "made_up": {"per_epoch": 250_000, "predicted": 1, "questions": 3_000_000},
            "generator": {"width": 512, "train.batch": 32},
        }
    )


SELFGRAPH: dict[str, Any] = {  # what makes any preset SelfGraphVQA
    "answers": 1_000_000,  # all of them (Table A.1)
    "model": {"streams": "selfgraph", "supernode": "top1", "label_smoothing": 0},
}


def selfgraph() -> Config:
    """SelfGraphVQA with word vectors and a Transformer: Table C.1 and section D.1."""
    return (
        paper()
        .set(SELFGRAPH)
        .set(
            {
                "model": {"width": 300, "heads": 4, "feed_forward": 1200, "dropout": 0.2},
                "train": {"optimiser": "adam", "batch": 64, "epochs": 50, "weight_decay": 1e-4, "drop_every": 20},
            }
        )
    )


def selfgraph_bert() -> Config:
    """With BERT and the link regulariser: Table C.1 and section D.2."""
    return selfgraph().set(
        {
            "model": {"width": 512, "feed_forward": 2048},
            "selfgraph": {"encoder": "bert", "link": True},
            "train": {"optimiser": "adabelief", "batch": 32, "drop_every": 10},
        }
    )


def selfgraph_small() -> Config:
    """`selfgraph` on `paper-small`'s schedule, for thousands of questions and a laptop."""
    return (
        paper_small()
        .set(SELFGRAPH)
        .set(
            {
                "precision": "float32",
                "model": {"width": 96, "feed_forward": 192, "dropout": 0.2},
                "selfgraph": {"layers": 1, "graph_width": 128, "views": 1},
            }
        )
    )


def selfgraph_bert_small() -> Config:
    return selfgraph_small().set(
        {
            "precision": "auto",
            "selfgraph": {"encoder": "bert", "frozen_bert": True, "link": True},
            "train": {"optimiser": "adabelief", "epochs": 4},
        }
    )


def demo() -> Config:
    """For the made-up scenes, which have few words and few objects."""
    stage = {"width": 64, "dropout": 0.1, "train": {"epochs": 3, "batch": 16, "learning_rate": 3e-3}}
    return paper_small().set(
        {
            "model": {"width": 64, "feed_forward": 128, "grid": 4, "dropout": 0.0},
            "train": {"epochs": 12, "batch": 64, "learning_rate": 2e-3, "warmup": 50},
            "generator": stage | {"attributes": 6, "edges": 8},
            "sns": stage,
        }
    )


def tiny() -> Config:
    """Seconds of training, for tests."""
    stage = {"width": 32, "train.epochs": 2}
    return paper_small().set(
        {
            "model": {"width": 32, "heads": 2, "feed_forward": 64},
            "train": {"epochs": 2, "warmup": 5, "learning_rate": 3e-3},
            "generator": stage,
            "sns": stage,
        }
    )


PRESETS = {
    "default": default,
    "finetune": finetune,
    "full": full,
    "paper": paper,
    "paper-small": paper_small,
    "selfgraph": selfgraph,
    "selfgraph-small": selfgraph_small,
    "selfgraph-bert": selfgraph_bert,
    "selfgraph-bert-small": selfgraph_bert_small,
    "demo": demo,
    "tiny": tiny,
}


Family = Literal["savqa", "selfgraph", "bert", "recipe"]
SIZES = {"tiny": "tiny", "small": "paper-small", "full": "paper"}
SIBLINGS = {
    "paper": {"selfgraph": selfgraph, "bert": selfgraph_bert, "recipe": full},
    "paper-small": {"selfgraph": selfgraph_small, "bert": selfgraph_bert_small, "recipe": default},
}


def sibling(preset: str, family: Family) -> Config:
    """A family's model at the size of one of SA-VQA's presets."""
    config = load_config(preset)
    if config.has("aligned", "selfgraph"):
        raise InputError(
            f"{preset} is not one of SA-VQA's presets, which set the size: paper, paper-small, demo, tiny."
        )
    if family == "savqa":
        return config
    if preset in SIBLINGS:
        return SIBLINGS[preset][family]()
    if family == "recipe":
        return config.set(RECIPE | {"train.epochs": 2, "made_up.per_epoch": 2000})
    own = {"layers": 1, "graph_width": config.model.width, "views": 1}
    bert = {"encoder": "bert", "frozen_bert": True, "bert_layers": 1} if family == "bert" else {}
    changes = {"selfgraph": own | bert, "precision": "float32", "train.epochs": min(config.train.epochs, 3)}
    return config.set(SELFGRAPH).set(changes)


def load_config(preset: str = "default", file: PathLike | None = None) -> Config:
    """A preset, with the changes that a JSON file holds."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. The presets are {', '.join(PRESETS)}.")
    if file is None:
        return PRESETS[preset]()
    changes = read_json(file)
    if not isinstance(changes, dict):
        raise InputError(f'{file} must hold a JSON object of config keys, such as {{"train": {{"epochs": 3}}}}.')
    try:
        return PRESETS[preset]().set(changes)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
