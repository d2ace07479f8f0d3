"""Files as people have them, and stores and runs that others made."""

import json
import math
import pickle
import shutil

import numpy as np
import pytest
from helpers import ALIGNED, SIAMESE, editing, train
from PIL import Image
from transformers import AutoTokenizer

import savqa
from savqa.data import text
from savqa.data.photos import open_photo
from savqa.data.table import Table
from savqa.scene_graphs.detectors.owlvit import MODELS, OwlViT

ODD = [
    "?",
    "これは何色ですか",
    "Quelle est la couleur du cercle ?",
    "🙂🙂",
    "zxqv " * 200,
    r"$\frac{$ <b>&amp;",
    "\x00",
]


@pytest.mark.parametrize("form", ["train_balanced_questions/part{}.json", "train_balanced_questions_{}.json"])
def test_shards_give_the_same_store(files, store, tmp_path, form):
    whole = files / "train_balanced_questions.json"
    entries = list(json.loads(whole.read_text()).items())
    whole.unlink()
    for n, part in enumerate((entries[:100], entries[100:])):
        (files / form.format(n)).parent.mkdir(exist_ok=True)
        (files / form.format(n)).write_text(json.dumps(dict(part)))
    assert savqa.prepare("gqa", files, tmp_path / "a").manifest["fingerprint"] == store.manifest["fingerprint"]
    (files / form.format(2)).write_text(json.dumps(dict(entries[:1])))
    with pytest.raises(savqa.InputError, match=r"question train0-0.* Keep one"):
        savqa.prepare("gqa", files, tmp_path / "b")


def test_the_all_file_is_read_on_request_or_where_it_is_alone(files, tmp_path):
    entries = json.loads((files / "val_balanced_questions.json").read_text())
    more = {"x": {"imageId": "val0", "question": "Why?", "answer": "no", "isBalanced": False}}
    (files / "val_all_questions.json").write_text(json.dumps(entries | more))

    def count(name, **options):
        return len(savqa.prepare("gqa", files, tmp_path / name, detector="none", **options).split("val"))

    assert (count("usual"), count("asked", splits=["val_all"])) == (150, 151)
    (files / "val_balanced_questions.json").unlink()
    assert count("alone") == 151


def test_typed_quotes_and_spaces_change_nothing(files, tmp_path):
    def prepared(name, question, answer):
        with editing(files / "val_balanced_questions.json") as questions:
            questions["val0-0"] |= {"question": question, "answer": answer}
        return savqa.prepare("gqa", files, tmp_path / name, splits=["val"], detector="none").split("val")

    plain, typed = prepared("a", "What's it?", "red"), prepared("b", " What\u2019s\xa0it?", "red ")
    assert plain.words == typed.words and plain.answers_to(0) == typed.answers_to(0) == [("red", 1)]


def test_five_questions_with_numbers_for_ids_train_and_answer(files, tmp_path):
    own = tmp_path / "mes données {1} [a]"
    own.mkdir()
    graphs = list(json.loads((files / "train_sceneGraphs.json").read_text()).values())
    asked = {n: {"imageId": n * 1.0, "question": "How many shapes?", "answer": n} for n in range(5)}
    (own / "train_balanced_questions.json").write_text(json.dumps(asked))
    with pytest.raises(savqa.InputError, match=r"images/ or train_sceneGraphs\.json"):
        train(savqa.prepare("gqa", own, own / "bare"), own / "run")
    (own / "train_sceneGraphs.json").write_text(json.dumps(dict(enumerate(graphs[:5]))))
    store = savqa.prepare("gqa", own, own / "store")
    run = train(store, own / "run", set=ALIGNED)
    assert store.split("train").images == list("01234")
    assert set(run.answers[:4]) <= set("01234") and list(savqa.predict(run, store, "train")) == list("01234")


@pytest.mark.parametrize("model", [{"model.streams": "semantic"}, ALIGNED, SIAMESE], ids=["savqa", "recipe", "gat"])
@pytest.mark.filterwarnings("ignore:Glyph")
def test_any_question_gets_an_answer_or_a_message(store, tmp_path, model):
    asker = savqa.Asker(train(store, tmp_path / "run", graphs="true", epochs=1, set=model), device="cpu")
    graph = {"objects": {"1": {"name": r"$\qwzx$", "x": 0, "y": 0, "w": 0, "h": 0, "attributes": ["é"]}}}
    for image in (graph, {"objects": {}}):
        for question in ODD:
            assert math.isclose(sum(p for _, p in asker(image, question, top=1000)), 1, abs_tol=1e-3)
    asker.figure(graph, r"Is it $\nonsense$?").savefig(tmp_path / "figure.png")  # As TeX, neither would draw.
    for question in ("", " \n", "a" * 1001):
        with pytest.raises(savqa.InputError, match="it takes 1 to 1,000"):
            asker(graph, question)


def test_a_photo_past_the_limit_is_refused(tmp_path):
    Image.new("1", (12_000, 10_001)).save(tmp_path / "huge.png")
    with pytest.raises(savqa.InputError, match="the limit is 120,000,000"):
        open_photo(tmp_path / "huge.png")


def test_without_the_spacy_model_the_message_has_the_command(monkeypatch):
    monkeypatch.setattr(text, "MODEL", "en_core_web_absent")
    with pytest.raises(savqa.InputError, match="-m spacy download en_core_web_absent"):
        text._spacy.__wrapped__()


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["store/vectors.npy", "run/generator/vectors.npy", "run/model.safetensors"])
def test_a_pickle_in_a_store_or_run_is_not_executed(store, run, tmp_path, name):
    shutil.copytree(store.path, tmp_path / "store", ignore=shutil.ignore_patterns("stages"))
    shutil.copytree(run.path, tmp_path / "run")
    if name.endswith("npy"):
        np.save(tmp_path / name, np.array([Touch(tmp_path / "touched")]))
    else:
        (tmp_path / name).write_bytes(pickle.dumps(Touch(tmp_path / "touched")))
    with pytest.raises(savqa.InputError, match="damaged"):
        savqa.evaluate(tmp_path / "run", tmp_path / "store")
    assert not (tmp_path / "touched").exists()


def test_a_table_of_objects_is_refused(store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "store", ignore=shutil.ignore_patterns("stages"))
    with editing(copy / "regions" / "table.json") as table:
        table["columns"]["boxes"] = {"dtype": "|O", "shape": [2]}
    with pytest.raises(savqa.InputError, match="holds only numbers"):
        Table(copy / "regions")


def test_a_runs_bert_config_cannot_name_code(store, bert, tmp_path):
    run = train(store, tmp_path / "run", graphs="true", epochs=1, set=SIAMESE | bert)
    with editing(run.path / "bert" / "config.json") as config:
        config["attn_implementation"] = "no such kernel"
    run.seal(finished=True)  # as its author could
    assert savqa.evaluate(run, store, device="cpu") == run.scores


def test_a_detectors_config_cannot_name_code(tmp_path):
    usual = OwlViT()
    usual.model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(MODELS["owlvit"]).save_pretrained(tmp_path)
    with editing(tmp_path / "config.json") as config:
        config["attn_implementation"] = "no such kernel"
    assert OwlViT(str(tmp_path)).queries.equal(usual.queries)
