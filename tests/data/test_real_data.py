"""On real GQA samples, in the folder that SAVQA_DATA names."""

import json
import shutil

import pytest
from helpers import ALIGNED, as_vqa2, editing, train

import savqa
from savqa.data.features.layouts import open_features
from savqa.data.words import Vocabulary
from savqa.reports.evaluation import Answerer


@pytest.mark.parametrize(("dataset", "answers"), [("gqa", "questions"), ("vqa2", "annotations")])
def test_score_reproduces_the_official_script(real, dataset, answers):
    folder = real / "scoring"
    expected = json.loads((folder / "expected.json").read_text())[dataset]
    found = savqa.score(dataset, folder / f"{dataset}_{answers}.json", folder / f"{dataset}_predictions.json")
    assert {key: found[key] for key in expected} == expected


def test_scene_graph_benchmarks_output_is_read(real):
    folder = real / "generator-output"
    images = json.loads((folder / "custom_data_info.json").read_text())["idx_to_files"]
    graphs = dict(open_features([folder / "custom_prediction.json"], Vocabulary()).read(images.__contains__))
    assert len(graphs) == 9
    first = graphs[images[0]]
    assert first.words[first.names[0, 0]] == "girl"
    assert first.boxes[0].tolist() == pytest.approx([237.25 / 800, 0, 1, 591 / 600], abs=0.01)
    assert 0 < first.edges[:, ::2].max() < len(first.boxes)


@pytest.fixture(scope="module")
def photos(real, tmp_path_factory):
    """gqa-photos with only the training questions that have graphs, which is enough and far quicker."""
    folder = tmp_path_factory.mktemp("photos") / "files"
    shutil.copytree(real / "gqa-photos", folder, ignore=shutil.ignore_patterns("images", "*.tsv", "testdev*"))
    graphs = json.loads((folder / "train_sceneGraphs.json").read_text())
    with editing(folder / "train_balanced_questions.json") as questions:
        for key in [key for key, q in questions.items() if q["imageId"] not in graphs]:
            del questions[key]
    return folder


def test_deleting_vals_graphs_and_answers_changes_no_prediction(real, photos, tmp_path):
    features = [real / "gqa-photos" / "obj36.tsv"]
    whole = savqa.prepare("gqa", photos, tmp_path / "whole", features=features)
    (photos / "val_sceneGraphs.json").unlink()
    with editing(photos / "val_balanced_questions.json") as questions:
        questions.update({key: {"imageId": q["imageId"], "question": q["question"]} for key, q in questions.items()})
    bare = savqa.prepare("gqa", photos, tmp_path / "bare", features=features)
    assert (len(whole.split("val").graphs), len(bare.split("val").graphs)) == (60, 0)

    run, again = (
        train(
            store,
            tmp_path / f"run-{store.path.name}",
            epochs=4,
            set={"train.batch": 16, "generator.train.epochs": 1, "sns.train.epochs": 1},
        )
        for store in (whole, bare)
    )
    expected = savqa.predict(run, whole, "val")
    assert len(expected) == 174
    assert len(set(expected.values())) > 1
    assert savqa.predict(run, bare, "val") == savqa.predict(again, bare, "val") == expected
    # Nor did they reach any stage of the training.
    for weights in ("model.safetensors", "generator/model.safetensors", "sns/model.safetensors"):
        assert (run.path / weights).read_bytes() == (again.path / weights).read_bytes()


def test_a_gqa_generator_labels_the_same_photos_in_vqa2s_layout(real, tmp_path):
    source = savqa.prepare("gqa", real / "gqa-photos", tmp_path / "gqa", splits=["train", "val"], max_images=30)
    donor = train(source, tmp_path / "donor", epochs=1)
    files = as_vqa2(real / "gqa-photos", tmp_path / "files")
    store = savqa.prepare("vqa2", files, tmp_path / "vqa2", max_images=30)
    run = train(store, tmp_path / "run", generator=donor, epochs=1)
    ours, theirs = (Answerer(*pair, "val", device="cpu").examples for pair in ((donor, source), (run, store)))
    scenes = [examples[0].scene for examples in (ours, theirs)]
    assert [scenes[0].name(n) for n in range(36)] == [scenes[1].name(n) for n in range(36)]
    assert (run.scores["graphs"], set(run.scores["by_answer_type"])) == ("predicted", {"yes/no", "other"})


def test_true_graphs_train_and_score(real, tmp_path):
    store = savqa.prepare("gqa", real / "gqa-graphs", tmp_path / "store", max_images=541)
    run = train(store, tmp_path / "run", epochs=3, set=ALIGNED | {"made_up.per_epoch": 2000, "made_up.noise": 0})
    scores, split, answers = run.scores, store.split("val"), savqa.predict(run, store, "val", device="cpu")
    assert (scores["split"], scores["graphs"], scores["questions"], scores["open"]) == ("val", "true", 1212, None)
    assert scores["accuracy"] > 3 * scores["most_frequent_answer"]
    unseen = [q for q in map(split.question, range(len(split))) if q.answers[0][0] not in run.answers]
    assert sum(q.credit(answers[q.id]) for q in unseen) > len(unseen) / 4
