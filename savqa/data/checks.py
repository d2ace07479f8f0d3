"""What is checked of an input: limits, past which it is refused and never cut, and a count of what is repaired."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

MAX_CHARACTERS = 1000  # a question, an answer or a label; GQA's longest questions have about 150
MAX_OBJECTS = 500  # or regions, an image; GQA's largest graphs have about a quarter of that
MAX_ATTRIBUTES, MAX_EDGES = 2000, 10_000  # a graph
MAX_PIXELS = 120_000_000  # a photo


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}")


_repairs: ContextVar[dict[str, tuple[int, str]]] = ContextVar("repairs")


def repaired(cause: str, example: object, count: int = 1) -> None:
    """Counts what a reader dropped or mended. `cause` follows the count: "edges lead to no object, and are dropped"."""
    if count and (found := _repairs.get(None)) is not None:
        before, first = found.get(cause, (0, str(example)))
        found[cause] = before + count, first


@contextmanager
def counting_repairs() -> Iterator[None]:
    """Ends with one warning for each cause, with its count and its first example."""
    if _repairs.get(None) is not None:  # A block around this one is counting already.
        yield
        return
    token = _repairs.set(found := dict[str, tuple[int, str]]())
    try:
        yield
    finally:
        _repairs.reset(token)
        for cause, (count, example) in found.items():
            if count == 1:
                log.warning("In one case, %s: %s.", cause, example)
            else:
                log.warning("%s %s, such as %s.", f"{count:,}", cause, example)
