"""Beyond the paper: one stream in which alignment guides attention, and a head that can point at its answer."""

import dataclasses
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Config
from savqa.data.examples import Example
from savqa.data.store import Store
from savqa.hardware import float32_on_cpu
from savqa.layers import MLP, NEVER, QUESTION_POSITIONS, answer_head, standard
from savqa.models.aligned import features
from savqa.models.aligned.batch import CANDIDATE, FIXED, ROLES, AlignedBatch, Candidates, collate
from savqa.models.aligned.curriculum import Mixing, askable_images
from savqa.models.aligned.matcher import Matcher
from savqa.models.attention import Block, GuidedAttention, aligned_attention
from savqa.models.explanations import Attention, last_attention
from savqa.models.interface import Course, Model, Setup
from savqa.questions.categories import Categories

SIZES = ("model.width", "model.heads", "model.feed_forward", "model.aligned_blocks")
SWITCHES = ("model.alignment", "model.relations", "model.pointer")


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
        self.width = width
        self.query = MLP(width, width, 3 * (width + CANDIDATE))  # for words, names and attributes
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


class AlignedVQA(Model):
    terms, outputs, shape = ("aligned",), ("heads.", "bias."), SIZES
    slow_to_batch = True  # The alignment is about a third of a step.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.config = config = setup.config.model
        self.column, width = {answer: n for n, answer in enumerate(setup.answers)}, config.width
        self.matcher = lru_cache(1)(partial(Matcher, categories=Categories.load(setup.folder / "categories")))
        self.matcher(setup.lexicon)  # now, so that every loader shares it
        self.words, self.roles = MLP(setup.word_width, config.feed_forward, width), nn.Linear(width, len(ROLES) * width)
        self.object_flags, self.word_flags = MLP(features.OBJECT, width, width), MLP(features.WORD + 1, width, width)
        self.positions = nn.Parameter(0.1 * torch.randn(QUESTION_POSITIONS, width))
        self.gist = MLP(2 * width, config.feed_forward, width)
        if "features" in setup.config.reads and setup.feature_width:
            self.regions = nn.Linear(setup.feature_width, width)
            # From zero, so that a model that learned without regions loses nothing by getting them.
            self.region_gain = nn.Parameter(torch.zeros(width))
        self.bias, blocks = AlignmentBias(config.aligned_blocks * config.heads), range(config.aligned_blocks)
        attends = (setup.parts.attend("aligned_attention", aligned_attention, setup.config) for _ in blocks)
        self.blocks = nn.ModuleList(
            PreNormBlock(GuidedAttention(width, config.heads, attend), width, config.feed_forward) for attend in attends
        )
        head = setup.parts.get("head", answer_head)
        self.norm, self.heads = nn.LayerNorm(width), nn.ModuleDict({"aligned": head(width, len(self.column), config)})
        if config.pointer:
            self.pointer = Pointer(width)

    def batch(self, examples: Sequence[Example], own: Sequence[Collection[tuple[int, int]]] = ()) -> AlignedBatch:
        """`own` has, for each example, the (label, category) counts that came from its image's questions."""
        return collate(examples, own, self.matcher(examples[0].lexicon), self.column, self.config, self.packing)

    def answers_in(self, batch: AlignedBatch) -> list[str]:
        return [*self.column, *batch.extra]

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
        if batch.features.numel():
            objects = objects + self.region_gain * standard(self.regions(batch.features.to(words.dtype)))
        question = question + self.positions.index_select(0, batch.positions.clamp(max=QUESTION_POSITIONS - 1))
        x = torch.cat([objects, question]).float().index_add(0, token, pieces * batch.weights[:, None])
        # [SEP] starts as the gist of the graph and of the question, which attention is slow to learn to gather.
        sums = x.new_zeros(2 * len(batch.separators), x.shape[1]).index_add(0, batch.halves, x)
        return x.index_add(0, batch.separators, self.gist(standard(sums).view(len(batch.separators), -1)).float())

    def explain(self, example: Example) -> Attention:
        shown = dataclasses.replace(example, scene=example.scene.context_as_objects())
        return Attention.of(shown, "aligned", last_attention(self, self, self.batch([example])))

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        # A true graph's objects have no regions.
        return ("graph", "features") if config.model.regions and config.graphs != "true" else ("graph",)

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        keys = [*SIZES, *SWITCHES, "model.dropout", "model.word_dropout", "made_up.per_epoch"]
        keys += ["model.regions"] if config.generated else ["made_up.noise", "generator.candidates"]
        if config.made_up.per_epoch:
            keys += ["made_up.questions", "made_up.pretraining"]
            keys += ["made_up.predicted"] if config.generated else ["made_up.edge_dropout"]
        return keys

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return ["aligned_attention", "head"]

    @classmethod
    def space(cls, config: Config) -> dict[str, Any]:
        return {"model.word_dropout": {"uniform": [0, 0.3]}}

    @classmethod
    def other_images(cls, config: Config, store: Store) -> list[str]:
        return askable_images(config, store) if config.made_up.per_epoch else []

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Mixing:
        return Mixing(cls, setup, course)
