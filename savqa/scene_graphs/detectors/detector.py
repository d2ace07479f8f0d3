"""What a detector is."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from PIL.Image import Image

from savqa.files import digest
from savqa.source import own_code

Detection = Mapping[str, Any]


class Detector:
    """From photos to regions with labels. A subclass has `detect`, and its networks and settings as attributes."""

    names: Sequence[str]  # every name that it can give
    attributes: Sequence[str] = ()
    device = torch.device("cpu")
    ignored: Sequence[str] = ("device",)  # attributes that are no part of its identity

    def detect(self, photos: Sequence[Image]) -> Sequence[Detection]:
        """For each RGB photo, a dict of lists, arrays or tensors:

        boxes                   [region, 4]: left, top, right and bottom, as shares of the photo
        names, confidences      [region], or [region, k] with the likeliest first
        features                [region, width]; without them, a region's features are its confidence in each name
        attributes, attribute_confidences       like the names, and optional
        """
        raise NotImplementedError

    def embed(self, words: Sequence[str]) -> Any:
        """Optional: [word, width], whose dot product with a region's first `width` features says how well it fits."""
        return None

    def to(self, device: torch.device) -> Self:
        """Moves the attributes that are networks or tensors."""
        self.device = device
        for name, value in vars(self).items():
            if isinstance(value, torch.nn.Module):
                value.to(device).eval()
            elif isinstance(value, torch.Tensor):
                setattr(self, name, value.to(device))
        return self

    def identity(self) -> str:
        """A hash of its code, settings and weights."""
        state = {name: fixed(value) for name, value in vars(self).items() if name not in self.ignored}
        kind = type(self)
        # As a class's attributes, the settings are followed to the functions and objects that they hold.
        return digest(own_code(type(kind.__name__, (kind,), state | {"__module__": kind.__module__})))

    def family(self) -> str:
        """How its regions' signature starts."""
        return f"{type(self).__name__}-{self.identity()}"


def fixed(value: Any) -> Any:
    """A value with its networks and tensors hashed, wherever they lie and wherever they were loaded from."""
    if isinstance(value, torch.Tensor):
        data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return hashlib.sha256(data).hexdigest(), list(value.shape)
    if isinstance(value, torch.nn.Module):
        # These libraries' own attributes change with their versions.
        others = [m for m in value.modules() if not type(m).__module__.startswith(("torch", "timm", "transformers"))]
        settings = [
            (type(m), [fixed(v) for k, v in vars(m).items() if k[0] != "_" and k != "training"]) for m in others
        ]
        return [fixed(tensor) for tensor in value.state_dict().values()], settings
    if type(value) in (list, tuple):
        return [fixed(item) for item in value]
    if type(value) is dict:
        return {key: fixed(item) for key, item in value.items()}
    return value
