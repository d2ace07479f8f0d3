"""Pretrained models: from a folder, or from the Hugging Face hub at a pinned revision."""

import logging
import os
from functools import cache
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
    return from_hub(name)


@cache
def from_hub(name: str) -> Path:
    """The hub is asked only for a model that is not in its cache yet."""
    import huggingface_hub as hub

    revision = REVISIONS.get(name)
    try:
        found = [hub.try_to_load_from_cache(name, file, revision=revision) for file in (WEIGHTS, "config.json")]
        if isinstance(found[0], str) and isinstance(found[1], str) and _is_whole(Path(found[0]).parent):
            return Path(found[0]).parent
        size = f" ({MODELS[name][1]} GB)" if name in MODELS else ""
        log.info("Fetching %s%s from the Hugging Face hub, once.", name, size)
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=FILES, ignore_patterns="*/*"))
    except (OSError, ValueError, hub.errors.HfHubHTTPError) as error:
        remedy = "Without a network, run `savqa download models DIR` elsewhere, and set SAVQA_MODELS to a copy of DIR."
        raise InputError(f"Cannot fetch {name}: {str(error).splitlines()[0]} {remedy}") from None


def _is_whole(folder: Path) -> bool:
    """A download may have been cut before the tokenizer came."""
    return (folder / "tokenizer.json").exists() or all((folder / x).exists() for x in ("vocab.json", "merges.txt"))


def version(name: str) -> str:
    """What tells its weights from any others."""
    return REVISIONS.get(name) or checksum(fetch(name) / WEIGHTS)
