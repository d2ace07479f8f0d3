"""Runs of an earlier format, as the present one. The files change only when such a run is trained further."""

import inspect
from typing import Any

from savqa.config import ADDED, Config
from savqa.files import digest
from savqa.models.parts import Parts
from savqa.models.registry import used_keys, with_inputs


def migrated(manifest: dict[str, Any], config: Config) -> dict[str, Any]:
    if manifest["format"] > 1:
        return manifest
    config = with_inputs(config, Parts())
    used = used_keys(config, Parts(), learns_graphs=not manifest["generator"])
    keys = [key for key in config.flat() if key in used or (manifest["parts"] and key.startswith("model."))]
    # Format 1 has no checksums, and does not say which code trained it.
    return manifest | {"format": 2, "reads": config.reads, "keys": keys, "code": None, "files": {}, "added": [*ADDED]}


def first_hash(part: Any) -> str:
    """An own part as format 1 recorded it: by its own source, or by that of its methods."""

    def source(code: Any) -> Any:
        if inspect.isclass(code):
            # Python keeps a class's annotations as a function, which it did not when format 1 was written.
            members = (member for name, member in vars(code).items() if name != "__annotate_func__")
            return [source(method) for method in members if inspect.isfunction(method)]
        return inspect.getsource(code).strip()

    try:
        return digest(source(part))
    except OSError:
        return "no source"
