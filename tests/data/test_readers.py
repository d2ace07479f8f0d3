"""Question, graph and prediction files, as other programs write them and as people spoil them."""

import json
from random import Random

import numpy as np
import pytest

import savqa
from savqa.data.checks import counting_repairs
from savqa.data.datasets.gqa import GQA, given_graph
from savqa.data.datasets.questions import QuestionFiles
from savqa.data.datasets.vqa2 import VQA2
from savqa.data.words import Vocabulary
from savqa.files import MAX_DEPTH, Nesting, read_json
from savqa.reports.scores import describe

ROWS = [("0101", "7", "What is it?", "vase"), ("102", "8", "Is it blue?", "yes")]
ASKED = {key: {"imageId": image, "question": text, "answer": answer} for key, image, text, answer in ROWS}
RIGHT = {key: answer for key, _, _, answer in ROWS}


def lines(entries):
    return "".join(json.dumps(entry) + "\r\n" for entry in entries) + "\n"


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def score(folder, questions=ASKED, predictions=RIGHT, **options):
    return savqa.score("gqa", write(folder / "q.json", questions), write(folder / "p.json", predictions), **options)


def read(dataset, folder, split="train"):
    files = QuestionFiles(dataset, dataset.splits(folder, None)[split], None)
    return [(q.id, q.image, q.text, q.answers) for q in files]


@pytest.mark.parametrize("form", [list, lines, lambda rows: {"info": {"id": 1}, "questions": rows}])
@pytest.mark.parametrize(
    "entry",
    [
        lambda key, image, text, answer: {"question_id": key, "img_id": image, "sent": text, "label": {answer: 1.0}},
        lambda key, image, text, answer: {"question_id": key, "image": image, "question": text, "answer": answer},
        lambda key, image, text, answer: (
            {"text": f"{text}\nAnswer the question using a single word or phrase."}
            | {"question_id": key, "image": image, "answer": [answer]}
        ),
    ],
    ids=["lxmert", "lavis", "llava"],
)
def test_other_programs_questions(tmp_path, form, entry):
    write(tmp_path / "train_balanced_questions.jsonl", form([entry(*row) for row in ROWS]))
    assert read(GQA(), tmp_path) == [(*row[:3], [(row[3], 1)]) for row in ROWS]


@pytest.mark.parametrize("form", [list, lines])
@pytest.mark.parametrize("extra", [{"text": 1, "answer_id": 0, "prompt": 0}, {"pred_ans": 1, "answer": 0}, {"pred": 1}])
def test_other_programs_predictions_with_ids_as_numbers(tmp_path, form, extra, caplog):
    given = [{"question_id": int(key)} | {k: a if on else "x" for k, on in extra.items()} for key, a in RIGHT.items()]
    assert score(tmp_path, predictions=form(given))["accuracy"] == 100
    assert "but for leading zeros: 101 for 0101" in caplog.text


def test_what_could_mean_two_things_is_refused(tmp_path):
    with pytest.raises(savqa.InputError, match="either 'answer' or 'response' could be the prediction"):
        score(tmp_path, predictions=[{"id": key, "answer": a, "response": "no"} for key, a in RIGHT.items()])
    with pytest.raises(savqa.InputError, match="question 0101: it is one of GQA's questions"):
        score(tmp_path, predictions=ASKED)
    for twin in ("101", "00101"):
        with pytest.raises(savqa.InputError, match="only by leading zeros"):
            score(tmp_path, ASKED | {twin: ASKED["102"]}, {"101": "vase", "102": "yes"})


@pytest.mark.parametrize("blank", ["", " ", None, float("nan"), [], {}])
def test_a_blank_answer_is_none(tmp_path, blank):
    scores = score(tmp_path, ASKED | {"3": ASKED["102"] | {"answer": blank}})
    assert (scores["accuracy"], scores["questions"], scores["unanswered"]) == (100, 2, 1)
    assert "leaves out 1 question with no answer" in describe(scores)
    with pytest.raises(savqa.InputError, match="has no answers to score"):
        score(tmp_path, {"3": ASKED["102"] | {"answer": blank}})


def test_nan_is_blank_wherever_the_file_is_split(tmp_path):
    for padding in range(65_480, 65_540):  # The parser reads 64 KB at a time.
        path = write(tmp_path / "p.json", [{"prompt": "x" * padding, "id": "é", "prediction": float("nan")}])
        assert GQA().read_predictions(path) == {"é": ""}


def test_a_repair_is_counted_once_though_the_file_is_read_twice(tmp_path, caplog):
    write(tmp_path / "train_balanced_questions.json", ASKED | {"3": ASKED["102"] | {"answer": ""}})
    with counting_repairs():
        assert read(GQA(), tmp_path)[2][3] == []
    assert caplog.messages == ["In one case, questions have a blank answer, and count as unanswered: 3."]


def test_capitals_on_either_side_are_pointed_out(tmp_path, caplog):
    scores = score(tmp_path, ASKED | {"102": ASKED["102"] | {"answer": "Yes"}}, RIGHT | {"0101": "Vase."})
    assert (scores["accuracy"], scores["lenient_accuracy"], scores["near_misses"]) == (0, 100, 2)
    assert "set aside, the accuracy is 100.00" in describe(scores)
    assert "true answers have capitals" in caplog.text


def test_choices_in_shards(tmp_path):
    for n, key in enumerate(ASKED):
        write(tmp_path / "train_choices" / f"{n}.json", {key: {"valid": ["yes", "vase"], "plausible": ["yes"]}})
    asked = {key: q | {"types": {"detailed": "any"}} for key, q in ASKED.items()}
    for name in ("train_choices", "train_choices.json"):
        scores = score(tmp_path, asked, choices=tmp_path / name)
        assert (scores["validity"], scores["plausibility"]) == (100, 50)


QUESTION, PEOPLE = {"question_id": 90, "image_id": 9, "question": "Why?"}, ["red"] * 9 + ["Blue"]
ANNOTATION = {"question_id": 90, "image_id": 9, "answers": [{"answer": answer} for answer in PEOPLE]}
OFFICIAL = "v2_OpenEnded_mscoco_train2014_questions.json"
PHOTO = "COCO_train2014_000000000009"


@pytest.mark.parametrize(
    "files",
    [
        {
            f"questions/{OFFICIAL}": {"questions": [QUESTION]},
            "annotations/v2_mscoco_train2014_annotations.json": {"annotations": [ANNOTATION]},
        },
        {"vqacp_v2_train_questions.json": [QUESTION], "vqacp_v2_train_annotations.json": [ANNOTATION]},
        {OFFICIAL: [{"question_id": 90, "image": f"train2014/{PHOTO}.jpg", "question": "Why?", "answer": PEOPLE}]},
        {OFFICIAL: [{"question_id": 90, "img_id": PHOTO, "sent": "Why?", "label": {"blue": 0.3, "red": 1}}]},
    ],
    ids=["folders", "vqa-cp", "lavis", "lxmert"],
)
def test_vqa2_in_other_layouts(tmp_path, files):
    for name, content in files.items():
        write(tmp_path / name, content)
    assert read(VQA2(), tmp_path) == [("90", "COCO_9", "Why?", [("red", 1), ("blue", pytest.approx(0.3))])]


def graph(size=None, **box):
    cup = {"name": "cup", "x": 0.5, "y": 0.5, "w": 0.25, "h": 0.25, "relations": [{"name": "on", "object": 10}]}
    return {"objects": {2: cup | box, np.int64(10): cup | {"relations": []}}} | (size or {})


def test_integer_keys_keep_their_edges():
    assert given_graph(graph()).edges[:, ::2].tolist() == [[1, 0]]  # in the order of a file's "10" and "2"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (graph(x=120), "in pixels, so it needs the image's width and height"),
        (graph({"width": 640}, x=120), "'height' is missing"),
        (graph({"width": 640, "height": 480}), "shares of the image"),
        (graph({"width": -640, "height": 480}), "its size is -640 by 480"),
        (graph(w=-0.1), "cannot be negative"),
        (graph(x="left"), "expected a number, found 'left'"),
        (graph(relations=["on"]), "expected an object"),
        ({"objects": [{"name": "cup"}]}, "expected an object"),
    ],
)
def test_a_bad_graph_is_refused(entry, message):
    with pytest.raises(savqa.InputError, match=message):
        given_graph(entry)


def test_a_graph_files_repairs_are_counted(tmp_path, caplog):
    cup = {"name": "cup", "x": 50, "y": 50, "w": -25, "h": 90, "attributes": ["red", "red"]}
    objects = {"1": cup | {"relations": [{"name": "on", "object": "2"}]}}
    write(tmp_path / "val_sceneGraphs.json", lines([{"image_id": 7, "width": 100, "height": 100, "objects": objects}]))
    with counting_repairs():
        [(image, scene)] = GQA().graphs(tmp_path, "val", Vocabulary())
    assert (image, scene.boxes.tolist()) == ("7", [[0.25, 0.5, 0.5, 1]])
    for cause in ("lead to no object", "are repeats", "negative size", "outside their image"):
        assert [line[:6] for line in caplog.messages if cause in line and "image 7" in line] == ["In one"]


READERS = pytest.mark.parametrize(
    "reader", [read_json, GQA().read_predictions, lambda path: list(GQA().read_questions(path))]
)


@READERS
def test_deep_json_is_refused(tmp_path, reader):
    with pytest.raises(savqa.InputError, match="more than 64 deep"):
        reader(write(tmp_path / "deep.json", '{"1": ' + "[" * 20_000 + "]" * 20_000 + "}"))


def test_depth_is_counted_outside_text_wherever_a_file_is_split():
    rng, value = Random(0), []
    for _ in range(MAX_DEPTH - 1):
        value = ["".join(rng.choices('[]{}"\\\n', k=rng.randrange(6))), value]
    content = json.dumps(value).encode()
    for size in (1, 2, 3, 7, len(content)):
        pieces = [content[n : n + size] for n in range(0, len(content), size)]
        list(map((nesting := Nesting("file")).check, pieces))
        assert nesting.depth == 0
        with pytest.raises(savqa.InputError, match="deep"):
            list(map(nesting.check, [b"[", *pieces]))


@READERS
def test_only_a_cut_file_is_called_cut(tmp_path, reader):
    path, entry = tmp_path / "file", {"id": 1, "image": "é", "text": "\x01", "b": [True, None, -1.5e-9]}
    whole = json.dumps([entry], ensure_ascii=False).encode()
    for end in range(1, len(whole)):
        path.write_bytes(whole[:end])
        with pytest.raises(savqa.InputError, match="If its download was cut"):
            reader(path)
    for old, new in (
        (b"true", b"True"),
        (b'"', b"'"),
        (b"}]", b"},]"),
        (b", ", b" "),
        (whole, b"<html>"),
        (whole, b""),
    ):
        path.write_bytes(whole.replace(old, new))
        with pytest.raises(savqa.InputError, match=r"not valid JSON \(|is empty") as error:
            reader(path)
        assert "download" not in str(error.value)
