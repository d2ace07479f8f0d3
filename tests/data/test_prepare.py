import json
import pickle
import shutil

import numpy as np
import pytest
from helpers import editing

import savqa
from savqa.data.datasets import gqa
from savqa.data.text import word_vectors
from savqa.data.words import Vocabulary


def test_the_store_holds_what_the_files_do(scenes, store):
    split = store.split("val")
    source = json.loads((scenes / "val_balanced_questions.json").read_text())
    stored = {q.id: (q.image, q.text, q.answers) for q in map(split.question, range(len(split)))}
    assert stored == {key: (q["imageId"], q["question"], [(q["answer"], 1)]) for key, q in source.items()}
    item = json.loads((scenes / "val_sceneGraphs.json").read_text())["val3"]["objects"]["1"]
    scene = split.graphs["val3"]
    assert (scene.name(1), scene.attributes_of(1)) == (item["name"], item["attributes"])
    corners = [item["x"], item["y"], item["x"] + item["w"], item["y"] + item["h"]]
    np.testing.assert_allclose(scene.boxes[1] * [256, 192, 256, 192], corners, atol=1e-3)
    # The detector found the same shape, so height and width were not swapped.
    assert np.abs(store.regions["val3"].boxes - scene.boxes[1]).max(1).min() < 0.02
    assert store.manifest["made_up"]
    assert len(pickle.dumps(store)) < 500


def test_a_question_is_one_dependency_tree(files, tmp_path):
    asked = {"1": {"imageId": 7, "question": " The  Dog chased a cat. Is it red?"}}
    (files / "test_balanced_questions.json").write_text(json.dumps(asked))
    (files / "obj36.tsv").unlink()
    split = savqa.prepare("gqa", files, tmp_path / "store", splits=["test"]).split("test")
    words, heads = [split.words[n] for n in split.tokens[0]], split.heads[0].tolist()
    assert words[:5] == ["the", "dog", "chased", "a", "cat"]
    assert [words[heads[n]] for n in (0, 1, 3, 4)] == ["dog", "chased", "cat", "chased"]
    assert sum(head == n for n, head in enumerate(heads)) == 1
    assert (split.images, split.answered.tolist()) == (["7"], [False])


def test_the_quirks_of_real_graphs_are_read():
    relations = [{"name": name, "object": to} for name, to in (("on", 2), ("on", "2"), ("near", "2"), ("on", "gone"))]
    objects = {
        "2": {"name": "table", "x": 50, "y": 25, "w": 25, "h": 25},
        "1": {"name": "cup", "x": -5, "y": 0, "w": 200, "h": 0, "attributes": ["red", "red "], "relations": relations},
    }
    scene = gqa.scene_graph({"width": 100, "height": 50, "objects": objects}, Vocabulary())
    assert scene.boxes.tolist() == [[0, 0, 1, 0], [0.5, 0.5, 0.75, 1]]
    assert scene.attributes_of(0) == ["red"]
    assert [(a, scene.words[p], b) for a, p, b in scene.edges] == [(0, "on", 1), (0, "near", 1)]
    assert gqa.scene_graph({"width": 1, "height": 1, "objects": {}}, Vocabulary()).boxes.shape == (0, 4)


def test_files_as_windows_saves_and_the_archives_unpack_give_the_same_store(files, store, tmp_path):
    for path in list(files.iterdir()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        if path.suffix == ".json":
            inner = files / ("sceneGraphs" if "Graphs" in path.name else "questions1.2")
            inner.mkdir(exist_ok=True)
            shutil.move(path, inner)
    again = savqa.prepare("gqa", files, tmp_path / "a störe")
    assert again.manifest["fingerprint"] == store.manifest["fingerprint"]


def test_max_images_keeps_the_first(scenes, tmp_path):
    store = savqa.prepare("gqa", scenes, tmp_path / "store", splits=["train"], max_images=3)
    first = ["train0", "train1", "train2"]
    assert store.split("train").images == list(store.split("train").graphs) == list(store.regions) == first


def test_glove_vectors(tmp_path):
    (tmp_path / "glove.txt").write_text("dog 1 2 3\n. . . 9 9 9\nat dog 7 7 7\nhot 3 2 1\n")
    vectors, signature = word_vectors(["Dog", "hot dog", ". . .", "zzz", "yyy"], tmp_path / "glove.txt")
    assert vectors[:3].tolist() == [[1, 2, 3], [2, 2, 2], [9, 9, 9]]
    assert (
        vectors[3].tolist()
        == word_vectors(["zzz", "dog"], tmp_path / "glove.txt")[0][0].tolist()
        != vectors[4].tolist()
    )
    assert signature.startswith("glove/")


LINKED = {"name": "cup", **dict.fromkeys("xywh", 1), "relations": [{"name": "on", "object": 0}] * 10_001}


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def change(key, **fields):
    def spoil(path):
        with editing(path) as entries:
            entries[key] = {name: value for name, value in (entries[key] | fields).items() if value is not None}

    return spoil


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("val_balanced_questions.json", cut, "not valid JSON"),
        ("val_balanced_questions.json", lambda path: path.write_text("[]"), "holds no questions"),
        ("val_balanced_questions.json", change("val1-0", imageId=None), "val1-0: the field 'imageId' is missing"),
        ("val_balanced_questions.json", change("val1-0", question=" "), "val1-0.*empty"),
        ("val_balanced_questions.json", change("val1-0", question="a " * 600), "the limit is 1,000"),
        ("val_balanced_questions.json", lambda path: path.write_text(path.read_text(), "utf-16"), "not UTF-8"),
        ("train_sceneGraphs.json", change("train2", objects={"0": LINKED}), "10,001 edges, and the limit is 10,000"),
        ("train_sceneGraphs.json", cut, "not valid JSON"),
        ("train_sceneGraphs.json", change("train2", width=0), "image train2"),
        (
            "train_sceneGraphs.json",
            change("train2", objects=dict.fromkeys(map(str, range(501)), 0)),
            "the limit is 500",
        ),
        ("obj36.tsv", cut, "row 115"),
        ("obj36.tsv", lambda path: path.write_text("1\t2\t3\t4\n"), "row 1.*4 columns"),
        ("obj36.tsv", lambda path: path.write_text(""), "is empty"),
        ("objects_vocab.txt", lambda path: path.unlink(), "beside the feature file"),
    ],
)
def test_a_bad_file_is_named_and_leaves_no_store(files, tmp_path, name, spoil, message):
    spoil(files / name)
    with pytest.raises(savqa.InputError, match=message) as error:
        savqa.prepare("gqa", files, tmp_path / "out" / "store")
    assert name in str(error.value)
    assert not [path for path in tmp_path.glob("out/*") if path.is_dir()]


def test_a_store_is_never_overwritten(scenes, store):
    with pytest.raises(savqa.InputError, match="will not be overwritten"):
        savqa.prepare("gqa", scenes, store.path, splits=["val"])


def test_a_folder_that_is_no_store_is_never_to_be_deleted(files):
    with pytest.raises(savqa.InputError, match="Give --out a new folder") as error:
        savqa.prepare("gqa", files, files)
    assert "delete" not in str(error.value).lower()


def test_training_questions_without_any_answer_are_refused(files, tmp_path):
    with editing(files / "train_balanced_questions.json") as questions:
        for question in questions.values():
            del question["answer"]
    with pytest.raises(savqa.InputError, match=r"No question in .*train_balanced_questions\.json has an answer"):
        savqa.prepare("gqa", files, tmp_path / "store")


def test_questions_with_nothing_to_look_at_are_named_with_the_remedy(files, tmp_path, caplog):
    (files / "obj36.tsv").unlink(), (files / "val_sceneGraphs.json").unlink()
    savqa.prepare("gqa", files, tmp_path / "store", splits=["val"])
    assert "25 images of val have neither a scene graph nor regions, such as val0." in caplog.text
    assert "add images/ or SPLIT_sceneGraphs.json" in caplog.text


def test_what_is_missing_is_counted_with_an_example(files, tmp_path, caplog):
    lines = (files / "obj36.tsv").read_text().splitlines(keepends=True)
    (files / "obj36.tsv").write_text("".join(line for line in lines if not line.startswith(("val1\t", "val2\t"))))
    change("val3-0", answer=None)(files / "val_balanced_questions.json")
    savqa.prepare("gqa", files, tmp_path / "store", splits=["val"])
    assert "2 images of val have no entry in the feature files, and so no regions, such as val1." in caplog.text
    assert "In one case, questions of val have no answer: val3-0." in caplog.text
