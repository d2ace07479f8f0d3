"""Pretrained models: from a folder, or from the Hugging Face hub at a pinned revision."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from savqa.checksums import checksum
from savqa.config import REVISIONS
from savqa.exceptions import InputError

log = logging.getLogger(__name__)
# What `download models` calls each, and its size in GB.
MODELS = {
    "Salesforce/blip-vqa-base": ("blip", 1.5),
    "google/owlvit-base-patch32": ("owlvit", 0.6),
    "google-bert/bert-base-uncased": ("bert", 0.4),
}
WEIGHTS = "model.safetensors"
FILES = ["*.json", "*.txt", WEIGHTS]


def fetch(name: str) -> Path:
    """The folder of a model's files. SAVQA_MODELS names a folder that `download models` has filled."""
    if (Path(name) / "config.json").is_file():
        return Path(name).resolve()
    if (kept := os.environ.get("SAVQA_MODELS")) and name in MODELS:
        if not (Path(kept, MODELS[name][0]) / WEIGHTS).is_file():
            raise InputError(f"SAVQA_MODELS is {kept}, which lacks {name}. Run `savqa download models {kept}`.")
        return Path(kept, MODELS[name][0]).resolve()
    return _cached(name) or from_hub(name)


def _cached(name: str) -> Path | None:
    """So that the hub is not asked about a model that is here."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is no name of a model, which `from_hub` will say.
        if isinstance(found := try_to_load_from_cache(name, WEIGHTS, revision=REVISIONS.get(name)), str):
            return Path(found).parent if _is_whole(Path(found).parent) else None
    return None


def from_hub(name: str) -> Path:
    import huggingface_hub as hub

    log.info(
        "Fetching %s%s from the Hugging Face hub, once.", name, f" ({MODELS[name][1]} GB)" if name in MODELS else ""
    )
    try:
        return Path(
            hub.snapshot_download(name, revision=REVISIONS.get(name), allow_patterns=FILES, ignore_patterns="*/*")
        )
    except (OSError, ValueError) as error:
        remedy = "Without a network, run `savqa download models DIR` elsewhere, and set SAVQA_MODELS to a copy of DIR."
        raise InputError(f"Cannot fetch {name}: {str(error).splitlines()[0]} {remedy}") from None


def _is_whole(folder: Path) -> bool:
    """A download may have been cut before the small files came."""
    has = {path.name for path in folder.iterdir()}
    return "config.json" in has and ("tokenizer.json" in has or {"vocab.json", "merges.txt"} <= has)


def version(name: str) -> str:
    """What tells its weights from any others."""
    return REVISIONS.get(name) or checksum(fetch(name) / WEIGHTS)
