import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import editing

import savqa
from savqa.data import store as stores
from savqa.models.interface import late_fusion
from savqa.reports.evaluation import Answerer
from savqa.training import run as runs

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=range(1, max(stores.FORMAT, runs.FORMAT) + 1))
def saved(request, tmp_path):
    return shutil.copytree(FORMATS / str(request.param), tmp_path / "saved")


@pytest.mark.parametrize("name", ["savqa", "aligned", "selfgraph"])
def test_a_saved_run_answers_as_it_did_and_trains_on(saved, name):
    run, store = savqa.Run(saved / name), savqa.Store(saved / "store")
    answerer = Answerer(run, store, "val", device="cpu")
    with torch.no_grad():
        found = late_fusion(answerer.model.logits(answerer.batch([0, 11])))
    expected = torch.tensor(json.loads((saved / "expected.json").read_text())[name])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert f"{run.scores['accuracy']:.2f}" in str(savqa.compare([run]))
    before = run.curves()
    longer = savqa.train(store, run.path, config=run.config, epochs=3, device="cpu", track=False).curves()
    assert longer[: len(before)] == before and longer[-1]["epoch"] == 3


@pytest.mark.parametrize(("folder", "kind"), [("store", savqa.Store), ("savqa", savqa.Run)])
def test_a_newer_format_is_refused_by_name(saved, folder, kind):
    name = kind.__name__.lower()
    with editing(saved / folder / f"{name}.json") as manifest:
        manifest["format"] = 99
    with pytest.raises(savqa.InputError, match=f"has {name} format 99; this savqa reads format "):
        kind(saved / folder)
