"""The aligned model with MiniLM's reading of the question added to each word, against the same model without it.

    python benchmarks/text_encoder.py STORE OUT [--without]

Both take the steps of the `quick` preset. They are scored on held-out training images, as benchmarks/skills.py does.
"""

import argparse
import dataclasses
import functools

import skills
import torch
from transformers import AutoModel, AutoTokenizer

import savqa
from savqa.layers import standard
from savqa.models.aligned.batch import AlignedBatch
from savqa.models.aligned.model import AlignedVQA
from savqa.reports.evaluation import Answerer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


@functools.cache
def pretrained():
    """Not a global: a tokenizer changes with use, and a part's hash covers the globals that it reads."""
    return AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval()


@dataclasses.dataclass(frozen=True)
class ReadBatch(AlignedBatch):
    states: torch.Tensor | None = None  # [word, width]: of [CLS], then of each word's first piece


@torch.no_grad()
def read(questions: list[list[str]]) -> torch.Tensor:
    (tokenizer, encoder), states = pretrained(), {}
    order = sorted(range(len(questions)), key=lambda n: len(questions[n]))
    for group in (order[start : start + 16] for start in range(0, len(order), 16)):  # of like length, to pad little
        pieces = tokenizer([questions[n] for n in group], is_split_into_words=True, padding=True, return_tensors="pt")
        for row, (n, x) in enumerate(zip(group, encoder(**pieces).last_hidden_state, strict=True)):
            states[n] = x[[0, *map(pieces.word_ids(row).index, range(len(questions[n])))]]
    return torch.cat([states[n] for n in range(len(questions))])


class WithMiniLM(AlignedVQA):
    def __init__(self, setup):
        super().__init__(setup)
        self.from_encoder = torch.nn.Linear(384, setup.config.model.width)

    def batch(self, examples, own=()):
        return ReadBatch(**vars(super().batch(examples, own)), states=read([example.words for example in examples]))

    def _tokens(self, batch, words):
        added = self.from_encoder(standard(batch.states))
        return super()._tokens(batch, words) + torch.nn.functional.pad(added, (0, 0, len(batch.object_flags), 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=savqa.Store)
    parser.add_argument("out")
    parser.add_argument("--without", action="store_true")
    args = parser.parse_args()
    parts = None if args.without else {"model": WithMiniLM}
    run = savqa.train(args.store, args.out, preset="quick", parts=parts, track=False)
    answerer = Answerer(run, args.store, "train", parts=parts)
    last = run.curves()[-1]
    print(f"{last['seconds']:.0f} s; real held-out questions: {last['held_out/accuracy']:.1f}")
    print(skills.table(answerer, [image for image in run.images[0].held_out if image in answerer.split.graphs], 4000))
