"""Executed notebooks as one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from savqa.files import read_json, replacing
from savqa.reports.tables import MIME, Table

HIDDEN = {"parameters", "injected-parameters", "setup"}


def write_report(path: Path, notebooks: Sequence[Path], title: str, note: str) -> None:
    markdown = mistune.create_markdown(escape=True, renderer=_Renderer(), plugins=["table", "math"])
    contents, sections = [], []
    for n, notebook in enumerate(notebooks):
        cells = [cell for cell in read_json(notebook)["cells"] if not HIDDEN & {*cell["metadata"].get("tags", ())}]
        heading = "".join(cells[0]["source"]).splitlines()[0].lstrip("# ")
        contents.append(f'<li><a href="#part-{n}">{escape(heading)}</a></li>')
        sections.append(f'<section id="part-{n}">{"".join(_cell(cell, markdown) for cell in cells)}</section>')
    style = Path(__file__).with_suffix(".css").read_text() + HtmlFormatter().get_style_defs(".highlight")
    with replacing(path) as partial:
        partial.write_text(
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
            f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{style}</style>'
            f"<header><h1>{escape(title)}</h1><p>{escape(note)}</p><ol>{''.join(contents)}</ol></header>"
            f"{''.join(sections)}</html>",
            encoding="utf-8",
        )


class _Renderer(mistune.HTMLRenderer):
    def block_math(self, text: str) -> str:
        return convert(text, display="block")

    def inline_math(self, text: str) -> str:
        return convert(text)


def _cell(cell: Mapping[str, Any], markdown: mistune.Markdown) -> str:
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown":
        return str(markdown(source))
    return ("" if "results" in cell["metadata"].get("tags", ()) else _python(source)) + "".join(
        map(_output, cell["outputs"])
    )


def _output(output: Mapping[str, Any]) -> str:
    """Outputs can hold the data's own text, so none is taken as HTML. Progress lines are left out."""
    if table := output.get("data", {}).get(MIME):
        return Table(**table).html()
    data = {kind: "".join(value) for kind, value in output.get("data", {}).items()}
    if "image/png" in data:
        return (
            f'<img alt="The figure that the code above draws" src="data:image/png;base64,{escape(data["image/png"])}">'
        )
    if "text/x-python" in data:
        return f'<div class="source">{_python(data["text/x-python"])}</div>'
    text = "".join(output["text"]) if output.get("name") == "stdout" else data.get("text/plain")
    return f'<pre class="output">{escape(text)}</pre>' if text else ""


def _python(source: str) -> str:
    return highlight(source, PythonLexer(), HtmlFormatter())
