"""Beyond the paper: one stream in which alignment guides attention, and a head that can point at its answer."""

import dataclasses
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Config
from savqa.data.examples import Example
from savqa.data.store import Store
from savqa.files import read_json
from savqa.hardware import float32_on_cpu, moved
from savqa.layers import MLP, NEVER, QUESTION_POSITIONS, answer_head, standard
from savqa.models.aligned import features
from savqa.models.aligned.batch import CANDIDATE, FIXED, REACH, ROLES, SIGHTS, AlignedBatch, Candidates, collate
from savqa.models.aligned.cells import Cells
from savqa.models.aligned.curriculum import VOCABULARY, Curriculum
from savqa.models.aligned.grounding import Grounded, Grounding
from savqa.models.aligned.matcher import Matcher
from savqa.models.aligned.notes import meant, notes
from savqa.models.answering import Course
from savqa.models.attention import Block, GuidedAttention, aligned_attention
from savqa.models.explanations import Attention, last_attention
from savqa.models.interface import Model, Setup
from savqa.models.layout import Layout
from savqa.questions.categories import Categories
from savqa.questions.queries import ANSWERS
from savqa.task import Loss

SIZES = ("model.width", "model.heads", "model.feed_forward", "model.aligned_blocks", "model.grounding")
SWITCHES = ("model.alignment", "model.relations", "model.pointer", "model.taxonomy")
READER_BLOCKS = 2
POLES = (("yes", "no"), ("yes", "no"), ("right", "left"), ("bottom", "top"))  # of `Grounded.claims` and `place`
BLUR = 3  # times `word_dropout`: noise on word vectors in training, so that a word stands in for its neighbours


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


class Sight(nn.Module):
    """Adds the detector's own match of words with regions to the alignment's features. It starts at nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes = [features.OBJECT_WORD, features.OBJECT, features.WORD]
        self.weights = nn.Parameter(torch.zeros(SIGHTS, sum(self.sizes)))

    def forward(self, batch: AlignedBatch, sights: Tensor, cells: Cells) -> AlignedBatch:
        def best(owner: Tensor, count: int) -> Tensor:
            return sights.new_zeros(count, SIGHTS).scatter_reduce(0, owner[:, None].expand_as(sights), sights, "amax")

        pairs, objects, words = self.weights.split(self.sizes, 1)
        return dataclasses.replace(
            batch,
            object_words=batch.object_words + sights @ pairs,
            object_flags=batch.object_flags + best(cells.object, len(batch.object_flags)) @ objects,
            word_flags=batch.word_flags + F.pad(best(cells.word, len(batch.word_flags)) @ words, (0, 1)),
        )


class Reader(nn.Module):
    """Blocks over the question alone. Its heads start by looking at the words before and after."""

    def __init__(self, width: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            PreNormBlock(GuidedAttention(width, heads, aligned_attention), width, feed_forward)
            for _ in range(READER_BLOCKS)
        )
        offsets, slopes = torch.tensor([[-1, 1, -2, 2], [2, 2, 0.3, 0.3]]).repeat(1, heads)[:, :heads, None]
        near = -slopes * (torch.arange(-REACH, REACH + 1) - offsets).abs()
        self.distances = nn.Parameter(near.repeat(READER_BLOCKS, 1, 1) / 8)

    def forward(self, words: Tensor, cells: Cells) -> Tensor:
        place = torch.arange(cells.real.shape[1], device=words.device)
        padding = torch.where(cells.real, 0, NEVER)[:, None, None]
        biases = 8 * self.distances[..., (place - place[:, None]).clamp(-REACH, REACH) + REACH] * (place[:, None] > 0)
        for block, bias in zip(self.blocks, biases, strict=True):
            words = block(words, Layout(0, 0, cells.word_slots, [bias + padding], [cells.real], place[:0]))
        return words


class Tallying(nn.Module):
    """Raises the answers that agree with what grounding found: yes or no, a number, or a side."""

    def __init__(self, width: int, answers: Sequence[str]) -> None:
        super().__init__()
        numbers = [int(answer) if answer in ANSWERS and answer.isdecimal() else -1 for answer in answers]
        poles = [[(answer == high) - (answer == low) for answer in answers] for high, low in POLES]
        self.numbers = nn.Buffer(torch.tensor(numbers), persistent=False)
        self.poles = nn.Buffer(torch.tensor(poles, dtype=torch.float32), persistent=False)
        self.trust = nn.Linear(width, 2 + len(POLES))

    def forward(self, pooled: Tensor, grounded: Grounded) -> Tensor:
        """What to add to the list's logits."""
        lift, slope, trust = self.trust(pooled).float().split([1, 1, len(POLES)], 1)
        nearness = 3 * lift - 2 * F.softplus(slope) * (self.numbers - grounded.count[:, None]).abs()
        leans = trust * torch.cat([2 * grounded.claims - 1, grounded.place], 1)
        return torch.where(self.numbers >= 0, nearness, 2 * leans @ self.poles)


class Pointer(nn.Module):
    """One softmax over the answer list and every candidate. Those that spell the same answer add up."""

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.width = width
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
        return (F.pad(on_list, (0, extra)).scatter_add(1, c.columns, at) + 1e-30).log()


class AlignedVQA(Model):
    terms: Sequence[str] = ("aligned",)
    without_muon, shape = ("heads.", "bias.", "grounding.weights", "tallying."), SIZES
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
            self.pointer = Pointer(width, CANDIDATE + 2 * config.grounding)
        if config.grounding:
            self.reader = Reader(width, config.heads, config.feed_forward)
            self.grounding, self.tallying = Grounding(width, config.feed_forward), Tallying(width, setup.answers)
            self.made_up, self.terms = nn.Parameter(0.1 * torch.randn(width)), (*self.terms, "links", "objects")
        if config.queries:
            self.sight = Sight()

    def batch(self, examples: Sequence[Example], own: Sequence[Collection[tuple[int, int]]] = ()) -> AlignedBatch:
        """`own` has, for each example, the (label, category) counts that came from its image's questions."""
        return collate(examples, own, self.matcher(examples[0].lexicon), self.column, self.config, self.packing)

    def answers_in(self, batch: AlignedBatch) -> list[str]:
        return [*self.column, *batch.extra]

    def forward(self, batch: AlignedBatch) -> dict[str, Tensor]:
        """Logits, [question, answer], over the list and then `batch.extra`."""
        return {"aligned": self._answer(batch)[0]}

    def losses(self, batch: AlignedBatch, credit: Tensor) -> dict[str, Loss]:
        logits, grounded = self._answer(batch)
        losses = self.losses_of(batch, {"aligned": logits}, credit)
        if grounded and batch.targets:
            losses |= grounded.losses(batch.targets, self.setup.config.generated)
        return losses

    def _answer(self, batch: AlignedBatch) -> tuple[Tensor, Grounded | None]:
        if batch.sights is not None and batch.cells:
            batch = self.sight(batch, batch.sights, batch.cells)
        vectors, blur = standard(batch.words), BLUR * self.config.word_dropout
        words = self.words(vectors + blur * torch.randn_like(vectors) if self.training and batch.cells else vectors)
        x, layout, candidates, grounded = self._tokens(batch, words), batch.layout, batch.candidates, None
        if batch.cells:
            objects, question = x.split([len(batch.object_flags), len(batch.word_flags)])
            question = self.reader(question, batch.cells)
            with torch.autocast(x.device.type, enabled=False):  # Counts are sums of many small shares.
                objects, question, grounded = self.grounding(objects, question, batch.object_words, batch.cells)
            question = question + batch.word_flags[:, -1:] * self.made_up
            x, focus = torch.cat([objects, question]), F.pad(grounded.focus, (0, len(question)))[candidates.token]
            about = torch.column_stack([2 * focus, (focus + 1e-3).log() / 2, candidates.features])
            candidates = dataclasses.replace(candidates, features=about)
        x = F.pad(self._with_gist(x, batch), (0, 0, 0, layout.filler))
        biases = [group.split(self.config.heads, 1) for group in self.bias(batch)]
        for block, *graphs in zip(self.blocks, *biases, strict=True):
            x = block(x, dataclasses.replace(layout, graphs=graphs))
        x = self.norm(x)
        pooled = x.index_select(0, batch.separators)
        listed = self.heads["aligned"](pooled).float()
        listed = listed + self.tallying(pooled, grounded) if grounded else listed
        if self.config.pointer:
            return self.pointer(listed, pooled, x, words, candidates, len(batch.extra)), grounded
        return listed, grounded

    def _tokens(self, batch: AlignedBatch, words: Tensor) -> Tensor:
        token, role, word = batch.pieces.T
        pieces = self.roles(words).float().view(-1, words.shape[1]).index_select(0, len(ROLES) * word + role)
        if self.training:  # Hiding words makes the model lean on the alignment, which holds for unseen words too.
            pieces = pieces * (torch.rand_like(pieces[:, :1]) >= self.config.word_dropout * (role[:, None] > 0))
        # Grounding learns from made-up questions, and must read real ones alike. It is not told which is which.
        flags = F.pad(batch.word_flags[:, :-1], (0, 1)) if batch.cells else batch.word_flags
        with float32_on_cpu():
            objects, question = self.object_flags(batch.object_flags), self.word_flags(flags)
        if batch.features.numel():
            objects = objects + self.region_gain * standard(self.regions(batch.features.to(words.dtype)))
        question = question + self.positions.index_select(0, batch.positions.clamp(max=QUESTION_POSITIONS - 1))
        return torch.cat([objects, question]).float().index_add(0, token, pieces * batch.weights[:, None])

    def _with_gist(self, x: Tensor, batch: AlignedBatch) -> Tensor:
        """[SEP] gets the gist of the graph and of the question, which attention is slow to learn to gather."""
        sums = x.new_zeros(2 * len(batch.separators), x.shape[1]).index_add(0, batch.halves, x)
        return x.index_add(0, batch.separators, self.gist(standard(sums).view(len(batch.separators), -1)).float())

    def explain(self, example: Example) -> Attention:
        shown = dataclasses.replace(example, scene=example.scene.context_as_objects())
        found = Attention.of(shown, "aligned", last_attention(self, self.blocks, batch := self.batch([example])))
        with torch.no_grad():
            grounded = self._answer(moved(batch, self.device))[1]
        # Grounding also knows what "animal" stands for, and the detector what no name says.
        return dataclasses.replace(
            found, named=[*dict.fromkeys([*found.named, *(meant(grounded) if grounded else ())])]
        )

    @torch.no_grad()
    def notes(self, example: Example) -> list[str]:
        if not (self.config.grounding and self.setup.config.made_up.per_epoch):  # Only those teach what a noun is.
            return []
        grounded = self._answer(moved(self.batch([example]), self.device))[1]
        return notes(example, grounded, self._vocabulary) if grounded else []

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(read_json(self.setup.folder / VOCABULARY))

    @classmethod
    def inputs(cls, config: Config) -> tuple[str, ...]:
        # A true graph's objects have no regions.
        return ("graph", "features") if config.model.regions and config.graphs != "true" else ("graph",)

    @classmethod
    def settle(cls, config: Config, store: Store, has_generator: bool) -> Config:
        return config if "features" in config.reads and config.model.grounding else config.set({"model.queries": False})

    @classmethod
    def shared(cls, parent: Config) -> Sequence[str]:
        return cls.shape if "aligned" in parent.model.streams else ["model.streams"]

    @classmethod
    def keys(cls, config: Config) -> list[str]:
        keys = [*SIZES, *SWITCHES, "model.dropout", "model.word_dropout"]
        keys += ["model.regions", "model.queries"] if config.generated else ["made_up.noise", "generator.candidates"]
        return keys

    @classmethod
    def part_names(cls, config: Config) -> list[str]:
        return ["aligned_attention", "head"]

    @classmethod
    def space(cls, config: Config) -> dict[str, Any]:
        return {"model.word_dropout": {"uniform": [0, 0.3]}}

    @classmethod
    def other_answers(cls, config: Config, store: Store) -> Sequence[str]:
        """It can point at the rest."""
        return ANSWERS if config.made_up.per_epoch else ()

    @classmethod
    def task(cls, setup: Setup, course: Course) -> Curriculum:
        return Curriculum(cls, setup, course)
