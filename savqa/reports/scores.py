"""Scores as text."""

from typing import Any

from savqa.exceptions import counted

TABLES = ("by_structural", "by_semantic", "by_steps", "by_answer_type")


def data_name(name: str, toy: bool) -> str:
    return f"{name} (toy)" if toy and "toy" not in name else name


def headline(scores: dict[str, Any]) -> str:
    """The accuracy, with its margin and what it was measured on."""
    margin = "" if scores["margin"] is None else f" ± {scores['margin']:.2f}"
    line = f"Accuracy {scores['accuracy']:.2f}{margin} on {counted(scores['questions'], 'question')}"
    if "split" in scores:
        data = data_name(scores["data"], scores["made_up"])
        leak = " (annotations reach the model)" if scores["graphs"].startswith(("leaked", "named")) else ""
        noise = f"; noise on the {' and the '.join(scores['noise'])}" if scores["noise"] else ""
        line += (
            f" of {scores['split']} ({data}). Graphs: {scores['graphs']}{leak}; streams: "
            f"{', '.join(scores['streams'])}{noise}. The most frequent answer gets {scores['most_frequent_answer']:.2f}"
        )
    # Older runs' scores lack these.
    if alone := scores.get("by_stream"):
        line += f". Alone, {' and '.join(f'the {name} stream gets {value:.2f}' for name, value in alone.items())}"
    if seen := scores.get("seen_by_backbone"):
        asked = counted(seen, "question")
        line += f". The pretrained backbone may have trained on the photos of {asked}, which flatters it"
    if scores.get("unanswered"):
        line += f". The score leaves out {counted(scores['unanswered'], 'question')} with no answer"
    if scores.get("lenient_accuracy", 0) > scores["accuracy"]:
        line += f". With case and final periods set aside, the accuracy is {scores['lenient_accuracy']:.2f}"
    return f"{line}."


def describe(scores: dict[str, Any]) -> str:
    """The headline, then each sub-score with its own count."""
    counts = scores["counts"]
    rows = [
        (name, scores[name], count) for name, count in counts.items() if isinstance(count, int) and name != "accuracy"
    ]
    for group in filter(counts.__contains__, TABLES):
        name = group.removeprefix("by_").replace("_", " ")
        if scores[group]:
            rows += [(f"{name}: {key}", value, counts[group][key]) for key, value in scores[group].items()]
        else:
            rows.append((name, None, 0))
    lines = [f"  {name:<22}{value:>7.2f}  {count:>9,} questions" for name, value, count in rows if value is not None]
    if "calibration_error" in scores:  # Predictions that are read from a file have no confidences.
        lines.append(
            f"  The most confident half of the answers gets {scores['confident_half']:.2f}. The expected calibration "
            f"error is {scores['calibration_error']:.3f}, where 0 is best and 1 is worst."
        )
    if missing := [name for name, value, _ in rows if value is None]:
        lines.append(f"  Unavailable from these files: {', '.join(missing)}.")
    if scores["near_misses"]:
        lines.append(
            f"  The official accuracy takes {counted(scores['near_misses'], 'prediction')} for wrong only because of "
            "case, spaces or a final period, there or in the true answer."
        )
    return "\n".join([headline(scores), *lines])


def table(columns: dict[str, dict[str, float]]) -> str:
    """Named columns of named numbers."""
    rows = dict.fromkeys(name for column in columns.values() for name in column)
    lines = [["", *columns]] + [[name, *(_number(column.get(name)) for column in columns.values())] for name in rows]
    return "\n".join(f"{line[0]:<20}" + "".join(f"{cell:>12}" for cell in line[1:]) for line in lines)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
