"""The aligned stream from a store to answers."""

import dataclasses
import json

import pytest
import torch
from helpers import ALIGNED, CPU, editing, state, task, train
from torch.testing import assert_close
from typer.testing import CliRunner

import savqa
from savqa.cli import app
from savqa.data.store import is_held_out
from savqa.files import read_json
from savqa.models.attention import guided_attention
from savqa.reports.evaluation import Answerer
from savqa.training.checkpoint import read_progress
from savqa.training.loop import measure


@pytest.fixture(scope="module")
def parent(store, tmp_path_factory):
    changes = ALIGNED | {"made_up.per_epoch": 2000, "made_up.noise": 0}
    return train(store, tmp_path_factory.mktemp("runs") / "parent", graphs="true", epochs=4, set=changes)


def test_it_learns_from_few_questions(parent):
    assert parent.scores["accuracy"] > 85 > 40 > parent.scores["most_frequent_answer"]


def graph(*things):
    box = {"y": 40, "w": 20, "h": 20}
    objects = {
        str(n): {"name": name, "attributes": [color], "x": 25 * n, **box} for n, (color, name) in enumerate(things)
    }
    return {"width": 100, "height": 100, "objects": objects}


def test_it_gives_answers_that_it_never_saw(parent):
    assert "ellipse" not in parent.answers
    assert savqa.ask(parent, graph(("red", "circle"), ("blue", "ellipse")), "What is blue?")[0][0] == "ellipse"


def test_it_counts_though_no_real_question_does(parent):
    scene = graph(("red", "circle"), ("blue", "circle"), ("red", "square"))
    counts = [savqa.ask(parent, scene, f"How many {name}s are there?")[0][0] for name in ("circle", "square", "star")]
    assert counts == ["2", "1", "0"]


def test_a_verb_on_an_edge_can_be_the_answer(parent):
    scene = graph(("red", "man"), ("blue", "bench"))
    answers = [answer for answer, _ in savqa.ask(parent, scene, "What is the man doing?", top=999)]
    scene["objects"]["0"]["relations"] = [{"name": "sitting on", "object": "1"}]
    assert "sitting" not in answers and "sitting" in dict(savqa.ask(parent, scene, "What is the man doing?", top=999))


def test_ask_says_what_the_graph_lacks_and_what_it_does_not_know(parent, tmp_path):
    (file := tmp_path / "graph.json").write_text(json.dumps({"7": graph(("red", "circle"))}))
    assert savqa.ask(parent, file, "What color is the circle?").notes == []
    assert savqa.ask(parent, file, "What color is the triangle?").notes == ['The graph has no "triangle".']
    assert savqa.ask(parent, file, "What color is the cirlce?").notes == ['"cirlce" was read as "circle".']
    assert 'none has the word "why" or "inflation"' in savqa.ask(parent, file, "Why is there inflation?").notes[-1]
    printed = CliRunner().invoke(app, ["ask", str(parent.path), str(file), "What color is the triangle?"])
    assert printed.stdout.endswith('Note: The graph has no "triangle".\n')
    file.write_text(json.dumps({"7": {}, "8": {}}))
    with pytest.raises(savqa.InputError, match="holds 2 graphs"):
        savqa.ask(parent, file, "What color is the circle?")


def test_init_carries_true_graphs_over_to_predicted_ones(parent, store, tmp_path):
    plain, child = (
        train(store, tmp_path / str(n), epochs=1, set=ALIGNED, init=x) for n, x in enumerate((None, parent))
    )
    fresh, start = task(store, tmp_path / "fresh", **ALIGNED), child.curves()[0]["held_out/accuracy"]
    torch.manual_seed(fresh.config.seed)
    assert start > measure(fresh, fresh.model(), fresh.held_out, CPU)["accuracy"] + 15
    assert start > plain.curves()[-1]["held_out/accuracy"] + 15
    assert child.curves()[-1]["held_out/accuracy"] > plain.curves()[-1]["held_out/accuracy"] + 35
    assert child.scores["graphs"] == "predicted"
    assert child.images[1:] == parent.images
    assert Answerer(child, store, device="cpu").explain(0)[0].weights.min() >= 0
    with pytest.raises(savqa.InputError, match="started from parent"):
        train(store, child.path, set=ALIGNED)
    with pytest.raises(savqa.InputError, match=r"model\.width 32, not 16"):
        train(store, tmp_path / "narrow", set=ALIGNED | {"model.width": 16}, init=parent)


@pytest.mark.parametrize("graphs", ["true", "predicted"])
def test_only_training_images_shape_the_weights(store, files, tmp_path, graphs):
    """Neither categories nor made-up questions know of held-out images or of another split."""
    with editing(files / "train_sceneGraphs.json") as scenes, editing(files / "train_balanced_questions.json") as asked:
        for q in asked.values():
            if is_held_out(q["imageId"], 0.1):
                q["answer"] = "secret"
                scenes[q["imageId"]]["objects"]["0"]["attributes"].append("secret")
    (files / "val_sceneGraphs.json").unlink()
    other = savqa.prepare("gqa", files, tmp_path / "store")
    changes = ALIGNED | {"made_up.noise": 0.3, "generator.train.epochs": 1}
    runs = [train(one, tmp_path / str(n), graphs=graphs, set=changes) for n, one in enumerate((store, other))]
    assert "secret" not in str(read_json(runs[1].path / "categories" / "categories.json"))
    assert_close(*(state(run.path) for run in runs), rtol=0, atol=0)
    if graphs == "predicted":
        assert savqa.predict(runs[0], store, "val") == savqa.predict(runs[0], other, "val")


def test_savqa_takes_made_up_questions_without_a_parser(store, tmp_path, monkeypatch):
    supply = task(store, tmp_path / "aligned", graphs="true", **ALIGNED).supply
    monkeypatch.delattr("savqa.data.text.parse")
    examples = [supply.draw(0, n).example for n in range(20)]
    model = task(store, tmp_path / "savqa", graphs="true").model().eval()
    flat = [dataclasses.replace(example, heads=0 * example.heads) for example in examples]
    ours, without = (model.logits(model.batch(x))["semantic"] for x in (examples, flat))
    assert ours.isfinite().all() and not torch.allclose(ours, without)


def test_an_early_checkpoint_is_not_kept_by_luck(store, tmp_path, monkeypatch):
    falling = iter([90, 80, 70, 60])
    monkeypatch.setattr("savqa.training.loop.measure", lambda *_: {"accuracy": next(falling), "examples": 1})
    run = train(store, tmp_path / "run", graphs="true", epochs=4, set=ALIGNED)
    progress = read_progress(run.path)
    assert (progress.best, progress.best_step) == (70, progress.step * 3 // 4)


def test_without_the_pointer_an_answer_off_the_list_costs_nothing(store, tmp_path):
    run = train(store, tmp_path / "run", graphs="true", set=ALIGNED | {"model.pointer": False, "answers": 3})
    assert run.curves()[-1]["loss/aligned"] < 5


def test_it_resumes_to_the_same_weights(store, tmp_path):
    changes = ALIGNED | {"train.decay": False, "graphs": "true"}
    train(store, tmp_path / "resumed", epochs=2, set=changes)
    runs = [train(store, tmp_path / name, epochs=3, set=changes) for name in ("resumed", "whole")]
    assert_close(*(state(run.path) for run in runs), rtol=0, atol=0)


def test_a_part_that_it_would_not_use_is_refused(store, tmp_path):
    def mine(q, k, v, graph):
        return guided_attention(q, k, v, graph)

    with pytest.raises(savqa.InputError, match="'attention' is not used"):
        train(store, tmp_path / "run", set=ALIGNED, parts={"attention": mine})


def test_it_trains_on_bare_graphs_and_questions_without_categories(files, tmp_path):
    with editing(files / "train_sceneGraphs.json") as graphs, editing(files / "train_balanced_questions.json") as asked:
        for item in (item for graph in graphs.values() for item in graph["objects"].values()):
            item.update(attributes=[], relations=[])
        graphs["train0"]["objects"] = {}
        for q in asked.values():
            q.update(question="Is it there?", answer="yes")
    run = train(savqa.prepare("gqa", files, tmp_path / "store"), tmp_path / "run", graphs="true", set=ALIGNED)
    assert not any(read_json(run.path / "categories" / "categories.json")["members"].values())
    assert run.curves()[-1]["held_out/accuracy"] == 100
