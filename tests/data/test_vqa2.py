import json

import pytest
from helpers import ALIGNED, as_vqa2, editing, train

import savqa
from savqa.metrics import normalise
from savqa.reports.scores import describe


@pytest.mark.parametrize(
    ("answer", "clean"),
    [
        ("Two Dogs.", "2 dogs"),
        ("1,000.5", "1000.5"),
        ("black/white", "black white"),
        ("red, white,blue", "red whiteblue"),
        ("dont know", "don't know"),
        ("im", "im"),
        ("none", "0"),
        ("The", ""),
    ],
)
def test_the_official_clean_up(answer, clean):
    assert normalise(answer) == clean


def score(folder, answers, predictions):
    rows = [{"question_id": 1, "image_id": 1, "answer_type": "other", "answers": [{"answer": a} for a in answers]}]
    (folder / "a.json").write_text(json.dumps({"annotations": rows}))
    (folder / "p.json").write_text(json.dumps([{"question_id": n, "answer": a} for n, a in predictions.items()]))
    return savqa.score("vqa2", folder / "a.json", folder / "p.json")


@pytest.mark.parametrize(("matches", "accuracy"), [(0, 0), (1, 30), (2, 60), (3, 90), (4, 100)])
def test_each_answer_is_left_out_in_turn(tmp_path, matches, accuracy):
    answers = ["two"] * matches + ["3"] * (9 - matches) + ["4"]
    assert score(tmp_path, answers, {1: "2."})["by_answer_type"] == {"other": accuracy}


def test_ten_equal_answers_are_not_cleaned_up_and_a_near_miss_is_pointed_out(tmp_path):
    scores = score(tmp_path, ["yes"] * 10, {1: "Yes."})
    assert (scores["accuracy"], scores["near_misses"]) == (0, 1)
    assert "1 prediction for wrong only because of case" in describe(scores)
    assert score(tmp_path, ["yes"] * 10, {1: " yes\n"})["accuracy"] == 100


@pytest.mark.parametrize(("predictions", "message"), [({2: "no"}, "no prediction"), ({1: "no", 2: "no"}, "same ids")])
def test_the_ids_must_be_the_same(tmp_path, predictions, message):
    with pytest.raises(savqa.InputError, match=message):
        score(tmp_path, ["yes"] * 10, predictions)


@pytest.fixture(scope="module")
def vqa2(scenes, tmp_path_factory):
    return as_vqa2(scenes, tmp_path_factory.mktemp("vqa2") / "files")


@pytest.mark.parametrize("changes", [{}, ALIGNED], ids=["paper", "aligned"])
def test_another_runs_generator_labels_it_and_its_file_scores_as_evaluate_does(
    vqa2, run, store, tmp_path, changes, caplog
):
    other = savqa.prepare("vqa2", vqa2, tmp_path / "store")
    assert not other.split("train").graphs
    assert not set(other.regions) & set(store.regions)
    child = train(other, tmp_path / "run", generator=run, set=changes, epochs=4)
    weights = [(one.path / "generator" / "model.safetensors").read_bytes() for one in (run, child)]
    assert weights[0] == weights[1]
    savqa.predict(child, other, "val", tmp_path / "answers.json", device="cpu")
    assert "would refuse this file" in caplog.text
    assert {type(row["question_id"]) for row in json.loads((tmp_path / "answers.json").read_text())} == {int}
    scored = savqa.score("vqa2", vqa2 / "v2_mscoco_val2014_annotations.json", tmp_path / "answers.json")
    assert child.scores | scored == child.scores
    assert set(scored["by_answer_type"]) == {"yes/no", "other"}
    assert scored["accuracy"] > 0
    with pytest.raises(savqa.InputError, match="as --generator"):
        train(other, child.path, set=changes)


def test_annotations_of_other_questions_are_refused(scenes, tmp_path):
    folder = as_vqa2(scenes, tmp_path / "files")
    with editing(folder / "v2_mscoco_val2014_annotations.json") as content:
        del content["annotations"][3]
    with pytest.raises(savqa.InputError, match=r"annotations\.json does not match question 80003 of"):
        savqa.prepare("vqa2", folder, tmp_path / "store")
