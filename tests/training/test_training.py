import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ALIGNED, CPU, editing, state, task, tiny, train
from torch.testing import assert_close

import savqa
from savqa.data.division import annotated_images, divide
from savqa.data.stage import open_graphs
from savqa.data.store import is_held_out
from savqa.files import read_json
from savqa.models.inputs import shown_graphs
from savqa.reports.evaluation import Answerer
from savqa.scene_graphs.labels import Labelling, Labels
from savqa.scene_graphs.stages import predicted_graphs, train_generator
from savqa.training import checkpoint, loader
from savqa.training.loader import fed
from savqa.training.stages import pretrainer

KILLED = """
import os, signal, sys, savqa
from savqa.training import checkpoint
from savqa.training import loop
loop.LOG_STEPS, loop.SAVE_SECONDS, record = 4, 0, checkpoint.record
def record_then_die(folder, row):
    record(folder, row)
    if row["step"] == 20:
        os.kill(os.getpid(), signal.SIGKILL)
checkpoint.record = record_then_die
savqa.train(*sys.argv[1:], preset="tiny", graphs="true", epochs=3, device="cpu", track=False)
"""


def test_a_killed_training_resumes_to_the_same_weights(store, tmp_path):
    killed = tmp_path / "killed"
    assert subprocess.run([sys.executable, "-c", KILLED, store.path, killed]).returncode == -signal.SIGKILL
    assert checkpoint.read_progress(killed).step == 16  # inside the second epoch, and behind the curves
    with pytest.raises(savqa.InputError, match="has not finished"):
        savqa.evaluate(killed, store)
    resumed, whole = (train(store, out, graphs="true", epochs=3) for out in (killed, tmp_path / "whole"))
    assert_close(state(resumed.path), state(whole.path), rtol=0, atol=0)
    assert (resumed.path / "model.safetensors").read_bytes() == (whole.path / "model.safetensors").read_bytes()
    steps = [row["step"] for row in resumed.curves()]
    assert steps == sorted(set(steps))
    assert len(resumed.manifest["provenance"]) == 2


@pytest.mark.skipif(not loader._room(CPU), reason="loaders take Linux and shared memory")
def test_a_loader_makes_the_same_batches_and_passes_on_a_message(store, tmp_path):
    work, before = task(store, tmp_path / "run", **ALIGNED), torch.get_num_threads()

    def load(step):
        if step == 20:
            raise savqa.InputError("A plain message.")
        return os.getpid(), work.load(model, work.epoch(1)[step::50], step)

    model, found = work.model().eval(), []
    torch.set_num_threads(2)
    with pytest.raises(savqa.InputError, match=r"^A plain message.$"), fed(load, range(21), 21, CPU, True) as stream:
        found.extend(stream)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)
    assert len(found) == 20 and found[0][0] != os.getpid()
    for step in (0, 19):
        assert torch.equal(*(work.losses(model, batch)["aligned"].sum for _, batch in (found[step], load(step))))


def test_training_needs_only_the_store(store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "store", ignore=shutil.ignore_patterns("stages"))
    block = "import sys; sys.modules.update(dict.fromkeys(['ray', 'mlflow', 'spacy', 'papermill', 'IPython']))"
    command = [sys.executable, "-c", f"{block}; import savqa; savqa.train(*sys.argv[1:], preset='tiny')"]
    done = subprocess.run([*command, copy, tmp_path / "run"], capture_output=True, text=True, check=True)
    assert "MLflow is not installed" in done.stderr
    assert savqa.Run(tmp_path / "run").scores["graphs"] == "predicted"


def test_a_run_takes_more_epochs_and_no_other_change(store, files, tmp_path):
    out, constant = tmp_path / "run", {"train.decay": False, "graphs": "true"}
    train(store, out, epochs=1, set=constant)
    assert_close(*(state(train(store, path, epochs=2, set=constant).path) for path in (out, tmp_path / "whole")))
    with pytest.raises(savqa.InputError, match="seed was 0, not 1"):
        train(store, out, seed=1, set=constant)
    with pytest.raises(savqa.InputError, match="up to epoch 2"):
        train(store, out, epochs=1, set=constant)
    with pytest.raises(savqa.InputError, match="another store"):
        train(savqa.prepare("gqa", files, tmp_path / "other", max_images=30), out, set=constant)
    assert savqa.Run(out).finished


def test_a_folder_in_use_is_left_alone(store, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("keep")
    with pytest.raises(savqa.InputError, match="not a run"):
        train(store, tmp_path / "notes")
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["mine.txt"]


def test_the_kept_weights_are_the_best_on_held_out_images(run, store):
    answerer, rows = Answerer(run, store, "train", device="cpu"), divide(store, run.config)[1]
    right = [
        answerer.split.question(row).credit(answer) for row, answer in zip(rows, answerer.answer(rows), strict=True)
    ]
    assert 100 * np.mean(right) == pytest.approx(max(row.get("held_out/accuracy", 0) for row in run.curves()))


def test_nothing_of_a_held_out_image_is_trained_on(store, files, tmp_path):
    with (
        editing(files / "train_balanced_questions.json") as questions,
        editing(files / "train_sceneGraphs.json") as graphs,
    ):
        held = [image for image in graphs if is_held_out(image, 0.1)]
        for question in questions.values():
            question["answer"] = "secret" if question["imageId"] in held else question["answer"]
        for image in held:
            graphs[image]["objects"]["0"]["name"] = "secret"
    run = train(savqa.prepare("gqa", files, tmp_path / "store"), tmp_path / "run")
    assert run.images[0].held_out == sorted(held)
    assert not set(held) & set(run.images[0].trained_on)
    assert "secret" not in run.answers + Labels.load(run.path / "generator").names.words
    # The stages end at the same training loss as without the change.
    plain = train(store, tmp_path / "plain")
    assert run.curves("generator")[-1]["loss"] == plain.curves("generator")[-1]["loss"]


def labelling(store, run):
    return Labelling(Labels.load(run.path / "generator"), run.config.generator, store.lexicon, store.feature_width)


def test_training_images_are_labelled_by_a_generator_that_never_saw_them(store, run):
    generator, images, labeller = run.path / "generator", annotated_images(store, run.config)[0], labelling(store, run)
    graphs = open_graphs(predicted_graphs(store, "train", run.config, generator, training=True))[1]
    folds = read_json(generator / "folds.json")["folds"]
    assert sorted(image for fold in folds for image in fold) == sorted(images)
    for n, fold in enumerate(folds):
        for weights, is_source in ((generator / f"fold{n}", True), (generator, False)):
            scene = labeller.graph(labeller.model().trained(weights, CPU), store.regions[fold[0]])
            assert np.allclose(scene.confidences, graphs[fold[0]].confidences, atol=1e-6) == is_source
        trained = read_json(generator / f"fold{n}" / "scores.json")["trained_on"]["examples"]
        assert trained == len(images) - len(fold)


def test_an_untrained_generator_gives_the_detectors_labels(store, run):
    labeller, regions = labelling(store, run), store.regions["val0"]
    scene = labeller.graph(labeller.model().eval(), regions)
    assert scene.names[:, 0].tolist() == regions.names[:, 0].tolist()
    assert scene.names.shape[1] == 5


def test_a_stage_is_built_once_for_its_own_settings(store, run):
    def generator(config):
        return train_generator(store, config, pretrainer(CPU))

    built = generator(run.config)
    made = (built / "model.safetensors").stat().st_mtime_ns
    assert generator(tiny(model={"width": 8})) == built
    assert (built / "model.safetensors").stat().st_mtime_ns == made
    assert generator(tiny(seed=1)) != built


@pytest.mark.parametrize(("mode", "weights"), [("top1", [1.0]), ("even", [0.2] * 5)])
def test_supernodes_without_sns(store, run, mode, weights):
    graphs = shown_graphs(store, "val", run.config.set({"model.supernode": mode}), run.path)
    assert open_graphs(graphs)[1]["val0"].confidences[0].tolist() == pytest.approx(weights)


def test_without_regions_the_semantic_stream_trains_alone(files, tmp_path):
    (files / "obj36.tsv").unlink()
    store = savqa.prepare("gqa", files, tmp_path / "store")
    scores = train(store, tmp_path / "run").scores
    assert (scores["split"], scores["graphs"], scores["streams"]) == ("val", "true", ["semantic"])
    with pytest.raises(savqa.InputError, match="--features"):
        train(store, tmp_path / "refused", graphs="predicted")
    assert not (tmp_path / "refused").exists()
