import json

import papermill
import pytest

import savqa
from savqa.results import curves
from savqa.results.report import write_report
from savqa.workflows.demo import execute, notebooks


def test_every_notebook_runs_ends_in_a_picture_and_joins_the_report(store, tmp_path):
    report = savqa.demo(tmp_path / "demo", store=store.path, preset="tiny", workers=1, device="cpu").read_text()
    executed = sorted((tmp_path / "demo" / "notebooks").iterdir())
    assert len(executed) == 7
    for path in executed:
        assert "image/png" in json.loads(path.read_text())["cells"][-1]["outputs"][-1]["data"]
    assert report.count("<section") == 7
    assert "made up" in report
    assert "<math" in report and "$$" not in report
    assert 'src="http' not in report
    # The later notebooks opened the run that the fifth left.
    [run] = (tmp_path / "demo" / "runs").glob("savqa-tiny-*")
    assert len(savqa.Run(run).manifest["provenance"]) == 1


@pytest.mark.parametrize("notebook", notebooks(), ids=lambda path: path.stem)
def test_the_notebooks_take_the_same_parameters(notebook):
    assert list(papermill.inspect_notebook(notebook)) == ["store", "out", "preset", "workers", "device"]


def test_a_misspelt_parameter_is_an_error(store, tmp_path):
    with pytest.raises(savqa.InputError, match="no parameter 'wrokers'"):
        execute(notebooks()[0], tmp_path / "out.ipynb", store=str(store.path), wrokers=2)


def test_text_from_data_stays_text(run, tmp_path):
    outputs = [{"name": "stdout", "text": "<script>"}, {"data": {"text/html": "<script>", "text/plain": "<script>"}}]
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": "# Title"},
        {"cell_type": "code", "metadata": {}, "source": "'<script>'", "outputs": outputs},
    ]
    (tmp_path / "one.ipynb").write_text(json.dumps({"cells": cells}))
    write_report(tmp_path / "report.html", [tmp_path / "one.ipynb"], "<script>", "<script>")
    assert "<script>" not in (tmp_path / "report.html").read_text()
    figure = curves.against_baselines({r"$\nonsense$": run.scores})
    figure.savefig(tmp_path / "figure.png")
    assert figure.axes[0].get_yticklabels()[1].get_text() == r"$\nonsense$"
