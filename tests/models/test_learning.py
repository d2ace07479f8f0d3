"""What lets the papers' models learn: the graph reaches the answer, and any model takes made-up questions."""

import numpy as np
import pytest
import torch
from helpers import SIAMESE, build, task, tiny, train

import savqa
from savqa.config import Config, flatten
from savqa.data.examples import Example
from savqa.data.scene import Regions, SceneGraph
from savqa.data.words import Lexicon
from savqa.layers import standard
from savqa.presets import LEARNING
from savqa.questions.exam import open_split
from savqa.reports.evaluation import Answerer

WORDS = ["dog", "cat", "mat", "red", "blue", "on", "park", "what", "is"]
LEXICON = Lexicon(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 100)).astype(np.float32))
BOXES = [[0, 0, 0.3, 0.3], [0.6, 0, 0.9, 0.3], [0.2, 0.5, 0.8, 1]]
SCENE = {"boxes": BOXES, "names": [0, 1, 2], "attributes": [(0, 3), (1, 4)], "edges": [(0, 5, 2)]}
CHANGES = {
    "an attribute's owner": {"attributes": [(1, 3), (0, 4)]},
    "an edge's target": {"edges": [(0, 5, 1)]},
    "an edge's subject": {"edges": [(1, 5, 2)]},
    "an edge's direction": {"edges": [(2, 5, 0)]},
    "a box": {"boxes": [BOXES[1], BOXES[0], BOXES[2]]},
    "the location": {"context": [6]},
}
MADE_UP = dict(flatten(LEARNING)) | {"made_up.per_epoch": 100, "train.epochs": 2}


def example(**changes):
    scene, tokens = SceneGraph.annotated(WORDS, **SCENE | changes), np.array([7, 8, 0], np.int32)
    return Example("what is dog", tokens, np.array([1, 1, 1]), scene, Regions.none(0), LEXICON)


@torch.no_grad()
def started(preset, **changes):
    config = savqa.load_config(preset).set({"graphs": "true", **changes})
    torch.manual_seed(0)
    model = build(config if "selfgraph" in preset else config.set({"model.streams": "semantic"}), WORDS[:7], LEXICON)
    model.start()
    return model.eval()


@pytest.mark.parametrize("preset", ["paper", "paper-small", "demo", "tiny", "selfgraph-small"])
@torch.no_grad()
def test_all_of_the_graph_reaches_the_answer(preset):
    model = started(preset)
    [before] = model.logits(model.batch([example()])).values()
    for name, change in CHANGES.items():
        [after] = model.logits(model.batch([example(**change)])).values()
        assert (after - before).abs().max() > 1e-5, name


@pytest.mark.parametrize("preset", ["paper-small", "demo", "tiny"])
@torch.no_grad()
def test_an_attributes_owner_reaches_the_questions_words(preset):
    model, seen = started(preset), []
    model.transformers[0].stages[-1].register_forward_hook(
        lambda _, inputs, x: seen.append(x[: -inputs[1].filler][-3:])
    )
    for one in (example(), example(**CHANGES["an attribute's owner"])):
        model(model.batch([one]))
    assert not torch.equal(*seen)


@torch.no_grad()
def test_before_any_training_an_object_attends_to_its_name():
    model, seen = started("paper-small"), []
    attention = model.transformers[0].stages[1][0].attention
    attention.register_forward_pre_hook(lambda _, arguments: seen.append(attention.weights(*arguments)))
    model(model.batch([example()]))
    dog, cat = seen[0].mean(0)[:2, -1]
    assert dog > 0.9 and cat < 0.5


@pytest.mark.parametrize("graphs", ["true", "predicted"])
@pytest.mark.parametrize("model", [{}, {"model.streams": "question"}, SIAMESE], ids=["savqa", "blind", "selfgraph"])
def test_every_model_trains_on_made_up_questions_about_training_images(store, tmp_path, model, graphs):
    work = task(store, tmp_path / "run", graphs=graphs, **MADE_UP, **model)
    rows = work.epoch(1)[len(work.training) :]
    assert len(rows) == 100
    _, credit = work.load(work.model(), rows, 0)
    assert credit.sum(1).mean() > 0.9  # Their answers are on the list.
    run, asked = savqa.Run(tmp_path / "run"), {work.supply.draw(0, n).image for n in range(50)}
    assert asked <= {*run.images[0].trained_on} - {*run.images[0].held_out}


def test_ablations_get_the_same_made_up_questions(store, tmp_path):
    def asked(name, **changes):
        supply = task(store, tmp_path / name, **MADE_UP, **{"made_up.plain": 10}, **changes).supply
        return [(one.image, one.question.text) for one in (supply.draw(0, n) for n in range(20))]

    full, semantic = asked("full"), {"graphs": "true", "model.streams": "semantic"}
    assert full == asked("visual", **{"model.streams": "visual"}) == asked("blind", **{"model.streams": "question"})
    assert full == asked("top1", **{"model.supernode": "top1"})
    assert asked("true", **semantic) == asked("wrong", wrong_names=0.4, **semantic) != full


@pytest.mark.parametrize("model", [{}, SIAMESE], ids=["savqa", "selfgraph"])
def test_from_pixels_no_made_up_question_is_shown_an_annotated_graph(store, tmp_path, model):
    work = task(store, tmp_path / "run", **MADE_UP, **model, **{"made_up.plain": 30})
    true, predicted, asked_of_true = store.split("train").graphs, work.examples.graphs, 0
    for n, one in ((n, work.supply.draw(0, n)) for n in range(90)):
        shown, regions = one.example.scene, store.regions[one.image].boxes
        assert all((box == regions).all(1).any() for box in shown.boxes)
        if n < 30 and not model:
            assert shown is one.asked_of
        else:
            assert np.array_equal(shown.confidences, predicted[one.image].confidences)
            asked_of_true += np.array_equal(one.asked_of.boxes, true[one.image].boxes)
    assert asked_of_true > 15
    rows = len(work.examples) + np.arange(20, 40)
    assert len(work.load(work.model(), rows, 0)[1]) == 20  # Both kinds share a batch.


def test_wrong_names_reach_made_up_questions_graphs_and_not_their_answers(store, tmp_path):
    changes = MADE_UP | {"graphs": "true", "model.streams": "semantic", "wrong_names": 0.4}
    drawn = [*map(task(store, tmp_path / "run", **changes).supply.draw, [0] * 200, range(200))]
    wrong = np.concatenate([one.example.scene.names != one.asked_of.names for one in drawn])
    assert wrong.mean() == pytest.approx(0.4, abs=0.07)


def test_a_config_of_format_1_gets_no_made_up_questions_that_it_did_not_have():
    old = {"model.streams": ["semantic"], "made_up.per_epoch": 500}
    assert Config.stored(old).made_up.per_epoch == 0
    assert Config.stored(old | {"model.streams": ["aligned"]}).made_up.per_epoch == 500
    assert Config.stored(tiny(**old).flat()).made_up.per_epoch == 500


@pytest.mark.parametrize("model", [{"model.streams": "semantic"}, SIAMESE], ids=["savqa", "selfgraph"])
def test_a_tied_run_answers_by_itself_and_starts_one_with_other_answers(store, tmp_path, model):
    changes = MADE_UP | model | {"graphs": "true"}
    first = train(store, tmp_path / "first", changes)
    second = train(store, tmp_path / "second", changes | {"made_up.per_epoch": 0, "answers": 5}, init=first)
    assert len(second.answers) == 5 < len(first.answers)
    vectors = Answerer(second, store, "val", device="cpu").model.tie.vectors
    assert torch.allclose(vectors, standard(torch.tensor(store.lexicon.lookup(second.answers))))
    cup = {"name": "cup", "x": 0.1, "y": 0.1, "w": 0.2, "h": 0.3, "attributes": ["red"]}
    assert savqa.ask(first, {"objects": {"1": cup}}, "What color is the cup?")[0][0] in first.answers


def test_the_made_up_split_is_fixed_and_kept_apart(store, run, tmp_path, monkeypatch):
    split = open_split(store, "made-up")
    assert {*split.images} <= {*store.split("val").graphs} and len(split) > 20 * len(split.images)
    monkeypatch.setenv("SAVQA_STAGES", str(tmp_path))
    again = open_split(savqa.Store(store.path), "made-up")
    assert again.folder != split.folder and again.table.digest == split.table.digest
    scores = savqa.evaluate(run, store, "made-up")
    assert (scores["split"], scores["questions"], scores["graphs"]) == ("made-up", len(split), "predicted")
    assert run.scores["split"] == "testdev" and "made-up" not in store.splits
    assert "made-up" in str(savqa.compare([run], store=store, split="made-up"))


def test_the_made_up_split_takes_vals_graphs(files, run, tmp_path):
    (files / "val_sceneGraphs.json").unlink()
    with pytest.raises(savqa.InputError, match="asked of val's scene graphs"):
        savqa.evaluate(run, savqa.prepare("gqa", files, tmp_path / "store"), "made-up")
