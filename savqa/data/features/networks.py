"""Telling apart two networks whose regions have one layout and width."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def profile(features: np.ndarray) -> str | None:
    """Which features are above the median on average, as bits. It is a trait of the network, whatever the images."""
    if features.shape[1] < 256 or len(features) < 1000:
        return None
    sample = features[:: len(features) // 1000].astype(np.float32)
    means = [part.mean(0) for part in (sample, *np.array_split(sample, 2))]
    whole, first, second = (mean > np.median(mean) for mean in means)
    return np.packbits(whole).tobytes().hex() if (first == second).mean() > 0.75 else None  # Else it is only noise.


def same_network(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether the regions behind two stores' or runs' signatures come from one network, by all that both recorded."""
    if ours.get("detector") and theirs.get("detector") and ours["detector"] != theirs["detector"]:
        return False
    if ours["regions"] == theirs["regions"] and ours.get("profile") and theirs.get("profile"):
        bits, apart = 4 * len(ours["profile"]), (int(ours["profile"], 16) ^ int(theirs["profile"], 16)).bit_count()
        return apart < bits / 2 - 1.5 * bits**0.5  # Unrelated networks agree by chance: three deviations from that.
    return bool(ours["regions"] == theirs["regions"])
