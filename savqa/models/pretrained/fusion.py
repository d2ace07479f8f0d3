"""Late fusion of the photo stream with the aligned one, weighted by the kind of question.

The graph shares out anew what the photo stream gives to the training questions' answers. On any other answer, such as
a count after training on GQA, nothing has shown that it can be trusted, so the photo stream decides.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from savqa.files import read_json, write_json
from savqa.layers import NEVER

FUSION = "fusion.json"
KINDS = {"yes or no": ("yes", "no"), "side": ("left", "right", "top", "bottom"), "other": ()}
# For each kind: the weights of the photo's and the graph's log-probabilities, and a penalty on any other answer.
Weights = dict[str, list[float]]
PHOTO_ALONE: Weights = {kind: [1.0, 0.0, 0.0] for kind in KINDS}
DOUBT = 1e-3  # The graph may have missed the object, so it rules out no answer.
CAUTION = 4  # nats for moving a weight by 1, so that a few questions move it little


@dataclass(frozen=True)
class Fusion:
    weights: Weights
    made_up: Sequence[str] = ()  # the answers on the list that no real training question has
    questions: int = 0  # that it was fitted on

    def __call__(self, photo: Tensor, graph: Tensor, answers: Sequence[str], weights: Tensor | None = None) -> Tensor:
        """Log-probabilities, [question, answer], from the two streams'. Their columns begin with the list `answers`."""
        weights = photo.new_tensor([self.weights[kind] for kind in KINDS]) if weights is None else weights
        real = torch.tensor([answer not in self.made_up for answer in answers], device=photo.device)
        real = F.pad(real, (0, photo.shape[1] - len(answers)))
        known = photo.masked_fill(~real, NEVER)
        first, second, penalty = weights[_kinds(known[:, : len(answers)], answers)].T[..., None]
        shares = (first * photo + second * (graph.exp() + DOUBT).log()).masked_fill(~real, 2 * NEVER).log_softmax(1)
        return torch.where(real, shares + known.logsumexp(1, keepdim=True), photo - penalty).log_softmax(1)

    def fitted(self, photo: Tensor, graph: Tensor, credit: Tensor, answers: Sequence[str]) -> "Fusion":
        """The likeliest weights near these, given what each answer would have earned."""
        start = photo.new_tensor([self.weights[kind] for kind in KINDS])
        weights, target = start.clone().requires_grad_(), F.normalize(credit, p=1)
        optimiser = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            # No weights make an answer likely that both streams have missed, and it must not flatten the rest.
            likelihood = (self(photo, graph, answers, weights).exp() + 1e-3).log()
            total = CAUTION * (weights - start).square().sum() - (target * likelihood).sum()
            total.backward()
            return total.detach()

        optimiser.step(loss)
        found = {kind: [round(max(x, 0.0), 3) for x in row] for kind, row in zip(KINDS, weights.tolist(), strict=True)}
        return Fusion(found, self.made_up, len(photo))

    def save(self, run: Path) -> None:
        write_json(run / FUSION, asdict(self), indent=1)

    @classmethod
    def load(cls, run: Path) -> "Fusion":
        return cls(**read_json(run / FUSION))


def _kinds(photo: Tensor, answers: Sequence[str]) -> Tensor:
    """[question]: the kind of the photo stream's first answer, which is seldom of the wrong kind."""
    kind = {answer: n for n, members in enumerate(KINDS.values()) for answer in members}
    return torch.tensor([kind.get(answers[n], len(KINDS) - 1) for n in photo.argmax(1).tolist()], device=photo.device)
