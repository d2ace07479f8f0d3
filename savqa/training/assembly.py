"""From a store and a config to a run and its task, building every stage on the way."""

import logging
from pathlib import Path
from typing import cast

import numpy as np
import torch

from savqa.config import Config
from savqa.data.division import answer_list, divide, left_out
from savqa.data.stage import open_graphs
from savqa.data.store import Store
from savqa.models.aligned.curriculum import Mixing, askable_images, mine_categories
from savqa.models.parts import Parts
from savqa.models.selfgraph.bert import fetch_bert
from savqa.models.selfgraph.views import Siamese
from savqa.scene_graphs.views import TRAINING_TURN, view
from savqa.training.answering import Answering
from savqa.training.gat_inputs import GATInputs
from savqa.training.generating import annotated_images
from savqa.training.inputs import AlignedInputs
from savqa.training.loop import Fit
from savqa.training.run import Run
from savqa.training.stages import Stages

log = logging.getLogger(__name__)


def plan(store: Store, config: Config, parent: Run | None, donor: Run | None) -> tuple[list[str], dict[str, list[str]]]:
    """The answer list, and the images that the run's stages will train on and hold out."""
    split, groups = store.split("train"), divide(store, config)
    if message := left_out(store, config):
        log.warning("%s", message)
    trained, held = annotated_images(store, config) if config.generated and not donor else ([], [])
    if config.has("aligned") and config.made_up.per_epoch:
        trained += askable_images(store, config)
    for other in filter(None, (parent, donor)):
        trained += other.images["trained_on"] + other.images["held_out"]
    images = {
        name: sorted({*more, *(split.images[n] for n in np.unique(split.image[rows]))})
        for name, rows, more in zip(("trained_on", "held_out"), groups, (trained, held), strict=True)
    }
    return answer_list(split, groups[0], config), images


def assemble(
    run: Run,
    store: Store,
    parts: Parts,
    device: torch.device,
    fit: Fit,
    parent: Run | None = None,
    donor: Run | None = None,
) -> Answering:
    """The run's task. The run gets its own copy of each stage that it will need to answer."""
    config, stages, init = run.config, Stages(store, run.config, device), parent.path if parent else None
    bert = (
        fetch_bert(store, config.selfgraph) if config.has("selfgraph") and config.selfgraph.encoder == "bert" else None
    )
    if bert:
        run.adopt("bert", bert, without="*.safetensors")  # Those become part of the model's.
    if config.generated:
        run.adopt("generator", donor.path / "generator" if donor else stages.generator())
        if config.model.supernode == "sns":
            run.adopt("sns", donor.path / "sns" if donor else stages.sns(fit))
    if config.has("aligned"):
        run.adopt("categories", mine_categories(store, config, init / "categories" if init else None))

    def graphs(stages: Stages) -> Path | None:
        return stages.shown("train", run.path, training=True, borrowed=bool(donor))

    inputs = run.inputs(store, "train", config, parts, graphs(stages))
    if isinstance(inputs, GATInputs):
        own, views = config.selfgraph, []
        for number in range(own.views * (own.siamese and own.augment != "graph")):
            other = view(store, "train", own.augment, TRAINING_TURN, number, str(device))
            views.append((other, open_graphs(cast(Path, graphs(Stages(store, config, device, other))))[1]))
        return Siamese(inputs, init, views, bert)
    return Mixing(inputs, init) if isinstance(inputs, AlignedInputs) else Answering(inputs, init)
