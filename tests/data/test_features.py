"""The same regions in every layout."""

import base64
import json

import h5py
import numpy as np
import pytest
from helpers import ALIGNED, train

import savqa
from savqa.data.features.layouts import open_features
from savqa.data.features.networks import profile, same_network
from savqa.data.images import Name
from savqa.data.words import Vocabulary
from savqa.reports.evaluation import Answerer

SIZE = WIDTH, HEIGHT = 800, 600
RNG = np.random.default_rng(0)
BOXES = {"7": np.array([[0, 30, 400, 300], [80, 60, 799, 599]], "f4"), "12": np.array([[8, 6, 799, 599]], "f4")}
FEATURES = {image: RNG.random((len(boxes), 5), "f4") for image, boxes in BOXES.items()}


def row(*fields):
    return "\t".join(base64.b64encode(x.tobytes()).decode() if isinstance(x, np.ndarray) else str(x) for x in fields)


def save(path, lines, end="\n"):
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


def bottom_up(folder):
    whole = [row(image, *SIZE, len(boxes), boxes, FEATURES[image]) for image, boxes in BOXES.items()]
    broken = [whole[1][:-9], whole[1][:12]]  # as in the released files: their image comes again
    return [save(folder / "a.tsv.0", [whole[0], *broken], "\r\n"), save(folder / "a.tsv.1", whole[1:], "\r\n")]


def lxmert(folder):
    save(folder / "objects_vocab.txt", ["cat", "dog,puppy"]), save(folder / "attributes_vocab.txt", ["red"])
    lines = []
    for image, boxes in BOXES.items():
        ids, sure = np.ones(len(boxes), "i8"), np.ones(len(boxes), "f4")
        name = f"COCO_train2014_{int(image):012}"
        lines.append(row(name, HEIGHT, WIDTH, ids, sure, 0 * ids, 0 * sure, len(boxes), boxes, FEATURES[image]))
    return [save(folder / "a.tsv", lines)]


def openvqa_coco(folder):
    for image, boxes in BOXES.items():
        path = folder / f"COCO_val2014_{int(image):012}.jpg.npz"
        np.savez(path, x=FEATURES[image].T, bbox=boxes, image_w=WIDTH, image_h=HEIGHT)
    return [folder]


def openvqa_gqa(folder):
    for image, boxes in BOXES.items():
        np.savez(folder / f"{image}.npz", x=FEATURES[image], bbox=boxes, width=WIDTH, height=HEIGHT)
    return [folder / f"{image}.npz" for image in BOXES]


def gqa_objects(folder):
    info = {}
    for n, (image, boxes) in enumerate(BOXES.items()):
        with h5py.File(folder / f"gqa_objects_{n}.h5", "w") as file:
            for key, values in (("bboxes", boxes), ("features", FEATURES[image])):
                file[key] = np.pad(values[None], [(1, 0), (0, 100 - len(boxes)), (0, 0)])
        info[image] = {"file": n, "idx": 1, "objectsNum": len(boxes), "width": WIDTH, "height": HEIGHT}
    (folder / "gqa_objects_info.json").write_text(json.dumps(info))
    return [folder / "gqa_objects_1.h5"]


def vinvl(folder):
    features, predictions = [], []
    for image, boxes in BOXES.items():
        objects = [{"class": "dog", "conf": 1, "rect": box} for box in boxes.tolist()]
        place = np.pad(boxes / (SIZE * 2), [(0, 0), (0, 2)])
        features.append(row(image, len(boxes), np.hstack([FEATURES[image], place]).astype("f4")))
        found = objects if image == "12" else {"image_h": HEIGHT, "image_w": WIDTH, "objects": objects}
        predictions.insert(0, row(image, json.dumps(found)))
    save(folder / "predictions.tsv", predictions)
    return [save(folder / "features.tsv", features)]


def read(paths, images=BOXES):
    source = open_features(paths, Vocabulary())
    found = source.read(lambda name: Name.of(name).short in images)
    return source, {Name.of(name).short: regions for name, regions in found}


LAYOUTS = [bottom_up, lxmert, openvqa_coco, openvqa_gqa, gqa_objects, vinvl]


@pytest.mark.parametrize("write", LAYOUTS)
def test_every_layout_gives_the_same_regions(write, tmp_path):
    paths = write(tmp_path)
    found = read(paths)[1]
    assert found.keys() == BOXES.keys()
    for image, regions in found.items():
        np.testing.assert_array_equal(regions.boxes, BOXES[image] / np.array(SIZE * 2, "f4"))
        np.testing.assert_array_equal(regions.features, FEATURES[image].astype("f2"))
        assert {regions.words[n] for n in regions.names.flat} == ({"dog"} if write in (lxmert, vinvl) else set())
        assert not regions.attribute_confidences.any()
    assert list(read(paths, {"12", "absent"})[1]) == ["12"]


def test_layouts_of_one_width_are_told_apart_and_never_mixed(tmp_path):
    paths = []
    for write in (bottom_up, gqa_objects, vinvl):
        (tmp_path / write.__name__).mkdir()
        paths.append(write(tmp_path / write.__name__))
    assert len({read(one)[0].layout for one in paths}) == 3
    with pytest.raises(savqa.InputError, match="different layouts"):
        read(paths[0] + paths[1])


@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (bottom_up, "a.tsv.1", r"a\.tsv\.0, row 2"),
        (lxmert, "a.tsv", r"a\.tsv, row 2"),
        (openvqa_gqa, "12.npz", r"12\.npz"),
        (gqa_objects, "gqa_objects_1.h5", r"gqa_objects_1\.h5"),
        (vinvl, "features.tsv", r"features\.tsv, row 2"),
        (vinvl, "predictions.tsv", r"predictions\.tsv, image 7"),
    ],
)
def test_a_cut_file_is_named(write, name, message, tmp_path):
    paths = write(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-13])
    with pytest.raises(savqa.InputError, match=f"{message}.*{'' if write is bottom_up else 'cut short'}"):
        read(paths)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ((*SIZE, 1, np.array([[400, 300, 50, 60]], "f4")), "the box 400, 300, 50, 60 has a negative size"),
        ((-800, 600, 1, BOXES["12"]), "its image is -800 by 600"),
        ((8, 6, 1, BOXES["12"]), "far outside an image of 8 by 6"),
        (("wide", 600, 1, BOXES["12"]), "does not follow the bottom-up layout"),
    ],
)
@pytest.mark.parametrize("end", ["\n", ""])
def test_a_whole_file_with_a_bad_row_is_not_called_cut(fields, message, end, tmp_path):
    with pytest.raises(savqa.InputError, match=rf"a\.tsv, row 1.*{message}") as error:
        read([save(tmp_path / "a.tsv", [row("12", *fields, FEATURES["12"])], end)])
    assert "cut short" not in str(error.value)


def test_boxes_as_shares_give_the_same_regions(tmp_path):
    shares = BOXES["7"] / np.array(SIZE * 2, "f4")
    found = read([save(tmp_path / "a.tsv", [row("7", *SIZE, 2, shares, FEATURES["7"])])])[1]
    np.testing.assert_array_equal(found["7"].boxes, shares)


def test_one_id_with_two_different_rows_is_refused(tmp_path):
    paths = [save(tmp_path / f"{n}.tsv", [row("7", *SIZE, 1, BOXES["7"][n], FEATURES["7"][n])]) for n in (0, 1)]
    assert list(read([paths[0], paths[0]])[1]) == ["7"]
    with pytest.raises(savqa.InputError, match=r"0\.tsv, row 1, and others in .*1\.tsv, row 1"):
        read(paths)


def test_vinvl_vectors_that_end_in_no_box_stay_whole(tmp_path):
    vinvl(tmp_path)
    features = RNG.random((2, 32), "f4")
    found = read([save(tmp_path / "features.tsv", [row("7", 2, features)])])[1]
    np.testing.assert_array_equal(found["7"].features, features.astype("f2"))


@pytest.mark.parametrize("keys", [("image_w", "image_h"), ("width", "height")])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_npz_features_lie_either_way_round(keys, turn, tmp_path):
    np.savez(tmp_path / "7.npz", x=turn(FEATURES["7"]), bbox=BOXES["7"], **dict(zip(keys, SIZE, strict=True)))
    np.testing.assert_array_equal(read([tmp_path])[1]["7"].features, FEATURES["7"].astype("f2"))


def test_two_networks_of_one_layout_and_width_are_told_apart():
    def signatures(scale, regions=1000):
        return {"regions": "bottom-up/512", "profile": profile(RNG.exponential(scale, (regions, 512)))}

    one, other = RNG.random((2, 512))
    assert same_network(signatures(one), signatures(one))
    assert not same_network(signatures(one), signatures(other))
    # Too few regions, features that are all alike, and format 1 give no evidence against it.
    for unknown in (signatures(other, 50), signatures(1), {"regions": "bottom-up/512"}):
        assert same_network(signatures(one), unknown)


def test_regions_without_labels_train_a_generator_or_say_what_they_need(files, tmp_path):
    rows = [line.split("\t") for line in (files / "obj36.tsv").read_text().splitlines()]
    save(files / "obj36.tsv", ["\t".join([r[0], r[2], r[1], *r[7:]]) for r in rows])
    run = train(savqa.prepare("gqa", files, tmp_path / "store"), tmp_path / "run")
    recalls = [line["held_out/name_recall_1"] for line in run.curves("generator") if "held_out/name_recall_1" in line]
    assert recalls[-1] > recalls[0]
    (files / "train_sceneGraphs.json").unlink()
    with pytest.raises(savqa.InputError, match="--generator"):
        train(savqa.prepare("gqa", files, tmp_path / "bare"), tmp_path / "refused")


@pytest.mark.parametrize("changes", [{}, ALIGNED], ids=["paper", "aligned"])
def test_ready_made_graphs_stand_in_for_the_generator(files, store, tmp_path, changes):
    graph = {
        "bbox": [[0, 0, 9, 9], [0, 0, 400, 300], [400, 0, 799, 599], [1, 1, 5, 5]],
        "bbox_labels": [0, 1, 2, 1],
        "bbox_scores": [0.9, 0.8, 0.7, 0.001],
        "rel_pairs": [[1, 2], [2, 1], [0, 1], [3, 1]],
        "rel_labels": [1, 1, 1, 1],
        "rel_scores": [0.6, 0.001, 0.9, 0.9],
    }
    info = {
        "idx_to_files": [f"/photos/{image}.jpg" for image in store.regions],
        "ind_to_classes": ["__background__", "cup", "table"],
        "ind_to_predicates": ["__background__", "on"],
    }
    (files / "custom_data_info.json").write_text(json.dumps(info))
    (files / "custom_prediction.json").write_text(json.dumps(dict.fromkeys(range(len(store.regions)), graph)))
    given = savqa.prepare("gqa", files, tmp_path / "store", features=[files / "custom_prediction.json"])
    run = train(given, tmp_path / "run", set=changes, epochs=1)
    scene = Answerer(run, given, device="cpu").examples.graphs["testdev0"]
    assert [(scene.name(a), scene.words[p], scene.name(b)) for a, p, b in scene.edges] == [("cup", "on", "table")]
    assert scene.boxes[0].tolist() == [0, 0, 0.5, 0.5]
    assert run.scores["graphs"] == "predicted"
