"""A run is never lost, stale or damaged unnoticed, and nothing leaks into it."""

import json
import os
import shutil
import stat

import numpy as np
import pytest
import torch
from helpers import ALIGNED, CPU, SIAMESE, editing, state, task, tiny, train
from torch.testing import assert_close

import savqa
from savqa import source
from savqa.data.division import annotated_images
from savqa.data.stage import open_graphs
from savqa.files import read_json
from savqa.models.inputs import shown_graphs
from savqa.models.sa_vqa.selection import weigher
from savqa.training import checkpoint
from savqa.training.mirror import measurements
from savqa.training.plan import Plan
from savqa.training.space import load_space

QUICK = {"graphs": "true", "set": {"model.streams": "semantic"}}


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file() and "/." not in str(path)}


@pytest.fixture
def edit(monkeypatch):
    """Makes one of savqa's modules count as edited since it was imported."""

    def change(name, text=b"\nEDITED = 1\n"):
        path = source.PACKAGE / name
        monkeypatch.setitem(source.IMPORTED, path, source.IMPORTED[path] + text)

    return change


def test_a_finished_run_without_its_checkpoint_is_not_trained_again(store, copy):
    (copy / "checkpoint.safetensors").unlink()
    before = contents(copy)
    assert train(store, copy, epochs=12).finished
    with pytest.raises(savqa.InputError, match=r"no checkpoint\.safetensors"):
        train(store, copy, epochs=13)
    assert contents(copy) == before


def test_another_runs_checkpoint_is_refused_until_its_own_is_back(store, tmp_path):
    ours, theirs = (train(store, tmp_path / str(n), epochs=1, seed=n, **QUICK).path / checkpoint.STATE for n in (0, 1))
    own = ours.read_bytes()
    shutil.copy(theirs, ours)
    with pytest.raises(savqa.InputError, match="another run's"):
        train(store, ours.parent, epochs=2, **QUICK)
    ours.write_bytes(own)
    assert train(store, ours.parent, epochs=2, **QUICK).curves()[-1]["epoch"] == 2


def test_an_interrupted_continuation_leaves_the_finished_run_as_it_was(store, tmp_path, monkeypatch):
    out, whole, save = train(store, tmp_path / "run", epochs=1, **QUICK).path, tmp_path / "whole", checkpoint.save
    before = contents(out)
    shutil.copytree(out, whole)

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", interrupted)
        for epochs in (300, 3):
            with pytest.raises(KeyboardInterrupt):
                train(store, out, epochs=epochs, **QUICK)
    assert contents(out) == before and savqa.evaluate(out, store) == savqa.Run(out).scores
    assert_close(*(state(train(store, path, epochs=3, **QUICK).path) for path in (out, whole)), rtol=0, atol=0)
    assert savqa.Run(out).curves()[-1]["epoch"] == 3 and not list(out.glob(".*"))


def zero(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("generator", shutil.rmtree),
        ("generator/labels.json", os.remove),
        ("model.safetensors", zero),
        ("sns/model.safetensors", zero),
        ("answers.json", lambda path: path.write_text(json.dumps(read_json(path)[::-1]))),
    ],
)
def test_a_damaged_run_is_refused(store, copy, name, spoil):
    spoil(copy / name)
    with pytest.raises(savqa.InputError, match=f"{name}.* is missing or damaged"):
        savqa.evaluate(copy, store)


def test_a_damaged_checkpoint_is_not_resumed(store, copy):
    zero(copy / "checkpoint.safetensors")
    with pytest.raises(savqa.InputError, match=r"checkpoint\.safetensors is damaged"):
        train(store, copy, epochs=13)


def test_a_damaged_stage_is_built_again(store, run):
    graphs = shown_graphs(store, "testdev", run.config, run.path)
    zero(graphs / "graphs" / "names.bin")
    assert savqa.evaluate(run, store, device="cpu") == run.scores


def test_files_are_as_open_as_the_umask_allows(run):
    assert len({stat.S_IMODE(path.stat().st_mode) for path in contents(run.path)}) == 1


def test_an_edit_counts_for_whatever_imports_it(store, edit):
    def hashes():
        models = [Plan(store, tiny(**changes)).code for changes in ({}, ALIGNED)]
        return np.array([*models, source.package_code("savqa.scene_graphs.stages")])

    before = hashes()
    edit("models/aligned/features.py", b"\n# A comment.\n")
    assert (hashes() == before).all()
    edit("models/aligned/features.py")
    assert (hashes() != before).tolist() == [False, True, False]
    edit("layers.py")
    assert (hashes() != before).all()


def test_after_an_edit_a_notebook_trains_anew_and_compare_keeps_both_apart(store, tmp_path, edit):
    lab = savqa.Lab(store.path, tmp_path, "tiny", 1, "cpu")
    config = lab.config.set({"model.streams": "question", "train.epochs": 1})
    old = train(store, lab.folder("a", config), config=config)
    edit("models/sa_vqa/model.py")
    assert lab.folder("a", config) != old.path
    new = train(store, tmp_path / "new", config=config, seed=1)
    assert [row[0] for row in savqa.compare([old, new]).differences().rows] == ["code"]


def test_a_resume_after_an_edit_trains_with_the_runs_own_generator(store, copy, tmp_path, edit, monkeypatch):
    edit("scene_graphs/generator.py")
    monkeypatch.setenv("SAVQA_STAGES", str(tmp_path / "stages"))
    train(store, copy, epochs=13)
    assert {path.name.partition("-")[0] for path in (tmp_path / "stages").iterdir()} == {"graphs", "weighed"}


def test_runs_are_seeds_if_their_parents_are(store, tmp_path):
    def child(name, seed, parent, **changes):
        options = {"graphs": "true", "epochs": 1, "seed": seed}
        start = train(store, tmp_path / parent, set={"model.streams": "question"} | changes, **options)
        return train(store, tmp_path / name, set={"model.streams": "question"}, init=start, **options)

    runs = [child("a", 0, "x/parent"), child("b", 1, "other"), child("c", 2, "y/parent", **{"train.batch": 64})]
    assert [len(seeds) for seeds in savqa.compare(runs).models.values()] == [2, 1]


@pytest.mark.parametrize(
    ("preset", "key", "value"),
    [
        ("default", "model.guided", False),
        ("default", "sns.width", 8),
        ("default", "made_up.noise", 0.5),
        ("tiny", "made_up.varied", 0.5),
        ("tiny", "selfgraph.beta", 2),
        ("selfgraph-small", "selfgraph.frozen_bert", True),
    ],
)
def test_a_key_that_would_change_nothing_is_refused(store, tmp_path, preset, key, value):
    (tmp_path / "changes.json").write_text(json.dumps({key: value}))
    for attempt in (
        lambda: savqa.train(store, tmp_path / "run", preset=preset, set={key: value}),
        lambda: savqa.train(store, tmp_path / "run", preset=preset, config=tmp_path / "changes.json"),
        lambda: savqa.tune(store, tmp_path / "run", preset=preset, space={key: [value]}),
    ):
        with pytest.raises(savqa.InputError, match=f"{key} would change nothing"):
            attempt()
    assert not (tmp_path / "run").exists()


def test_a_runs_own_config_works_and_one_searched_value_can_bring_in_a_key(store, copy):
    assert savqa.train(store, copy, config=copy / "config.json", track=False).finished
    plan = Plan(store, tiny(**SIAMESE | {"selfgraph.similarity": "none"}))
    assert len(load_space({"selfgraph.similarity": ["none", "local"], "selfgraph.beta": [1, 2]}, plan, "model")) == 2
    with pytest.raises(savqa.InputError, match="the streams of one model"):
        Plan(store, tiny(**{"model.streams": "aligned,visual"}))


def test_a_single_epoch_has_the_real_questions(store, tmp_path):
    work = task(store, tmp_path / "run", **ALIGNED | {"graphs": "true", "train.epochs": 1})
    assert {*work.training} < {*work.epoch(0)}


def test_too_few_held_out_images_do_not_choose_the_checkpoint(store, tmp_path, caplog, monkeypatch):
    scores = iter([90.0, 10.0])
    monkeypatch.setattr("savqa.training.loop.measure", lambda *_: {"accuracy": next(scores)})
    run = train(store, tmp_path / "run", graphs="true", set={"model.streams": "question", "held_out": 0.03})
    assert 0 < len(run.images[0].held_out) < 5 and "The last epoch is kept" in caplog.text
    progress = checkpoint.read_progress(run.path)
    assert progress.best_step == progress.step


@pytest.mark.parametrize(("which", "epochs", "accuracy"), [("best", 1, 90), ("last", 2, 10)])
def test_the_config_says_which_epoch_is_kept_and_mlflow_has_that_ones_score(
    store, tmp_path, monkeypatch, which, epochs, accuracy
):
    scores = iter([90.0, 10.0])
    monkeypatch.setattr("savqa.training.loop.measure", lambda *_: {"accuracy": next(scores)})
    run = train(store, tmp_path / "run", graphs="true", set={"model.streams": "question", "checkpoint": which})
    progress = checkpoint.read_progress(run.path)
    assert progress.best_step == progress.step * epochs // 2
    assert [value for name, value, *_ in measurements(run) if name == "accuracy/held_out"][-1] == accuracy


def test_overlap_is_reported_before_the_training(files, tmp_path, caplog):
    with editing(files / "val_balanced_questions.json") as questions:
        questions["val0-0"]["imageId"] = "train0.jpg"
    store = savqa.prepare("gqa", files, tmp_path / "store", splits=["train", "val"])
    run = train(store, tmp_path / "run", epochs=1, set={"model.streams": "question"})
    assert caplog.text.index("will not be scored. 1 image of val") < caplog.text.index("Training on")
    assert run.scores is None


def test_sns_never_weighs_an_image_that_it_trained_on(store, run):
    lexicon, graphs = open_graphs(shown_graphs(store, "train", run.config, run.path, training=True))
    folds = read_json(run.path / "sns" / "folds.json")["folds"]
    assert sorted(image for fold in folds for image in fold) == sorted(annotated_images(store, run.config)[0])
    for n, (image, *_) in enumerate(folds):
        for weights, is_source in ((run.path / "sns" / f"fold{n}", True), (run.path / "sns", False)):
            weigh = weigher(run.config, lexicon, store.feature_width, run.path / "generator", weights)
            found = weigh(graphs[image], store.regions[image]).confidences
            assert np.allclose(found, graphs[image].confidences, atol=1e-6) == is_source


@pytest.mark.parametrize("kept_folds", [True, False])
def test_a_generator_from_the_same_store_labels_out_of_fold(store, run, copy, tmp_path, kept_folds):
    donor = savqa.Run(copy)
    if not kept_folds:  # as in format 1
        for path in copy.glob("*/fold*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        donor.seal(finished=True)
    plan = Plan(store, tiny(), donor=donor)
    borrowed = plan.task(plan.create(tmp_path / "child"), CPU).examples.graphs
    own = open_graphs(shown_graphs(store, "train", run.config, run.path, training=True))[1]
    assert_close(
        *({image: torch.tensor(x[image].confidences) for image in x} for x in (borrowed, own)), atol=1e-3, rtol=0
    )


def test_a_parent_on_the_same_images_leaks_nothing(store, tmp_path):
    options = ALIGNED | {"graphs": "true", "train.epochs": 1}
    parent = train(store, tmp_path / "parent", set=options)
    plan = Plan(store, tiny(**options | {"held_out": 0.3}), parent=parent)
    child = plan.create(tmp_path / "child")
    work = plan.task(child, CPU)
    # Its own answers count once, and are discounted.
    counts = [read_json(run.path / "categories" / "categories.json")["members"] for run in (parent, child)]
    assert counts[0] == counts[1] and sum(map(len, work.own.values())) == sum(
        sum(x.values()) for x in counts[1].values()
    )
    assert {work.image(row) for row in work.held_out} == {*parent.images[0].held_out}


def test_fine_tuning_on_a_store_that_lacks_the_parents_words(files, tmp_path):
    def prepared(name, word):
        with editing(files / "train_balanced_questions.json") as questions:
            for q in questions.values():
                q["question"] = q["question"].replace("object", word).replace("ornament", word)
        return savqa.prepare("gqa", files, tmp_path / name, splits=["train"], detector="none")

    options = {"set": ALIGNED, "epochs": 1}
    parent, small = train(prepared("a", "ornament"), tmp_path / "parent", **options), prepared("b", "thing")
    assert "ornament" in read_json(parent.path / "categories" / "categories.json")["members"]
    assert "ornament" not in small.lexicon.index
    assert train(small, tmp_path / "child", init=parent, **options).finished


@pytest.mark.parametrize("name", ["answers.json", "answers.txt"])
def test_predict_replaces_only_its_own_json(store, copy, name):
    before = contents(copy)
    with pytest.raises(savqa.InputError, match=r"not be overwritten|End it with \.json"):
        savqa.predict(copy, store, "val", copy / name)
    assert contents(copy) == before
    for split in ("val", "testdev"):
        assert len(savqa.predict(copy, store, split, copy / "mine.json")) == len(read_json(copy / "mine.json"))


def test_a_graph_without_questions_counts_as_trained_on_only_where_it_is(files, tmp_path):
    with editing(files / "train_sceneGraphs.json") as graphs:
        graphs |= read_json(files / "val_sceneGraphs.json")
    store = savqa.prepare("gqa", files, tmp_path / "store", detector="none")
    runs = [Plan(store, tiny(**changes)).create(tmp_path / str(n)) for n, changes in enumerate(({}, ALIGNED))]
    assert [any(image.startswith("val") for image in run.images[0].trained_on) for run in runs] == [False, True]
