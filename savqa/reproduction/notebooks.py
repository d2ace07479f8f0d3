"""Notebooks, executed, as one report. They import this file too, so papermill and nbconvert load only on use."""

import logging
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from savqa.data.store import Store
from savqa.exceptions import FOR_THE_USER, InputError
from savqa.files import digest, read_json, write_json
from savqa.reproduction import toy

log = logging.getLogger(__name__)
TITLE = "SA-VQA and SelfGraphVQA on "
FOLDER = Path(str(files("savqa.notebooks"))).resolve()


def check_folder(out: Path, store: Store | None) -> None:
    """Refuses a folder where the notebooks would overwrite the user's files, or take them for the toy data."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder as --out.")
    strangers = [path for source in notebooks() if _is_users(path := out / "notebooks" / source.name)]
    report = out / "report.html"
    if report.exists() and not (report.is_file() and f"<title>{TITLE}".encode() in report.read_bytes()):
        strangers.append(report)
    if strangers:
        raise InputError(
            f"{strangers[0]} is not an unchanged output of `savqa demo` or `savqa reproduce`, so it will not be "
            "overwritten. Give another --out, or move it away."
        )
    if not (store and store.regions):  # Without regions, some notebooks turn to the toy data.
        toy.check_folder(out)


def _is_users(notebook: Path) -> bool:
    """Whether something is there that `execute` did not write, or that was edited since."""
    try:
        content = read_json(notebook)
        metadata, sources = content["metadata"], _sources(content)
        record = metadata["papermill"]
        in_place = record["input_path"] == record["output_path"]
        return in_place or "out" not in record["parameters"] or metadata.get("savqa_sources", sources) != sources
    except (KeyError, TypeError):
        return True
    except InputError:
        if not notebook.is_file():
            return notebook.exists()
        text = notebook.read_bytes()
        return bool(text) and b'"papermill"' not in text  # A kill or a full disk can cut one of ours short.


def _sources(notebook: Mapping[str, Any]) -> str:
    return digest(["".join(cell["source"]) for cell in notebook["cells"]])


def narrate(sources: Sequence[Path], store: Store, out: Path, preset: str, workers: int, device: str) -> Path:
    from savqa.reports.html import write_report

    parameters = {"store": str(store.path), "out": str(out), "preset": preset, "workers": workers, "device": device}
    for n, source in enumerate(sources, 1):
        log.info("[%d/%d] %s", n, len(sources), source.name)
        began = time.monotonic()
        execute(source, out / "notebooks" / source.name, **parameters)
        log.info("      done in %.0f s", time.monotonic() - began)
    # With those of earlier commands, so that a short one does not replace a whole report.
    executed = [path for source in notebooks() if _ended(path := out / "notebooks" / source.name, store, preset)]
    name = store.manifest["name"]
    note = (
        "The scores here are on toy scenes of colored shapes. They show that the parts work, and say nothing about GQA."
        if store.manifest["made_up"]
        else f"Every score here was measured on {name}, except where it is marked as the paper's."
    )
    write_report(out / "report.html", executed, TITLE + name, note)
    return out / "report.html"


def _ended(notebook: Path, store: Store, preset: str) -> bool:
    """Whether it was executed to its end, on this store and at this size."""
    try:
        record = read_json(notebook)["metadata"]["papermill"]
    except (InputError, KeyError):  # absent, cut short, or not executed
        return False
    given = record["parameters"].get("store"), record["parameters"].get("preset")
    return bool(record["end_time"]) and not record["exception"] and given == (str(store.path), preset)


def notebooks(pattern: str = "[0-9]*") -> list[Path]:
    """By default the numbered ones, which tell one story and take the same parameters."""
    return sorted(FOLDER.glob(f"{pattern}.ipynb"))


def execute(source: Path, target: Path, **parameters: Any) -> Path:
    """Executes one notebook, passing on its progress lines."""
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    target.parent.mkdir(parents=True, exist_ok=True)
    # Not under TMPDIR, which can be too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:

        class Kernels(AsyncKernelManager):
            """This interpreter, whatever kernels the user has installed, behind private sockets and no port."""

            def __init__(self, **options: Any) -> None:
                specs = KernelSpecManager(kernel_dirs=[])
                super().__init__(**options, kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/kernel")

        # The kernel would log the interrupt that shuts it down as an error.
        kernel = {"kernel_manager_class": Kernels, "extra_arguments": ["--log-level=CRITICAL"]}
        try:
            paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (source, target))  # It formats them.
            done = papermill.execute_notebook(*paths, parameters, progress_bar=False, stderr_file=sys.stderr, **kernel)
        except papermill.PapermillExecutionError as error:
            for kind in FOR_THE_USER:
                if error.ename == kind.__name__:
                    raise kind(error.evalue) from None
            raise
    write_json(target, done | {"metadata": done.metadata | {"savqa_sources": _sources(done)}}, indent=1)
    return target
