"""Every experiment of both papers as changes to a config, with what its paper reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from savqa.config import Config
from savqa.exceptions import InputError
from savqa.presets import PRESETS, RECIPE, SELFGRAPH

SIZES = {"tiny": "tiny", "quick": "paper-quick", "small": "paper-small", "full": "paper"}
FAMILIES = ("savqa", "selfgraph", "bert", "recipe")
SIBLINGS = {
    "paper": ("paper", "selfgraph", "selfgraph-bert", "full"),
    "paper-small": ("paper-small", "selfgraph-small", "selfgraph-bert-small", "quick"),
    "paper-quick": ("paper-quick", "selfgraph-quick", "selfgraph-bert-small", "quick"),
}
EPOCHS = {"paper-small": 4, "paper-quick": PRESETS["paper-quick"].train.epochs}  # that both papers' ablations share


def families(preset: str) -> dict[str, Config]:
    """The config that each family of experiments starts from, at the size of one of SA-VQA's presets."""
    if preset in SIBLINGS:
        *papers, recipe = (PRESETS[name] for name in SIBLINGS[preset])
        if preset in EPOCHS:  # A few held-out questions would give some rows an earlier epoch, by luck.
            papers = [config.set({"train.epochs": EPOCHS[preset], "checkpoint": "last"}) for config in papers]
        # The papers' models have neither a pretrained stream nor a borrowed generator.
        recipe = recipe.set({"model.streams": "aligned", "generator.builtin": False})
        return dict(zip(FAMILIES, (*papers, recipe), strict=True))
    if preset not in ("demo", "tiny"):
        sizes = ", ".join([*SIBLINGS, "demo", "tiny"])
        raise InputError(f"{preset} is none of SA-VQA's presets, which set the size: {sizes}.")
    base = PRESETS[preset]
    gat = base.set(SELFGRAPH).set({"precision": "float32", "train": {"epochs": min(base.train.epochs, 3), "batch": 32}})
    gat = gat.set({"selfgraph": {"layers": 1, "graph_width": base.model.width, "views": 1}})
    bert = gat.set({"selfgraph": {"encoder": "bert", "frozen_bert": True, "bert_layers": 1}})
    recipe = base.set(RECIPE | {"train.epochs": 1, "train.batch": 32, "made_up.per_epoch": 2000})
    return dict(zip(FAMILIES, (base, gat, bert, recipe), strict=True))


@dataclass(frozen=True)
class Experiment:
    name: str
    label: str
    family: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    reported: float | None = None  # accuracy
    headline: bool = False  # It is trained with several seeds.
    real_only: bool = False  # More epochs of the real questions take the steps of the made-up ones.
    labelled: int = 100  # percent of the real and of the made-up questions. More epochs keep the steps.
    preset: str | None = None  # that it is, in place of its family's config


PIXELS = {"graphs": "predicted", "model.streams": ("visual", "semantic"), "model.supernode": "sns"}
SAVQA = Experiment("exp8", "8. Pre-trained SNS (SA-VQA)", "savqa", PIXELS, 67.65, True)
BLIND = Experiment("question-only", "Question only", "savqa", {"model.streams": ("question",)})
LEAKED = Experiment("leaked", "Trained and scored with the leak", "savqa", PIXELS | {"graphs": "leaked"})


def _ablation(number: int, label: str, changes: dict[str, Any], reported: float, headline: bool = False) -> Experiment:
    return Experiment(f"exp{number}", f"{number}. {label}", "savqa", PIXELS | changes, reported, headline)


TABLE_2 = [
    _ablation(1, "Two semantic Transformers", {"model.streams": ("semantic", "semantic")}, 56.44),
    _ablation(2, "Two visual Transformers", {"model.streams": ("visual", "visual")}, 59.17),
    _ablation(3, "One Transformer", {"model.streams": ("joint",)}, 61.79),
    _ablation(4, "No graph guidance", {"model.guided": False}, 58.54, True),
    _ablation(5, "Single loss", {"model.stream_heads": False}, 57.80),
    _ablation(6, "Top-1 candidate", {"model.supernode": "top1"}, 64.44),
    _ablation(7, "Even top-5 candidates", {"model.supernode": "even"}, 66.67),
    SAVQA,
]
TRUE = Experiment("exp14", "14. True graph", "savqa", {"graphs": "true"}, 92.64, True)
UNGUIDED = Experiment("exp4-true", "4. No graph guidance", "savqa", {**TRUE.changes, "model.guided": False}, None, True)
TABLE_3 = [
    *(
        Experiment(f"exp{n}", f"{n}. {100 - wrong}% right names", "savqa", changes, reported)
        for n, wrong, reported in zip(range(9, 14), range(40, -1, -10), (67.9, 69.27, 76.75, 79.9, 84.8), strict=True)
        for changes in [{"graphs": "named", "wrong_names": wrong / 100}]
    ),
    TRUE,
]
TABLE_1 = {  # SA-VQA's own row
    "gqa": {"open": 59.05, "binary": 77.39, "accuracy": 67.65},
    "vqa2": {"yes/no": 86.97, "number": 55.31, "other": 61.11, "accuracy": 71.10},
}
OTHER_METHODS = {  # the rest of Table 1: GQA test, and VQA-v2 test-dev
    "gqa": {"BUA": 49.74, "LRTA": 54.48, "LCGN": 56.1, "LXMERT*": 60.33, "Oscar*": 61.62, "NSM": 63.17}
    | {"VinVL*": 64.65, "Human": 89.3},
    "vqa2": {"BLOCK": 67.58, "MuRel": 68.03, "Count": 68.09, "VL-BERT": 69.58, "MCAN": 70.63, "VL-BERT*": 71.79}
    | {"Oscar*": 73.14, "VinVL*": 75.95},
}
SNS_ACCURACY = 47.42


def _cell(family: str, similarity: str, link: bool = False) -> Experiment:
    name = ("baseline" if similarity == "none" else similarity) + ("-link" if link else "")
    label = f"{'BERT' if family == 'bert' else 'Word vectors'}, {name.replace('-', ' + ')}"
    changes = {"selfgraph.similarity": similarity, "selfgraph.link": link}
    headline = family == "selfgraph" and similarity in ("none", "selfsim")
    return Experiment(f"{family}-{name}", label, family, changes, headline=headline)


WORD_VECTORS = [_cell("selfgraph", similarity) for similarity in ("none", "local", "global", "selfsim")]
BERT = [_cell("bert", "none"), *(_cell("bert", kind, link) for link in (False, True) for kind in ("global", "selfsim"))]
ROBUST = [BERT[0], *BERT[3:]]
TABLE_A1 = {"SelfGraphVQA": 1878, "Alternative (other work)": 1533, "Original (GQA)": 1878}
TABLE_F1 = {"question": (21.0, 23.2, 24.5), "image": (42.4, 41.8, 42.8), "both": (19.8, 21.7, 21.3)}  # of `ROBUST`
LABELLED = (20, 50)  # percent
FEW_SHOT = {
    (cell.name, percent): Experiment(
        f"{cell.name}-{percent}", f"{cell.label}, {percent}%", cell.family, cell.changes, labelled=percent
    )
    for cell in WORD_VECTORS[1:]
    for percent in LABELLED
}
F2_COLUMNS = ("binary", "open", "consistency", "validity", "plausibility", "accuracy")
TABLE_F2 = {
    "selfgraph-global": (63.5, 27.6, 54.1, 94.8, 90.1, 48.2),
    "selfgraph-local": (63.5, 25.6, 51.6, 94.6, 89.3, 47.1),
    "selfgraph-selfsim": (64.3, 27.3, 54.7, 94.8, 90.1, 48.1),
}

SCHEDULES = [
    Experiment(name, f"--preset {name}", "savqa" if name.startswith("paper") else "selfgraph", preset=name)
    for name in ("paper-quick", "paper-small", "selfgraph-quick", "selfgraph-small")
]

# Beyond the papers: the recipe, one part at a time, and with fewer questions. All rows share their steps, their
# questions and their start. No graph is spoilt, and answers start at their word vectors, which a model without the
# pointer needs.
_WHOLE = {"made_up.noise": 0, "model.answer_start": 4.0}
_NO_GROUNDING = _WHOLE | {"model.grounding": False}
_NO_POINTER = _NO_GROUNDING | {"model.pointer": False}
_NO_ALIGNMENT = _NO_POINTER | {"model.alignment": False}
PLAIN = Experiment("savqa", "SA-VQA", "savqa")
NO_MASKS = Experiment("unguided", "No guidance", "savqa", {"model.guided": False})  # on whichever graphs the store has
WHOLE = Experiment("recipe", "+ grounding", "recipe", _WHOLE)
RECIPE_STEPS = [
    Experiment("objects", "one token an object", "recipe", _NO_ALIGNMENT | {"model.relations": False}),
    Experiment("relations", "+ relations", "recipe", _NO_ALIGNMENT),
    Experiment("alignment", "+ alignment", "recipe", _NO_POINTER),
    Experiment("pointer", "+ pointer", "recipe", _NO_GROUNDING),
    WHOLE,
    Experiment("real-only", "without made-up questions", "recipe", _WHOLE, real_only=True),
]
FEWER = [
    Experiment(f"{whole.name}-{percent}", whole.label, whole.family, {**whole.changes, "unused": (100 - percent) / 100})
    for whole in (PLAIN, WHOLE)
    for percent in (10, 30)
]

GROUPS = {  # what `reproduce --only` can name, beside single experiments
    "table1": [SAVQA, BLIND],
    "table2": [*TABLE_2, BLIND],
    "table3": TABLE_3,
    "guidance": [TRUE, UNGUIDED],
    "diagnostic": [SAVQA, LEAKED],
    "tableE1": [*WORD_VECTORS, *BERT, BLIND],
    "tableF1": ROBUST,
    "tableF2": [*FEW_SHOT.values(), *WORD_VECTORS],
    "presets": [*SCHEDULES, BLIND],
    "beyond": [PLAIN, *RECIPE_STEPS, *FEWER],
}
EXPERIMENTS = {experiment.name: experiment for group in GROUPS.values() for experiment in group}
