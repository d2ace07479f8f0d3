"""Checking the entries of a user's JSON file, so that a bad one is named."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from savqa.errors import InputError
from savqa.files import PathLike, read_json

T = TypeVar("T")


def parse_all(
    path: PathLike, layout: str, noun: str, entries: Iterable[tuple[Any, Any]], parse: Callable[[Any, Any], T]
) -> Iterator[tuple[Any, T]]:
    for key, entry in entries:
        try:
            yield key, parse(key, entry)
        except KeyError as error:
            raise InputError(f"{path}, {noun} {key}: the field {error} is missing.") from None
        except (TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path}, {noun} {key}, is not in {layout}'s layout: {error}.") from None


def read_predictions(path: PathLike, id_key: str, answer_key: str) -> dict[str, str]:
    entries = read_json(path)
    layout = f'Predictions are a list of {{"{id_key}": ..., "{answer_key}": "..."}}'
    if not isinstance(entries, list):
        raise InputError(f"{path} holds no list. {layout}.")
    predictions: dict[str, str] = {}
    for n, entry in enumerate(entries, 1):
        try:
            key, prediction = as_id(entry[id_key]), as_text(entry[answer_key])
        except (KeyError, TypeError):
            raise InputError(f"{path}, entry {n}, is {str(entry)[:80]}. {layout}.") from None
        if predictions.setdefault(key, prediction) != prediction:
            raise InputError(f"{path} has two different predictions for question {key}. Keep one.")
    return predictions


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, found {str(value)[:80]}")
    return value


def as_question(value: Any) -> str:
    if not as_text(value).strip():
        raise ValueError("the question is empty")
    return value


def as_id(value: Any) -> str:
    return str(value) if type(value) is int else as_text(value)


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | None):
        raise TypeError(f"expected a list, found {str(value)[:80]}")
    return value or []
