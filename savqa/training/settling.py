"""A config fitted to a store, or the reason why it cannot train there."""

import dataclasses
import logging

from savqa.config import Config
from savqa.data.store import Store
from savqa.errors import InputError
from savqa.scene_graphs.views import best_augmentation
from savqa.training.generating import annotated_images
from savqa.training.labellers import is_trained
from savqa.training.run import Run

log = logging.getLogger(__name__)


def settle(config: Config, store: Store, donor: Run | None = None) -> Config:
    """The config with what depends on the store, and on the run that lends its generator, filled in."""
    if config.graphs == "auto":
        config = config.set({"graphs": "predicted" if store.regions or donor else "true"})
    streams = [stream for stream in config.model.streams if stream not in ("visual", "joint") or store.feature_width]
    if not streams or (config.generated and not store.regions):
        wanted = "Predicted graphs need regions" if streams else "The visual stream needs regions' features"
        raise InputError(f"{wanted}, and {store.path} has none. Prepare it with --features or --detector.")
    if len(streams) < len(config.model.streams):
        log.info("The store has no regions' features, so the %s stream trains alone.", " and the ".join(streams))
    config = config.set({"model.streams": streams})
    if config.wrong_names and config.graphs_used not in ("true", "named"):
        raise InputError("wrong_names replaces annotated names, so it takes --graphs true or named.")
    learned = config.generated and (
        is_trained(donor.path / "generator") if donor else bool(annotated_images(store, config)[0])
    )
    if config.has("selfgraph"):
        config = _views(config, store, learned)
    if donor:
        return _borrow(config, store, donor)
    if learned or not config.generated:
        return config
    if not store.detector_labels["names"]:
        raise InputError(
            f"{store.path} has regions without labels, and too few training scene graphs to learn any from. Give "
            "--generator a run that was trained on such regions, or prepare it with train_sceneGraphs.json."
        )
    log.info("There is nothing to train a generator on, so the regions' own labels make the graphs.")
    return config.set({"model.supernode": "even"}) if config.model.supernode == "sns" else config


def _borrow(config: Config, store: Store, donor: Run) -> Config:
    if not config.generated or not donor.config.generated:
        raise InputError(f"--generator takes predicted graphs, both in this training and in {donor.path}.")
    if config.model.supernode == "sns" and not (donor.path / "sns").exists():
        raise InputError(f"{donor.path} has no SNS. Give a run that has, or --set model.supernode=generator.")
    donor.check_compatible(store, regions=True)
    return dataclasses.replace(config, generator=donor.config.generator, sns=donor.config.sns)


def _views(config: Config, store: Store, trained_generator: bool) -> Config:
    own, best = config.selfgraph, best_augmentation(store, config)
    kind = best if own.augment == "auto" else own.augment
    if kind not in (best, "graph") and (kind, best) != ("regions", "photos"):
        needs = "a store whose own detector found its regions" if kind == "photos" else "regions"
        raise InputError(f"selfgraph.augment={kind} takes predicted graphs and {needs}. Here the best is {best}.")
    if own.link and not (trained_generator and kind != "graph"):
        raise InputError(
            "The link regulariser trains a generator on two views of the regions, so it takes predicted graphs from "
            "a trained generator. Without one, --set selfgraph.link=false."
        )
    return config.set({"selfgraph.augment": kind})
