"""Which image is it?"""

import base64
import json
import shutil

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageColor

import savqa
from savqa.data.images import match


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["images/cats/1.jpg", "images/dogs/1.jpg"], {"cats/1.jpg": 0, "dogs\\1": 1, "./images/dogs/1.jpg": 1}),
        (["images/dogs/1.jpg", "a.png"], {"cats/1.jpg": None, "a.jpg": None, "1": 0, "a": 1}),
        (["a.jpg", "a.png", "a.JPG"], {"a.png": 1, "a.jpg": 0, "a.JPG": 2}),
        (["images/1.jpg", "images/cats/1.jpg"], {"1": 0, "/home/me/cats/1.jpg": 1}),
        (["train0"], {"train0": 0, "train0.jpg": 0}),
        (["1.jpg"], {"1.jpg": 0, "cats/1.jpg": None}),
        (["007.png", "7.png"], {"7": 1, "007": 0}),
        (["train2017/000000000009.jpg", "COCO_val2014_000000000030.jpg.npz"], {"COCO_9": 0, "30": 1}),
        (["C:\\photos\\n15.JPG", "cafe\u0301.jpg", "v1.2.jpg", "v1.3.jpg"], {"n15": 0, "caf\u00e9": 1, "v1.2": 2}),
    ],
)
def test_the_exact_name_wins_and_a_short_one_serves(names, expected):
    assert match(expected, names, "here") == {image: names[n] for image, n in expected.items() if n is not None}


@pytest.mark.parametrize(
    ("images", "names", "both"),
    [
        (["1"], ["images/train/1.jpg", "images/val/1.jpg"], "images/train/1.jpg or images/val/1.jpg"),
        (["a"], ["a.jpg", "a.png"], "a.jpg or a.png"),
        (["cats/1.jpg", "dogs/1.jpg"], ["1"], "cats/1.jpg or dogs/1.jpg"),
        (["a.jpg", "a.png"], ["a"], "a.jpg or a.png"),
    ],
)
def test_an_ambiguity_is_refused_with_both_named(images, names, both):
    with pytest.raises(savqa.InputError, match=both):
        match(images, names, "here")


def test_many_photos_of_one_name():
    names = [f"case{n}/source.jpg" for n in range(20_000)]
    assert list(match(names, names, "here").items()) == list(zip(names, names, strict=True))


class Paint(savqa.Detector):
    """One region, whose features are the photo's color."""

    names = ("wall",)

    def detect(self, photos):
        one = {"boxes": [[0, 0, 1, 1]], "names": ["wall"], "confidences": [1]}
        return [one | {"features": [photo.getpixel((0, 0))]} for photo in photos]


def write(folder, photos=None, **splits):
    folder.mkdir(exist_ok=True)
    for name, color in (photos or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 24), color).save(folder / name)
    for split, images in splits.items():
        asked = {f"{split}{n}": {"imageId": x, "question": "What?", "answer": "it"} for n, x in enumerate(images)}
        (folder / f"{split}_balanced_questions.json").write_text(json.dumps(asked))
    return folder


def write_features(folder, values):
    def encoded(*numbers):
        return base64.b64encode(np.array(numbers, "f4").tobytes()).decode()

    rows = (f"{name}\t32\t24\t1\t{encoded(0, 0, 32, 24)}\t{encoded(x)}\n" for name, x in values.items())
    (folder / "obj36.tsv").write_text("".join(rows))
    return folder


def prepare(folder, **options):
    return savqa.prepare("gqa", folder, folder.with_name(f"{folder.name}-store"), **options)


def test_each_image_gets_its_own_photo(tmp_path, caplog):
    pillow_heif.register_heif_opener()
    colors = {"train/1.png": "red", "val/1.png": "blue", "linked/2": "lime", "phone": "white", "more/3.png": "yellow"}
    paths = ["images/train/1.png", "images/val/1.png", "../far/2.png", "images/phone.HEIC", "more/3.png"]
    folder = write(tmp_path / "files", dict(zip(paths, colors.values(), strict=True)), train=[*colors, "gone"])
    (folder / "images" / "linked").symlink_to(tmp_path / "far")
    (tmp_path / "far" / "loop").symlink_to(folder / "images")
    (folder / "images" / "gone.cr2").touch()
    store = prepare(folder, detector=Paint())
    for (image, color), path in zip(colors.items(), paths, strict=True):
        assert store.regions[image].features[0].tolist() == pytest.approx(ImageColor.getrgb(color), abs=3)
        assert store.photo(image).samefile(folder / path)
    assert "In one case, files among the photos have no photo's suffix, and are skipped" in caplog.text
    assert "In one case, images of train have no photo that can be read, and so no regions: gone." in caplog.text

    shutil.move(shutil.copy(folder / paths[0], tmp_path / "copy.png"), folder / paths[0])
    write(folder, {paths[1]: "black"}), (folder / paths[3]).unlink()
    assert [store.photo(image) for image in ("train/1.png", "val/1.png", "phone", "gone")] == [
        folder / paths[0],
        *[None] * 3,
    ]


def test_copies_of_a_photo_are_no_ambiguity(tmp_path):
    folder = write(tmp_path / "files", {"images/a/1.png": "red", "images/b/1.png": "blue"}, train=["1"])
    with pytest.raises(savqa.InputError, match=r"images/a/1\.png or images/b/1\.png"):
        prepare(folder, detector="none")
    assert prepare(write(folder, {"images/b/1.png": "red"}), detector="none").photo("1") == folder / "images/a/1.png"


def test_rows_and_graphs_follow_the_same_rule(tmp_path):
    folder = write(tmp_path / "files", train=["cats/1.jpg", "dogs/1.jpg", "2", "2.jpg"])
    write_features(folder, {"dogs/1.jpg": 1, "birds/1.jpg": 2, "cats/1": 3, "0002": 4})
    graphs = {key: {"objects": {"0": {"name": key[0], **dict.fromkeys("xywh", 0.1)}}} for key in ("dogs/1", "2", "x")}
    (folder / "train_sceneGraphs.json").write_text(json.dumps(graphs))
    store = prepare(folder)
    features = {image: regions.features.item() for image, regions in store.regions.items()}
    assert features == {"dogs/1.jpg": 1, "cats/1.jpg": 3, "2": 4, "2.jpg": 4}
    names = {image: scene.name(0) for image, scene in store.split("train").graphs.items()}
    assert names == {"dogs/1.jpg": "d", "2": "2", "2.jpg": "2", "x": "x"}


def test_the_same_photo_is_known_in_any_store(tmp_path, caplog):
    photos = {"images/a.png": "red", "images/b.png": "blue", "images/c.png": "lime", "images/copy.png": "blue"}
    first = prepare(write(tmp_path / "1", photos, train=[*"abc"], val=["a.png", "copy"]), detector="none")
    assert "2 images of val are also in train" in caplog.text
    known = first.identify("abc")
    assert first.same_images(["a.png", "copy"], "abc", known) == {"a.png": "a", "copy": "b"}

    # a is compressed again, b is another photo, and d is a copy of c.
    photos = {"images/a.jpg": "red", "images/b.png": "white", "images/d.png": "lime", "images/e.jpg": "blue"}
    second = prepare(write(tmp_path / "2", photos, train=[*"abcde"]), detector="none")
    assert second.same_images("abcde", "abc", json.loads(json.dumps(known))) == {"a": "a", "c": "c", "d": "c"}
    assert second.same_images("abcde", ["a.jpg", "b"], {}) == {"a": "a.jpg", "b": "b"}


def test_without_photos_the_regions_tell(tmp_path):
    values = {"a": 1, "b": 2, "copy": 1, "x/b": 3}
    first = prepare(write_features(write(tmp_path / "1", train=values), values))
    assert first.same_images(["copy", "x/b"], "ab", first.identify("ab")) == {"copy": "a"}
    values = {"a.jpg": 1.01, "c": 2, "d": 5}
    second = prepare(write_features(write(tmp_path / "2", train=values), values))
    assert second.same_images(values, "ab", first.identify("ab")) == {"a.jpg": "a", "c": "b"}
