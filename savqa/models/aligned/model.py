"""Beyond the paper: one stream in which alignment guides attention, and a head that can point at its answer."""

import dataclasses

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Model
from savqa.layers import MLP, NEVER, QUESTION_POSITIONS, standard
from savqa.models.aligned import features
from savqa.models.aligned.batch import CANDIDATE, FIXED, ROLES, AlignedBatch, Candidates
from savqa.models.attention import GuidedAttention, float32_on_cpu
from savqa.models.parts import Parts
from savqa.models.transformer import Block


class PreNormBlock(Block):
    def forward(self, x: Tensor, *context: object) -> Tensor:
        x = x + self.attention(self.first_norm(x), *context)
        return x + self.feed_forward(self.second_norm(x))


class AlignmentBias(nn.Module):
    """A soft G: for every pair of tokens, a learned bias for each block and head."""

    def __init__(self, biases: int) -> None:
        super().__init__()
        self.fixed = nn.Parameter(torch.zeros(FIXED - 1, biases))
        self.object_pairs = nn.Linear(features.OBJECT_PAIR, biases, bias=False)
        self.object_words = nn.Linear(features.OBJECT_WORD, 2 * biases, bias=False)

    def forward(self, batch: AlignedBatch) -> list[Tensor]:
        """For each group of the layout, [sequence, bias, token, token]."""
        with float32_on_cpu():
            across = self.object_words(batch.object_words).view(-1, self.fixed.shape[1])
            # Scaled up, so that Adam's small steps can make a bias decisive within a short training.
            table = F.pad(
                8 * torch.cat([self.fixed, self.object_pairs(batch.object_pairs.T), across]), (0, 0, 1, 0), value=NEVER
            )
        rows = batch.layout.graphs
        found = table.index_select(0, torch.cat([group.flatten() for group in rows])).split([g.numel() for g in rows])
        return [part.view(*group.shape, -1).permute(0, 3, 1, 2) for part, group in zip(found, rows, strict=True)]


class Pointer(nn.Module):
    """One softmax over the answer list and every candidate. Those that spell the same answer add up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, features = width, CANDIDATE
        self.query = MLP(width, width, 3 * (width + features))  # for words, names and attributes
        self.tokens, self.words = nn.Linear(width, width), nn.Linear(width, width)

    def forward(
        self, listed: Tensor, pooled: Tensor, x: Tensor, words: Tensor, candidates: Candidates, extra: int
    ) -> Tensor:
        """Log-probabilities of the list's answers, then of the batch's `extra` ones."""
        c = candidates
        query = self.query(pooled).float().view(3 * len(pooled), -1).index_select(0, 3 * c.question + c.role)
        key = self.tokens(x).float().index_select(0, c.token) + self.words(words).float().index_select(0, c.word)
        scores = (query * torch.cat([key / self.width**0.5, c.features], 1)).sum(1) + c.features[:, -1]
        pointed = listed.new_full(c.columns.shape, NEVER).index_put((c.question, c.slot), scores)
        on_list, at = torch.cat([listed, pointed], 1).softmax(1).split([listed.shape[1], pointed.shape[1]], 1)
        return (F.pad(on_list, (0, extra)).scatter_add(1, c.columns, at) + 1e-12).log()


class AlignedVQA(nn.Module):
    def __init__(self, config: Model, word_width: int, feature_width: int, answers: int, parts: Parts) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.words, self.roles = MLP(word_width, config.feed_forward, width), nn.Linear(width, len(ROLES) * width)
        self.object_flags, self.word_flags = MLP(features.OBJECT, width, width), MLP(features.WORD + 1, width, width)
        self.positions = nn.Parameter(0.1 * torch.randn(QUESTION_POSITIONS, width))
        self.gist = MLP(2 * width, config.feed_forward, width)
        if feature_width:
            self.regions = nn.Linear(feature_width, width)
            # From zero, so that a model that learned without regions loses nothing by getting them.
            self.region_gain = nn.Parameter(torch.zeros(width))
        self.bias = AlignmentBias(config.aligned_blocks * config.heads)
        attention = (
            GuidedAttention(width, config.heads, parts.attend(config, aligned=True))
            for _ in range(config.aligned_blocks)
        )
        self.blocks = nn.ModuleList(PreNormBlock(layer, config) for layer in attention)
        self.norm, self.heads = nn.LayerNorm(width), nn.ModuleDict({"aligned": parts.head(width, answers, config)})
        if config.pointer:
            self.pointer = Pointer(width)

    def forward(self, batch: AlignedBatch) -> dict[str, Tensor]:
        """Logits, [question, answer], over the list and then `batch.extra`."""
        words = self.words(standard(batch.words))
        x, layout = self._tokens(batch, words), batch.layout
        biases = [group.split(self.config.heads, 1) for group in self.bias(batch)]
        x = F.pad(x, (0, 0, 0, layout.filler))
        for block, *graphs in zip(self.blocks, *biases, strict=True):
            x = block(x, dataclasses.replace(layout, graphs=graphs))
        x = self.norm(x)
        pooled, extra = x.index_select(0, batch.separators), len(batch.extra)
        listed = self.heads["aligned"](pooled).float()
        if self.config.pointer:
            return {"aligned": self.pointer(listed, pooled, x, words, batch.candidates, extra)}
        return {"aligned": F.pad(listed, (0, extra), value=NEVER)}

    def _tokens(self, batch: AlignedBatch, words: Tensor) -> Tensor:
        token, role, word = batch.pieces.T
        pieces = self.roles(words).float().view(-1, words.shape[1]).index_select(0, len(ROLES) * word + role)
        if self.training:  # Hiding words makes the model lean on the alignment, which holds for unseen words too.
            pieces = pieces * (torch.rand_like(pieces[:, :1]) >= self.config.word_dropout * (role[:, None] > 0))
        with float32_on_cpu():
            objects, question = self.object_flags(batch.object_flags), self.word_flags(batch.word_flags)
        if len(batch.features):
            objects = objects + self.region_gain * standard(self.regions(batch.features.to(words.dtype)))
        question = question + self.positions.index_select(0, batch.positions.clamp(max=QUESTION_POSITIONS - 1))
        x = torch.cat([objects, question]).float().index_add(0, token, pieces * batch.weights[:, None])
        # [SEP] starts as the gist of the graph and of the question, which attention is slow to learn to gather.
        sums = x.new_zeros(2 * len(batch.separators), x.shape[1]).index_add(0, batch.halves, x)
        return x.index_add(0, batch.separators, self.gist(standard(sums).view(len(batch.separators), -1)).float())
