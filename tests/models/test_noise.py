import numpy as np
import pytest
from helpers import ALIGNED, train
from PIL import Image, ImageDraw

import savqa
from savqa.data.scene import Regions
from savqa.reports.evaluation import Answerer
from savqa.scene_graphs.noise import lots, noisy_photo, noisy_question, noisy_regions, turned_back


@pytest.mark.parametrize("angle", [-45, 10, 30])
def test_a_box_on_a_turned_photo_finds_its_way_back(angle):
    photo = Image.new("RGB", (400, 240), "gray")
    ImageDraw.Draw(photo).ellipse((250, 60, 290, 100), "red")
    pixels = np.asarray(noisy_photo(photo, angle, lots(angle))).astype(int)
    y, x = np.nonzero(pixels[..., 0] - pixels[..., 1] > 90)
    box = np.array([[x.min() / 400, y.min() / 240, x.max() / 400, y.max() / 240]])
    original = pytest.approx([250 / 400, 60 / 240, 290 / 400, 100 / 240], abs=0.02)
    assert box[0] != original
    assert turned_back(box, angle, photo.size)[0] == original


def test_from_one_to_half_of_the_words_are_replaced():
    tokens = np.array([3, 5, 7, 9, 3, 5, 7])
    changed = {(noisy_question(tokens, np.unique(tokens), lots(n)) != tokens).sum() for n in range(100)}
    assert changed == {1, 2, 3}


def test_a_ready_made_graph_keeps_its_edges_between_the_same_regions():
    names, ones = np.arange(40, dtype=np.int32)[:, None], np.ones((40, 1), np.float32)
    edges = np.array([[n, 99, n + 1] for n in range(39)], np.int32)
    found = noisy_regions(Regions(ones.repeat(4, 1), ones, names, ones, names, ones, [], edges, ones[1:, 0]), lots(0))
    assert 20 < len(found.edges) < 39
    assert (np.diff(found.names[found.edges[:, ::2], 0]) == 1).all()


@pytest.mark.parametrize(
    "changes", [None, {"graphs": "true"}, ALIGNED | {"graphs": "true"}], ids=["paper", "true", "aligned"]
)
def test_each_noise_changes_its_own_input_alone_and_is_named(store, run, tmp_path, changes):
    run = train(store, tmp_path / "run", set=changes, epochs=1) if changes else run
    kind = "regions" if run.config.uses_regions else "graph"

    def shown(noise):
        example = Answerer(run, store, device="cpu", noise=noise).example(0)
        return example.tokens.tolist(), example.scene.boxes.tolist()

    (words, boxes), (other_words, other_boxes) = shown(None), shown("both")
    assert words != other_words and boxes != other_boxes
    assert (shown("image"), shown("question")) == ((words, other_boxes), (other_words, boxes))
    assert savqa.evaluate(run, store, noise="both", device="cpu")["noise"] == [kind, "question"]
    assert savqa.evaluate(run, store, device="cpu") == run.scores


def test_an_unknown_noise_is_refused(store, run):
    with pytest.raises(savqa.InputError, match="image or question or both"):
        savqa.evaluate(run, store, noise="blur")
