"""Everything that decides what a training learns. An experiment is a value of `Config`."""

import dataclasses
import difflib
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from savqa.exceptions import InputError

# In leaked and named graphs, annotations are mixed into the predicted ones. Both are diagnostics.
Graphs = Literal["auto", "true", "predicted", "leaked", "named"]
Precision = Literal["auto", "float32", "bfloat16"]  # auto: bfloat16 where the hardware has it
# The commit of each Hugging Face model that is fetched, since a name alone can come to mean other weights.
REVISIONS = {
    "Salesforce/blip-vqa-base": "787b3d35d57e49572baabd22884b3d5a05acf072",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
}
# Keys that came after format 1, each with the value that a config without it was trained with.
ADDED: dict[str, Any] = {
    "checkpoint": "best",
    "inherit_answers": False,
    "fall_back": False,
    "model.graph": "undirected",
    "model.loops": True,
    "model.tied": False,
    "model.matching": False,
    "model.grounding": False,
    "model.taxonomy": False,
    "model.queries": False,
    "generator.queries": False,
    "generator.builtin": False,
    "generator.sides": True,
    "generator.background": 0,
    "sns.folds": 1,
    "made_up.kinds": "everyday",
    "made_up.varied": 0,
    "made_up.guessed": 0,
    "made_up.renamed": 0,
    "made_up.sampled": True,
    "made_up.plain": 0,
    "selfgraph.root": False,
}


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
    drop_every: int = bounded(0)  # epochs after which the rate falls to a tenth; 0 for never
    weight_decay: float = 0.0
    clip: float = 0.0  # largest gradient norm; 0 for no limit
    optimiser: Literal["adamw", "adam", "adabelief", "muon"] = "adamw"


@dataclass(frozen=True)
class Model:
    streams: tuple[str, ...] = ("visual", "semantic")  # Each folder of savqa/models names its own.
    width: int = 512
    heads: int = 8
    feed_forward: int = 2048
    blocks_per_stage: int = 2
    decoder_blocks: int = 6
    grid: int = 64  # a corner node is one cell of a grid x grid
    dropout: float = bounded(0.5, below=1)  # on embeddings and heads
    label_smoothing: float = bounded(0.1, below=1)
    answer_start: float = 0.0  # above 0, an answer's output weights start as its word vector, at this length
    tied: bool = False  # one linear map embeds words, labels and answers, so that naming a node is copying it
    matching: bool = False  # weights start so that a word finds the labels that are like it
    graph: Literal["undirected", "directed", "compact"] = "directed"  # SA-VQA's semantic graph
    loops: bool = False  # a token attends to itself in the cross-modality stage too
    guided: bool = True  # Exp. 4 turns it off
    stream_heads: bool = True  # Exp. 5 trains the fused head alone
    supernode: Literal["sns", "even", "top1", "generator"] = "sns"  # Exp. 8, 7 and 6, or the generator's confidences
    # The aligned stream, which is not in the paper:
    aligned_blocks: int = 4
    alignment: bool = True  # words are matched with labels
    relations: bool = True  # the graph's edges are used
    pointer: bool = True
    grounding: bool = True  # each word is given the objects that it stands for
    taxonomy: bool = True  # categories start from the built-in lists
    regions: bool = True  # a predicted graph's objects carry their regions' features
    queries: bool = False  # words are matched with regions by the detector's text encoder, where it has one
    word_dropout: float = bounded(0.1, below=1)  # on a graph's labels; with grounding it also blurs word vectors


@dataclass(frozen=True)
class SelfGraph:
    """SelfGraphVQA. Its node, link and question width, its heads and its classifier's dropout are `Model`'s."""

    similarity: Literal["none", "local", "global", "selfsim"] = "selfsim"
    link: bool = False  # the link regulariser, which unfreezes the generator
    beta: float = 1.0  # the weight of both
    temperature: float = bounded(0.1, least=0.001)  # of selfsim's distributions
    augment: Literal["auto", "photos", "regions", "graph"] = "auto"  # auto: the first that the store allows
    views: int = 2  # of each photo or set of regions, computed ahead
    instructions: int = 5  # M, and so the GAT's layers
    layers: int = 3  # of the question's encoder, and of its decoder
    graph_width: int = 512
    root: bool = False  # a GAT layer also maps each node itself, whatever it attends to
    encoder: Literal["transformer", "bert"] = "transformer"
    bert: str = "google-bert/bert-base-uncased"  # on the Hugging Face hub, or a folder
    bert_layers: int = 12  # the first so many are kept
    frozen_bert: bool = False

    @property
    def siamese(self) -> bool:
        return self.similarity != "none" or self.link


@dataclass(frozen=True)
class MadeUp:
    """Questions that the question maker adds to a training. The photo stream has `photo.made_up`."""

    per_epoch: int = bounded(0)
    kinds: Literal["everyday", "gqa"] = "everyday"  # every skill in many wordings, or just what GQA asks, as it does
    predicted: float = 1.0  # times as many on regions, which are slower and have less to teach
    sampled: bool = True  # on predicted graphs, half are asked of a graph that the predicted one allows
    plain: int = bounded(0)  # The first so many are all of that kind, and the model is shown that very graph.
    questions: int = 1_000_000  # different ones, at most
    pretraining: int = bounded(0)  # first epochs, in which they also take the real questions' place
    varied: float = bounded(0.0, below=1)  # share that is asked of a part of a graph, perhaps with more namesakes
    renamed: float = bounded(0.0, below=1)  # share of true graphs whose things become others of their category
    edge_dropout: float = bounded(0.0, below=1)  # Annotators miss edges, so the model must learn to do without.
    guessed: float = bounded(0.0, below=1)  # share of questions for an attribute that are shown the graph without it
    noise: float = bounded(0.0, below=1)  # share of true graphs that are spoilt as a detector would


@dataclass(frozen=True)
class Generator:
    width: int = 512
    dropout: float = bounded(0.3, below=1)
    candidates: int = 5  # K, the names in a SuperNode
    attributes: int = bounded(36)  # kept for an image
    edges: int = bounded(72)  # kept for an image
    folds: int = bounded(2, least=2)
    queries: bool = False  # labels are matched with regions by the detector's text encoder, where it has one
    background: float = 0.0  # the weight of a region that matches no object, which learns to have no name
    sides: bool = True  # left and right are among the predicates. The boxes say as much.
    builtin: bool = False  # a store of owlvit's regions with no graphs to learn from borrows builtin:photos' generator
    train: Schedule = Schedule(epochs=8, batch=32, learning_rate=1e-3, warmup=20, decay=True, weight_decay=0.01)


@dataclass(frozen=True)
class SNS:
    width: int = 1024
    dropout: float = bounded(0.3, below=1)
    negatives: int = 5
    folds: int = 2  # With 1, SNS weighs the very images that it trained on.
    train: Schedule = Schedule(epochs=8, batch=32, learning_rate=1e-3, warmup=20, decay=True, weight_decay=0.01)


@dataclass(frozen=True)
class Photo:
    """The photo stream."""

    backbone: str = "Salesforce/blip-vqa-base"  # on the Hugging Face hub, or a folder
    pixels: int = bounded(384, least=32)  # a side of the square that it sees
    precision: Precision = "auto"
    layers: int = bounded(12)  # The last so many get adapters; with 0, only the head adapts.
    rank: int = 4  # of an adapter
    visit: int = 4  # questions of one photo that are trained on together. `photo.train.batch` counts such visits.
    made_up: int = bounded(8)  # questions about each annotated photo in an epoch: twice that at first, none at the end
    train: Schedule = Schedule(epochs=1, batch=8, learning_rate=1e-3, warmup=20, decay=True, clip=1.0)


@dataclass(frozen=True)
class Config:
    graphs: Graphs = "auto"  # auto: predicted where the store has regions
    wrong_names: float = bounded(0.0, below=1)  # Table 3: share of annotated names that are replaced at random
    seed: int = bounded(0, below=2**32)
    held_out: float = bounded(0.1, below=1)  # share of training images that chooses checkpoints
    checkpoint: Literal["best", "last"] = "best"  # the epoch whose weights answer; the best is by those images
    unused: float = bounded(0.0, below=1)  # share of the other images whose questions are left out, for learning curves
    answers: int = 3129  # at most, on the answer list; VQA-v2's customary size, and more than GQA has
    inherit_answers: bool = False  # the list also has those of the run that it starts from
    fall_back: bool = False  # to the run that it starts from, if it ends worse than that on the held-out images
    precision: Precision = "auto"
    model: Model = Model()
    train: Schedule = Schedule()
    selfgraph: SelfGraph = SelfGraph()
    made_up: MadeUp = MadeUp()
    generator: Generator = Generator()
    sns: SNS = SNS()
    photo: Photo = Photo()
    own: tuple[tuple[str, Any], ...] = ()  # the settings of a user's model or loss, under the keys own.NAME
    reads: tuple[str, ...] = ("graph",)  # No key: the model says whether it reads an image's graph, features, photo.

    @property
    def graphs_used(self) -> str:
        return self.graphs if "graph" in self.reads else "none"

    @property
    def generated(self) -> bool:
        """Whether the model's graphs come through a generator."""
        return self.graphs_used in ("predicted", "leaked", "named")

    @property
    def on_regions(self) -> bool:
        """Whether it reads regions, or is the baseline of a model that does."""
        return self.uses_regions or self.graphs not in ("auto", "true")

    @property
    def samples_graphs(self) -> bool:
        """Whether questions are made up about predicted graphs too."""
        return self.graphs in ("predicted", "leaked") and self.made_up.sampled and bool(self.made_up.per_epoch)

    @property
    def made_up_per_epoch(self) -> int:
        return round(self.made_up.per_epoch * (self.made_up.predicted if self.on_regions else 1))

    @property
    def reads_true_graphs_alone(self) -> bool:
        """Only then can a made-up question be asked of a changed graph."""
        return self.graphs_used == "true" and self.reads == ("graph",)

    @property
    def uses_regions(self) -> bool:
        return self.generated or "features" in self.reads

    @property
    def graphs_label(self) -> str:
        """What a score was measured with. Only scores with one label can be ranked."""
        used = self.graphs_used
        wrong = f", {self.wrong_names:.0%} wrong names" if self.wrong_names and used in ("true", "named") else ""
        return used + wrong

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Config":
        """A config as a run or a search has stored it, in any format."""
        config = cls().set(ADDED | dict(values))
        # Before there was a choice of kinds, only the aligned stream took made-up questions.
        idle = "made_up.kinds" not in dict(flatten(values)) and "aligned" not in config.model.streams
        return config.set({"made_up.per_epoch": 0}) if idle else config

    def flat(self) -> dict[str, Any]:
        """Every value under its dotted key."""
        tree = dataclasses.asdict(self) | {"own": dict(self.own)}
        return {key: value for key, value in flatten(tree) if key != "reads"}

    def parse(self, key: str, value: Any) -> Any:
        """`value` as the dotted `key` takes it."""
        if key.startswith("own."):  # It has its default's type, once the part that it belongs to is known.
            default = dict(self.own).get(key.removeprefix("own."))
            return value if default is None else _parse(type(default), (-math.inf, math.inf), key, value)
        if key not in (keys := _keys()):
            close = [k for k in keys if k.endswith(f".{key}")] or difflib.get_close_matches(key, keys)
            hint = f"Did you mean {' or '.join(close)}?" if close else f"The keys are {', '.join(keys)}."
            raise InputError(f"There is no config key {key!r}. {hint}")
        return _parse(*keys[key], key, value)

    def set(self, changes: Mapping[str, Any]) -> "Config":
        """A checked copy with `changes`, whose keys are dotted or nested."""
        config = self
        for key, value in flatten(changes):
            section, _, name = key.partition(".")
            if section == "own" and name:
                own = dict(config.own) | {name: self.parse(key, value)}
                config = dataclasses.replace(config, own=tuple(sorted(own.items())))
            else:
                config = _replace(config, key.split("."), self.parse(key, value))
        if config.model.width % config.model.heads:
            raise InputError(f"model.width ({config.model.width}) must divide by model.heads ({config.model.heads}).")
        return config


def spelt(value: Any) -> str:
    """A value as `--set` takes it."""
    return ",".join(value) if isinstance(value, tuple) else str(value)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@cache
def _keys(section: Any = Config, prefix: str = "") -> dict[str, tuple[Any, tuple[float, float]]]:
    """Each dotted key's type and range."""
    keys: dict[str, Any] = {}
    for name, kind in get_type_hints(section).items():
        limits = section.__dataclass_fields__[name].metadata.get("range", (1 if kind is int else 0, math.inf))
        if hasattr(kind, "__dataclass_fields__"):
            keys |= _keys(kind, f"{prefix}{name}.")
        elif name not in ("own", "reads"):
            keys[prefix + name] = kind, limits
    return keys


def _replace(section: Any, path: list[str], value: Any) -> Any:
    name, *rest = path
    return dataclasses.replace(section, **{name: _replace(getattr(section, name), rest, value) if rest else value})


def _parse(kind: Any, limits: tuple[float, float], key: str, value: Any) -> Any:
    """`value` as a `kind`. It comes typed from Python and JSON, and as text from the command line."""
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) and value else str(value).replace(" ", "").split(",")
        return tuple(_parse(get_args(kind)[0], limits, key, item) for item in items)
    if kind is str:
        return str(value)
    text = str(value).strip().lower()
    if kind not in (int, float):
        choices = {"true": True, "false": False} if kind is bool else {choice: choice for choice in get_args(kind)}
        if text in choices:
            return choices[text]
        raise InputError(f"{key} is {value!r}; it takes {' or '.join(choices)}.")
    with suppress(ValueError):
        if limits[0] <= (number := float(text)) < limits[1] and kind(number) == number:  # 64.0 and 1e6 are whole.
            return kind(number)
    wanted = "a whole number" if kind is int else "a number"
    if limits[0] > -math.inf:
        wanted += f" of at least {limits[0]}"
    if limits[1] < math.inf:
        wanted += f", below {limits[1]}"
    raise InputError(f"{key} is {value!r}; it takes {wanted}.")
