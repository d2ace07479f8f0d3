"""A table of text that shows in a terminal, in a notebook, in the report and in a paper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {"±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"}


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [self.columns, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ("  " + "   ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *body, *(f"  {note}" for note in self.notes)])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = row(self.columns, "th") + "".join(row(cells, "td") for cells in self.rows)
        notes = "".join(f'<p class="note">{escape(note)}</p>' for note in self.notes)
        return f'<div class="table"><table><caption>{escape(self.title)}</caption>{body}</table>{notes}</div>'

    def markdown(self) -> str:
        def text(cell: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(cell.split()))

        lines = [f"| {' | '.join(map(text, row))} |" for row in (self.columns, *self.rows)]
        lines.insert(1, "|---" * len(self.columns) + "|")
        return "\n\n".join([f"**{text(self.title)}**", "\n".join(lines), *map(text, self.notes)])

    def latex(self) -> str:
        """It needs no package."""

        def text(cell: str) -> str:
            return "".join(LATEX.get(mark, mark) for mark in " ".join(cell.split()))

        head, *body = (" & ".join(map(text, row)) + r" \\" for row in (self.columns, *self.rows))
        caption = text(" ".join([f"{self.title}.", *self.notes]))
        table = [rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}", r"\hline", head, r"\hline", *body, r"\hline"]
        return "\n".join(
            [r"\begin{table}\centering", rf"\caption{{{caption}}}", *table, r"\end{tabular}", r"\end{table}"]
        )

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {"text/html": self.html(), "text/plain": str(self)}
