"""Training a model to answer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from savqa.files import read_json
from savqa.graphs.aligned_batch import AlignedBatch
from savqa.graphs.batch import Batch
from savqa.models.layers import Loss
from savqa.models.savqa import answer_losses, head_names, late_fusion, start_answers_at
from savqa.training import checkpoint
from savqa.training.inputs import Inputs, answer_list, divide
from savqa.training.loop import Tally, Task

Answers = Sequence[Sequence[tuple[str, float]]]


class Answering(Task):
    """`init` is a run whose weights the model starts from."""

    def __init__(self, inputs: Inputs, init: Path | None = None) -> None:
        self.inputs, self.init, self.config, self.schedule = inputs, init, inputs.config, inputs.config.train
        self.terms = head_names(self.config.model)
        self.training, self.held_out = divide(inputs.store, self.config)
        self.answers = answer_list(inputs.split, self.training, self.config)
        self.column = {answer: n for n, answer in enumerate(self.answers)}

    def model(self) -> nn.Module:
        model = self.inputs.model(len(self.answers))
        if length := self.config.model.answer_start:
            for layer in self._answer_layers(model).values():
                start_answers_at(layer, torch.tensor(self.inputs.lexicon.only(self.answers).vectors), length)
        if self.init:
            self._inherit(model, self.init)
        return model

    def load(self, examples: np.ndarray, step: int, device: torch.device) -> tuple[Batch | AlignedBatch, Answers]:
        return self.inputs.batch(examples, device), [self.inputs.split.answers_to(row) for row in examples]

    def losses(self, model: nn.Module, examples: np.ndarray, step: int, device: torch.device) -> dict[str, Loss]:
        batch, answers = self.load(examples, step, device)
        credit = self._credit(answers, batch.extra).to(device)
        return answer_losses(
            model(batch), credit / credit.sum(1, keepdim=True).clamp(min=1e-9), self.config.model.label_smoothing
        )

    def tally(self, model: nn.Module, examples: np.ndarray, device: torch.device) -> Tally:
        batch, answers = Answering.load(self, examples, 0, device)
        logits, credit = model(batch), self._credit(answers, batch.extra).to(device)
        heads = {f"accuracy/{name}": x for name, x in logits.items() if len(logits) > 1}
        scores = heads | {"accuracy": late_fusion(logits)}
        return {name: (credit.gather(1, x.argmax(1, True)).sum().item(), len(examples)) for name, x in scores.items()}

    def _credit(self, answers: Answers, extra: Sequence[str]) -> Tensor:
        """What each answer on the list, and each extra one, would earn: [question, answer]."""
        credit = np.zeros((len(answers), len(self.answers) + len(extra)), np.float32)
        for n, given in enumerate(answers):
            for answer, weight in given:
                if answer in self.column:
                    credit[n, self.column[answer]] = weight
                elif answer in extra:
                    credit[n, len(self.answers) + extra.index(answer)] = weight
        return torch.from_numpy(credit)

    def _answer_layers(self, model: nn.Module) -> dict[str, nn.Linear]:
        """Each head's last layer, by name."""
        last = {}
        for name, layer in model.named_modules():
            if name.startswith("heads.") and isinstance(layer, nn.Linear) and layer.out_features == len(self.answers):
                last[name.split(".")[1]] = name, layer
        return dict(last.values())

    def _inherit(self, model: nn.Module, run: Path) -> None:
        """Takes every weight that the two models share. Answers are matched by string."""
        theirs = {answer: n for n, answer in enumerate(read_json(run / "answers.json"))}
        shared = [answer for answer in self.answers if answer in theirs]
        own, by_answer = model.state_dict(), self._answer_layers(model)
        for name, value in checkpoint.read_weights(run).items():
            if name.rpartition(".")[0] in by_answer:
                own[name][[self.column[answer] for answer in shared]] = value[[theirs[answer] for answer in shared]]
            elif name in own:
                own[name].copy_(value)
