"""The entries of a user's JSON file, streamed and checked, so that a bad one is named."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from savqa.errors import InputError
from savqa.files import PathLike, read_json

T = TypeVar("T")


def stream_object(path: PathLike, layout: str) -> Iterator[tuple[str, Any]]:
    """The keys and values of a file that is one JSON object. `layout` says what it should be."""
    with _parsing(path) as (ijson, file):
        if next(ijson.basic_parse(file))[0] != "start_map":
            raise InputError(f"{path} is not in {layout}.")
    with _parsing(path) as (ijson, file):
        yield from ijson.kvitems(file, "", use_float=True)


def stream_list(path: PathLike, field: str) -> Iterator[Any]:
    """The items of the list that a file has under `field`."""
    with _parsing(path) as (ijson, file):
        yield from ijson.items(file, f"{field}.item", use_float=True)


@contextmanager
def _parsing(path: PathLike) -> Iterator[tuple[Any, Any]]:
    import ijson  # Training from a store does without it.

    try:
        with Path(path).open("rb") as file:
            # Its `read` alone: ijson would take `readinto`, which passes the decoder by.
            yield ijson, SimpleNamespace(read=codecs.EncodedFile(file, "utf-8", "utf-8-sig").read)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    except ijson.JSONError as error:
        cause = " ".join(str(error).replace("(right here) ------^", "").split())
        raise InputError(f"{path} is not valid JSON ({cause}). If its download was cut, fetch it again.") from None


def once_each(path: PathLike, noun: str, entries: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for key, entry in entries:
        if key in seen:
            raise InputError(f"{path} has {noun} {key} twice. Keep one.")
        seen.add(key)
        yield key, entry


def parse_all(
    path: PathLike, layout: str, noun: str, entries: Iterable[tuple[Any, Any]], parse: Callable[[Any, Any], T]
) -> Iterator[tuple[Any, T]]:
    for key, entry in entries:
        try:
            yield key, parse(key, entry)
        except KeyError as error:
            raise InputError(f"{path}, {noun} {key}: the field {error} is missing.") from None
        except (TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path}, {noun} {key}, cannot be read in {layout}'s layout: {error}.") from None


def read_predictions(path: PathLike, id_key: str, answer_key: str) -> dict[str, str]:
    entries = read_json(path)
    layout = f'Predictions are a list of {{"{id_key}": ..., "{answer_key}": "..."}}'
    if not isinstance(entries, list):
        raise InputError(f"{path} holds no list. {layout}.")
    predictions: dict[str, str] = {}
    for n, entry in enumerate(entries, 1):
        try:
            key, prediction = as_id(entry[id_key]), as_id(entry[answer_key])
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
    """Spreadsheets and pandas write 7 as 7.0. From 2 ** 53 on, a float has lost digits."""
    whole = type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53)
    return str(int(value)) if whole else as_text(value)


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | None):
        raise TypeError(f"expected a list, found {str(value)[:80]}")
    return value or []
