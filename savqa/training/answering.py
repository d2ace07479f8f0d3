"""Training a model to answer."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from savqa.data.division import answer_list, divide
from savqa.files import read_json
from savqa.layers import Loss
from savqa.models.parts import Parts
from savqa.models.sa_vqa.model import answer_losses, head_names, late_fusion, start_answers_at
from savqa.task import Tally, Task
from savqa.training import checkpoint
from savqa.training.inputs import Inputs

Answers = Sequence[Sequence[tuple[str, float]]]
MOST_REPLAYED = 256  # questions a worker. A larger batch keeps a GPU busy as it is, and suffers more from padding.


class Answering(Task):
    """`init` is a run whose weights the model starts from."""

    static = False

    def __init__(self, inputs: Inputs, init: Path | None = None) -> None:
        self.inputs, self.init, self.config, self.schedule = inputs, init, inputs.config, inputs.config.train
        self.terms, self.starts_trained = head_names(self.config.model), bool(init)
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

    def place(self, device: torch.device, workers: int) -> bool:
        config, self.inputs.on_gpu = self.config, device.type == "cuda"
        # A user's own part may do what a recording cannot hold.
        plain = not (config.has("aligned", "selfgraph") or self.inputs.parts != Parts())
        self.static = self.inputs.on_gpu and plain and self.schedule.batch <= MOST_REPLAYED * workers
        return self.static

    def load(self, examples: np.ndarray, step: int) -> Any:
        return self.show(examples, self.static)

    def show(self, examples: np.ndarray, static: bool = False) -> tuple[Any, Tensor]:
        batch = self.inputs.static_batch(examples) if static else self.inputs.batch(examples)
        return batch, self.credit([self.inputs.split.answers_to(row) for row in examples], batch.extra)

    def image(self, example: int) -> str:
        return self.inputs.image(example)

    def sizes(self, examples: np.ndarray) -> np.ndarray:
        return np.array([self._objects.get(self.image(example), 0) for example in examples])

    @cached_property
    def _objects(self) -> dict[str, int]:
        return {image: len(scene.boxes) for image, scene in self.inputs.graphs.items()}

    def losses(self, model: Any, batch: Any) -> dict[str, Loss]:
        return answer_losses(model(batch[0]), batch[1], self.config.model.label_smoothing)

    def tally(self, model: Any, batch: tuple[Any, Tensor]) -> Tally:
        logits, credit = model(batch[0]), batch[1]
        heads = {f"accuracy/{name}": x for name, x in logits.items() if len(logits) > 1}
        scores = heads | {"accuracy": late_fusion(logits)}
        return {name: (credit.gather(1, x.argmax(1, True)).sum(), len(credit)) for name, x in scores.items()}

    def credit(self, answers: Answers, extra: Sequence[str] = ()) -> Tensor:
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
            elif name in own and not name.startswith("generator."):  # A generator's labels are its own run's.
                own[name].copy_(value)
