"""Whole answers from a network that writes one token at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import log

import numpy as np
import torch
from torch import Tensor

from savqa.layers import NEVER
from savqa.metrics import NUMBERS

Tokens = tuple[int, ...]
LIKELY = 0.03  # A beginning of this probability is followed further.
BRANCHES, LONGEST = 8, 10  # tokens: that are tried after a beginning, and of an answer outside the list


def spell(
    following: Callable[[np.ndarray, Sequence[Tokens]], Tensor],
    questions: int,
    listed: Sequence[str],
    spelt: Callable[[str], Tokens],
    text: Callable[[Tokens], str],
    end: int,
) -> tuple[Tensor, list[str]]:
    """Log-probabilities, [question, answer], of `listed` and then of the likely answers outside it, with those.

    `following` gives the next token's log-probabilities after each beginning of an answer, given whose it is.
    Likely beginnings are followed to their end. Any other's probability is shared by the answers that start so.
    """
    tree, free = _tree(tuple(map(spelt, listed))), defaultdict[str, dict[int, float]](dict)
    scores = np.full((questions, len(listed)), NEVER, np.float32)
    frontier: list[tuple[int, Tokens, float]] = [(question, (), 0.0) for question in range(questions)]
    while frontier:
        rows = following(np.array([row[0] for row in frontier]), [row[1] for row in frontier]).cpu()
        best, further = rows.topk(min(BRANCHES, rows.shape[1])).indices.tolist(), []
        for (question, beginning, so_far), row, tokens in zip(frontier, rows.numpy(), best, strict=True):
            if beginning in tree:
                columns, next_tokens, shares = tree[beginning]
                scores[question, columns] = so_far + row[next_tokens] + shares
            for token in tokens:
                total = so_far + float(row[token])
                if token != end and total >= log(LIKELY) and len(beginning) < LONGEST:
                    further.append((question, (*beginning, token), total))
            is_listed = beginning in tree and end in tree[beginning][1]
            if not is_listed and so_far + row[end] >= log(LIKELY) and (answer := text(beginning)):
                own = free[NUMBERS.get(answer, answer)]  # "One" and "1" must not split their vote.
                own[question] = np.logaddexp(own.get(question, NEVER), so_far + float(row[end]))
        frontier = further
    for column, answer in enumerate(listed):
        for question, score in free.pop(answer, {}).items():
            scores[question, column] = np.logaddexp(scores[question, column], score)
    extra = sorted(free)
    beyond = [[free[answer].get(question, NEVER) for answer in extra] for question in range(questions)]
    return torch.cat(
        [torch.from_numpy(scores), torch.tensor(beyond, dtype=torch.float32).view(questions, len(extra))], 1
    ), extra


@lru_cache(1)
def _tree(answers: tuple[Tokens, ...]) -> dict[Tokens, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each beginning: the answers that have it, their next tokens, and the log of each one's share of that."""
    columns = defaultdict[Tokens, list[int]](list)
    for column, tokens in enumerate(answers):
        for n in range(len(tokens)):
            columns[tokens[:n]].append(column)
    tree = {}
    for beginning, having in columns.items():
        following = [answers[column][len(beginning)] for column in having]
        counts = Counter(following)
        tree[beginning] = np.array(having), np.array(following), -np.log([counts[token] for token in following])
    return tree
