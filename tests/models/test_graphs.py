from dataclasses import replace

import numpy as np

from savqa.data.scene import SceneGraph
from savqa.models.sa_vqa.graphs import (
    compact_graph,
    directed_graph,
    no_masks,
    question_graph,
    semantic_graph,
    stage_masks,
)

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
        ["...xxx", "...xxx", "...xxx", "xxx...", "xxx...", "xxx..."],
        ["xx.xxx", "xx.xxx", "..xxxx", "xxxx..", "xxx.xx", "xxx.xx"],
    ]
    assert (
        stage_masks(image, question, loops=True)[1] == stage_masks(image, question)[1] | np.eye(6, dtype=bool)
    ).all()
    assert stage_masks(image[:0, :0], question)[1].any(1).all()
    assert all(mask.all() and mask.shape == (6, 6) for mask in no_masks(image, question))


def arrows(graph, words):
    labels = graph.labels(words, 4)
    return sorted((labels[a], labels[b]) for a, b in np.argwhere(graph.adjacency & ~graph.adjacency.T))


def test_a_directed_edge_leads_from_its_subject_through_its_relation_to_its_object():
    scene = SceneGraph.annotated(WORDS, [[0, 0, 1, 1]] * 2, [2, 3], [(0, 1)], [(0, 0, 1)])
    assert arrows(directed_graph(scene, 4), WORDS) == [("dog", "on"), ("on", "mat")]


def test_the_compact_graph_keeps_each_subjects_relations_apart():
    words = [*WORDS, "cat", "to the left of", "park"]
    boxes, edges = [[0, 0, 0.5, 0.25]] * 3, [(0, 0, 1), (2, 0, 1), (2, 7, 0)]
    graph = compact_graph(SceneGraph.annotated(words, boxes, [2, 3, 6], [(0, 1)], edges, [8]), 4)
    assert graph.labels(words, 4) == ["dog", "mat", "cat", "park", "red", "on", "on", "to the left of", "on (inverse)"]
    linked = {(a, b) for a, b in np.argwhere(graph.adjacency).tolist() if a != b}
    assert linked == {(0, 4), (4, 0), (0, 5), (5, 1), (2, 6), (6, 1), (2, 7), (7, 0), (1, 8), (8, 0), (8, 2)}
    assert graph.weights[0].tolist() == [1, -1, -1, 0, -0.5]
    assert compact_graph(SceneGraph.annotated(words), 4).adjacency.shape == (0, 0)
