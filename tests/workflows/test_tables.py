"""From a spreadsheet to answers, a fine-tuned run, its errors and a table for a paper."""

import json
import math
import re
import shutil

import pandas as pd
import pytest
from helpers import ALIGNED, train

import savqa
from savqa.scene_graphs.detectors.owlvit import OwlViT
from savqa.workflows.ask import Asker

NASTY = "</script><script>alert(1)</script> 100%_&"


@pytest.fixture(scope="module")
def table(scenes):
    """In no order, as people fill them in."""
    asked = json.loads((scenes / "train_balanced_questions.json").read_text())
    rows = [
        {"id": key, "image": q["imageId"], "question": q["question"], "answer": q["answer"]} for key, q in asked.items()
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def graphs(scenes):
    return scenes / "train_sceneGraphs.json"


@pytest.fixture(scope="module")
def prepared(table, graphs, tmp_path_factory):
    odd = table.assign(answer=table.answer.str.upper() + " ")
    odd.loc[odd.question.str.startswith("Is"), "question"] += f" {NASTY}"
    return savqa.prepare("table", odd, tmp_path_factory.mktemp("table") / "store", graphs=graphs)


def test_answers_come_in_the_tables_rows_and_a_bad_row_says_why(table, scenes, tmp_path, monkeypatch, caplog):
    for image in ("train0", "train1"):
        shutil.copy(scenes / "images" / f"{image}.jpg", tmp_path)
    (tmp_path / "broken.jpg").write_text("no photo")
    rows = [("train0.jpg", "Is it a drawing?"), ("gone.jpg", "=1+1"), ("train1", "What color is the background?")]
    rows += [("broken.jpg", "What?"), ("TRAIN0.JPG", "Is there a dog?"), ("train1.jpg", "")]
    pd.DataFrame(rows, columns=["Image", "Question"]).assign(note=range(6)).to_csv(
        tmp_path / "in.csv", sep=";", index=False
    )
    seen, detect = [], OwlViT.detect
    monkeypatch.setattr(OwlViT, "detect", lambda self, photos: seen.append(1) or detect(self, photos))
    found = savqa.answer(tmp_path / "in.csv", tmp_path / "out.csv")
    assert list(found.columns) == ["image", "question", "note", "prediction", "confidence", "error"] and len(seen) == 2
    assert found.prediction[4] == "no" and list(found.confidence.isna()) == [False, True] * 3
    assert ["no photo gone.jpg" in found.error[1], "broken.jpg" in found.error[3], "0 char" in found.error[5]] == [
        True
    ] * 3
    assert "3 of the 6 rows have no answer" in caplog.text and "row 3:" in caplog.text
    assert list(pd.read_csv(tmp_path / "out.csv").question[:2]) == ["Is it a drawing?", "'=1+1"]
    for out, message in (("in.csv", "will not be overwritten"), ("out.txt", "no known ending")):
        with pytest.raises(savqa.InputError, match=message):
            savqa.answer(tmp_path / "in.csv", tmp_path / out)


def test_answer_resumes(table, graphs, tmp_path, monkeypatch):
    table, calls, call = table[table.image < "train12"].assign(prediction="mine"), [], Asker.each
    whole = savqa.answer(table, graphs=graphs)
    assert (whole.prediction == whole.answer).mean() > 0.6 and set(whole["earlier prediction"]) == {"mine"}

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return call(*arguments, **options)

    monkeypatch.setattr(Asker, "each", interrupted)
    monkeypatch.setattr("savqa.workflows.answer.AT_ONCE", 4)
    with pytest.raises(KeyboardInterrupt):
        savqa.answer(table, tmp_path / "out.parquet", graphs=graphs)
    with (tmp_path / ".out.parquet.answers").open("a") as file:
        file.write('{"cut sho')
    savqa.answer(table, tmp_path / "out.parquet", graphs=graphs)
    distinct = len(table.drop_duplicates(["image", "question"]))
    assert len(calls) == math.ceil(distinct / 4) + 1 and [path.name for path in tmp_path.iterdir()] == ["out.parquet"]
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), whole.reset_index(drop=True), check_dtype=False, atol=2e-4
    )
    assert whole.index.equals(table.index)


def test_a_graph_gets_the_same_answers_among_others_as_alone(table, graphs):
    asker, scenes, rows = Asker("builtin:graphs"), json.loads(graphs.read_text()), table[:80]
    # A slip is read by its own graph's labels, and not by those of the next.
    scenes["odd"] = {"objects": {"1": {"name": "zamboni", "x": 0.1, "y": 0.1, "w": 0.2, "h": 0.3}}}
    asked = [(scenes[image], text) for image, text in zip(rows.image, rows.question, strict=True)]
    asked += [(scenes[image], "Is there a zambnoi?") for image in ("odd", "train0")]
    together, alone = asker.each(iter(asked), top=2), [asker(*pair, top=2) for pair in asked]
    for ours, theirs in zip(together, alone, strict=True):
        assert dict(ours) == pytest.approx(dict(theirs), abs=1e-4) and ours.notes == theirs.notes
    assert ['read as "zamboni"' in str(found.notes) for found in together[-2:]] == [True, False]
    for wrong in (None, asked[0], [asked[0][::-1]], [(*asked[0], 1)]):
        with pytest.raises(savqa.InputError, match="pairs of an image and one question, and item 0 is"):
            asker.each(wrong)


def test_a_table_is_split_by_image_and_its_answers_lose_their_case(prepared, table):
    parts = [prepared.split(name) for name in ("train", "val")]
    assert sum(map(len, parts)) == len(table) and not {*parts[0].images} & {*parts[1].images}
    assert all({*part.graphs} == {*part.images} for part in parts)
    q = parts[1].question(0)
    assert q.answers == [(table.set_index("id").answer[q.id], 1)]


def test_corrected_answers_detect_no_photo_again(table, scenes, tmp_path, monkeypatch):
    few, photos = table[table.image < "train10"].assign(split="Training"), scenes / "images"
    savqa.prepare("table", few, tmp_path / "first", photos=photos)
    monkeypatch.delattr(OwlViT, "propose")
    monkeypatch.setattr("savqa.scene_graphs.detectors.owlvit.OwlViT.identity", lambda _: identity)
    identity = savqa.Store(tmp_path / "first").manifest["signatures"]["detector"]
    with pytest.raises(savqa.InputError, match="other files or options"):
        savqa.prepare("table", few.assign(answer="red"), tmp_path / "first", photos=photos)
    store = savqa.prepare("table", few.assign(answer="red"), tmp_path / "second", photos=photos)
    assert store.splits == ["train"] and len(store.regions) == 2
    with pytest.raises(savqa.InputError, match="none of the table's photos"):
        savqa.prepare("table", few, tmp_path / "third", photos=tmp_path / "first")


@pytest.mark.parametrize("rate", [1e-3, 0.3])
def test_training_starts_from_the_built_in_run_and_ends_no_worse(prepared, tmp_path, rate):
    changes = {"made_up.per_epoch": 0, "train": {"learning_rate": rate, "warmup": 0}}
    few = {"held_out": 0.04} if rate > 0.1 else {}  # too few to choose a checkpoint
    run = savqa.train(prepared, tmp_path / "run", set=changes | few, epochs=2, track=False)
    assert run.manifest["init"]["name"] == "builtin:graphs" and "zebra" in run.answers
    ours, theirs = (savqa.predictions(one, prepared, "train") for one in (run, "builtin:graphs"))
    held = ours.image.isin(run.images[0].held_out)
    assert held.any() and ours.credit[held].mean() >= theirs.credit[held].mean()
    assert bool(run.manifest.get("kept_parent")) == (rate > 0.1) == ours.equals(theirs)


@pytest.fixture(scope="module")
def seeds(prepared):
    return train(prepared, prepared.path.with_name("my_run 100%"), set=ALIGNED, seeds=2)


def test_one_row_a_question(seeds, prepared, tmp_path, caplog):
    assert [(run.path.name, run.config.seed) for run in seeds] == [(f"my_run 100%-seed{n}", n) for n in (0, 1)]
    rows = savqa.predictions(seeds[0], prepared)
    assert 100 * rows.credit.mean() == pytest.approx(seeds[0].scores["accuracy"], abs=0.01)
    assert list(rows.credit == 1) == list(rows.truth == rows.prediction) and "yes or no" in {*rows.type}
    for name in ("rows.csv", "rows.parquet", "rows.json"):
        assert savqa.predict(seeds[0], prepared, "val", tmp_path / name) == dict(rows[["id", "prediction"]].to_numpy())
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "rows.parquet"), rows)
    assert "server" not in caplog.text


def test_the_page_of_errors(seeds, prepared, tmp_path):
    page = savqa.errors(seeds[0], prepared, tmp_path / "errors.html").read_text()
    assert page.count("<script>") == page.count("</script>") == 1 and not re.search(r'src="(?!data:)', page)
    data = json.loads(re.search(r"const data = (.*);", page)[1])
    assert len(data["rows"]) == len(prepared.split("val")) and any(NASTY in row["text"] for row in data["rows"])
    graphs = prepared.split("val").graphs
    for row in data["rows"]:
        names = {graphs[row["image"]].name(n) for n in range(len(graphs[row["image"]].boxes))}
        assert not names & {*row["lacking"]} and (row["truth"] not in names or row["listed"])
    assert any(row["lacking"] for row in data["rows"])
    with pytest.raises(savqa.InputError, match="would flatter it"):
        savqa.errors(seeds[0], prepared, tmp_path / "train.html", split="train")


def test_compare_takes_another_systems_file_and_writes_for_a_paper(seeds, prepared, tmp_path):
    rows = savqa.predictions(seeds[0], prepared)
    rows.assign(prediction=rows.truth.str.title()).to_csv(oracle := tmp_path / "=oracle.csv", index=False)
    with pytest.raises(savqa.InputError, match="--store"):
        savqa.compare([*seeds, oracle])
    frame = savqa.compare([*seeds, oracle, "builtin:graphs"], tmp_path / "t.csv", store=prepared).frame
    assert list(frame.model) == ["my_run 100%", "=oracle.csv", "builtin:graphs"] and list(frame.seeds) == [2, 1, 1]
    assert frame.accuracy[1] == 100 and frame.difference[1] == pytest.approx(100 - frame.accuracy[0], abs=0.011)
    assert list(pd.read_csv(tmp_path / "t.csv").model[:2]) == ["my_run 100%", "'=oracle.csv"]
    for name, row in (("t.tex", r"my\_run 100\% & "), ("t.md", r"| my\_run 100% | ")):
        savqa.compare([*seeds, oracle], tmp_path / name, store=prepared, figure=tmp_path / "t.png")
        assert f"\n{row}{frame.accuracy[0]:.2f}" in (tmp_path / name).read_text()
