import json
import shutil

import numpy as np
import pytest
import torch
from helpers import editing, train
from torch import nn

import savqa
from savqa.models.sa_vqa.graphs import Graph, semantic_graph
from savqa.reports.evaluation import Answerer


def logits(run, store, split, **options):
    """The fused head's logits by question id: far more telling than the answers alone."""
    answerer = Answerer(run, store, split, device="cpu", **options)
    with torch.no_grad():
        rows = answerer.model.logits(answerer.batch(range(len(answerer.split))))["fused"]
    return dict(zip(answerer.split.table.keys, rows, strict=True))


def test_predict_then_score_equals_evaluate(run, store, scenes, tmp_path):
    predictions = savqa.predict(run, store, "testdev", tmp_path / "new" / "answers.json", device="cpu")
    written = json.loads((tmp_path / "new" / "answers.json").read_text())
    assert written == [{"questionId": key, "prediction": answer} for key, answer in predictions.items()]
    scored = savqa.score("gqa", scenes / "testdev_balanced_questions.json", tmp_path / "new" / "answers.json")
    evaluated = savqa.evaluate(run.path, store.path, device="cpu")
    assert evaluated == run.scores == evaluated | scored
    assert (evaluated["split"], evaluated["graphs"], evaluated["questions"]) == ("testdev", "predicted", 60)


@pytest.mark.parametrize("graphs", ["predicted", "true"])
def test_a_store_with_its_vocabulary_in_another_order_gives_the_same_answers(run, store, files, tmp_path, graphs):
    for name in ("val_balanced_questions.json", "val_sceneGraphs.json"):
        (files / name).write_text(json.dumps(dict(reversed(json.loads((files / name).read_text()).items()))))
    other = savqa.prepare("gqa", files, tmp_path / "store", splits=["val"])
    assert other.lexicon.words != store.lexicon.words[: len(other.lexicon.words)]
    torch.testing.assert_close(*(logits(run, one, "val", graphs=graphs) for one in (store, other)))
    ours, theirs = (savqa.predict(run, one, "val", graphs=graphs, device="cpu") for one in (store, other))
    assert ours == theirs
    assert len(set(ours.values())) > 2


def test_annotations_reach_the_model_only_with_true_graphs(run, store, files, tmp_path, monkeypatch):
    # Both stores are labelled here: an earlier test's Ray worker has fewer threads, and so other last bits.
    monkeypatch.setenv("SAVQA_STAGES", str(tmp_path / "stages"))
    with editing(files / "val_sceneGraphs.json") as graphs:
        for graph in graphs.values():
            graph["objects"]["0"]["name"] = "giraffe"  # a word that the run has never seen
    other = savqa.prepare("gqa", files, tmp_path / "store")
    for mode, same in (("predicted", True), ("true", False)):
        ours, theirs = (logits(run, one, "val", graphs=mode) for one in (store, other))
        assert {torch.equal(ours[key], theirs[key]) for key in ours} == {same}


def test_other_vectors_or_another_detector_are_refused(run, files, tmp_path):
    (files / "glove.txt").write_text("circle " + "0.1 " * 299 + "1\n")
    with pytest.raises(savqa.InputError, match="word vectors from the same source"):
        savqa.evaluate(run, savqa.prepare("gqa", files, tmp_path / "a", splits=["val"], vectors=files / "glove.txt"))
    (files / "objects_vocab.txt").write_text("\n".join("abcdefg"))
    with pytest.raises(savqa.InputError, match="feature files from the same source"):
        savqa.evaluate(run, savqa.prepare("gqa", files, tmp_path / "b", splits=["val"]))


def test_images_that_the_run_used_are_not_scored(run, store, files, tmp_path):
    with pytest.raises(savqa.InputError, match="80 images of train"):
        savqa.evaluate(run, store, "train")
    with editing(files / "val_balanced_questions.json") as questions:
        questions["val0-0"]["imageId"] = run.images[0].held_out[0]
    with pytest.raises(savqa.InputError, match="1 image of val"):
        savqa.evaluate(run, savqa.prepare("gqa", files, tmp_path / "store", splits=["val"]))


def test_a_few_questions_without_regions_are_answered_and_many_are_refused(run, store, files, tmp_path):
    rows = (files / "obj36.tsv").read_text().splitlines(keepends=True)
    (files / "obj36.tsv").write_text("".join(row for row in rows if not row.startswith(("val0\t", "testdev0\t"))))
    other = savqa.prepare("gqa", files, tmp_path / "store", splits=["val", "testdev"])
    scores = savqa.evaluate(run, other, "val")
    assert (scores["questions"], scores["incomplete"]) == (150, 6)
    assert all(row.isfinite().all() for row in logits(run, other, "val").values())
    with pytest.raises(savqa.InputError, match=r"6 of the 60 questions of testdev .* --features"):
        savqa.predict(run, other, "testdev")
    with pytest.raises(savqa.InputError, match="without a scene graph"):
        savqa.predict(run, store, "testdev", graphs="true")


def test_a_damaged_run_is_named(run, store, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "run")
    (copy / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(savqa.InputError, match=r"model\.safetensors is missing or damaged"):
        savqa.evaluate(copy, store)


@pytest.mark.parametrize("stream", ["visual", "semantic"])
def test_an_attention_map_holds_the_last_blocks_weights(run, store, stream):
    answerer, calls = Answerer(run, store, "val", device="cpu"), []
    last = answerer.model.transformers[run.config.model.streams.index(stream)].stages[-1][-1].attention
    attend = last.attend
    last.attend = lambda *arguments: calls.append(arguments) or attend(*arguments)
    found = answerer.explain(7, stream=stream)[0]
    q, k, _, graph = calls[0]  # A later call ranks the answers, perhaps in bfloat16.
    weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~graph[:, None], -torch.inf).softmax(-1)[0].mean(0)
    assert found.weights.shape == (len(store.regions["val1"].boxes), len(found.example.words))
    np.testing.assert_allclose(found.weights.T, weights[-len(found.example.words) :, : len(found.boxes)], atol=1e-6)


class Tempered(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.heat = nn.Parameter(torch.ones(config.heads, 1, 1))

    def forward(self, q, k, v, graph):
        return (q @ k.mT * self.heat).masked_fill(~graph[:, None], -torch.inf).softmax(-1) @ v


def unlinked(scene, grid):
    graph = semantic_graph(scene, grid)
    return Graph(graph.tokens, graph.weights, np.eye(len(graph.tokens), dtype=bool))


def linear(inputs, answers, config):
    return nn.Linear(inputs, answers)


def test_own_parts_are_used_recorded_and_asked_for_again(store, tmp_path):
    parts = {"attention": Tempered, "semantic_graph": unlinked, "head": linear}
    run = train(store, tmp_path / "run", graphs="true", parts=parts)
    answerer = Answerer(run, store, parts=parts)
    assert (answerer.model.transformers[0].stages[1][0].attention.attend.heat != 1).all()
    assert isinstance(answerer.model.heads["fused"], nn.Linear)
    assert answerer.model.graphs(answerer.example(0)).semantic.adjacency.sum(1).max() == 1
    with pytest.raises(savqa.InputError, match=r'parts=\{"attention": Tempered\}'):
        savqa.evaluate(run, store)
    with pytest.raises(savqa.InputError, match="this source of unlinked as its head"):
        savqa.evaluate(run, store, parts=parts | {"head": unlinked})
    with pytest.raises(savqa.InputError, match="'atention' is not used"):
        train(store, tmp_path / "other", parts={"atention": Tempered})


def test_evaluate_takes_a_choices_file(run, files, tmp_path):
    with editing(files / "val_balanced_questions.json") as questions:
        for q in questions.values():
            q["types"]["detailed"] = "any"
    store = savqa.prepare("gqa", files, tmp_path / "store", splits=["val"])
    choices = {key: {"valid": run.answers, "plausible": [q["answer"]]} for key, q in questions.items()}
    (tmp_path / "choices.json").write_text(json.dumps(choices))
    scores = savqa.evaluate(run, store, choices=tmp_path / "choices.json", device="cpu")
    assert (scores["validity"], scores["plausibility"]) == (100, scores["accuracy"])


def test_the_submission_split_is_read_on_request_and_answered_whole(run, files, tmp_path, caplog):
    asked = {f"0216110{n}": {"imageId": "n70", "question": "Is it red?", "isBalanced": False} for n in range(3)}
    (files / "MADE_UP.txt").unlink()  # Only official data has a server.
    (files / "obj36.tsv").write_text((files / "obj36.tsv").read_text().replace("val0\t", "n70\t"))
    (files / "submission_all_questions.json").write_text(json.dumps(asked))
    assert "submission" not in savqa.prepare("gqa", files, tmp_path / "usual", max_images=1).splits
    store = savqa.prepare("gqa", files, tmp_path / "store", splits=["submission"])
    savqa.predict(run, store, "submission", tmp_path / "out.json", device="cpu")
    assert [row["questionId"] for row in json.loads((tmp_path / "out.json").read_text())] == list(asked)
    assert "would refuse this file for lacking ids" in caplog.text
