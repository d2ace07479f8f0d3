"""BLIP-VQA (Li et al., 2022): a ViT for the photo, a BERT that reads the question against it, and one that answers.

The networks are written out here, on the hub's weights, since transformers' own cannot share one photo's keys among
its questions, or run on packed tokens. A test holds the two equal.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn

from savqa.config import Photo
from savqa.data.hub import fetch, version
from savqa.exceptions import InputError
from savqa.files import read_json
from savqa.hardware import uses_bfloat16
from savqa.layers import normalised
from savqa.models.layout import positions
from savqa.models.pretrained.backbone import Asked, Backbone
from savqa.models.pretrained.spelling import spell

VISION, READER, WRITER, HEAD = "vision_model", "text_encoder", "text_decoder.bert", "text_decoder.cls.predictions"
ADAPTED = ["attention.self.query", "attention.self.value", "attention.output.dense", "crossattention.self.query"]
ADAPTED += ["crossattention.output.dense", "intermediate.dense", "output.dense"]
EXACT = re.compile(r"[nN]orm|position|vision_model\.embeddings")  # the weights that stay in float32
LONGEST = 64  # tokens of a question that are read
ROUND = 16  # A CPU compiles its bfloat16 products anew for each number of rows.


@lru_cache(4)
def pretrained(folder: Path, part: str, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
    """The weights whose names begin with `part`. Copies, so that the file does not stay in memory beside them."""
    with safe_open(folder / "model.safetensors", "pt") as file:
        names = [name for name in file.keys() if name.startswith(part) and name != f"{HEAD}.decoder.weight"]  # noqa: SIM118
        return {
            name: file.get_tensor(name).to(device, torch.float32 if EXACT.search(name) else dtype, copy=True)
            for name in names
        }


@dataclass(frozen=True)
class Spans:
    """How the rows of a packed tensor make up sequences. Rows past the last sequence are filler."""

    rows: Tensor  # [sequence, place]
    real: Tensor  # [sequence, place]: False on padding
    slots: Tensor  # [row]: where each stands once padded

    @classmethod
    def of(cls, lengths: Sequence[int] | np.ndarray, device: torch.device, multiple: int = 1) -> "Spans":
        real = np.arange(max(lengths) + -max(lengths) % multiple) < np.array(lengths)[:, None]
        slots = np.flatnonzero(real)
        parts = (real.cumsum().reshape(real.shape) - 1).clip(0), real, np.pad(slots, (0, -len(slots) % ROUND))
        return cls(*(torch.as_tensor(part, device=device) for part in parts))

    def pad(self, x: Tensor, heads: int) -> Tensor:
        """[row, width] to [sequence, head, place, width]."""
        return x.index_select(0, self.rows.flatten()).view(*self.rows.shape, heads, -1).transpose(1, 2)

    def pack(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, self.slots)


@dataclass(frozen=True)
class Read:
    """Questions as the answer's network attends to them."""

    keys: list[Tensor]  # for each layer, [question, head, token, width]
    values: list[Tensor]
    real: Tensor  # [question, token]


class Adapter(nn.Module):
    """A low-rank change to a frozen layer (LoRA; Hu et al., 2021). It starts at none."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(inputs, rank) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(rank, outputs))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return y.addmm_(x @ self.down.to(x.dtype), self.up.to(x.dtype))


class Blip(Backbone):
    knows = ("Visual Genome", "COCO")

    def __init__(self, settings: Photo) -> None:
        super().__init__(settings)
        self.folder = fetch(settings.backbone)
        config = read_json(self.folder / "config.json")
        if config.get("architectures") != ["BlipForQuestionAnswering"]:
            raise InputError(f"photo.backbone is {settings.backbone}, which is no BLIP for question answering.")
        self.vision, self.text = config["vision_config"], config["text_config"]
        self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(LONGEST)
        self.begin, self.end = self.text["bos_token_id"], self.text["sep_token_id"]
        self.heads, self.layers = self.text["num_attention_heads"], range(self.text["num_hidden_layers"])

        width, wide, top = (
            self.text["hidden_size"],
            self.text["intermediate_size"],
            self.layers[::-1][: settings.layers],
        )
        shapes = dict.fromkeys(ADAPTED, (width, width)) | {"intermediate.dense": (width, wide)}
        shapes["output.dense"] = wide, width
        layers = [f"{net}.encoder.layer.{n}" for net in (READER, WRITER) for n in top]
        adapted = {f"{layer}.{name}": shape for layer in layers for name, shape in shapes.items()}
        adapted |= {f"{HEAD}.transform.dense": (width, width)}
        self.adapters = nn.ModuleDict({_key(name): Adapter(*shape, settings.rank) for name, shape in adapted.items()})
        self.last: tuple[Tensor, list[list[Tensor]]] | None = None
        self.word_bias = nn.Parameter(torch.zeros(self.text["vocab_size"]))

    def identity(self) -> Any:
        """An edit that changes what `encode` gives has to change this too."""
        found = [version(self.settings.backbone), self.settings.pixels]
        return found if type(self) is Blip else [*found, super().identity()]

    def encode(self, photos: Sequence[Image.Image]) -> Tensor:
        patch, heads = self.vision["patch_size"], self.vision["num_attention_heads"]
        side = self.settings.pixels // patch
        pixels = normalised(photos, side * patch, self.device)
        weight, bias = (self._weight(f"{VISION}.embeddings.patch_embedding.{part}") for part in ("weight", "bias"))
        x = F.conv2d(pixels, weight, bias, patch).flatten(2).mT
        x = torch.cat([self._weight(f"{VISION}.embeddings.class_embedding").expand(len(x), 1, -1), x], 1)
        x = x + _resized(self._weight(f"{VISION}.embeddings.position_embedding"), side)
        for n in range(self.vision["num_hidden_layers"]):
            layer = f"{VISION}.encoder.layers.{n}"
            joined = self._linear(f"{layer}.self_attn.qkv", self._norm(f"{layer}.layer_norm1", x))
            found = _attend(*joined.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4))
            x += self._linear(f"{layer}.self_attn.projection", found.transpose(1, 2).flatten(2))
            hidden = F.gelu(self._linear(f"{layer}.mlp.fc1", self._norm(f"{layer}.layer_norm2", x)))
            x += self._linear(f"{layer}.mlp.fc2", hidden)
        return self._norm(f"{VISION}.post_layernorm", x)

    def likelihoods(self, asked: Asked, answers: Sequence[Sequence[str]]) -> Tensor:
        spelt = [self._spelt(answer) for row in answers for answer in row]
        owners = np.arange(len(answers)).repeat([len(row) for row in answers])
        states = self.write(self.read(asked), owners, [tokens[:-1] for tokens in spelt])
        wanted = torch.tensor([token for tokens in spelt for token in tokens], device=self.device)
        each = self._words(states)[: len(wanted)].gather(1, wanted[:, None])[:, 0]
        answer = torch.as_tensor(np.arange(len(spelt)).repeat([len(tokens) for tokens in spelt]), device=self.device)
        return each.new_zeros(len(spelt)).index_add(0, answer, each)

    def answer(self, asked: Asked, listed: Sequence[str]) -> tuple[Tensor, list[str]]:
        read = self.read(asked)

        def following(owners: np.ndarray, beginnings: Sequence[tuple[int, ...]]) -> Tensor:
            last = torch.tensor([len(tokens) + 1 for tokens in beginnings], device=self.device).cumsum(0) - 1
            states = self.write(read, owners, beginnings).index_select(0, F.pad(last, (0, -len(last) % ROUND)))
            return self._words(states)[: len(last)]

        return spell(following, len(asked.questions), listed, self._spelt, self._text, self.end)

    def read(self, asked: Asked) -> Read:
        tokens = [found.ids for found in self.tokenizer.encode_batch(asked.questions)]
        lengths = np.array([len(row) for row in tokens])
        questions = Spans.of(lengths, self.device)
        photos = Spans.of(np.add.reduceat(lengths, np.cumsum(asked.counts) - asked.counts), self.device, ROUND)
        x = self._embed(READER, tokens)
        for n, seen in enumerate(self._seen(asked.states.to(self.dtype))):
            layer = f"{READER}.encoder.layer.{n}"
            x = self._among(layer, x, questions, questions.real[:, None, None])
            found = photos.pack(
                _attend(photos.pad(self._linear(f"{layer}.crossattention.self.query", x), self.heads), *seen)
            )
            x = self._feed(layer, self._add(f"{layer}.crossattention.output", x, found))
        x = x.to(self.dtype)
        keys, values = (
            [self._heads(f"{WRITER}.encoder.layer.{n}.crossattention.self.{part}", x, questions) for n in self.layers]
            for part in ("key", "value")
        )
        return Read(keys, values, questions.real)

    def write(self, read: Read, owners: np.ndarray, beginnings: Sequence[Sequence[int]]) -> Tensor:
        """Packed states: before each beginning of an answer, and after each of its tokens. `owners` ascend."""
        tokens = [[self.begin, *row] for row in beginnings]
        lengths = np.array([len(row) for row in tokens])
        answers = Spans.of(lengths, self.device)
        questions = Spans.of(np.bincount(owners, lengths, len(read.real)).astype(int), self.device)
        x, earlier = self._embed(WRITER, tokens), answers.real.new_ones(2 * answers.real.shape[1:]).tril()
        for n in self.layers:
            layer = f"{WRITER}.encoder.layer.{n}"
            x = self._among(layer, x, answers, earlier)
            queries = self._heads(f"{layer}.crossattention.self.query", x, questions)
            found = F.scaled_dot_product_attention(queries, read.keys[n], read.values[n], read.real[:, None, None])
            x = self._feed(layer, self._add(f"{layer}.crossattention.output", x, questions.pack(found)))
        return x

    def _seen(self, states: Tensor) -> Iterable[list[Tensor]]:
        """The photos' keys and values, layer by layer. Those of a single photo are kept for its next question."""
        if self.last and torch.equal(self.last[0], states):
            return self.last[1]
        names = ([f"{READER}.encoder.layer.{n}.crossattention.self.{x}" for x in ("key", "value")] for n in self.layers)
        seen = ([self._linear(x, states).unflatten(2, (self.heads, -1)).transpose(1, 2) for x in row] for row in names)
        self.last = (states, list(seen)) if len(states) == 1 else None
        return self.last[1] if self.last else seen

    def _among(self, layer: str, x: Tensor, sequences: Spans, allowed: Tensor) -> Tensor:
        rounded = x.to(self.dtype)
        q, k, v = (
            self._heads(f"{layer}.attention.self.{part}", rounded, sequences) for part in ("query", "key", "value")
        )
        found = F.scaled_dot_product_attention(q, k, v, allowed)
        return self._add(f"{layer}.attention.output", x, sequences.pack(found))

    def _feed(self, layer: str, x: Tensor) -> Tensor:
        return self._add(f"{layer}.output", x, F.gelu(self._linear(f"{layer}.intermediate.dense", x)))

    def _add(self, name: str, x: Tensor, found: Tensor) -> Tensor:
        return self._norm(f"{name}.LayerNorm", x + self._linear(f"{name}.dense", found))

    def _heads(self, name: str, x: Tensor, sequences: Spans) -> Tensor:
        return sequences.pad(self._linear(name, x), self.heads).float()

    def _embed(self, net: str, tokens: Sequence[Sequence[int]]) -> Tensor:
        rows = np.stack([np.concatenate(tokens), positions(np.array([len(row) for row in tokens]))])
        words, places = F.pad(torch.as_tensor(rows, device=self.device), (0, -rows.shape[1] % ROUND))
        x = self._weight(f"{net}.embeddings.word_embeddings.weight")[words]
        return self._norm(
            f"{net}.embeddings.LayerNorm", x + self._weight(f"{net}.embeddings.position_embeddings.weight")[places]
        )

    def _words(self, states: Tensor) -> Tensor:
        """Log-probabilities of the next token."""
        x = self._norm(f"{HEAD}.transform.LayerNorm", F.gelu(self._linear(f"{HEAD}.transform.dense", states)).float())
        logits = F.linear(x.to(self.dtype), self._weight(f"{WRITER}.embeddings.word_embeddings.weight"))
        # Scaled up, so that it can follow the training answers within a short training.
        return (logits + (self._weight(f"{HEAD}.bias") + 3 * self.word_bias)).log_softmax(1)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        y = F.linear(x, self._weight(f"{name}.weight"), self._weight(f"{name}.bias"))
        return self.adapters[_key(name)](x, y) if _key(name) in self.adapters else y

    def _norm(self, name: str, x: Tensor) -> Tensor:
        small = (self.vision if name.startswith(VISION) else self.text)["layer_norm_eps"]
        return F.layer_norm(x, x.shape[-1:], self._weight(f"{name}.weight"), self._weight(f"{name}.bias"), small)

    def _weight(self, name: str) -> Tensor:
        return pretrained(self.folder, name.partition(".")[0], self.word_bias.device, self.dtype)[name]

    @property
    def dtype(self) -> torch.dtype:
        return _precision(self.word_bias.device, self.settings.precision)

    def _spelt(self, answer: str) -> tuple[int, ...]:
        return _tokens(self.tokenizer, answer)

    def _text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens).replace(" - ", "-").replace(" : ", ":").replace(" ' ", "'")


@lru_cache
def _precision(device: torch.device, precision: str) -> torch.dtype:
    return torch.bfloat16 if uses_bfloat16(device, precision) else torch.float32


@lru_cache(1 << 16)
def _tokens(tokenizer: Tokenizer, answer: str) -> tuple[int, ...]:
    """With the token that ends an answer."""
    return tuple(tokenizer.encode(answer).ids[1:])


def _key(name: str) -> str:
    return name.replace(".", "/")


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:  # There it takes half the time of torch's own.
        return ((queries * keys.shape[-1] ** -0.5) @ keys.mT).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values)


def _resized(embeddings: Tensor, side: int) -> Tensor:
    """Position embeddings, [1, 1 + patch, width], for another number of patches."""
    grid = embeddings[:, 1:].mT.unflatten(2, (round((embeddings.shape[1] - 1) ** 0.5), -1))
    return torch.cat([embeddings[:, :1], F.interpolate(grid, (side, side), mode="bicubic").flatten(2).mT], 1)
