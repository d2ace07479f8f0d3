"""A user's own model, loss and parts."""

import functools
import importlib
import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
import torch
from helpers import ALIGNED, SIAMESE, mlflow_runs, state, tiny, train
from torch import nn
from torch.testing import assert_close

import savqa
from savqa.files import digest
from savqa.models.attention import guided_attention
from savqa.models.parts import Parts
from savqa.reproduction.notebooks import execute
from savqa.source import own_code
from savqa.training import checkpoint
from savqa.training.migrations import first_hash

BLOCKS = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/changing-the-model.md").read_text(), re.S
)


def test_the_page_runs_as_a_notebook(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stores").mkdir()
    (tmp_path / "stores" / "gqa").symlink_to(store.path)
    smaller = "from savqa.presets import PRESETS as p; p['paper-quick'] = p['tiny'].set({'train.epochs': 4})"
    cells = [nbformat.v4.new_code_cell(text) for text in (smaller, *BLOCKS)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "page.ipynb")
    printed = json.loads(execute(tmp_path / "page.ipynb", tmp_path / "done.ipynb").read_text())["cells"][2]["outputs"]
    run, search = savqa.Run("runs/gru"), savqa.Search("runs/search")
    assert run.manifest["provenance"][0]["workers"] == 2
    assert run.scores["accuracy"] > 1.5 * run.scores["most_frequent_answer"]
    assert f"\n{run.scores['accuracy']}\n" in "".join("".join(output.get("text", "")) for output in printed)
    assert state(run.path)["model/gru.weight_hh_l1"].shape == (3 * 64, 64)
    assert [trial.error for trial in search.trials] == [None, None] and "own.layers" in search.winner.values
    assert {"64"} == {r.data.params["own.hidden"] for r in mlflow_runs(tmp_path / "runs") if r.info.run_name == "gru"}
    assert savqa.Run("runs/humble").curves()[-1]["loss/own"] < 0
    assert savqa.evaluate("runs/humble", store) == savqa.Run("runs/humble").scores
    with pytest.raises(savqa.InputError, match=r'parts=\{"model": GRU\}'):
        savqa.evaluate(run, store)


class Bag(savqa.Model):
    reads = ()

    def __init__(self, setup, hidden=8, scale=1.0):
        super().__init__(setup)
        self.scale = scale
        self.net = nn.Sequential(
            nn.Linear(setup.word_width, hidden), nn.Dropout(), nn.Linear(hidden, len(setup.answers))
        )

    def batch(self, examples):
        assert all(bool(e.answers) == self.training and not len(e.scene.boxes) + len(e.regions.boxes) for e in examples)
        return {"words": torch.stack([torch.tensor(e.lexicon.vectors[e.tokens]).mean(0) for e in examples])}

    def forward(self, batch):
        return self.scale * self.net(batch["words"])


def test_an_own_model_resumes_is_inherited_and_draws(store, tmp_path, monkeypatch):
    options, save = {"parts": {"model": Bag}, "set": {"own.scale": "2"}, "epochs": 3}, checkpoint.save

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "save", interrupted)
        train(store, tmp_path / "resumed", **options)
    resumed, whole = (train(store, tmp_path / name, **options) for name in ("resumed", "whole"))
    assert_close(state(resumed.path), state(whole.path), rtol=0, atol=0)
    assert (whole.scores["graphs"], whole.config.own) == ("none", (("hidden", 8), ("scale", 2.0)))
    child = train(store, tmp_path / "child", init=whole, **options)
    assert child.curves()[0]["held_out/accuracy"] == max(row.get("held_out/accuracy", 0) for row in whole.curves())
    assert savqa.ask(whole, {"objects": {}}, "Is it red?", parts=options["parts"], figure=tmp_path / "a.png")
    assert savqa.train(store, whole.path, config=whole.path / "config.json", parts={"model": Bag}, track=False).finished


class Misshapen(Bag):
    def forward(self, batch):
        return batch["words"]


class Paired(Bag):
    def forward(self, batch):
        return super().forward(batch), None


class Tied(Bag):
    def __init__(self, setup, hidden=8):
        super().__init__(setup, hidden)
        self.twin = nn.Linear(setup.word_width, hidden)
        self.twin.weight = self.net[0].weight


class Unlisted(Bag):
    def forward(self, batch):
        return {"mine": super().forward(batch)}


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (Bag, {"own.hiden": 4}, "no config key 'own.hiden'.*own.hidden, own.scale"),
        (Bag, {"own.hidden": 0.5}, "whole number"),
        (Bag, {"model.width": 8}, "model.width would change nothing"),
        (nn.Linear, {}, "subclass of savqa.Model"),
        (Misshapen, {}, r"Misshapen gave logits of \[\[64, 300\]\]"),
        (Paired, {}, "Paired gave a tuple as logits"),
        (Unlisted, {}, "'mine'. List it in its `terms`"),
    ],
)
def test_a_mistake_in_an_own_model_is_named(store, tmp_path, model, changes, message):
    with pytest.raises(savqa.InputError, match=message):
        savqa.train(store, tmp_path / "run", set=changes, parts={"model": model}, track=False)


def test_a_mended_model_takes_the_folder_of_its_crash_and_hands_on_its_settings(store, tmp_path):
    for name in ("run", "kept"):
        with pytest.raises(savqa.InputError, match="gave logits"):
            train(store, tmp_path / name, parts={"model": Misshapen})
    (tmp_path / "kept" / "notes.txt").write_text("mine")
    with pytest.raises(savqa.InputError, match="train anew in another folder"):
        train(store, tmp_path / "kept", parts={"model": Tied})
    run = train(store, tmp_path / "run", epochs=1, set={"own.hidden": 4}, parts={"model": Tied})
    assert train(store, tmp_path / "child", epochs=1, init=run, parts={"model": Tied}).config.own == (("hidden", 4),)


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda *_, scale=0.1: 0.0, "both have a setting 'scale'"), (lambda *_: 0.0, "gave a float")],
)
def test_a_mistake_in_an_own_loss_is_named(store, tmp_path, loss, message):
    with pytest.raises(savqa.InputError, match=message):
        train(store, tmp_path / "run", parts={"model": Bag, "loss": loss})


def towards_the_last_answer(model, batch, log_p, credit, weight=50.0):
    return -weight * log_p[:, len(model.setup.answers) - 1]


@pytest.mark.parametrize("changes", [{}, ALIGNED, SIAMESE], ids=["savqa", "recipe", "gat"])
def test_an_own_loss_trains_any_model(store, tmp_path, changes):
    parts = {"loss": towards_the_last_answer}
    run = train(store, tmp_path / "run", graphs="true", epochs=1, set=changes | {"train.batch": 16}, parts=parts)
    assert set(savqa.predict(run, store, "val").values()) == {run.answers[-1]}
    with pytest.raises(savqa.InputError, match="its own loss"):
        train(store, run.path, graphs="true", epochs=2, set=changes | {"train.batch": 16})


def scaled(factor):
    def attention(q, k, v, graph):
        return guided_attention(factor * q, k, v, graph)

    return attention


def with_attribute(value):
    class Base(nn.Module):
        factor = value

    class Attention(Base):
        def forward(self, q, k, v, graph):
            return guided_attention(self.factor * q, k, v, graph)

    return Attention


def with_helper(value):
    namespace = {"__name__": __name__}
    exec(f"def helper(q): return {value} * q\ndef attention(q, k, v, graph): return helper(q)", namespace)
    return namespace["attention"]


def with_default(value):
    return lambda q, k, v, graph, factor=value: factor * q


@pytest.mark.parametrize(
    "make",
    [
        scaled,
        with_attribute,
        with_helper,
        with_default,
        lambda n: scaled(torch.tensor([n])),
        lambda n: scaled({"nested": [functools.partial(max, n)]}),
        lambda n: scaled(tiny(seed=n)),
    ],
)
def test_a_parts_hash_follows_all_that_it_reaches(make):
    one, same, other = (Parts({"attention": make(n)}).record for n in (2, 2, 3))
    assert one == same != other


@pytest.mark.parametrize(
    "use", ["from mine.util import act", "import mine.util; mine.util.act", "from . import util; util.act"]
)
def test_a_parts_hash_follows_an_import_inside_it(tmp_path, monkeypatch, use):
    def record(folder, factor):
        (package := tmp_path / folder / "mine").mkdir(parents=True)
        (package / "__init__.py").write_text(f"def part(): {use}; import json")
        (package / "util.py").write_text(f"def act(x): return {factor} * x")
        monkeypatch.syspath_prepend(package.parent)
        found = Parts({"attention": importlib.import_module("mine").part}).record
        del sys.modules["mine"], sys.modules["mine.util"]
        return found

    assert record("a", 2) == record("b", 2) != record("c", 3)


def test_what_python_adds_to_a_class_is_not_hashed(tmp_path, monkeypatch):
    def part(name, lead="", field="words"):
        (tmp_path / f"{name}.py").write_text(
            f"{lead}from dataclasses import dataclass\n@dataclass\nclass Batch:\n    {field}: int\n"
            "class Head:\n    width: int\n    def forward(self): return Batch(1)\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name).Head

    one, moved, other = part("one_head"), part("moved_head", lead="\n\n"), part("other_head", field="boxes")
    assert own_code(one) == own_code(moved) != own_code(other)
    assert not [name for name in own_code(one) if "__" in name]
    assert first_hash(one) == digest(["def forward(self): return Batch(1)"])  # as format 1 has it


def test_parts_that_differ_in_a_closure_are_other_models(store, tmp_path):
    options = {"graphs": "true", "epochs": 1, "set": {"model.streams": "semantic"}}
    runs = [train(store, tmp_path / str(n), seed=n, parts={"attention": scaled(n)}, **options) for n in (2, 3)]
    assert list(savqa.compare(runs).models) == ["2", "3"]
    with pytest.raises(savqa.InputError, match="It differs in factor"):
        train(store, runs[0].path, seed=2, parts={"attention": scaled(3)}, **options)
