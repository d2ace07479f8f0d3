"""A run's accuracy on made-up questions by skill, in wordings that training has and in those that it never sees.

    python benchmarks/skills.py RUN STORE [--held-out] [--questions 8000] [--errors]

They are asked of val's true graphs, or of the run's held-out training images. The model is not told that they are made
up. An unseen question has at least one wording that is marked with ! in savqa/questions/wording/.
"""

import argparse
import dataclasses
from collections import defaultdict

import numpy as np
import torch

import savqa
from savqa.config import MadeUp
from savqa.questions.categories import Categories
from savqa.questions.knowledge import gather
from savqa.questions.maker import NEGATING, QuestionMaker
from savqa.questions.supply import Supply
from savqa.reports.evaluation import Answerer

SEED = 2**32  # which no training can have


@torch.no_grad()
def table(answerer: Answerer, images: list[str], questions: int, errors: bool = False) -> str:
    examples, model, right = answerer.examples, answerer.model, defaultdict(lambda: defaultdict(list))
    categories = Categories.load(answerer.run.path / "categories")
    knowledge = gather(examples.split.graphs.values(), categories, examples.lexicon)
    for style in ("varied", "unseen"):
        supply = Supply(examples, images, QuestionMaker(knowledge, style=style), MadeUp(varied=0.5))
        for start in range(0, questions, 64):
            drawn = [one for n in range(start, start + 64) if (one := supply.draw(SEED, n))]
            batch = model.batch([dataclasses.replace(one.example, made_up=False) for one in drawn])
            for one, column in zip(drawn, model.logits(batch)["aligned"].argmax(1).tolist(), strict=True):
                question, answer = one.question, model.answers_in(batch)[column]
                negated = ["(with a negation)"] if NEGATING & {*question.sentence.tokens} else []
                for row in (question.skill, "(all)", *negated):
                    right[row][style].append(answer == question.answer)
                if errors and answer != question.answer:
                    print(f"{style} {question.skill}: {question.text} {answer}, not {question.answer}")
    rows = (
        f"{row:<20}" + "".join(f"{100 * np.mean(x):>7.1f} of {len(x):<6}" for x in right[row].values())
        for row in sorted(right)
    )
    return "\n".join([f"{'':<20}{'seen wordings':>15}{'unseen':>17}", *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=savqa.Run)
    parser.add_argument("store", type=savqa.Store)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--questions", type=int, default=8000)
    parser.add_argument("--errors", action="store_true")
    args = parser.parse_args()
    answerer = Answerer(args.run, args.store, "train" if args.held_out else "val")
    graphs = answerer.split.graphs
    images = [image for image in args.run.images[0].held_out if image in graphs] if args.held_out else list(graphs)
    print(table(answerer, images, args.questions, args.errors))
