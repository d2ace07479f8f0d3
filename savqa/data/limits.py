"""The most that an input may hold. Each is well above real data; past it, the input is refused and never cut."""

MAX_CHARACTERS = 1000  # a question, an answer or a label; GQA's longest questions have about 150
MAX_OBJECTS = 500  # or regions, an image; GQA's largest graphs have about a quarter of that
MAX_ATTRIBUTES, MAX_EDGES = 2000, 10_000  # a graph
MAX_PIXELS = 120_000_000  # a photo


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}")
