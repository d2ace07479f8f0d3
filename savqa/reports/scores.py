"""Scores as text."""

from typing import Any

FIGURES = ("binary", "open", "consistency", "validity", "plausibility", "distribution")
TABLES = ("by_structural", "by_semantic", "by_steps", "by_answer_type")


def headline(scores: dict[str, Any]) -> str:
    """The accuracy, with its margin and what it was measured on."""
    margin = "" if scores["margin"] is None else f" ± {scores['margin']:.2f}"
    line = f"Accuracy {scores['accuracy']:.2f}{margin} on {scores['questions']:,} questions"
    if "split" not in scores:
        return f"{line}."
    graphs = scores["graphs"] + " (annotations reach the model)" * scores["graphs"].startswith(("leaked", "named"))
    noise = f"; noise on the {' and the '.join(scores['noise'])}" * bool(scores["noise"])
    return (
        f"{line} of {scores['split']} ({scores['data']}{', made up' * scores['made_up']}). Graphs: {graphs}; "
        f"streams: {', '.join(scores['streams'])}{noise}. "
        f"The most frequent answer gets {scores['most_frequent_answer']:.2f}."
    )


def describe(scores: dict[str, Any]) -> str:
    """The headline, then each sub-score with its own count."""
    rows = [(name, scores[name], scores["counts"][name]) for name in FIGURES if name in scores]
    for group in filter(scores.__contains__, TABLES):
        name, counts = group.removeprefix("by_").replace("_", " "), scores["counts"][group]
        rows += [(f"{name}: {key}", value, counts[key]) for key, value in (scores[group] or {}).items()] or [
            (name, None, 0)
        ]
    lines = [f"  {name:<22}{value:>7.2f}  {count:>9,} questions" for name, value, count in rows if value is not None]
    if missing := [name for name, value, _ in rows if value is None]:
        lines.append(f"  Unavailable from these files: {', '.join(missing)}.")
    if scores["near_misses"]:
        lines.append(
            f"  {scores['near_misses']:,} predictions miss only by case, spaces or a final period. They count as wrong "
            "here, as they would on the server."
        )
    return "\n".join([headline(scores), *lines])


def table(columns: dict[str, dict[str, float]]) -> str:
    """Named columns of named numbers."""
    rows = dict.fromkeys(name for column in columns.values() for name in column)
    lines = [["", *columns]] + [[name, *(_number(column.get(name)) for column in columns.values())] for name in rows]
    return "\n".join(f"{line[0]:<20}" + "".join(f"{cell:>12}" for cell in line[1:]) for line in lines)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
