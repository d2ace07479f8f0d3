"""SelfGraphVQA's two question encoders f_q (C.1, C.2). Each also embeds the graph's labels."""

from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Config
from savqa.files import read_json
from savqa.layers import QUESTION_POSITIONS, standard
from savqa.models.selfgraph.batch import Text
from savqa.models.tie import Words, start_words


def layer_options(config: Config) -> dict[str, Any]:
    model = config.model
    sizes = {"d_model": model.width, "nhead": model.heads, "dim_feedforward": model.feed_forward}
    return sizes | {"dropout": 0.0, "batch_first": True, "norm_first": True}


class TransformerQuestions(nn.Module):
    """Word vectors stay fixed and a map of them learns, so that a word which no training saw has a meaning."""

    def __init__(self, config: Config, word_width: int) -> None:
        super().__init__()
        self.words = (Words if config.model.tied else nn.Linear)(word_width, config.model.width)
        self.label_width = word_width
        self.positions = nn.Parameter(0.1 * torch.randn(QUESTION_POSITIONS, config.model.width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(**layer_options(config)) for _ in range(config.selfgraph.layers)
        )

    def vectors(self, labels: Tensor) -> Tensor:
        return labels

    def start_at(self, vectors: Tensor) -> None:
        start_words(self.words, vectors)

    def forward(self, text: Text) -> tuple[Tensor, Tensor]:
        """The labels, [label, width], and the questions, [question, token, width]."""
        places = torch.arange(text.real.shape[1], device=text.real.device).clamp(max=QUESTION_POSITIONS - 1)
        x = self.words(standard(text.questions)) + self.positions.index_select(0, places)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=~text.real)
        return self.words(standard(text.labels)), standard(x)


class BertQuestions(nn.Module):
    """`folder` holds BERT's config. A label is the mean of its word pieces' embeddings."""

    def __init__(self, config: Config, folder: Path) -> None:
        super().__init__()
        from transformers import BertConfig, BertModel

        # Numbers and the activation alone: other settings can name code to fetch, and the run may be a stranger's.
        given = read_json(folder / "config.json").items()
        shape = BertConfig(**{key: value for key, value in given if type(value) in (int, float) or key == "hidden_act"})
        self.bert: Any = BertModel(shape, add_pooling_layer=False)
        self.frozen = config.selfgraph.frozen_bert
        self.bert.requires_grad_(not self.frozen)
        self.label_width, kind = self.bert.config.hidden_size, Words if config.model.tied else nn.Linear
        self.labels, self.tokens = (kind(self.label_width, config.model.width) for _ in range(2))
        self.train()

    @property
    def words(self) -> nn.Linear:
        return self.labels

    def vectors(self, labels: Tensor) -> Tensor:
        """[label, piece] to the sum of the pieces' embeddings. `standard` then divides."""
        table = self.bert.get_input_embeddings().weight
        return (F.embedding(labels.clamp(min=0), table) * (labels >= 0)[..., None]).sum(1)

    def start_at(self, vectors: Tensor) -> None:
        """BERT's first layers leave a token near its embedding, so both maps start alike."""
        for layer in (self.labels, self.tokens):
            start_words(layer, vectors)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.bert.train(mode and not self.frozen)
        return self

    def forward(self, text: Text) -> tuple[Tensor, Tensor]:
        pieces = text.questions.clamp(min=0)
        if self.bert.training or pieces.is_cuda:
            x = self.bert(pieces, text.real).last_hidden_state
        else:
            x = unpadded_states(self.bert, pieces, text.real)
        return self.labels(standard(self.vectors(text.labels))), standard(self.tokens(x))


def unpadded_states(bert: Any, pieces: Tensor, real: Tensor) -> Tensor:
    """BERT's last states without dropout. Only attention sees the padding, which is half of a batch of questions."""

    def padded(x: Tensor) -> Tensor:
        return x.new_zeros(*real.shape, x.shape[1]).index_put_((real,), x)

    x, heads = bert.embeddings(pieces)[real], bert.config.num_attention_heads
    for layer in bert.encoder.layer:
        own = layer.attention.self
        q, k, v = (padded(f(x)).unflatten(2, (heads, -1)).transpose(1, 2) for f in (own.query, own.key, own.value))
        heard = F.scaled_dot_product_attention(q, k, v, real[:, None, None]).transpose(1, 2).flatten(2)
        x = layer.feed_forward_chunk(layer.attention.output(heard[real], x))
    return padded(x)
