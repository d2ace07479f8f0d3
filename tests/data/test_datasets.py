"""Splits of any name, and a user's own data set."""

import csv
import json
import pickle
import re
import shutil
from pathlib import Path

import pytest
from helpers import train

import savqa
from savqa.data.datasets.gqa import GQA
from savqa.reports.scores import describe


class Lines(savqa.Dataset):
    def question_files(self, folder):
        return {path.stem: path for path in sorted(folder.glob("*.csv"))}

    def read_questions(self, path):
        return [savqa.Question(*row) for row in csv.reader(path.read_text().splitlines()[1:])]


class Lengths(Lines):
    def figures(self, questions, predictions):
        return {"letters": sum(len(predictions[q.id]) for q in questions)}

    def submission(self, predictions):
        return dict(predictions)


@pytest.fixture
def shop(scenes, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    for split in ("train", "val"):
        shutil.copy(scenes / f"{split}_sceneGraphs.json", folder)
        asked = json.loads((scenes / f"{split}_balanced_questions.json").read_text())
        rows = [[key, q["imageId"], q["question"], q["answer"]] for key, q in asked.items()][:60]
        rows[0][3] = " "
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "photo", "question", "answer"], *rows])
    return folder


def test_the_documented_data_set_trains_and_is_scored_without_its_class(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "data-sets.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {"__name__": "__main__"})
    run = train("stores/shop", "run", graphs="true", epochs=1)
    assert (run.scores["questions"], run.scores["unanswered"]) == (59, 1)
    savqa.predict(run, "stores/shop", "val", "answers.json", device="cpu")
    assert run.scores | savqa.score(names["Shop"](), "shop/val.csv", "answers.json") == run.scores


def test_an_own_score_and_format_are_used_or_asked_for(shop, tmp_path):
    store = pickle.loads(pickle.dumps(savqa.prepare(Lengths(), shop, tmp_path / "store")))
    assert not train(store.path, tmp_path / "run", graphs="true", epochs=1).scores
    run = train(store, tmp_path / "run", graphs="true", epochs=1)
    predictions = savqa.predict(run, store, "val", tmp_path / "answers.json", device="cpu")
    assert json.loads((tmp_path / "answers.json").read_text()) == predictions
    assert run.scores["letters"] == sum(map(len, list(predictions.values())[1:]))
    assert "letters" in describe(run.scores)
    assert savqa.evaluate(run, savqa.Store(store.path, dataset=Lengths()), device="cpu") == run.scores
    with pytest.raises(savqa.InputError, match="Lengths, which has a score of its own"):
        savqa.evaluate(run, store.path, device="cpu")
    with pytest.raises(savqa.InputError, match="submission format of its own"):
        savqa.predict(run, store.path, "val", tmp_path / "other.json", device="cpu")
    with pytest.raises(savqa.InputError, match="Lengths, not Lines"):
        savqa.Store(store.path, dataset=Lines())


def test_a_store_does_not_pass_for_that_of_an_edited_data_set(shop, tmp_path):
    class Edited(Lines):
        name = "Lines"

        def read_questions(self, path):
            return super().read_questions(path)[:5]

    first = savqa.prepare(Lines(), shop, tmp_path / "store", splits=["val"])
    assert savqa.prepare(Lines(), shop, first.path, splits=["val"]).manifest == first.manifest
    with pytest.raises(savqa.InputError, match="not be overwritten"):
        savqa.prepare(Edited(), shop, first.path, splits=["val"])


def test_gqa_ood_is_scored_under_its_own_names_with_vals_graphs(files, run, tmp_path):
    asked = list(json.loads((files / "val_balanced_questions.json").read_text()).items())
    (files / "ood_val_tail.json").write_text(json.dumps(dict(asked[:9])))
    (files / "ood_val_all.json").write_text(json.dumps(dict(asked)))
    assert list(GQA().splits(files, None)) == ["train", "val", "testdev", "ood_val_all", "ood_val_tail"]
    store = savqa.prepare("gqa", files, tmp_path / "store", splits=["ood_val_tail"])
    scores = savqa.evaluate(run, store, "ood_val_tail", graphs="true", device="cpu")
    assert (scores["split"], scores["questions"], scores["incomplete"]) == ("ood_val_tail", 9, 0)
    assert savqa.evaluate(run, store, graphs="true", device="cpu") == scores


@pytest.mark.parametrize("name", ["regions", "Stages", "..", "a/b", "store.json", ""])
def test_a_split_must_be_safe_as_a_folder(tmp_path, name):
    class Odd(Lines):
        def question_files(self, folder):
            return {name: "a.csv"}

    with pytest.raises(savqa.InputError, match="A split cannot be called"):
        savqa.prepare(Odd(), tmp_path, tmp_path / "store")
