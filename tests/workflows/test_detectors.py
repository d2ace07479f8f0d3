"""A user's own detector, and what makes a detector the same."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SIAMESE, train
from PIL import Image, ImageDraw

import savqa
from savqa.scene_graphs.detection import Detected, open_detector
from savqa.scene_graphs.detectors import owlvit

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """A stop sign, a clock and a blank wall."""
    folder = tmp_path_factory.mktemp("own") / "mine"
    (folder / "images").mkdir(parents=True)
    photos = {name: Image.new("RGB", (320, 320), "white") for name in ("sign", "clock", "wall")}
    sign, clock = ImageDraw.Draw(photos["sign"]), ImageDraw.Draw(photos["clock"])
    sign.regular_polygon((160, 120, 100), 8, fill="red")
    sign.text((160, 120), "STOP", "white", anchor="mm", font_size=64)
    clock.circle((160, 160), 120, outline="black", width=8)
    clock.line([(160, 80), (160, 160), (220, 180)], "black", 6)
    for name, photo in photos.items():
        photo.save(folder / "images" / f"{name}.png")
    asked = {name: {"imageId": name, "question": "What is it?", "answer": name} for name in photos}
    (folder / "train_balanced_questions.json").write_text(json.dumps(asked))
    return folder


def test_the_documented_detr_on_ray(mine, tmp_path):
    [text] = re.findall(r"```python\n(from transformers.*?)```", (DOCS / "own-data.md").read_text(), re.S)
    exec(text, cell := {"__name__": "__main__"})
    store = savqa.prepare("gqa", mine, tmp_path / "store", detector=cell["Detr"](), device="cpu", address="local")
    sign = store.regions["sign"]
    assert [sign.words[n] for n in sign.names[:, 0]] == ["stop sign"]
    np.testing.assert_allclose(sign.boxes[0] * 320, [68, 28, 252, 212], atol=10)
    run = train(store, tmp_path / "run", set={"held_out": 0}, epochs=2)
    found = savqa.ask(run, mine / "images" / "sign.png", "What is it?", detector=cell["Detr"](), device="cpu")
    assert found[0][0] == savqa.predict(run, store, "train", device="cpu")["sign"]


class Ink(savqa.Detector):
    """One region around whatever is dark, if anything is."""

    names, attributes = ("blot", "spot"), ("dark",)

    def __init__(self, dark=100, **changes):
        torch.manual_seed(0)
        self.dark, self.changes, self.model = dark, changes, torch.nn.Linear(4, 3)

    def detect(self, photos):
        return [self.find(photo) | self.changes for photo in photos]

    def find(self, photo):
        box = photo.convert("L").point(lambda value: value < self.dark).getbbox()
        boxes = torch.tensor([box] if box else []).reshape(-1, 4) / torch.tensor(photo.size * 2)
        count = len(boxes)
        names = {"names": [["blot", "spot"]] * count, "confidences": [[0.7, 0.3]] * count}
        attributes = {"attributes": ["dark"] * count, "attribute_confidences": [1] * count}
        return {"boxes": boxes, "features": self.model(boxes), **names, **attributes}


def test_an_own_detector_makes_views_and_is_asked_for_again(mine, tmp_path):
    store = savqa.prepare("gqa", mine, tmp_path / "store", detector=Ink(), device="cpu")
    assert [len(store.regions[image].boxes) for image in ("sign", "wall")] == [1, 0]
    assert isinstance(pickle.loads(pickle.dumps(store)).detector, Ink)
    changes = SIAMESE | {"held_out": 0}
    with pytest.raises(savqa.InputError, match=r"detector=Ink\(\.\.\.\)"):
        train(savqa.Store(store.path), tmp_path / "refused", set=changes)
    run = train(savqa.Store(store.path, detector=Ink()), tmp_path / "run", set=changes)
    assert run.config.selfgraph.augment == "photos"
    wall = mine / "images" / "wall.png"
    assert len(savqa.ask(run, wall, "What is it?", detector=Ink(), device="cpu")) == 3
    for detector, message in ((None, "Pass it again"), (Ink(dark=90), "is not the one")):
        with pytest.raises(savqa.InputError, match=message):
            savqa.ask(run, wall, "What is it?", detector=detector, device="cpu")
    with pytest.raises(savqa.InputError, match="other files or options"):
        savqa.prepare("gqa", mine, store.path, detector=Ink(dark=90), device="cpu")


def test_identity_follows_weights_settings_and_code(monkeypatch):
    identities, tuned = [Ink().identity(), Ink(dark=90).identity()], Ink()
    assert open_detector(Ink(), "cpu").identity() == identities[0]
    tuned.model.bias.data[0] += 1e-3
    identities.append(tuned.identity())
    monkeypatch.setattr(Ink, "find", lambda self, photo: {})
    assert len({*identities, Ink().identity()}) == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": [[10, 10, 200, 200]]}, "pixels, and not shares"),
        ({"boxes": [[0.5, 0.5, 0.1, 0.1]]}, "negative size"),
        ({"names": [["blot", "cat"]]}, "'cat' is not among its `names`"),
        ({"confidences": [[70, 30]]}, "not between 0 and 1"),
        ({"confidences": [0.7]}, r"names of shape \(1, 2\) and confidences \(1,\)"),
    ],
)
def test_a_detectors_mistake_is_named(mine, tmp_path, changes, message):
    with pytest.raises(savqa.InputError, match=rf"Ink\.detect gave for .*clock\.png is wrong: .*{message}"):
        savqa.prepare("gqa", mine, tmp_path / "store", detector=Ink(**changes), device="cpu")


def test_owlvit_is_known_by_all_its_weights_and_as_format_1_knew_it(mine):
    old = {"regions": "owlvit-b02fac337518ff9e/523/76d74ab67b77efdb"}
    detector = open_detector("owlvit", "cpu", old)
    source = Detected(detector)
    regions = source.one(Image.open(mine / "images" / "sign.png"))
    assert regions.words[regions.names[0, 0]] == "stop sign"
    assert source.signature(detector.family()) == old["regions"]
    # If this fails after an edit that changes no region, add owlvit.code() to owlvit.VERSIONS.
    new = old | {"detector": "9217d5a571af6176"}
    assert detector.identity() == new["detector"], owlvit.code()
    detector.model.class_head.dense0.bias[0] += 1
    with pytest.raises(savqa.InputError, match="is not the one"):
        open_detector(detector, "cpu", new)
