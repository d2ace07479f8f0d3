"""Colors, named from the pixels. The detector alone often gets them wrong."""

import numpy as np
from PIL import Image

COLORS = ["black", "white", "gray", "brown", "red", "orange", "yellow", "green", "blue", "purple", "pink"]
# Each color reaches up to so many degrees of hue.
WHEEL = {14: "red", 42: "orange", 66: "yellow", 170: "green", 255: "blue", 310: "purple", 342: "pink", 361: "red"}
SIDE = 128


def color_shares(photo: Image.Image, boxes: np.ndarray) -> np.ndarray:
    """[box, color]. A box's middle counts most, as its corners are mostly background."""
    hue, saturation, value = np.asarray(photo.resize((SIDE, SIDE)).convert("HSV"), np.float32).transpose(2, 0, 1) / 255
    named = np.array([COLORS.index(color) for color in WHEEL.values()])[np.digitize(360 * hue, list(WHEEL))]
    red, warm = named == COLORS.index("red"), np.isin(named, [COLORS.index("orange"), COLORS.index("yellow")])
    pale = saturation < 0.12 + 0.1 * (1 - value) + 0.08 * warm  # Lamplight makes white look warm.
    for color, where in (  # Each overrides those before it.
        ("pink", red & (saturation < 0.45) & (value > 0.7)),
        ("brown", (warm & ((value < 0.65) | (saturation < 0.5))) | (red & (saturation < 0.5) & (value <= 0.7))),
        ("gray", pale),
        ("white", pale & (value > 0.65)),
        ("black", value < 0.2 + 0.1 * (saturation < 0.4)),
    ):
        named[where] = COLORS.index(color)
    centres, spread = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 4 + 0.5 / SIDE
    across, down = np.exp(-0.5 * ((np.linspace(0, 1, SIDE) - centres.T[..., None]) / spread.T[..., None]) ** 2)
    shares = np.einsum("by,yxc,bx->bc", down, np.eye(len(COLORS))[named], across, optimize=True)
    return (shares / shares.sum(1, keepdims=True)).astype(np.float32)
