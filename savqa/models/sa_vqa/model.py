"""Section 5.4: the two streams, their fusion and their losses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Model, Stream
from savqa.layers import MLP, Loss, standard
from savqa.models.parts import Parts
from savqa.models.sa_vqa.batch import Batch, Nodes
from savqa.models.transformer import Transformer


def head_names(config: Model) -> list[str]:
    """One head for each stream, numbered where a stream comes twice, and one for their early fusion."""
    streams = config.streams
    names = [f"{stream}_{n}" if streams.count(stream) > 1 else stream for n, stream in enumerate(streams, 1)]
    return [*(names if config.stream_heads else ()), "fused"] if len(names) > 1 else names


class SAVQA(nn.Module):
    def __init__(self, config: Model, word_width: int, feature_width: int, answers: int, parts: Parts) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.words = MLP(word_width, config.feed_forward, width)
        self.symbols = nn.Embedding(1 + config.grid**2, width)
        nn.init.normal_(self.symbols.weight, std=0.1)
        if {"visual", "joint"} & {*config.streams}:
            self.regions = nn.Linear(feature_width, width)
        self.transformers = nn.ModuleList(Transformer(config, lambda: parts.attend(config)) for _ in config.streams)
        inputs = {name: width * len(config.streams) if name == "fused" else width for name in head_names(config)}
        self.heads = nn.ModuleDict({name: parts.head(size, answers, config) for name, size in inputs.items()})

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Each head's logits, [question, answer]."""
        table = torch.cat([self.symbols(batch.symbols), self.words(standard(batch.words))])

        def embed(nodes: Nodes) -> Tensor:  # for a SuperNode, the weighted sum of Eq. 1
            return F.embedding_bag(nodes.tokens, table, per_sample_weights=nodes.weights, mode="sum")

        def image(stream: Stream) -> Tensor:
            if stream == "joint":
                return torch.cat([image("semantic"), image("visual")]).index_select(0, batch.joint)
            if stream == "visual":
                return self.regions(standard(batch.features.float()))
            return embed(batch.semantic) if stream == "semantic" else question[:0]

        question = embed(batch.question)
        features = [
            transformer(image(stream), question, batch.sequences[stream])[: batch.count]
            for stream, transformer in zip(self.config.streams, self.transformers, strict=True)
        ]
        if "fused" in self.heads:
            features.append(torch.cat(features, 1))  # early fusion
        heard = features[-len(self.heads) :]
        return {name: head(x).float() for (name, head), x in zip(self.heads.items(), heard, strict=True)}


def answer_losses(logits: dict[str, Tensor], credit: Tensor, smoothing: float) -> dict[str, Loss]:
    """Eq. 4: a cross-entropy for each head. credit: [question, answer], what each answer would earn."""
    target = credit / credit.sum(1, keepdim=True).clamp(min=1e-9)
    return {
        name: Loss(F.cross_entropy(x, target, reduction="sum", label_smoothing=smoothing), len(target))
        for name, x in logits.items()
    }


def late_fusion(logits: dict[str, Tensor]) -> Tensor:
    """The mean of the heads' log-probabilities, [question, answer]."""
    return torch.stack([x.log_softmax(-1) for x in logits.values()]).mean(0)


@torch.no_grad()
def start_answers_at(layer: nn.Linear, vectors: Tensor, length: float) -> None:
    """Starts a head's last layer at the answers' word vectors, [answer, width]. This is not in the paper.

    With a few examples of each answer, naming a node is then one map to learn, not one for every answer.
    """
    vectors = vectors - vectors.mean(0)
    main = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: layer.in_features].T
    rotation = nn.init.orthogonal_(torch.empty(main.shape[1], layer.in_features))
    layer.weight.copy_(length * F.normalize(main @ rotation))
