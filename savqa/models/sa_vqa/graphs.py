"""Section 4: the semantic, visual and question graphs. Section 5.2: the constraint graph G that they make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from savqa.config import Model
from savqa.data.examples import Example
from savqa.data.scene import SIDES, SceneGraph
from savqa.data.words import first_seen

SEP = -1  # Tokens that are no words are negative: [SEP], then the cells of the corner grid, then `MARKS`.
MARKS = ("left", "top", "right", "bottom", "inverse")  # which only the compact graph has


@dataclass(frozen=True)
class Graph:
    """A node is a weighted sum of tokens: several for a SuperNode, else one."""

    tokens: np.ndarray  # [node, K]
    weights: np.ndarray  # [node, K]
    adjacency: np.ndarray  # [node, node], True where attention may go

    def labels(self, words: Sequence[str], grid: int) -> list[str]:
        """Each node's heaviest token, as text."""

        def label(token: int) -> str:
            row, column = divmod(SEP - 1 - token, grid)
            return words[token] if token >= 0 else "[SEP]" if token == SEP else f"({column}, {row})"

        marked = self.tokens < SEP - grid**2
        heaviest = np.take_along_axis(self.tokens, np.where(marked, -1, self.weights).argmax(1)[:, None], 1)[:, 0]
        inverse = ((self.tokens == SEP - grid**2 - len(MARKS)) & (self.weights > 0)).any(1)
        return [label(token) + (" (inverse)" if back else "") for token, back in zip(heaviest, inverse, strict=True)]


NO_GRAPH = Graph(np.zeros((0, 1), int), np.zeros((0, 1), np.float32), np.zeros((0, 0), bool))


def adjacency(nodes: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Links a[n] with b[n] both ways, and every node with itself."""
    matrix = np.eye(nodes, dtype=bool)
    matrix[a, b] = matrix[b, a] = True
    return matrix


def semantic_graph(scene: SceneGraph, grid: int, directed: bool = False) -> Graph:
    """Objects, then two corners for each, then attributes and relations, of which identical ones are one node.

    If `directed`, a subject attends to its relations and those to their objects, and not the other way.
    """
    objects, k = scene.names.shape
    cells = np.minimum(scene.boxes.reshape(-1, 2) * grid, grid - 1).astype(int)
    corners = SEP - 1 - (cells[:, 1] * grid + cells[:, 0])
    attributes, attribute_node = first_seen(scene.attributes[:, 1])
    relations, relation_node = first_seen(scene.edges[:, 1])
    attribute_node += 3 * objects
    relation_node += 3 * objects + len(attributes)

    others = np.concatenate([corners, attributes, relations])
    tokens = np.concatenate([scene.names, others[:, None].repeat(k, 1)])
    weights = np.concatenate([scene.confidences, np.eye(1, k, dtype=np.float32).repeat(len(others), 0)])
    # Every link joins an object to a node that describes it.
    owners = [np.arange(2 * objects) // 2, scene.attributes[:, 0], scene.edges[:, 0], scene.edges[:, 2]]
    nodes = [np.arange(objects, 3 * objects), attribute_node, relation_node, relation_node]
    links = adjacency(len(tokens), np.concatenate(owners), np.concatenate(nodes))
    if directed:
        links[relation_node, scene.edges[:, 0]] = links[scene.edges[:, 2], relation_node] = False
        links[scene.edges[:, 0], relation_node] = links[relation_node, scene.edges[:, 2]] = True
    return Graph(tokens, weights, links)


def directed_graph(scene: SceneGraph, grid: int) -> Graph:
    return semantic_graph(scene.context_as_objects(), grid, directed=True)


def compact_graph(scene: SceneGraph, grid: int) -> Graph:
    """The small presets' semantic graph. It has fewer nodes than the paper's, and still tells which edge is whose.

    An object's node carries its box. A subject attends to a node for each of its predicates, and that to its targets.
    A target has such nodes too, marked as inverse, except for left and right, which are each other's.
    """
    scene = scene.context_as_objects()
    (objects, k), edges = scene.names.shape, scene.edges.astype(np.int64)
    inverse = edges[np.array([scene.words[n] not in SIDES for n in edges[:, 1].tolist()], bool), ::-1]
    attributes, attribute_node = first_seen(scene.attributes[:, 1])
    forward, forward_node = first_seen(edges[:, 1] * objects + edges[:, 0])
    backward, backward_node = first_seen(inverse[:, 1] * objects + inverse[:, 0])
    words = np.concatenate([attributes, forward // max(objects, 1), backward // max(objects, 1)])
    nodes = objects + len(words)

    tokens, weights = np.empty((nodes, k + 4), np.int64), np.zeros((nodes, k + 4), np.float32)
    marks = SEP - 1 - grid**2 - np.arange(len(MARKS))
    tokens[:objects, :k], weights[:objects, :k] = scene.names, scene.confidences
    tokens[:objects, k:], weights[:objects, k:] = marks[:4], 2 * scene.boxes - 1
    tokens[objects:, :k], weights[objects:, 0] = words[:, None], 1
    tokens[objects:, k:], weights[nodes - len(backward) :, k] = marks[4], 1

    links = adjacency(nodes, scene.attributes[:, 0], objects + attribute_node)
    first = objects + len(attributes)
    for ends, node in ((edges, first + forward_node), (inverse, first + len(forward) + backward_node)):
        links[ends[:, 0], node] = links[node, ends[:, 2]] = True
    return Graph(tokens, weights, links)


SEMANTIC_GRAPHS = {"undirected": semantic_graph, "directed": directed_graph, "compact": compact_graph}


def symbol_count(config: Model) -> int:
    """Of the tokens that are no words."""
    return 1 + config.grid**2 + (len(MARKS) if config.graph == "compact" else 0)


def visual_graph(regions: int) -> np.ndarray:
    """Every region is linked with every other. The nodes are the regions' features."""
    return np.ones((regions, regions), bool)


def joint_graph(semantic: np.ndarray, regions: int) -> np.ndarray:
    """Exp. 3: the semantic and the visual graph on the diagonal, and ones elsewhere."""
    return np.pad(semantic, (0, regions), constant_values=True)


def question_graph(tokens: np.ndarray, heads: np.ndarray) -> Graph:
    """[SEP], then the words, each linked with its head in the dependency tree."""
    nodes = len(tokens) + 1
    sequence = np.concatenate([[SEP], tokens])[:, None]
    return Graph(sequence, np.ones((nodes, 1), np.float32), adjacency(nodes, np.arange(1, nodes), heads + 1))


Masks = tuple[np.ndarray, np.ndarray, np.ndarray]


def stage_masks(image: np.ndarray, question: np.ndarray, loops: bool = False) -> Masks:
    """G from two adjacency matrices. Image tokens come first, and skip the first stage."""
    v, n = len(image), len(image) + len(question)
    # Without an image, a word would have nothing to attend to but itself.
    cross = np.eye(n, dtype=bool) if loops or not v else np.zeros((n, n), bool)
    cross[:v, v:] = cross[v:, :v] = True  # Regions 3 and 4
    full = cross.copy()
    full[:v, :v], full[v:, v:] = image, question  # Regions 1 and 2
    return question, cross, full


def no_masks(image: np.ndarray, question: np.ndarray) -> Masks:
    """Exp. 4: every token attends to every other, in every stage."""
    ones = np.ones((len(image) + len(question),) * 2, bool)
    return ones, ones, ones


@dataclass(frozen=True)
class Graphs:
    """One example's three."""

    question: Graph
    semantic: Graph
    features: np.ndarray  # [region, width]: the visual graph's nodes

    @classmethod
    def of(cls, example: Example, grid: int, semantic: Callable[..., Graph] = semantic_graph) -> "Graphs":
        question = question_graph(example.tokens, example.heads)
        return cls(question, semantic(example.scene, grid), example.regions.features)

    def image_graph(self, stream: str) -> np.ndarray:
        """The adjacency matrix of what a stream sees of the image. The question-only stream sees nothing."""
        if stream == "semantic":
            return self.semantic.adjacency
        if stream == "joint":
            return joint_graph(self.semantic.adjacency, len(self.features))
        return visual_graph(len(self.features) if stream == "visual" else 0)

    def labelled(self, words: Sequence[str], grid: int) -> dict[str, tuple[list[str], np.ndarray]]:
        """For drawing: the node labels and the adjacency matrix of each that has nodes."""
        graphs = {
            "semantic": (self.semantic.labels(words, grid), self.semantic.adjacency),
            "visual": ([f"v{n}" for n in range(len(self.features))], self.image_graph("visual")),
            "question": (self.question.labels(words, grid), self.question.adjacency),
        }
        return {name: graph for name, graph in graphs.items() if graph[0]}
