"""Section 5.2: the constraint graph G in its three stages."""

import numpy as np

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
