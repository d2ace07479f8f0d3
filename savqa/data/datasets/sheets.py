"""A user's table, read as people really save one, and written so that its text stays text."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from savqa.data.datasets.entries import as_answer
from savqa.exceptions import InputError
from savqa.files import PathLike, digest

type Sheet = PathLike | pd.DataFrame
SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
COLUMNS = ("image", "question", "answer", "id", "split", "prediction", "confidence")  # in any case
TITLE_ROWS = 30  # that may stand above the header
FORMULA = re.compile(r"\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")  # A spreadsheet runs nothing in one.


def name_of(sheet: Sheet) -> str:
    return "The DataFrame" if isinstance(sheet, pd.DataFrame) else str(sheet)


def text_of(cell: Any) -> str:
    """A cell as it was typed, less stray spaces."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    is_number = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    return " ".join((as_answer(np.asarray(cell).item()) if is_number else str(cell)).split())


def row_ids(rows: Iterable[Mapping[str, str]]) -> list[str]:
    """The column `id`, or else a hash of each row's image and question, so that sorting the rows changes none."""
    seen, ids = Counter[str](), []
    for row in rows:
        key = row["id"] if "id" in row else digest([row[name].removeprefix("'") for name in ("image", "question")])[:12]
        seen[key] += "id" not in row
        ids.append(key if seen[key] < 2 else f"{key}-{seen[key]}")
    return ids


def read_sheet(sheet: Sheet, needed: Collection[str] = ("image", "question")) -> pd.DataFrame:
    """Its rows but the empty ones, indexed by their numbers in the file. Other columns come along as they are."""
    frame = sheet.set_axis(range(1, len(sheet) + 1)) if isinstance(sheet, pd.DataFrame) else _read(Path(sheet), needed)
    frame = frame.rename(columns=_heading)
    filled = frame.map(text_of) != ""
    frame = frame.loc[filled.any(axis=1).to_numpy(), filled.any().to_numpy() | (frame.columns != "")]
    if missing := [name for name in needed if name not in frame]:
        has = ", ".join(map(repr, frame.columns[:12])) or "none"
        raise InputError(f"{name_of(sheet)} has no column {missing[0]!r}. Its columns are {has}. Rename one.")
    frame.columns = pd.Index([name or f"column {n}" for n, name in enumerate(frame.columns, 1)])
    if frame.columns.has_duplicates:
        raise InputError(
            f"{name_of(sheet)} has two columns {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    if frame.empty:
        raise InputError(f"{name_of(sheet)} has no rows under its header.")
    return frame


def _heading(cell: Any) -> str:
    text = text_of(cell)
    return text.lower() if text.lower() in COLUMNS else text


def _read(path: Path, needed: Collection[str]) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is no table. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".xlsx":
            pages = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
            return _under_header(path, [page.to_numpy().tolist() for page in pages.values()], needed)
        if suffix == ".parquet":
            frame = pd.read_parquet(path)
        else:
            text = path.read_text("utf-8-sig")
            if suffix != ".jsonl":
                return _under_header(path, [_cells(path, text, _delimiter(text, needed))], needed)
            # pandas' own reader would turn ids into numbers, and columns of some names into dates.
            frame = pd.DataFrame([dict(json.loads(line)) for line in text.split("\n") if line.strip()], dtype=object)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(f'{path} is not UTF-8 text. In Excel, save it as "CSV UTF-8" or as .xlsx.') from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is no {suffix} file ({str(error)[:200]}). Export it again.") from None
    return frame.set_axis(range(1, len(frame) + 1))


def _delimiter(text: str, needed: Collection[str]) -> str:
    """The one that parts the header's names."""
    top = [line[:10_000] for line in text.split("\n", TITLE_ROWS)[:TITLE_ROWS]]
    return next(
        (mark for mark in ",;\t|" if _header(csv.reader(top, delimiter=mark, skipinitialspace=True), needed)), ","
    )


def _cells(path: Path, text: str, delimiter: str) -> list[list[str]]:
    """pandas' own reader takes neither a title above the header nor rows of several lengths."""
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return list(rows)
    except csv.Error as error:
        raise InputError(f"{path} has a stray quote in or before line {rows.line_num:,} ({error}). Mend it.") from None


def _header(rows: Iterable[Sequence[Any]], needed: Collection[str]) -> int | None:
    """The number of the first row that has the needed names."""
    return next(
        (n for n, row in zip(range(1, TITLE_ROWS + 1), rows, strict=False) if {*needed} <= {*map(_heading, row)}), None
    )


def _under_header(path: Path, pages: Sequence[list[list[Any]]], needed: Collection[str]) -> pd.DataFrame:
    found = [(rows, n) for rows in pages if (n := _header(rows, needed))]
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} sheets with the columns {' and '.join(needed)}. Keep one.")
    rows, start = found[0] if found else (pages[0] or [[]], 1)
    header, body = rows[start - 1], dict(enumerate(rows[start:], start + 1))
    for n, row in body.items() if found else ():
        if any(map(text_of, row[len(header) :])):
            raise InputError(f"{path}, row {n:,}, has more cells than the header. Put a text with commas in quotes.")
    cells = [[*row, *[""] * len(header)][: len(header)] for row in body.values()]
    return pd.DataFrame(cells, index=list(body), columns=header, dtype=object)


def write_sheet(frame: pd.DataFrame, path: Path, suffix: str) -> None:
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, force_ascii=False, date_format="iso", double_precision=15)
    elif suffix == ".parquet":  # It takes one type a column.
        mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]) in ("mixed", "mixed-integer")]
        frame.assign(**{name: frame[name].map(text_of) for name in mixed}).to_parquet(path, index=False)
    elif suffix == ".xlsx":
        _write_workbook(frame, path)
    else:  # Without a byte-order mark, Excel would not take it for UTF-8.
        safe = frame.astype(object).map(_defused).rename(columns=_defused)
        safe.to_csv(path, sep="\t" if suffix == ".tsv" else ",", index=False, encoding="utf-8-sig")


def _defused(cell: Any) -> Any:
    """A spreadsheet shows as text what follows an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def legal(cell: Any) -> Any:
        is_zoned = getattr(cell, "tzinfo", None)  # Excel has no time zones.
        return ILLEGAL_CHARACTERS_RE.sub(" ", str(cell)) if isinstance(cell, str) or is_zoned else cell

    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.astype(object).map(legal).rename(columns=legal).to_excel(writer, index=False)
        for cell in (cell for row in writer.book.active for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"  # and so no formula
