"""Regions from photos alone, with OWL-ViT."""

import ast
import contextlib
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from savqa.data.hub import fetch, version
from savqa.data.scene import iou, suppress
from savqa.data.stage import read_arrays, write_arrays
from savqa.exceptions import InputError
from savqa.files import cache_folder, digest
from savqa.hardware import autocast
from savqa.layers import MEAN, STD, normalised
from savqa.scene_graphs.detectors.colors import COLORS, SIDE, WHEEL, color_shares
from savqa.scene_graphs.detectors.detector import Detection, Detector, fixed
from savqa.scene_graphs.detectors.names import NAMES

MODELS = {"owlvit": "google/owlvit-base-patch32"}
PROMPT = "a photo of a {}"
PAINTED = ("shirt", "car", "wall", "bag", "chair", "dog")  # A color's query is its mean over these things.
TRUST = 30  # in that query's cosine, against the log of the color's share of the pixels
REGIONS, CANDIDATES, HUES = 36, 5, 3  # an image's regions, and a region's names and colors
OVERLAP = 0.6  # IoU at which the less confident of two boxes goes
# Hashes of this detector's code, with a version. Where an edit changes no region, its hash joins the same version.
VERSIONS = {"f244cd5ec317859d": 1, "9f8c938117d77f50": 1}


class OwlViT(Detector):
    """`name` is owlvit, another OWL-ViT on the Hugging Face hub, or a folder that holds one."""

    names, attributes = NAMES, COLORS
    ignored = ("device", "name", "queries", "colors", "tokenizer")

    def __init__(self, name: str = "owlvit") -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        self.name, source = name, fetch(MODELS.get(name, name))
        pinned: Any = {"trust_remote_code": False}
        try:
            if (kind := transformers.AutoConfig.from_pretrained(source, **pinned).model_type) != "owlvit":
                raise ValueError(f"it is a {kind}, not an OWL-ViT")
            # A config's own choice of attention can name code to fetch, and a stranger's run names its detector.
            safely: Any = {"use_safetensors": True, "attn_implementation": "sdpa"}
            self.model: Any = transformers.OwlViTForObjectDetection.from_pretrained(source, **pinned, **safely)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **pinned)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the detector {name}: {str(error).splitlines()[0]}") from None
        self.model.eval().requires_grad_(False)
        self.tokenizer, self.tokens = tokenizer, tokenizer([*self.names, *COLORS, *PAINTED])["input_ids"]
        prompts = [PROMPT.format(label) for label in self.names]
        painted = [f"a {color} {thing}" for color in COLORS for thing in PAINTED]
        kept = cache_folder() / "queries" / f"{digest([version(MODELS.get(name, name)), prompts, painted])}.npz"
        if not (found := read_arrays(kept)):  # They take longer than a photo does.
            found = {"names": self._embed(prompts).numpy(), "painted": self._embed(painted).numpy()}
            with contextlib.suppress(OSError):
                write_arrays(kept, found)
        colors = torch.tensor(found["painted"]).unflatten(0, (len(COLORS), -1)).mean(1)
        self.queries, self.colors = torch.tensor(found["names"]), F.normalize(colors - colors.mean(0), dim=-1).numpy()

    def identity(self) -> str:
        if type(self) is not OwlViT:
            return digest([super().identity(), _code_and_settings()])
        return digest([fixed(self.model), self.names, self.tokens, _code_and_settings()])

    def family(self) -> str:
        """All that stores and runs of format 1 recorded."""
        return "owlvit-" + digest(
            [self.model.box_head.dense2.weight.tolist(), PROMPT, PAINTED, TRUST, REGIONS, OVERLAP]
        )

    def embed(self, words: Sequence[str]) -> torch.Tensor:
        """Less the mean name's, which tells only how like any thing a region is."""
        prompts = [PROMPT.format(word) for word in words]
        with autocast(self.device, "auto"):
            found = [self._embed(prompts[n : n + 256]) for n in range(0, len(prompts), 256)]
        return torch.cat(found).float() - self.queries.mean(0)

    def _embed(self, texts: list[str]) -> torch.Tensor:
        clip, most = self.model.owlvit, self.model.config.text_config.max_position_embeddings
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=most, return_tensors="pt")
        tokens = tokens.to(self.device)
        pooled = clip.text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return F.normalize(clip.text_projection(pooled), dim=-1)

    def detect(self, photos: Sequence[Image.Image]) -> list[Detection]:
        return [self.choose(photo, *found) for photo, *found in zip(photos, *self.propose(photos), strict=True)]

    def propose(self, photos: Sequence[Image.Image]) -> list[np.ndarray]:
        """For each photo and patch: a box, a logit for each name, and an embedding."""
        side, head = self.model.config.vision_config.image_size, self.model.class_head
        x = normalised(photos, side, self.device)
        with autocast(self.device, "auto"):
            grid = self.model.image_embedder(x)[0].float()
        centres, sizes = self.model.box_predictor(grid.flatten(1, 2), grid).split(2, -1)
        logits, embeddings = head(grid.flatten(1, 2), self.queries.expand(len(photos), -1, -1), None)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)
        return [part.cpu().numpy() for part in (boxes, logits, F.normalize(embeddings, dim=-1))]

    def choose(self, photo: Image.Image, boxes: np.ndarray, logits: np.ndarray, embeddings: np.ndarray) -> Detection:
        kept = suppress(boxes, logits.max(1), REGIONS, OVERLAP)
        boxes, names = boxes[kept], torch.tensor(logits[kept]).softmax(1).topk(CANDIDATES)
        shares = color_shares(photo, boxes)
        colors = torch.tensor(TRUST * embeddings[kept] @ self.colors.T + np.log(shares + 0.01)).softmax(1).topk(HUES)
        features = np.concatenate([embeddings[kept] * embeddings.shape[1] ** 0.5, 12 * shares], 1)
        return {
            "boxes": boxes,
            "features": features.astype(np.float16),
            "names": np.array(self.names)[names.indices],
            "confidences": names.values.numpy(),
            "attributes": np.array(COLORS)[colors.indices],
            "attribute_confidences": colors.values.numpy(),
        }


def code() -> str:
    parts: Any = OwlViT, normalised, color_shares, suppress, iou
    return digest([ast.unparse(ast.parse(inspect.getsource(part))) for part in parts])


def _code_and_settings() -> list[Any]:
    colors = COLORS, WHEEL, SIDE, PAINTED, TRUST, HUES
    return [VERSIONS.get(code(), code()), PROMPT, MEAN, STD, REGIONS, CANDIDATES, OVERLAP, colors]
