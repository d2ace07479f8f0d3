"""From photos alone to answers, with the real detector."""

import json
import shutil

import numpy as np
import pytest
from helpers import ALIGNED, SIAMESE, editing, train
from PIL import Image

import savqa
from savqa.data.photos import open_photo
from savqa.reports.evaluation import Answerer
from savqa.reproduction.notebooks import execute, notebooks
from savqa.scene_graphs.detectors.colors import COLORS, color_shares
from savqa.scene_graphs.detectors.owlvit import OwlViT

UPRIGHT = Image.new("RGB", (64, 32), "white")
UPRIGHT.paste("black", (0, 0, 16, 32))


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    UPRIGHT.resize((4000, 2000), Image.NEAREST).rotate(90, expand=True).save(path, "JPEG", exif=exif)


def transparent(path):
    Image.merge("LA", [Image.new("L", UPRIGHT.size), UPRIGHT.convert("L").point(lambda v: 255 - v)]).save(path, "PNG")


def grey(path):
    UPRIGHT.convert("L").save(path, "JPEG")


def deep(path):
    Image.fromarray(np.asarray(UPRIGHT.convert("L"), np.uint16) * 256 + 255).save(path, "PNG")


def floats(path):
    Image.fromarray(np.asarray(UPRIGHT.convert("L"), np.float32) / 255).save(path, "TIFF")


def cmyk(path):
    UPRIGHT.convert("CMYK").save(path, "JPEG")


@pytest.mark.parametrize("write", [rotated, transparent, grey, deep, floats, cmyk])
def test_a_photo_opens_as_it_looks(write, tmp_path):
    write(tmp_path / "photo")
    photo = open_photo(tmp_path / "photo")
    assert (photo.mode, photo.width) == ("RGB", 2 * photo.height)
    assert np.abs(np.asarray(photo.resize(UPRIGHT.size, Image.NEAREST), int) - UPRIGHT).max() < 10


@pytest.mark.parametrize("color", [color for color in COLORS if color != "brown"])
def test_colors_are_named(color):
    photo = Image.new("RGB", (90, 60), "saddlebrown")
    photo.paste(color, (0, 0, 30, 60))
    shares = color_shares(photo, np.array([[0, 0, 0.3, 1], [0.5, 0, 1, 1]]))
    assert [COLORS[n] for n in shares.argmax(1)] == [color, "brown"]


@pytest.fixture(scope="module")
def own(scenes, tmp_path_factory):
    """A user's folder: six photos, one of them broken, and questions with answers."""
    folder = tmp_path_factory.mktemp("own") / "files"
    (folder / "images").mkdir(parents=True)
    images = [f"train{n}" for n in range(6)]
    for image in images:
        shutil.copy(scenes / "images" / f"{image}.jpg", folder / "images")
    (folder / "images" / "train5.jpg").write_bytes(b"no photo")
    with editing(
        shutil.copy(scenes / "train_balanced_questions.json", folder / "train_balanced_questions.json")
    ) as asked:
        for key in [key for key, q in asked.items() if q["imageId"] not in images or key > "train5-0"]:
            del asked[key]
    return folder


@pytest.fixture(scope="module")
def detected(own):
    return savqa.prepare("gqa", own, own.with_name("store"), device="cpu")


@pytest.fixture(scope="module")
def asked(detected):
    return train(detected, detected.path.with_name("run"), set=ALIGNED | {"held_out": 0}, epochs=30)


def test_detection_resumes_and_passes_over_a_broken_photo(own, detected, tmp_path, monkeypatch, caplog):
    seen, call = [], OwlViT.detect
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def interrupted(self, photos):
        seen.append(photos)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return call(self, photos)

    monkeypatch.setattr(OwlViT, "detect", interrupted)
    with pytest.raises(KeyboardInterrupt):
        savqa.prepare("gqa", own, tmp_path / "store", device="cpu")
    again = savqa.prepare("gqa", own, tmp_path / "store", device="cpu")
    assert len(seen) == 5 + 1
    assert "train5.jpg" in caplog.text
    assert "In one case, photos cannot be read" in caplog.text
    assert again.manifest["fingerprint"] == detected.manifest["fingerprint"]
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"store", "cache"}


def test_selfgraph_takes_its_views_and_its_noise_from_the_real_detector(detected, own, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(savqa.InputError, match="no longer in"):
        patch.setattr(savqa.Store, "photo", lambda *_: None)
        train(detected, tmp_path / "run", set=SIAMESE | {"held_out": 0})
    run = train(detected, tmp_path / "run", set=SIAMESE | {"held_out": 0})
    assert run.config.selfgraph.augment == "photos"
    assert run.curves()[-1]["loss/selfsim"] > 0  # The two views found the same objects.
    assert savqa.ask(run, own / "images" / "train0.jpg", "What is red?", figure=tmp_path / "steps.png")
    noisy = Answerer(run, detected, "train", device="cpu", noise="image")
    assert noisy.noise == ["photos"]
    assert not np.allclose(noisy.examples.graphs["train0"].boxes, detected.regions["train0"].boxes, atol=0.02)


def test_detection_on_ray(own, detected, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    store = savqa.prepare("gqa", own, tmp_path / "store", device="cpu", workers=2)
    assert list(store.regions) == list(detected.regions)
    np.testing.assert_allclose(store.regions["train1"].boxes[0], detected.regions["train1"].boxes[0], atol=0.01)


@pytest.mark.parametrize("paper", [False, True], ids=["aligned", "paper"])
def test_ask_agrees_with_predict(own, detected, asked, scenes, tmp_path, paper):
    if paper:  # with a generator and SNS, trained on two annotated photos
        folder = shutil.copytree(own, tmp_path / "files")
        shutil.copy(scenes / "train_sceneGraphs.json", folder)
        detected = savqa.prepare("gqa", folder, tmp_path / "store", max_images=3, device="cpu")
        asked = train(detected, tmp_path / "run", set={"held_out": 0, "precision": "float32"}, epochs=25)
    expected, split = savqa.predict(asked, detected, "train", device="cpu"), detected.split("train")
    for q in map(split.question, range(12)):
        found = savqa.ask(asked, own / "images" / f"{q.image}.jpg", q.text, top=999, device="cpu")
        assert found[0][0] == expected[q.id]
        assert sum(p for _, p in found) == pytest.approx(1)
    assert len(set(list(expected.values())[:12])) > 2
    savqa.ask(asked, own / "images" / "train1.jpg", "Is it $5 or $\\6?", figure=tmp_path / "a.png", device="cpu")
    assert Image.open(tmp_path / "a.png").width > 1000


def test_the_notebook_takes_a_photo_and_a_question(own, asked, tmp_path):
    given = {"run": str(asked.path), "photo": str(own / "images" / "train0.jpg"), "question": "Is it red?"}
    [source] = notebooks("ask")
    cells = json.loads(execute(source, tmp_path / "ask.ipynb", **given).read_text())["cells"]
    assert "image/png" in cells[-1]["outputs"][-1]["data"]


def test_ask_takes_a_scene_graph(store, scenes, tmp_path):
    run = train(store, tmp_path / "run", graphs="true", set=ALIGNED)
    expected, split = savqa.predict(run, store, "val", device="cpu"), store.split("val")
    graphs, asker = json.loads((scenes / "val_sceneGraphs.json").read_text()), savqa.Asker(run, device="cpu")
    for q in map(split.question, range(20)):
        assert asker(graphs[q.image], q.text) == asker(split.graphs[q.image], q.text)
        assert asker(graphs[q.image], q.text)[0][0] == expected[q.id]
    assert asker.figure({"objects": {}}, "Что это?").axes
    with pytest.raises(savqa.InputError, match="'x' is missing"):
        asker({"objects": {"1": {"name": "cup"}}}, "What?")
    with pytest.raises(savqa.InputError, match="true scene graphs, so it cannot take a photo"):
        asker(scenes / "images" / "val0.jpg", "What?")


def test_what_ask_cannot_do_is_said(run, asked, scenes, own):
    for one, image, question, message in [
        (run, scenes / "images" / "val0.jpg", "What?", "feature file, so it cannot take a photo.*--detector"),
        (asked, own / "images" / "train5.jpg", "What?", r"Cannot read the photo.*train5\.jpg"),
        (asked, own / "images" / "train0.jpg", " ", "0 characters"),
        (asked, b"bytes", "What?", "takes a photo's path"),
        (asked, {"objects": {}}, "What?", "Give it a photo"),
    ]:
        with pytest.raises(savqa.InputError, match=message):
            savqa.ask(one, image, question, device="cpu")
