"""The runs that come with the package, on real photos."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image

import savqa
from savqa.files import BUILTIN
from savqa.reports.evaluation import overlap
from savqa.training.plan import Plan

PORTRAIT = Path(get_sample_data("grace_hopper.jpg", asfileobj=False))
CUP = {"objects": {"1": {"name": "cup", "x": 0.1, "y": 0.1, "w": 0.2, "h": 0.3, "attributes": ["red"]}}}


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "savqa", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr  # Some libraries complain at exit.
    return json.loads(done.stdout)


def test_they_are_small_and_their_card_has_their_scores():
    assert sum(path.stat().st_size for path in BUILTIN.rglob("*") if path.is_file()) < 15e6
    card = (Path(__file__).parents[2] / "docs" / "builtin.md").read_text()
    assert all(f"{savqa.Run(f'builtin:{name}').scores['accuracy']:.2f}" in card for name in ("photos", "graphs"))


def test_from_a_photo_to_its_graph_to_an_answer(tmp_path):
    [(name, entry)] = command("graph", PORTRAIT, "--figure", tmp_path / "graph.png").items()
    assert (name, entry["width"], entry["height"]) == ("grace_hopper", 512, 600)
    named = {item["name"]: item for item in reversed(entry["objects"].values())}
    hat = named.get("hat") or named["cap"]
    assert hat["y"] < 60 < 120 < hat["y"] + hat["h"] < 260 and 0.2 <= hat["confidence"] <= 1
    assert "wearing" in {edge["name"] for item in entry["objects"].values() for edge in item["relations"]}
    (tmp_path / "graph.json").write_text(json.dumps({name: entry}))
    assert command("ask", tmp_path / "graph.json", "Is there a hat?", "--json")[0]["answer"] == "yes"
    assert savqa.ask({"kitchen": CUP}, "What color is the cup?")[0][0] == "red"


def test_a_photo_is_asked_as_a_file_an_image_or_an_array(tmp_path):
    expected = {"What is on the head?": "hat", "Is there a dog?": "no", "How many people are there?": "1"}
    found = savqa.ask(PORTRAIT, list(expected))
    assert [answers[0][0] for answers in found] == list(expected.values())
    assert found[2].streams["photo"][0][0] == "1" and found[1].streams["aligned"][0][0] == "no"
    pixels = np.asarray(Image.open(PORTRAIT))
    for photo in (Image.open(PORTRAIT), pixels, pixels / 255):
        (answer, probability), *_ = savqa.ask(photo, "What is on the head?")
        assert (answer, probability) == ("hat", pytest.approx(found[0][0][1], abs=0.03))
    wrong = [(pixels.transpose(2, 0, 1), "channels last"), (pixels * 1.0, "from 0 to 1"), (3, "a int")]
    for photo, message in (*wrong, (Image.new("1", (11_000, 11_000)), "the limit is 120,000,000")):
        with pytest.raises(savqa.InputError, match=message):
            savqa.ask(photo, "What is it?")
    with pytest.raises(savqa.InputError, match=r"reads the photo itself.*builtin:graphs"):
        savqa.ask("builtin:photos", CUP, "What is it?")


def test_the_figure_shows_what_is_named_and_each_stream():
    figure = savqa.Asker().figure(PORTRAIT, "Is the flag to the left of the glasses?")
    labels = " ".join(text.get_text() for text in figure.axes[0].texts)
    shown = figure.axes[2].images[0].get_array()  # The words' attention on objects, and not on one another.
    assert shown.shape == (len(figure.axes[0].texts), 10) and "flag" in labels and "glasses" in labels
    assert [text.get_text() for text in figure.axes[3].get_legend().texts] == [
        "fused",
        "photo stream",
        "aligned stream",
    ]


def own_store(folder, photos, ids, split="val", detector="none"):
    (folder / "images").mkdir(parents=True)
    for image, photo in photos.items():
        photo.save(folder / "images" / f"{image}.jpg")
    asked = {
        key: {"imageId": x, "question": "Who is it?", "answer": "woman"} for key, x in zip(ids, photos, strict=True)
    }
    (folder / f"{split}_balanced_questions.json").write_text(json.dumps(asked))
    return savqa.prepare("gqa", folder, folder.with_suffix(".store"), detector=detector)


@pytest.mark.parametrize("name", ["photos", "graphs"])
def test_an_id_counts_only_within_gqa(name, tmp_path):
    run = savqa.Run(f"builtin:{name}")
    image = min(run.images[0].trained_on, key=len)
    mine = own_store(tmp_path / "mine", {image: Image.open(PORTRAIT)}, ["1"])
    assert overlap(run, mine, mine.split("val")) is None
    (tmp_path / "gqa").mkdir()
    asked = {"02161101": {"imageId": image, "question": "What color is the cup?", "answer": "red"}}
    (tmp_path / "gqa" / "val_balanced_questions.json").write_text(json.dumps(asked))
    (tmp_path / "gqa" / "val_sceneGraphs.json").write_text(json.dumps({image: CUP}))
    gqa = savqa.prepare("gqa", tmp_path / "gqa", tmp_path / "store")
    assert f"such as {image}, helped to train builtin:{name}" in overlap(run, gqa, gqa.split("val"))


def test_a_photo_is_known_by_content_and_predict_says_so(real, tmp_path, caplog):
    image = savqa.Run("builtin:photos").images[0].trained_on[-1]
    photo = Image.open(real / "gqa-pixels" / "images" / f"{image}.jpg").reduce(2)
    store = own_store(tmp_path / "mine", {"holiday": photo}, ["1"], detector="owlvit")
    with pytest.raises(savqa.InputError, match="such as holiday, helped to train builtin:photos"):
        savqa.evaluate("builtin:photos", store)
    assert savqa.predict("builtin:photos", store, "val").keys() == {"1"}
    assert "such as holiday" in caplog.text


def test_a_store_without_graphs_borrows_the_generator_and_a_child_inherits_the_images(tmp_path):
    store = own_store(tmp_path / "mine", {"portrait": Image.open(PORTRAIT)}, ["1"], "train", "owlvit")
    config, parent = savqa.load_config("graph").set({"held_out": 0}), savqa.Run("builtin:graphs")
    run = Plan(store, config, parent=parent).create(tmp_path / "run")
    assert [run.manifest[option]["name"] for option in ("init", "generator")] == ["builtin:graphs", "builtin:photos"]
    assert run.images[1:] == [*parent.images, *savqa.Run("builtin:photos").images]
    assert not Plan(store, config.set({"generator.builtin": False})).donor
    assert not Plan(store, savqa.load_config("paper-small").set({"held_out": 0})).donor
    with pytest.raises(savqa.InputError, match="stays as it is"):
        savqa.train(store, "builtin:photos")


def test_graph_names_a_bad_photo_and_keeps_namesakes_apart(tmp_path):
    (tmp_path / "bad.jpg").write_text("no photo")
    with pytest.raises(savqa.InputError, match=r"bad\.jpg"):
        savqa.graph([PORTRAIT, tmp_path / "bad.jpg"], tmp_path / "out.json")
    copy = Path(shutil.copy(PORTRAIT, tmp_path))
    found = savqa.graph([PORTRAIT, copy], tmp_path / "out.json")
    assert list(found) == [PORTRAIT.as_posix(), copy.as_posix()]
    assert json.loads((tmp_path / "out.json").read_text()) == found
