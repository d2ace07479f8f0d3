from dataclasses import replace

import numpy as np

from savqa.data.scene import SceneGraph
from savqa.models.sa_vqa.graphs import no_masks, question_graph, semantic_graph, stage_masks

WORDS = ["on", "red", "dog", "mat", "is", "it"]


def links(graph):
    assert (graph.adjacency == graph.adjacency.T).all()
    assert graph.adjacency.diagonal().all()
    return {(a, b) for a, b in np.argwhere(graph.adjacency).tolist() if a < b}


def test_the_semantic_graph_merges_attributes_and_relations_but_not_objects():
    boxes = [[0, 0, 0.5, 0.25], [0, 0, 1, 1], [0.3, 0.6, 0.4, 0.9]]
    scene = SceneGraph.annotated(WORDS, boxes, [2, 2, 3], [(0, 1), (2, 1), (1, 0)], [(0, 0, 2), (1, 0, 2)])
    graph = semantic_graph(scene, grid=4)
    corners = ["(0, 0)", "(2, 1)", "(0, 0)", "(3, 3)", "(1, 2)", "(1, 3)"]
    # "on" is an attribute and a relation, and so two nodes.
    assert graph.labels(WORDS, 4) == ["dog", "dog", "mat", *corners, "red", "on", "on"]
    to_corners = {(0, 3), (0, 4), (1, 5), (1, 6), (2, 7), (2, 8)}
    assert links(graph) == to_corners | {(0, 9), (2, 9), (1, 10), (0, 11), (1, 11), (2, 11)}


def test_a_supernode_keeps_its_weights():
    none = SceneGraph.annotated(WORDS)
    scene = replace(none, boxes=np.zeros((1, 4)), names=np.array([[2, 3]]), confidences=np.array([[0.25, 0.75]]))
    graph = semantic_graph(scene, grid=4)
    assert graph.tokens[0].tolist() == [2, 3]
    assert graph.weights.tolist() == [[0.25, 0.75], [1, 0], [1, 0]]
    assert semantic_graph(none, grid=4).adjacency.shape == (0, 0)


def test_the_question_graph_is_the_tree_after_sep():
    graph = question_graph(np.array([4, 5, 1]), np.array([0, 0, 0]))
    assert graph.labels(WORDS, 4) == ["[SEP]", "is", "it", "red"]
    assert links(graph) == {(1, 2), (1, 3)}


def test_the_three_masks():
    image, question = (
        np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]], bool),
        np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1]], bool),
    )
    drawn = [["".join(".x"[cell] for cell in row) for row in mask.tolist()] for mask in stage_masks(image, question)]
    assert drawn == [
        ["x..", ".xx", ".xx"],
        ["x..xxx", ".x.xxx", "..xxxx", "xxxx..", "xxx.x.", "xxx..x"],
        ["xx.xxx", "xx.xxx", "..xxxx", "xxxx..", "xxx.xx", "xxx.xx"],
    ]
    assert all(mask.all() and mask.shape == (6, 6) for mask in no_masks(image, question))
