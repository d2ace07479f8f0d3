import json
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from zipfile import ZipFile

import nbformat
import numpy as np
import papermill
import pytest
from helpers import editing, mlflow_runs, small_bert
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import savqa
import savqa.training.monitor
from savqa.reports import bars
from savqa.reports.html import write_report
from savqa.reports.tables import Table
from savqa.reproduction import tables, toy
from savqa.reproduction.experiments import EXPERIMENTS, Experiment
from savqa.reproduction.notebooks import check_folder, execute, notebooks
from savqa.reproduction.study import Study
from savqa.workflows.demo import toy_store
from savqa.workflows.lab import Lab
from savqa.workflows.reproduce import train_jobs

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("savqa", "ray_jobs", "notebooks"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "."], cwd=folder, check=True
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The command of an environment outside the checkout, which has the wheel and borrows only its dependencies."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True)
    # Only the folder joins the path, and not what its own .pth files add: the checkout stays out.
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "savqa"


def test_the_wheel_holds_every_source_file(wheel):
    sources = (path for name in ("savqa", "ray_jobs") for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc")
    sample = {"savqa/notebooks/coffee.jpg", "savqa/notebooks/coffee.json"}
    assert {path.relative_to(ROOT).as_posix() for path in sources} | sample <= set(ZipFile(wheel).namelist())


def test_reproduce_goes_on_after_a_kill_and_every_notebook_joins_the_report(installed, scenes, tmp_path, monkeypatch):
    files = shutil.copytree(scenes, tmp_path / "files")
    for path in files.glob("*_questions.json"):
        with editing(path) as questions:
            for key in [key for key in questions if not key.endswith(("-0", "-1"))]:
                del questions[key]
    store = savqa.prepare("gqa", files, tmp_path / "store")
    # A folder with the name of the hub's BERT is taken in its place. The real one makes each run over 200 MB.
    monkeypatch.chdir(tmp_path)
    small_bert(store, tmp_path / savqa.load_config("selfgraph-bert").selfgraph.bert)
    out = tmp_path / "my {tables} é"
    command = [installed, "reproduce", store.path, "--out", out, "--size", "tiny", "--device", "cpu"]
    with subprocess.Popen([*command, "--only", "table2", "--workers", "1"], stderr=subprocess.PIPE, text=True) as first:
        assert "9 of 9 trainings are to do." in first.stderr.readline()
        assert any(re.match(r"Estimate: \d+ min, for 1 at a time", line) for line in first.stderr)
        assert any(line.startswith("[2/9]") for line in first.stderr)
        first.kill()
    done = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/scores.json")}
    assert len(done) == 2

    subprocess.run(command, check=True)
    report = (out / "report.html").read_text()
    assert done == {path: path.stat().st_mtime_ns for path in done}
    executed = sorted((out / "notebooks").iterdir())
    assert [path.name for path in executed] == [path.name for path in notebooks()]
    for path in executed:
        assert str(installed.parent.parent) in json.loads(path.read_text())["metadata"]["papermill"]["input_path"]
        assert figures(path)
    assert report.count("<section") == len(executed) == 14
    assert "toy scenes" in report and 'src="http' not in report
    assert "<math" in report and "$$" not in report
    for title in ("Table 1", "Table 2", "Table 3", "SNS accuracy", "Diagnostic", "claims", "A.1", "E.1", "F.1", "F.2"):
        assert re.search(f"<caption>[^<]*{title}", report)
    assert report.count("<td>not run") == 7 + 8  # Table 1's rows on GQA and VQA-v2, and the small presets
    assert all("files (toy)" in caption for caption in re.findall("<caption>((?:SA-VQA|SelfGraph|The )[^<]*)", report))
    assert len({*re.findall('alt="([^"]+)"', report)}) > 20
    # The notebooks opened the runs that were there, and experiments with one seed shared its generator.
    [run] = map(savqa.Run, out.glob("runs/exp8-seed0-*"))
    assert f"<td>67.65</td><td>{run.scores['accuracy']:.2f} ±" in report
    assert not list(out.glob("runs/savqa-seed0-*"))
    unguided = savqa.find_runs(out / "runs", "params.`model.guided` = 'False'")
    assert sorted(found.config.graphs for found in unguided) == ["predicted", "true"]
    assert {found.info.status for found in mlflow_runs(out / "runs")} == {"FINISHED"}
    run_every_cell_twice(store, out)


def run_every_cell_twice(store, out):
    """Those of the notebooks that tell the papers, in one kernel, on runs that are there already."""
    books = [nbformat.read(path, 4) for path in notebooks("0*")]
    cells = [cell for book in books for cell in book.cells[2:] if cell.cell_type == "code"]
    books[0].cells = [new_code_cell(cell.source) for cell in cells for _ in range(2)]
    nbformat.write(books[0], out / "twice.ipynb")
    given = {"store": str(store.path), "out": str(out), "preset": "tiny", "workers": 1, "device": "cpu"}
    done = json.loads(execute(out / "twice.ipynb", out / "done.ipynb", **given).read_text())
    printed = ["".join(output.get("text", "")) for cell in done["cells"] for output in cell["outputs"]]
    assert printed.count("The library gives the same logits.\n") == 2


def test_what_cannot_run_is_named_with_its_reason(files, tmp_path):
    (files / "obj36.tsv").unlink()
    study = Study(savqa.prepare("gqa", files, tmp_path / "store"), tmp_path, "tiny", "cpu")
    diverging = Experiment("exp14", "", "savqa", {"train.learning_rate": 1e30})
    train_jobs(study, study.jobs([diverging, EXPERIMENTS["exp9"]], 1))
    with pytest.raises(savqa.InputError, match="diverged"):
        study.runs(diverging)
    assert "Predicted graphs need regions" in str(tables.table_2(study)) and "not run" in str(tables.figure_5(study))
    assert [row[2] == "not run" for row in tables.table_3(study).rows] == [False] + [True] * 5
    train_jobs(study, study.jobs([EXPERIMENTS["exp14"]], 1))
    claims = tables.claims(study)
    assert [row[0] for row in claims.rows if row[2] != "not run"] == ["SA-VQA: All names right beat 60% right"]
    assert "the two are one training" in str(claims)
    assert "selfgraph.link=false" in str(tables.table_f1(study))
    with pytest.raises(savqa.InputError, match="--only table9 names nothing"):
        savqa.reproduce(study.store, tmp_path, only=["table9"])


def test_the_others_go_on_after_a_crash_and_mlflow_sees_a_run_as_it_trains(store, tmp_path, monkeypatch):
    study, fit, seen = Study(store, tmp_path, "tiny", "cpu"), savqa.training.monitor.fit, []
    crashing, fine = EXPERIMENTS["exp4-true"], EXPERIMENTS["exp14"]

    def watched(task, *arguments):
        if not task.config.model.guided:
            raise ZeroDivisionError("in a model")
        deadline = time.monotonic() + 60
        while "RUNNING" not in seen and time.monotonic() < deadline:
            time.sleep(0.5)
            with suppress(Exception):  # The database is being made.
                found = (tmp_path / "runs" / "mlflow.db").exists() and mlflow_runs(tmp_path / "runs")
                seen[:] = [x.info.status for x in found if x.info.run_name.startswith("exp14")]
        fit(task, *arguments)

    monkeypatch.setattr("savqa.training.monitor.fit", watched)
    monkeypatch.setattr("savqa.training.mirror.EVERY", 0.5)
    train_jobs(study, study.jobs([crashing, fine], 1))
    assert seen == ["RUNNING"]
    assert sorted(found.info.status for found in mlflow_runs(tmp_path / "runs")) == ["FAILED", "FINISHED"]
    assert "ZeroDivisionError('in a model')" in str(tables.guidance(study)) and study.runs(fine)
    assert "in watched" in study.job(crashing).traceback.read_text()


def test_table_f2_takes_the_choices_that_lie_beside_the_questions(files, tmp_path):
    with editing(files / "val_balanced_questions.json") as questions:
        every = sorted({q["answer"] for q in questions.values()})
        for q in questions.values():
            q["types"]["detailed"] = "any"
    (files / "val_choices.json").write_text(json.dumps({key: {"valid": every, "plausible": []} for key in questions}))
    study = Study(savqa.prepare("gqa", files, tmp_path / "store"), tmp_path, "tiny", "cpu")
    train_jobs(study, study.jobs([EXPERIMENTS["selfgraph-global-50"]], 1))
    table = tables.table_f2(study)
    row = dict(zip(table.columns, table.rows[1], strict=True))
    assert (row["validity"], row["plausibility"]) == ("100.0 (n = 150)", "0.0 (n = 150)")
    assert (row["consistency"], table.rows[3][-1]) == ("unavailable", "not run")


def test_the_demo_writes_a_report(store, tmp_path, monkeypatch):
    monkeypatch.setattr("savqa.workflows.demo.MODELS", [EXPERIMENTS["question-only"]])

    def sections(story, preset):
        monkeypatch.setattr("savqa.workflows.demo.STORY", story)
        return savqa.demo(tmp_path, store=store.path, preset=preset, device="cpu").read_text().count("<section")

    # It keeps what an earlier command executed, unless that was at another size.
    assert (sections("01-*", "tiny"), sections("04-*", "tiny"), sections("01-*", "demo")) == (1, 2, 1)
    assert [savqa.Run(path).finished for path in tmp_path.glob("runs/question-only-*")] == [True, True]
    with editing(tmp_path / "notebooks" / "04-guided-attention.ipynb") as notebook:
        notebook["cells"][0]["source"] = "# My notes"
    with pytest.raises(savqa.InputError, match=r"04-guided-attention\.ipynb is not an unchanged output"):
        sections("01-*", "tiny")


@pytest.mark.parametrize("name", ["report.html", "notebooks/01-data.ipynb", "toy-store", "toy-scenes"])
def test_a_folder_with_the_users_files_is_refused_before_any_work(name, store, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    if path.suffix:
        shutil.copy(notebooks()[0], path)
        with pytest.raises(savqa.InputError, match=f"{name} is not an unchanged output"):
            savqa.reproduce(store, tmp_path, size="tiny")
    else:
        shutil.copytree(store.path, path)
        check_folder(tmp_path, store)  # A store with regions has no use for the toy data.
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(savqa.InputError, match=f"{name} is not"):
        savqa.demo(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_that_a_notebook_began_or_a_kill_left_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(toy, "write_dataset", partial(toy.write_dataset, images={"train": 5, "val": 2}))
    begun = toy_store(tmp_path)
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / "01-data.ipynb").write_text('{"cells": [{"metadata": {"papermill": {"dur')
    (tmp_path / "notebooks" / "mine.ipynb").write_text("{}")
    check_folder(tmp_path, None)
    assert toy_store(tmp_path).manifest == begun.manifest


@pytest.mark.parametrize("notebook", notebooks(), ids=lambda path: path.stem)
def test_the_notebooks_take_the_same_parameters(notebook):
    assert list(papermill.inspect_notebook(notebook)) == ["store", "out", "preset", "workers", "device"]


@pytest.mark.parametrize("notebook", notebooks("*"), ids=lambda path: path.stem)
def test_a_notebook_can_be_read_without_running_it(notebook):
    text = notebook.read_text()
    assert figures(notebook) and all(cell["metadata"].get("alt") for cell in figures(notebook))
    assert len(text) < 500_000 and not re.search(r"""[ "'](/tmp|/home|/Users|/root)/""", text)


def test_a_notebook_started_in_its_own_folder_finds_the_demos_work(store, tmp_path, monkeypatch):
    monkeypatch.setattr("savqa.workflows.lab.FOLDER", folder := tmp_path / "notebooks")
    folder.mkdir()
    for start in (folder, tmp_path):
        monkeypatch.chdir(start)
        assert Lab(store.path, None, "tiny", 1, "cpu").out == tmp_path / "savqa-demo"


def test_the_toy_detector_errs_more_than_its_rule_alone_does():
    def wrong(noise):
        rng, grains, count = Random(0), np.random.default_rng(0), 0
        for photo, graph in (toy.draw_scene(rng) for _ in range(100)):
            found = {[*toy.SHAPES][n] for n in toy.detect(photo, noise, grains)["objects_id"]}
            count += len({item["name"] for item in graph["objects"].values()} - found)
        return count

    assert wrong(toy.NOISE) > 1.3 * wrong(0)


def test_a_misspelt_parameter_is_an_error(store, tmp_path):
    with pytest.raises(savqa.InputError, match="no parameter 'wrokers'"):
        execute(notebooks()[0], tmp_path / "out.ipynb", store=str(store.path), wrokers=2)


def test_text_from_data_stays_text(run, tmp_path):
    text = "<script>"
    bundles = [{kind: text} for kind in ("text/html", "text/markdown", "text/x-python", "text/plain")]
    bundles.append(Table(text, [text], [[text]], [text])._repr_mimebundle_())
    outputs = [new_output("stream", text=text), *(new_output("display_data", bundle) for bundle in bundles)]
    page = report_of([new_markdown_cell(f"# {text}"), new_code_cell(f"'{text}'", outputs=outputs)], tmp_path, text)
    assert text not in page and "<td>&lt;script&gt;</td>" in page
    figure = bars.against_baselines({r"$\nonsense$": run.scores})
    figure.savefig(tmp_path / "figure.png")
    assert figure.axes[0].get_yticklabels()[1].get_text() == r"$\nonsense$"


def test_the_report_shows_maths_and_results_and_hides_the_rest(tmp_path):
    def cell(name, tag):
        outputs = [new_output("stream", text=f"{name}_output"), new_output("stream", name="stderr", text="epoch 1")]
        return new_code_cell(f"{name}_code", outputs=outputs, metadata={"tags": [tag]})

    cells = [cell("a", "parameters"), cell("b", "setup"), cell("c", "results"), cell("d", "other")]
    page = report_of([new_markdown_cell("# One\n\n$a < b$ and\n\n$$x_1 * y_1$$"), *cells], tmp_path)
    assert re.findall(r"\b[a-d]_(?:code|output)|epoch", page) == ["c_output", "d_code", "d_output"]
    assert page.count("<math") == 2 and "$" not in page
    assert '<a href="#part-0">One</a>' in page and 'href="#contents"' in page and 'id="contents"' in page
    assert not re.search("<script|<link|src=", page)


def figures(notebook):
    """The cells that show one."""
    cells = json.loads(notebook.read_text())["cells"]
    return [cell for cell in cells if any("image/png" in x.get("data", ()) for x in cell.get("outputs", ()))]


def report_of(cells, folder, title="Title"):
    nbformat.write(new_notebook(cells=cells), folder / "one.ipynb")
    write_report(folder / "report.html", [folder / "one.ipynb"], title, title)
    return (folder / "report.html").read_text()
