"""Everything that decides what a training learns. An experiment is a value of `Config`."""

import dataclasses
import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin, get_type_hints

from savqa.errors import InputError
from savqa.files import PathLike, read_json

Stream = Literal["visual", "semantic", "question", "aligned"]


def bounded(default: Any, least: float = 0, below: float = math.inf) -> Any:
    """A number with its own range. Otherwise integers start at 1 and floats at 0."""
    return field(default=default, metadata={"range": (least, below)})


@dataclass(frozen=True)
class Schedule:
    epochs: int = 40
    batch: int = 32  # over all workers
    learning_rate: float = 1e-4
    warmup: int = bounded(0)  # steps
    decay: bool = False  # linearly, to zero at the last step
    weight_decay: float = 0.0
    clip: float = 0.0  # largest gradient norm; 0 for no limit
    muon: bool = False  # in place of AdamW, for the hidden linear layers


@dataclass(frozen=True)
class Model:
    streams: tuple[Stream, ...] = ("visual", "semantic")
    width: int = 512
    heads: int = 8
    feed_forward: int = 2048
    blocks_per_stage: int = 2
    decoder_blocks: int = 6
    grid: int = 64  # a corner node is one cell of a grid x grid
    dropout: float = bounded(0.5, below=1)  # on embeddings and heads
    label_smoothing: float = bounded(0.1, below=1)
    answer_start: float = 0.0  # above 0, an answer's output weights start as its word vector, at this length
    guided: bool = True  # Exp. 4 turns it off
    supernode: Literal["sns", "even", "top1", "generator"] = "sns"  # Exp. 8, 7 and 6, or the generator's confidences
    # The aligned stream, which is not in the paper:
    aligned_blocks: int = 4
    alignment: bool = True  # words are matched with labels
    relations: bool = True  # the graph's edges are used
    pointer: bool = True
    regions: bool = True  # a predicted graph's objects carry their regions' features
    word_dropout: float = bounded(0.1, below=1)  # on a graph's labels


@dataclass(frozen=True)
class MadeUp:
    """Questions that the question maker adds to the aligned stream's training."""

    per_epoch: int = bounded(0)
    predicted: float = 1.0  # times as many on predicted graphs, which are slower and have less to teach
    questions: int = 1_000_000  # different ones, at most
    pretraining: int = bounded(0)  # first epochs, in which they also take the real questions' place
    edge_dropout: float = bounded(0.0, below=1)  # Annotators miss edges, so the model must learn to do without.
    noise: float = bounded(0.0, below=1)  # share of true graphs that are spoilt as a detector would


@dataclass(frozen=True)
class Generator:
    width: int = 512
    dropout: float = bounded(0.3, below=1)
    candidates: int = 5  # K, the names in a SuperNode
    attributes: int = bounded(36)  # kept for an image
    edges: int = bounded(72)  # kept for an image
    folds: int = bounded(2, least=2)
    train: Schedule = Schedule(epochs=8, batch=32, learning_rate=1e-3, warmup=20, decay=True, weight_decay=0.01)


@dataclass(frozen=True)
class SNS:
    width: int = 1024
    dropout: float = bounded(0.3, below=1)
    negatives: int = 5
    train: Schedule = Schedule(epochs=8, batch=32, learning_rate=1e-3, warmup=20, decay=True, weight_decay=0.01)


@dataclass(frozen=True)
class Config:
    graphs: Literal["auto", "true", "predicted"] = "auto"  # auto: predicted where the store has regions
    seed: int = bounded(0, below=2**32)
    held_out: float = bounded(0.1, below=1)  # share of training images that chooses checkpoints
    unused: float = bounded(0.0, below=1)  # share of the other images whose questions are left out, for learning curves
    answers: int = 3129  # at most, on the answer list; VQA-v2's customary size, and more than GQA has
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto: bfloat16 where the hardware has it
    model: Model = Model()
    train: Schedule = Schedule()
    made_up: MadeUp = MadeUp()
    generator: Generator = Generator()
    sns: SNS = SNS()

    def flat(self) -> dict[str, Any]:
        """Every value under its dotted key."""
        return dict(_flatten(dataclasses.asdict(self)))

    def set(self, changes: Mapping[str, Any]) -> "Config":
        """A checked copy with `changes`, whose keys are dotted or nested."""
        config, keys = self, self.flat()
        for key, value in _flatten(changes):
            if key not in keys:
                close = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys)
                hint = f"Did you mean {' or '.join(close)}?" if close else f"The keys are {', '.join(keys)}."
                raise InputError(f"There is no config key {key!r}. {hint}")
            config = _replace(config, key.split("."), key, value)
        if config.model.width % config.model.heads:
            raise InputError(f"model.width ({config.model.width}) must divide by model.heads ({config.model.heads}).")
        if "aligned" in config.model.streams and len(config.model.streams) > 1:
            raise InputError("model.streams: the aligned stream takes the regions itself, and trains alone.")
        return config


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _replace(section: Any, path: list[str], key: str, value: Any) -> Any:
    name = path[0]
    if path[1:]:
        return dataclasses.replace(section, **{name: _replace(getattr(section, name), path[1:], key, value)})
    kind = get_type_hints(type(section))[name]
    limits = section.__dataclass_fields__[name].metadata.get("range", (1 if kind is int else 0, math.inf))
    return dataclasses.replace(section, **{name: _parse(kind, limits, key, value)})


def _parse(kind: Any, limits: tuple[float, float], key: str, value: Any) -> Any:
    """`value` as a `kind`. It comes typed from Python and JSON, and as text from the command line."""
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) and value else str(value).split(",")
        return tuple(_parse(get_args(kind)[0], limits, key, item) for item in items)
    text = str(value).strip().lower()
    if kind not in (int, float):
        choices = {"true": True, "false": False} if kind is bool else {choice: choice for choice in get_args(kind)}
        if text in choices:
            return choices[text]
        raise InputError(f"{key} is {value!r}; it takes {' or '.join(choices)}.")
    try:
        if limits[0] <= kind(text) < limits[1]:
            return kind(text)
    except ValueError:
        pass
    wanted = f"{'a whole' if kind is int else 'a'} number of at least {limits[0]}"
    raise InputError(f"{key} is {value!r}; it takes {wanted}{f', below {limits[1]}' * (limits[1] < math.inf)}.")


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
    "train.muon": True,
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
            "train": {"epochs": 8, "batch": 256, "learning_rate": 1e-3, "warmup": 1000},
            "made_up": {"per_epoch": 250_000, "predicted": 1, "questions": 3_000_000},
            "generator": {"width": 512, "train.batch": 32},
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
    "demo": demo,
    "tiny": tiny,
}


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
