"""The entries of a user's JSON or JSON Lines file, streamed and checked, so that a bad one is named."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from savqa.data.datasets.archives import unpack_if_packed
from savqa.exceptions import InputError
from savqa.files import Nesting, PathLike, invalid_json

SUFFIXES = (".json", ".jsonl")
# What the official files, LLaVA, LAVIS and LXMERT call each field.
QUESTION_ID = ("questionId", "question_id", "qid", "id")
IMAGE_ID = ("imageId", "image_id", "img_id", "image")
TEXT = ("question", "sent", "text")
LISTS = ("questions", "annotations", "predictions", "data")  # the keys under which a file may hold its entries


def shards(path: Path) -> list[Path]:
    """The files that NAME.json stands for: itself, NAME.jsonl, those in the folder NAME, or NAME_0.json and so on."""
    stem = path.with_suffix("") if path.suffix in SUFFIXES else path
    unpack_if_packed(stem)
    for whole in (path, *(Path(f"{stem}{suffix}") for suffix in SUFFIXES)):
        if whole.is_file():
            return [whole]
    if stem.is_dir():
        return sorted(part for part in stem.glob("[!.]*") if part.suffix in SUFFIXES)
    return sorted(
        part for part in stem.parent.glob("*") if re.fullmatch(rf"{re.escape(stem.name)}_\d+\.jsonl?", part.name)
    )


def read_entries[T](
    path: PathLike, noun: str, id_keys: Collection[str], parse: Callable[[str, Any], T]
) -> Iterator[tuple[str, T]]:
    """Each entry's id, and what `parse` makes of the two."""
    for n, (key, entry) in enumerate(_stream(path, id_keys), 1):
        try:
            key = as_id(field(as_object(entry), id_keys) if key is None else key)
            parsed = parse(key, entry)
        except BAD_ENTRY as error:
            raise bad_entry(f"{path}, entry {n:,}" if key is None else f"{path}, {noun} {key}", error) from None
        yield key, parsed


BAD_ENTRY = (KeyError, TypeError, ValueError)


def bad_entry(where: str, error: Exception) -> InputError:
    cause = f"the field {error} is missing" if isinstance(error, KeyError) else error
    return InputError(f"{where}: {cause}. docs/data-sets.md has the layout.")


def _stream(path: PathLike, id_keys: Collection[str]) -> Iterator[tuple[str | None, Any]]:
    """The keys and values of an object keyed by id, or the items of a list or of JSON Lines, which have no key."""
    import ijson  # Training from a store does without it.

    with _opened(path) as file:
        prefix = _place_of_items(ijson.parse(file, multiple_values=True), id_keys)
    with _opened(path) as file:
        if prefix is None:
            yield from ijson.kvitems(file, "", use_float=True, multiple_values=True)
        else:
            yield from ((None, item) for item in ijson.items(file, prefix, use_float=True, multiple_values=True))


def _place_of_items(events: Iterator[tuple[str, str, Any]], id_keys: Collection[str]) -> str | None:
    """ijson's prefix of a file's entries, told from its first keys. None for an object keyed by id."""
    if next(events)[1] != "start_map":
        return "item"
    for key in islice((value for prefix, event, value in events if (prefix, event) == ("", "map_key")), 30):
        value = next(events)[1]
        if (key in id_keys or key in TEXT) and value != "start_map":
            return ""
        if key in LISTS and value == "start_array":
            return f"{key}.item"
    return None


class _Reader:
    """Hands the parser a file's text, less any byte-order mark, and never a part that is nested too deep."""

    def __init__(self, path: PathLike, file: IO[str]) -> None:
        self.file, self.nesting = file, Nesting(path)
        self.empty, self.ended = True, False

    def read(self, size: int) -> bytes:
        text = self.file.read(size)
        while text.endswith(tuple('": Na')) and len(text) < size + 8 and (more := self.file.read(1)):
            text += more  # so that no NaN is split
        chunk = text.replace('": NaN', '": null').encode()  # as Python writes a table's empty cell
        self.nesting.check(chunk)
        self.empty, self.ended = self.empty and not chunk.strip(), size > 0 and not chunk
        return chunk


@contextmanager
def _opened(path: PathLike) -> Iterator[_Reader]:
    import ijson

    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            yield (reader := _Reader(path, file))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise invalid_json(path, error) from None
    except ijson.JSONError as error:
        if reader.empty:
            raise InputError(f"{path} is empty.") from None
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        what, _, near = cause.replace("(right here) ------^", "").partition("\n")
        where = f"{what.partition(': ')[2].rstrip('.')}, near: {' '.join(near.split())}"
        raise invalid_json(path, where, cut=reader.ended) from None


def once_each(path: PathLike, noun: str, keys: set[str], key: str) -> None:
    if key in keys:
        raise InputError(f"{path} has {noun} {key} a second time. Keep one.")
    keys.add(key)


def field(entry: Mapping[str, Any], names: Iterable[str]) -> Any:
    """The value under the first of a field's names that an entry has."""
    for name in names:
        if name in entry:
            return entry[name]
    raise KeyError(next(iter(names)))


def _unexpected(kind: str, value: Any) -> TypeError:
    return TypeError(f"expected {kind}, found {'null' if value is None else repr(value)[:80]}")


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise _unexpected("text", value)
    return value


def as_id(value: Any) -> str:
    """Spreadsheets and pandas write 7 as 7.0. From 2 ** 53 on, a float has lost digits."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if hasattr(value, "__index__") and not isinstance(value, bool) else as_text(value)


def as_answer(value: Any) -> str:
    """Text, or a number as it would be typed. Null and pandas' NaN are blank."""
    if value is None or value != value:
        return ""
    return str(value) if isinstance(value, float) and not value.is_integer() else as_id(value)


def as_number(value: Any) -> float:
    try:
        if abs(number := float(value)) < 1e12:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise _unexpected("a number", value)


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | None):
        raise _unexpected("a list", value)
    return list(value or ())


def as_object(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, dict | Mapping):
        raise _unexpected("an object, in { }", value)
    return value
