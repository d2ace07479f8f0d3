"""Regions from photos alone, with OWL-ViT."""

import ast
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from savqa.config import REVISIONS
from savqa.data.scene import iou, suppress
from savqa.errors import InputError
from savqa.files import digest
from savqa.hardware import autocast
from savqa.scene_graphs.detectors.colors import COLORS, SIDE, WHEEL, color_shares
from savqa.scene_graphs.detectors.detector import Detection, Detector, fixed
from savqa.scene_graphs.detectors.names import NAMES

MODELS = {"owlvit": "google/owlvit-base-patch32"}
PROMPT = "a photo of a {}"
PAINTED = ("shirt", "car", "wall", "bag", "chair", "dog")  # A color's query is its mean over these things.
TRUST = 30  # in that query's cosine, against the log of the color's share of the pixels
MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)  # of CLIP's pixels
REGIONS, CANDIDATES, HUES = 36, 5, 3  # an image's regions, and a region's names and colors
OVERLAP = 0.6  # IoU at which the less confident of two boxes goes
# Hashes of this detector's code, with a version. Where an edit changes no region, its hash joins the same version.
VERSIONS = {"f8764461cd308417": 1}


class OwlViT(Detector):
    """`name` is owlvit, another OWL-ViT on the Hugging Face hub, or a folder that holds one."""

    names, attributes = NAMES, COLORS
    ignored = ("device", "name", "queries", "colors")

    def __init__(self, name: str = "owlvit") -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        self.name, source = name, MODELS.get(name, name)
        pinned: Any = {"revision": REVISIONS.get(source), "trust_remote_code": False}
        try:
            if (kind := transformers.AutoConfig.from_pretrained(source, **pinned).model_type) != "owlvit":
                raise ValueError(f"it is a {kind}, not an OWL-ViT")
            # A config's own choice of attention can name code to fetch, and a stranger's run names its detector.
            safely: Any = {"use_safetensors": True, "attn_implementation": "sdpa"}
            self.model: Any = transformers.OwlViTForObjectDetection.from_pretrained(source, **pinned, **safely)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, **pinned)
        except (OSError, ValueError) as error:
            remedy = "Without a network, run `savqa download models DIR` elsewhere and give --detector DIR/owlvit."
            raise InputError(f"Cannot load the detector {name}: {str(error).splitlines()[0]} {remedy}") from None
        self.model.eval().requires_grad_(False)
        self.queries = self._embed(tokenizer, [PROMPT.format(label) for label in self.names])
        painted = self._embed(tokenizer, [f"a {color} {thing}" for color in COLORS for thing in PAINTED])
        colors = painted.unflatten(0, (len(COLORS), -1)).mean(1)
        self.colors = F.normalize(colors - colors.mean(0), dim=-1).cpu().numpy()
        self.tokens = tokenizer([*self.names, *COLORS, *PAINTED])["input_ids"]

    def identity(self) -> str:
        if type(self) is not OwlViT:
            return digest([super().identity(), _code_and_settings()])
        return digest([fixed(self.model), self.names, self.tokens, _code_and_settings()])

    def family(self) -> str:
        """All that stores and runs of format 1 recorded."""
        return "owlvit-" + digest(
            [self.model.box_head.dense2.weight.tolist(), PROMPT, PAINTED, TRUST, REGIONS, OVERLAP]
        )

    def _embed(self, tokenizer: Any, texts: list[str]) -> torch.Tensor:
        tokens, clip = tokenizer(texts, padding=True, return_tensors="pt").to(self.device), self.model.owlvit
        pooled = clip.text_model(tokens["input_ids"], tokens["attention_mask"]).pooler_output
        return F.normalize(clip.text_projection(pooled), dim=-1)

    def detect(self, photos: Sequence[Image.Image]) -> list[Detection]:
        return [self.choose(photo, *found) for photo, *found in zip(photos, *self.propose(photos), strict=True)]

    def propose(self, photos: Sequence[Image.Image]) -> list[np.ndarray]:
        """For each photo and patch: a box, a logit for each name, and an embedding."""
        side, head = self.model.config.vision_config.image_size, self.model.class_head
        pixels = np.stack([np.asarray(photo.resize((side, side), Image.Resampling.BICUBIC)) for photo in photos])
        x = torch.as_tensor(pixels, device=self.device).float().div_(255)
        x = ((x - x.new_tensor(MEAN)) / x.new_tensor(STD)).permute(0, 3, 1, 2)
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
    parts: Any = OwlViT, color_shares, suppress, iou
    return digest([ast.unparse(ast.parse(inspect.getsource(part))) for part in parts])


def _code_and_settings() -> list[Any]:
    colors = COLORS, WHEEL, SIDE, PAINTED, TRUST, HUES
    return [VERSIONS.get(code(), code()), PROMPT, MEAN, STD, REGIONS, CANDIDATES, OVERLAP, colors]
