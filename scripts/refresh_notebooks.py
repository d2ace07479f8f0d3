"""Executes the notebooks on the toy scenes, and keeps small copies of their outputs in them.

python scripts/refresh_notebooks.py [OUT]    # Finished work in OUT is reused. Some outputs are times: run it idle.
"""

import base64
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from PIL import Image

from savqa.reproduction.experiments import EXPERIMENTS
from savqa.reproduction.notebooks import execute, notebooks
from savqa.reproduction.study import Study
from savqa.workflows.demo import toy_store
from savqa.workflows.reproduce import train_jobs

ROOT = Path(__file__).resolve().parent.parent
WORKERS = 2


def small(output: Any) -> Any:
    data = output.get("data", {})
    if "image/png" in data:
        picture = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB")
        picture.quantize(256).save(file := io.BytesIO(), "png", optimize=True)
        data["image/png"] = base64.b64encode(file.getvalue()).decode()
    if "text/x-python" in data:  # Its HTML carries a style sheet.
        output["data"] = {"text/markdown": f"```python\n{data['text/x-python']}```"}
    elif data:
        output["data"] = {kind: data[kind] for kind in ("image/png", "text/html", "text/plain") if kind in data}
    return output


def refresh(source: Path, out: Path, **parameters: Any) -> None:
    executed = nbformat.read(execute(source, out / "notebooks" / source.name, out=str(out), **parameters), 4)
    ran = (cell for cell in executed.cells if "injected-parameters" not in cell.metadata.get("tags", ()))
    notebook, count = nbformat.read(source, 4), 0
    for cell, done in zip(notebook.cells, ran, strict=True):
        if cell.cell_type == "code":
            cell.execution_count = count = count + 1
            cell.outputs = [small(output) for output in done.outputs if output.get("name") != "stderr"]
            for output in (output for output in cell.outputs if "execution_count" in output):
                output.execution_count = count
    if local := [path for path in (out, ROOT, sys.prefix) if str(path) in nbformat.writes(notebook)]:
        sys.exit(f"The outputs of {source.name} name the local path {local[0]}.")
    nbformat.write(notebook, source)


with tempfile.TemporaryDirectory() as scratch:
    out = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
    study = Study(toy_store(out), out, "demo")
    train_jobs(study, study.jobs(EXPERIMENTS.values(), seeds=1), WORKERS, for_tables=True)
    for source in notebooks():
        refresh(source, out, workers=WORKERS)
    refresh(*notebooks("ask"), out)
    figure = nbformat.read(*notebooks("ask"), 4).cells[-1].outputs[-1].data["image/png"]
    (ROOT / "docs" / "answer.png").write_bytes(base64.b64decode(figure))
