"""Section 4: the semantic, visual and question graphs. Section 5.2: the constraint graph G that they make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from savqa.data.examples import Example
from savqa.data.scene import SceneGraph
from savqa.data.words import first_seen

SEP = -1  # Tokens that are no words are negative: [SEP], then the cells of the corner grid.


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

        return [label(tokens[weights.argmax()]) for tokens, weights in zip(self.tokens, self.weights, strict=True)]


def adjacency(nodes: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Links a[n] with b[n] both ways, and every node with itself."""
    matrix = np.eye(nodes, dtype=bool)
    matrix[a, b] = matrix[b, a] = True
    return matrix


def semantic_graph(scene: SceneGraph, grid: int) -> Graph:
    """Objects, then two corners for each, then attributes and relations, of which identical ones are one node."""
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
    return Graph(tokens, weights, adjacency(len(tokens), np.concatenate(owners), np.concatenate(nodes)))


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


def stage_masks(image: np.ndarray, question: np.ndarray) -> Masks:
    """G from two adjacency matrices. Image tokens come first, and skip the first stage."""
    v, n = len(image), len(image) + len(question)
    cross = np.eye(n, dtype=bool)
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
