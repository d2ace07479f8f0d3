"""The photo stream, and its fusion with the aligned model."""

import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ALIGNED, train
from matplotlib.cbook import get_sample_data
from PIL import Image
from safetensors.torch import load_file

import savqa
from savqa.config import Photo
from savqa.data.hub import fetch
from savqa.files import cache_folder
from savqa.models.pretrained.backbone import Asked
from savqa.models.pretrained.blip import Blip
from savqa.models.pretrained.fusion import PHOTO_ALONE, Fusion
from savqa.models.pretrained.spelling import spell
from savqa.models.pretrained.states import States
from savqa.reports.evaluation import Answerer
from savqa.training.plan import Plan

BOTH = ALIGNED | {"model.streams": "aligned,photo"}
ALONE = {"model.streams": "photo", "train": {"batch": 8, "learning_rate": 0.02}}
DOCS = Path(__file__).parents[2] / "docs"


@torch.no_grad()
def test_blip_is_that_of_transformers():
    from transformers import BlipForQuestionAnswering, BlipProcessor

    ours = Blip(Photo(precision="float32"))
    theirs, processor = (
        kind.from_pretrained(fetch(Photo.backbone)) for kind in (BlipForQuestionAnswering, BlipProcessor)
    )
    photos = [Image.open(get_sample_data("grace_hopper.jpg")), Image.new("RGB", (90, 60), "red")]
    asked = [(0, "What is behind her?"), (0, "Hat color?"), (1, "What color is all of this picture?")]
    answers = [["american flag", "wall"], ["white"], ["red", "polka dots"]]
    given = Asked(ours.encode(photos), [2, 1], [question for _, question in asked])
    expected, generated = [], []
    for (n, question), row in zip(asked, answers, strict=True):
        inputs = processor(photos[n], question, return_tensors="pt")
        seen = theirs.vision_model(inputs.pixel_values)[0]
        read = theirs.text_encoder(inputs.input_ids, encoder_hidden_states=seen)[0]
        for ids in (processor.tokenizer(answer).input_ids[1:] for answer in row):
            logits = theirs.text_decoder(torch.tensor([[ours.begin, *ids[:-1]]]), encoder_hidden_states=read).logits
            expected.append(logits[0].log_softmax(1)[range(len(ids)), ids].sum())
        generated.append(processor.decode(theirs.generate(**inputs, max_new_tokens=9)[0], skip_special_tokens=True))
    torch.testing.assert_close(ours.likelihoods(given, answers), torch.stack(expected), atol=0.03, rtol=0)
    scores, extra = ours.answer(given, ["yes"])
    assert [["yes", *extra][n] for n in scores.argmax(1)] == generated


def test_whole_answers_are_scored_on_and_off_the_list():
    words = ["end", "coffee", "table", "cup", "rocket", "tv", "stand", "set"]
    following = {(): {1: 0.6, 4: 0.38, 5: 0.02}, (1,): {2: 0.5, 3: 0.4, 0: 0.1}}

    def next_tokens(_, beginnings):
        return torch.tensor([[following.get(x, {0: 1}).get(n, 1e-9) for n in range(8)] for x in beginnings]).log()

    listed = ["coffee", "coffee table", "tv stand", "tv set"]
    spelt, text = lambda x: (*map(words.index, x.split()), 0), lambda x: " ".join(words[n] for n in x)
    scores, extra = spell(next_tokens, 2, listed, spelt, text, 0)
    expected = {
        "coffee": 0.06,
        "coffee table": 0.3,
        "tv stand": 0.01,
        "tv set": 0.01,
        "coffee cup": 0.24,
        "rocket": 0.38,
    }
    assert dict(zip([*listed, *extra], scores[1].exp().tolist(), strict=True)) == pytest.approx(expected)


def test_fusion_learns_whom_to_trust_on_each_kind_and_leaves_other_answers_alone():
    answers, rng = ["yes", "no", "left", "right"], np.random.default_rng(0)
    truth = torch.tensor(rng.integers(4, size=800))
    credit, guess = torch.eye(5)[truth], torch.eye(5)[truth // 2 * 2 + torch.tensor(rng.integers(2, size=800))]
    sides = truth[:, None] > 1
    photo, graph = (
        (4 * torch.where(x, guess, credit) + 3 * (credit + guess > 0)).log_softmax(1) for x in (sides, ~sides)
    )
    fusion = Fusion(PHOTO_ALONE).fitted(photo, graph, credit, answers)
    assert (photo.argmax(1) == truth).float().mean() < 0.8
    assert (fusion(photo, graph, answers).argmax(1) == truth).all()
    counted, sure = torch.tensor([[0.01, 0.01, 0, 0, 0.98], [0.999, 0.001, 0, 0, 0]]).log().clamp(min=-30).split(1)
    assert fusion(counted, sure, answers).argmax() == 4


def test_states_are_kept_by_content_and_mended(blip, scenes, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings, photos = savqa.Config().set(blip).photo, sorted((scenes / "images").iterdir())[:4]
    states = States(Blip(settings))
    fresh = states(photos[0])
    assert not list(tmp_path.rglob("*.npz"))  # `ask` leaves nothing of a photo behind.
    exact = states.backbone.encode([Image.open(photos[0])])[0]
    assert 0 < (fresh - exact).std() < 0.1 * exact.std()
    states.fill([*photos, shutil.copy(photos[0], tmp_path / "copy.jpg")])
    files = list(tmp_path.rglob("*.npz"))
    assert len(files) == 4
    assert re.search(r"encodes 4 photos, once.*a minute or less.*--preset graph", caplog.text)
    with monkeypatch.context() as patch:
        patch.delattr(Blip, "encode")
        assert torch.equal(States(Blip(settings))(tmp_path / "copy.jpg"), fresh)
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    assert torch.equal(States(Blip(settings))(photos[0]), fresh)
    assert States(Blip(savqa.Config().set(blip).set({"photo.pixels": 48}).photo)).folder != states.folder


@pytest.fixture(scope="module")
def fused(store, blip, tmp_path_factory):
    return train(store, tmp_path_factory.mktemp("runs") / "fused", set=BOTH | blip | {"held_out": 0.3}, epochs=4)


def test_both_streams_learn_and_are_scored_apart(fused, store):
    adapted = [row["held_out/accuracy"] for row in fused.curves("photo") if "held_out/accuracy" in row]
    losses = [row["loss"] for row in fused.curves("photo") if "loss" in row]
    assert adapted[0] < 5 and max(adapted) > 10 and losses[-1] < 0.7 * losses[0]  # Random weights allow little more.
    alone, answerer = fused.scores["by_stream"], Answerer(fused, store, device="cpu")
    assert alone["photo"] > 10 and alone["aligned"] > 10 and fused.scores["seen_by_backbone"] == 0
    assert answerer.marks().credits == fused.marks.credits and answerer.streams["photo"] != answerer.streams["aligned"]
    assert Fusion.load(fused.path).weights != PHOTO_ALONE
    assert re.search(rf"fused: photo +{alone['photo']:.2f}", str(savqa.compare([fused])))
    rows = range(0, 60, 7)  # An answer does not depend on what else is in its batch.
    for row, (answer, confidence) in zip(rows, (answerer.rank([row])[0][0] for row in rows), strict=True):
        assert (answer, confidence) == (answerer.answers[row][0], pytest.approx(answerer.answers[row][1], abs=1e-3))


def test_the_photo_stream_alone_is_the_same_and_sees_only_pixels(fused, store, blip, scenes, tmp_path):
    schedule = {f"train.{key}": value for key, value in vars(fused.config.photo.train).items()}
    alone = train(store, tmp_path / "run", set=ALONE | blip | schedule | {"held_out": 0.3})
    torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (alone.path, fused.path / "photo")))
    assert (alone.scores["graphs"], alone.scores["accuracy"]) == ("none", fused.scores["by_stream"]["photo"])
    split, expected = store.split("val"), savqa.predict(alone, store, "val", device="cpu")
    asked = [q for q in map(split.question, range(len(split))) if q.image == "val0"]
    found = savqa.ask(alone, scenes / "images" / "val0.jpg", [q.text for q in asked], device="cpu")
    assert [answers[0][0] for answers in found] == [expected[q.id] for q in asked]
    savqa.ask(alone, np.zeros((9, 9)), "What is it?", figure=tmp_path / "why.png", device="cpu")
    assert Image.open(tmp_path / "why.png").width > 1000


def test_init_takes_each_stream_that_the_other_run_has(fused, store, blip, tmp_path):
    still = {"held_out": 0.3, "train.learning_rate": 0}
    alone = train(store, tmp_path / "alone", set=ALONE | blip | still, init=fused, epochs=1)
    torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (alone.path, fused.path / "photo")))
    graph = train(store, tmp_path / "graph", set=ALIGNED | still, init=fused, epochs=1)
    assert graph.scores["accuracy"] == pytest.approx(fused.scores["by_stream"]["aligned"], abs=4)
    both = train(
        store, tmp_path / "both", set=BOTH | blip | still | {"photo.train.learning_rate": 0}, init=alone, epochs=1
    )
    assert both.scores["by_stream"]["photo"] == alone.scores["accuracy"]
    with pytest.raises(savqa.InputError, match=r"has photo\.rank 4, not 2"):
        train(store, tmp_path / "other", set=BOTH | blip | {"photo.rank": 2}, init=fused)


def test_the_store_decides_the_default_streams(store, scenes, tmp_path):
    def streams(store, **changes):
        return Plan(store, savqa.load_config().set(changes)).config.model.streams

    assert (streams(store), streams(store, graphs="true")) == (("aligned", "photo"), ("aligned",))
    folder = shutil.copytree(scenes, tmp_path / "files", ignore=shutil.ignore_patterns("*sceneGraphs*"))
    options = {"splits": ["train"], "max_images": 9}
    assert streams(savqa.prepare("gqa", folder, tmp_path / "bare", detector="none", **options)) == ("photo",)
    moved = savqa.prepare("gqa", folder, tmp_path / "moved", **options)
    shutil.rmtree(folder / "images")
    assert streams(moved) == ("aligned",)


def test_a_split_whose_photos_have_gone_is_refused(fused, store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "store")
    (copy / "store.json").write_text(json.dumps(store.manifest | {"source": str(tmp_path)}))
    with pytest.raises(savqa.InputError, match=f"without a photo. Its photos have to be in {tmp_path}"):
        savqa.evaluate(fused, copy, device="cpu")


def test_photos_that_the_backbone_has_seen_are_labelled_and_fit_no_fusion(store, blip, tmp_path, monkeypatch):
    monkeypatch.setattr(savqa.Store, "origin", lambda *_: "COCO")
    run = train(store, tmp_path / "run", set=BOTH | blip | {"held_out": 0.3, "photo.train.epochs": 1}, epochs=1)
    fusion = Fusion.load(run.path)
    assert (fusion.weights, fusion.questions) == (Fusion.load(savqa.Run("builtin:photos").path).weights, 0)
    assert run.scores["seen_by_backbone"] == run.scores["questions"]
    assert "may have trained on the photos" in str(savqa.compare([run]))


def test_the_documented_backbone_on_ray(store, tmp_path):
    [text] = re.findall(r"```python\n(import torch.*?)```", (DOCS / "photos.md").read_text(), re.S)
    exec(text, cell := {"__name__": "__main__"})
    parts, before = {"backbone": cell["Colors"]}, {*cache_folder().glob("states/*")}
    run = train(store, tmp_path / "run", set=ALONE, parts=parts, workers=2, epochs=3)
    [folder] = {*cache_folder().glob("states/*")} - before
    assert len(list(folder.iterdir())) == 80 + 10
    assert run.curves()[-1]["loss"] < 0.9 * run.curves()[1]["loss"] < math.inf
    with pytest.raises(savqa.InputError, match="its own backbone"):
        savqa.evaluate(run, store)
