"""Which objects each word of a question stands for.

A word gives every object a verdict, by weighing its cell's features. It may be about another word, whose objects it
then narrows, and have an anchor, whose objects its relation leads to. Verdicts, links and weights are all learned.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.layers import MLP, NEVER
from savqa.models.aligned.cells import TIES, UNKNOWN, Cells, Targets
from savqa.models.aligned.features import OBJECT_WORD
from savqa.task import Loss

ROUNDS = 3  # Each follows one more link: "the largest dog", "on the table", "left of the cup on the table".
LINK, LOOKS = 32, 12  # widths of a link's key, and of what a verdict sees of an object's own token
PLACE, RELATIVE, EXTREMES, TALLIES = 6, 10, 10, 37  # how many such features there are
TIE = 1e-5  # Places this near are equal. Rounding differs from batch to batch, and must not decide.
REACH = 12  # Links longer than this share one bias.
# The weight of these losses beside the answer's. A predicted graph leaves them high, and they would drown it.
ON_TRUE_GRAPHS, ON_PREDICTED = 0.3, 0.02


@dataclass(frozen=True)
class Grounded:
    """Padded as `Cells` says."""

    links: Tensor  # [2, question, word, word]: log-probabilities of what it is about, and of its anchor
    tags: Tensor  # [question, word, 3]: logits, as in `Targets`
    verdicts: Tensor  # [question, word, object]: the log-probability that the word alone fits
    objects: Tensor  # [question, word, object]: the same with all that narrows it
    focus: Tensor  # [object]: the probability that it holds the answer
    count: Tensor  # [question]: the sum of those
    place: Tensor  # [question, 2]: how far right and how far down they lie, from -1 to 1
    claims: Tensor  # [question, 2]: whether any of the claims that [SEP] is about is true, and whether any is false

    def losses(self, targets: Targets, predicted: bool) -> dict[str, Loss]:
        links = -(self.links[0] * targets.about).sum() - (self.links[1] * targets.anchor).sum()
        known = targets.tags != UNKNOWN
        tags = F.binary_cross_entropy_with_logits(self.tags[known], targets.tags[known].float(), reduction="sum")
        inside, outside = self.objects[targets.objects == 1], self.objects[targets.objects == 0]
        objects = -inside.sum() - torch.log(1e-6 - outside.expm1()).sum()
        weight = ON_PREDICTED if predicted else ON_TRUE_GRAPHS
        return {"links": Loss(weight * (links + tags), targets.count), "objects": Loss(weight * objects, targets.count)}


class Grounding(nn.Module):
    def __init__(self, width: int, feed_forward: int) -> None:
        super().__init__()
        self.sizes = [OBJECT_WORD + PLACE + LOOKS, TIES + RELATIVE + EXTREMES, TALLIES, 2]
        self.norm, self.keys = nn.LayerNorm(width), nn.Linear(width, 4 * LINK)
        self.distances = nn.Parameter(torch.zeros(2, 2 * REACH + 2))
        self.looks, self.hidden = nn.Linear(width, LOOKS), nn.Linear(width, feed_forward)
        self.weights = nn.Linear(feed_forward, sum(self.sizes))
        self.to_words, self.to_objects = MLP(2 * width + TALLIES + 1, feed_forward, width), nn.Linear(2, width)

    def forward(
        self, objects: Tensor, words: Tensor, features: Tensor, cells: Cells
    ) -> tuple[Tensor, Tensor, Grounded]:
        """The packed tokens of objects and of words, told what was found. features: [cell, feature]."""
        read = self.norm(words)
        links = self._links(read, cells)
        *weights, counted, tags = self.weights(self.hidden(read).relu()).split(self.sizes, 1)
        tags = _padded_words(tags, cells)
        about, anchor = _shares(links.exp())
        narrows = about * tags[..., :1].sigmoid()

        # Scaled up, so that a verdict can become decisive within a short training.
        own, relative = (3 * part.index_select(0, cells.word) for part in weights)
        boxes = cells.boxes.flatten(0, 1).index_select(0, cells.object_slots)
        described = torch.cat([_place(boxes), 0.3 * self.looks(F.layer_norm(objects, objects.shape[1:]))], 1)
        alone = (own * torch.cat([features, described.index_select(0, cells.object)], 1)).sum(1)
        logits, shapes = alone, _shapes(boxes).index_select(1, cells.object)
        for _ in range(ROUNDS - 1):
            with torch.no_grad():
                verdicts, found = _narrowed(logits, narrows, cells)
                rivals = _rivals(verdicts, found, about, narrows)
                context = _context(shapes, (anchor @ found.exp()).clamp(max=1), rivals, cells)
            logits = alone + (relative * context).sum(1)
        verdicts, found = _narrowed(logits, narrows, cells)

        sets = found.exp()
        subjects = (about @ sets).clamp(max=1)
        # [SEP] stands for the objects that hold the answer. A condition gives only those that it is said of.
        focus = (about[:, :1] @ (sets * (subjects + links[0, ..., :1].exp()).clamp(max=1))).clamp(max=1)
        sets = torch.cat([focus, sets[:, 1:]], 1)
        tallies = _tallies(sets, subjects, (anchor @ sets.sum(2, keepdim=True))[..., 0], cells)
        padded = objects.new_zeros(cells.namesakes.numel(), objects.shape[1]).index_copy(0, cells.object_slots, objects)
        pooled = (sets / sets.sum(2, keepdim=True).clamp(min=1)) @ padded.unflatten(0, cells.namesakes.shape)
        truth = 2 * (counted * tallies).sum(1, keepdim=True)
        words = words + self.to_words(
            torch.cat([read, _packed_words(pooled, cells), tallies, 3 * (truth / 2).tanh()], 1)
        )

        roles = torch.stack([focus[:, 0], (tags[..., 1:].sigmoid() * sets).sum(1).clamp(max=1)], 2)
        roles = roles.flatten(0, 1).index_select(0, cells.object_slots)
        tags = torch.cat([tags, _padded_words(truth, cells)], 2)
        claims = (about[:, :1] @ torch.cat([tags[..., 2:], -tags[..., 2:]], 2).sigmoid())[:, 0].clamp(max=1)
        count, middles = focus.sum((1, 2)), (12 * (cells.boxes[..., :2] + cells.boxes[..., 2:] - 1)).tanh()
        place = (focus @ middles)[:, 0] / count[:, None].clamp(min=1)
        grounded = Grounded(links, tags, verdicts, found, roles[:, 0], count, place, claims)
        return objects + self.to_objects(roles), words, grounded

    def _links(self, read: Tensor, cells: Cells) -> Tensor:
        queries, keys = _padded_words(self.keys(read), cells).unflatten(2, (2, 2, LINK)).permute(2, 3, 0, 1, 4)
        place = torch.arange(cells.real.shape[1], device=read.device)
        distance = (place - place[:, None]).clamp(-REACH, REACH) + REACH + 1
        bias = 8 * self.distances[:, distance * (place > 0) * (place[:, None] > 0)]
        scores = queries @ keys.mT * LINK**-0.5 + bias[:, None]
        return scores.masked_fill(~cells.real[:, None], NEVER).log_softmax(-1)


def _padded_words(x: Tensor, cells: Cells) -> Tensor:
    return x.new_zeros(cells.real.numel(), x.shape[1]).index_copy(0, cells.word_slots, x).unflatten(0, cells.real.shape)


def _packed_words(x: Tensor, cells: Cells) -> Tensor:
    return x.flatten(0, 1).index_select(0, cells.word_slots)


def _shares(links: Tensor) -> Tensor:
    """A link to [SEP] is none. One that is split between two words counts whole for both."""
    onward = links[..., 1:]
    return F.pad(onward * onward.sum(-1, keepdim=True) / onward.amax(-1, keepdim=True).clamp(min=1e-6), (1, 0))


def _narrowed(logits: Tensor, narrows: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """Each word's verdicts, and those times the verdicts of the words that narrow it. Both as logarithms."""
    shape = (*cells.real.shape, cells.boxes.shape[1])
    verdicts = logits.new_zeros(shape).flatten().index_copy(0, cells.slots, F.logsigmoid(logits)).view(shape)
    padding = logits.new_full(shape, -30).flatten().index_fill(0, cells.slots, 0).view(shape)
    return verdicts + padding, verdicts + narrows.mT @ verdicts + padding


def _rivals(verdicts: Tensor, found: Tensor, about: Tensor, narrows: Tensor) -> Tensor:
    """The objects of the words that a word is about, as they would be without it."""
    narrowing = narrows.amax(2, keepdim=True)
    without = (about / about.sum(2, keepdim=True).clamp(min=1e-6)) @ found - narrowing * verdicts
    return torch.where(narrowing > 0.5, without.exp(), about @ found.exp()) > 0.5


def _place(boxes: Tensor) -> Tensor:
    middle = boxes[:, :2] + boxes[:, 2:] - 1
    return torch.cat([torch.ones_like(middle[:, :1]), (12 * middle).tanh(), middle, 3 * middle[:, :1].abs()], 1)


def _shapes(boxes: Tensor) -> Tensor:
    """[8, box]: its four edges, its centre, and the logarithms of its area and of its height."""
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3).log().T
    return torch.cat([boxes.T, (boxes[:, :2] + boxes[:, 2:]).T / 2, sides.sum(0, keepdim=True), sides[1:]])


def _context(shapes: Tensor, anchors: Tensor, rivals: Tensor, cells: Cells) -> Tensor:
    """[cell, feature]: what the object has to do with the word's anchor, and whether it stands out from its rivals."""
    ties = shapes.new_zeros(len(cells.slots) * TIES)
    ties.index_add_(0, cells.ties[:, 0], cells.strengths * anchors.take(cells.ties[:, 1]))

    total = anchors.sum(2, keepdim=True)
    there = _packed_words(total, cells)[:, 0].clamp(max=1).take(cells.word)
    theirs = _shapes(_packed_words(anchors @ cells.boxes / total.clamp(min=1e-6), cells)).index_select(1, cells.word)
    x, y, area, height = shapes[4:] - theirs[4:]
    shared = (torch.minimum(shapes[2:4], theirs[2:4]) - torch.maximum(shapes[:2], theirs[:2])).clamp(min=0)
    distance, overlap, itself = x.hypot(y), shared[0] * shared[1], anchors.take(cells.slots)
    relative = [(25 * x).tanh(), (25 * y).tanh(), (6 * area).tanh(), (6 * height).tanh(), (-5 * distance).exp()]
    relative += [
        y.sign() * (y.abs() > TIE) * (shared[0] > TIE),
        overlap / shapes[6].exp(),
        overlap / theirs[6].exp(),
        itself,
        (shared > TIE).all(0),
    ]

    rival = rivals.take(cells.slots) & (itself < 0.5)
    values = torch.cat([shapes[4:], distance[None]])
    values = torch.cat([values, -values]).masked_fill(~rival, NEVER)
    best = values.new_full((EXTREMES, len(cells.word_slots)), NEVER)
    best.scatter_reduce_(1, cells.word.expand_as(values), values, "amax")
    extremes = (values >= best.index_select(1, cells.word) - TIE) & rival
    return torch.cat([ties.view(-1, TIES).clamp(max=1), torch.cat([torch.stack(relative) * there, extremes]).T], 1)


def _tallies(sets: Tensor, subjects: Tensor, anchors: Tensor, cells: Cells) -> Tensor:
    """[word, feature]: how many objects it has, how many it is about, and what those numbers have to do with others."""
    counts = [sets.sum(2), subjects.sum(2), (sets * subjects).sum(2), (sets * cells.namesakes[:, None]).sum(2), anchors]
    own, about, both, kinds, anchors = _packed_words(torch.stack(counts, 2), cells).T
    amounts = torch.stack([own, about, both, about - both, own - both, kinds], 1)
    steps = (amounts[..., None] - torch.arange(4, device=sets.device)).clamp(0, 1).flatten(1)
    leads = torch.stack([about - anchors, about - cells.numbers, 2 * both - about], 1)
    signs = 2 * torch.cat([leads, -leads], 1).clamp(0, 1)
    return torch.cat([2 * steps, amounts.clamp(min=0).log1p(), signs, torch.ones_like(own[:, None])], 1)
