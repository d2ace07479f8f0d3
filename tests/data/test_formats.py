"""Stores and runs as each format's release wrote them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import editing, log_probabilities

import savqa
from savqa.data import store as stores
from savqa.models.attention import guided_attention
from savqa.training import run as runs

FORMATS = Path(__file__).parents[1] / "formats"


def sharper(q, k, v, graph):
    return guided_attention(2 * q, k, v, graph)


@pytest.fixture(params=range(1, max(stores.FORMAT, runs.FORMAT) + 1))
def saved(request, tmp_path):
    return shutil.copytree(FORMATS / str(request.param), tmp_path / "saved")


@pytest.mark.parametrize("name", ["savqa", "aligned", "selfgraph", "own"])
def test_a_saved_run_answers_and_resumes_as_it_did(saved, name):
    run, store = savqa.Run(saved / name), savqa.Store(saved / "store")
    parts = {"attention": sharper} if name == "own" else None
    logits, loss = (json.loads((saved / f"{kind}.json").read_text())[name] for kind in ("expected", "resumed"))
    found = log_probabilities(run, store, "val", [0, 11], parts=parts)
    torch.testing.assert_close(found, torch.tensor(logits), atol=1e-3, rtol=0)
    assert f"{run.scores['accuracy']:.2f}" in str(savqa.compare([run]))
    # The command that made it now has today's value of any newer key.
    before, options = run.curves(), {"config": run.config.set({"sns.folds": 2}), "parts": parts, "track": False}
    for _ in range(2):
        longer = savqa.train(store, run.path, epochs=3, device="cpu", **options).curves()
    assert longer[: len(before)] == before and longer[-1]["epoch"] == 3
    if name == "aligned" and run.manifest["added"]:  # It goes on with today's made-up questions, which are harder.
        assert loss < longer[-1]["loss"] < 1.5 * loss
    else:
        assert longer[-1]["loss"] == pytest.approx(loss, rel=1e-3)


def test_a_saved_run_refuses_another_part_and_shows_damage(saved):
    def sharper(q, k, v, graph):
        return guided_attention(3 * q, k, v, graph)

    with pytest.raises(savqa.InputError, match="not trained with this source"):
        savqa.evaluate(saved / "own", saved / "store", parts={"attention": sharper})
    shutil.rmtree(saved / "aligned" / "generator")
    content = (weights := saved / "savqa" / "model.safetensors").read_bytes()
    weights.write_bytes(content[: 8 + int.from_bytes(content[:8], "little")].ljust(len(content), b"\0"))
    for name in ("aligned", "savqa"):
        with pytest.raises(savqa.InputError, match="damaged"):
            savqa.evaluate(saved / name, saved / "store")


def test_a_config_of_format_1_keeps_what_it_was_trained_with():
    assert savqa.load_config("tiny", FORMATS / "1" / "savqa" / "config.json").sns.folds == 1
    assert savqa.load_config("tiny").sns.folds == 2


@pytest.mark.parametrize(("folder", "kind"), [("store", savqa.Store), ("savqa", savqa.Run)])
def test_a_newer_format_is_refused_by_name(saved, folder, kind):
    name = kind.__name__.lower()
    with editing(saved / folder / f"{name}.json") as manifest:
        manifest["format"] = 99
    with pytest.raises(savqa.InputError, match=f"has {name} format 99; this savqa reads format 2"):
        kind(saved / folder)
