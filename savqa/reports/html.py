"""Executed notebooks as one HTML file that needs no network."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import bleach
import nbconvert
import nbformat
from latex2mathml.converter import convert
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbconvert.preprocessors import TagRemovePreprocessor
from pygments.formatters import HtmlFormatter
from traitlets.config import Config

from savqa.files import replacing

SHOWN = ["image/png", "text/x-python", "text/markdown", "text/html", "text/plain"]  # the first that an output has
TABLE_TAGS = {"div", "p", "table", "caption", "thead", "tbody", "tr", "th", "td"}
# Jupyter looks for nbconvert's templates only in this environment, which may borrow nbconvert from another.
TEMPLATES = str(Path(nbconvert.__file__, "../../../../../share/jupyter/nbconvert/templates").resolve())


def write_report(path: Path, notebooks: Sequence[Path], title: str, note: str) -> None:
    book, headings = nbformat.v4.new_notebook(), []
    for part, notebook in enumerate(notebooks):
        cells = nbformat.read(notebook, 4).cells
        heading = next(cell for cell in cells if cell.cell_type == "markdown")
        heading.metadata.part = part
        headings.append(heading.source.splitlines()[0].lstrip("# "))
        book.cells += cells
    for n, cell in enumerate(book.cells):
        cell.id = str(n)
    exporter = nbconvert.HTMLExporter(
        template_name="basic",
        template_file=str(Path(__file__).with_name("report.html.j2")),
        extra_template_basedirs=[TEMPLATES],
        extra_template_paths=[TEMPLATES],
        config=Config(NbConvertBase=Config(display_data_priority=SHOWN)),
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        filters={
            "markdown2html": MarkdownWithMath(_MathML(escape=True, exclude_anchor_links=True)).render,
            "tables_only": partial(bleach.clean, tags=TABLE_TAGS, attributes=["class"]),
        },
    )
    hide = TagRemovePreprocessor(
        remove_cell_tags={"parameters", "injected-parameters", "setup"}, remove_input_tags={"results"}
    )
    exporter.register_preprocessor(hide, enabled=True)
    colors = HtmlFormatter().get_style_defs(".highlight")
    page, _ = exporter.from_notebook_node(book, {"title": title, "note": note, "headings": headings, "colors": colors})
    with replacing(path) as file:
        file.write_text(page, encoding="utf-8")


class _MathML(IPythonRenderer):
    """nbconvert leaves maths to MathJax, which a browser would have to fetch."""

    def block_math(self, body: str) -> str:
        # A browser stretches brackets only with a maths font, which few have. The page's style draws them.
        return convert(body.replace("{pmatrix}", "{matrix}"), display="block")

    def inline_math(self, body: str) -> str:
        return convert(body)
