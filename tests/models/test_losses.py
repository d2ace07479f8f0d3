"""Each loss on a case small enough to work out on paper."""

from dataclasses import replace
from math import hypot, log

import numpy as np
import torch
from pytest import approx

from savqa.data.scene import SceneGraph, match
from savqa.models.answering import answer_losses, late_fusion
from savqa.models.sa_vqa.selection import sample_negatives
from savqa.models.sa_vqa.supernodes import sns_losses, supernode
from savqa.scene_graphs.generator import edge_loss, label_loss
from savqa.scene_graphs.stages import recall


def logits(*rows):
    return torch.tensor(rows).log()


def plain(losses):
    return {name: (approx(loss.sum.item(), abs=1e-6), loss.count) for name, loss in losses.items()}


def test_equation_4():
    heads = {"visual": logits([0.5, 0.5]), "semantic": logits([0.25, 0.75]), "fused": logits([0.8, 0.2])}
    # Smoothing by 0.1 over two answers makes the target 0.95 and 0.05.
    assert plain(answer_losses(heads, torch.tensor([[1.0, 0.0]]), 0.1)) == {
        "visual": (log(2), 1),
        "semantic": (0.95 * log(4) + 0.05 * log(4 / 3), 1),
        "fused": (0.95 * log(1.25) + 0.05 * log(5), 1),
    }
    assert late_fusion({name: x + 7 for name, x in heads.items()})[0].tolist() == approx(
        [log(0.1) / 3, log(0.075) / 3], abs=1e-6
    )


def test_equations_1_and_2():
    # With these vectors exp(f.v) is 3 and 1 for the two candidates, and 4 for the negative.
    candidates, v = torch.eye(2).expand(2, 2, 2), torch.tensor([[log(3), 0.0]] * 2)
    negatives = torch.tensor([[[log(4) / log(3), 0.0]]] * 2)
    weights, nodes = supernode(candidates, v)
    assert weights[0].tolist() == nodes[0].tolist() == approx([0.75, 0.25])
    # The first region's true name is its second candidate; the second region's is neither.
    truth, is_true = torch.tensor([[0.0, 1.0], [0.75, 2.25]]), torch.tensor([[False, True], [False, False]])
    assert plain(sns_losses(candidates, negatives, truth, v, is_true)) == {
        "mil": (2 * log(8 / 4), 2),
        "contrastive": (log(4), 1),
        "distance": (hypot(0.75, 0.75) + 2, 2),
    }


def test_the_generators_losses():
    x = logits([0.5, 0.25, 0.25], [0.8, 0.1, 0.1], [0.1, 0.2, 0.7])
    labels, none = torch.tensor([[0, 1], [0, 2]]), torch.zeros(0, 2, dtype=torch.long)
    assert plain({"labels": label_loss(x, labels), "edges": edge_loss(x, labels), "no edges": edge_loss(x, none)}) == {
        "labels": (2 * log(4), 2),
        "edges": (2 * log(4) + log(1.25) + log(10), 2),  # all three pairs, over two edges
        "no edges": (log(2) + log(1.25) + log(10), 0),
    }


def test_negatives_are_all_the_other_names():
    drawn = sample_negatives(np.array([[4, 0, 2], [3, 4, 5]]), 6, 200, np.random.default_rng(0))
    assert [set(row) for row in drawn.tolist()] == [{1, 3, 5}, {0, 1, 2}]
    assert sample_negatives(np.array([[0, 1]]), 2, 5, np.random.default_rng(0)).shape == (1, 0)


def test_matching_and_recall():
    true_boxes = [[0, 0, 0.5, 1], [0.5, 0, 1, 1], [0, 0, 0.1, 0.1]]
    truth = SceneGraph.annotated([], true_boxes, [1, 2, 3], [(0, 7), (1, 8), (2, 7)], [(0, 9, 1), (1, 9, 0), (2, 9, 0)])
    boxes = np.array([[0.5, 0, 1, 0.6], [0, 0, 0.5, 1], [0, 0, 0.5, 0.4]])
    found = match(boxes, truth.boxes)
    assert found.tolist() == [1, 0, -1]
    names = np.array([[5, 2], [1, 5], [1, 5]])
    predicted = replace(SceneGraph.annotated([], boxes, [0] * 3, [(1, 7), (2, 8)], [(1, 9, 0), (2, 9, 1)]), names=names)
    assert recall(predicted, truth, found) == {
        "objects_found": (2, 3),
        "name_recall_1": (1, 2),
        "name_recall_k": (2, 2),
        "attribute_recall": (1, 2),
        "predicate_recall": (1, 2),
    }
