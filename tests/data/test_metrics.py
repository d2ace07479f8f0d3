import json

import pytest

import savqa
from savqa.data.datasets.gqa import GQA
from savqa.metrics import Question, margin


def entry(answer, structural, group, entailed=(), detailed="plain", balanced=True):
    program = [{"operation": "select", "argument": "dog"}, {"operation": "exist", "argument": "?"}]
    return {
        "imageId": "1",
        "question": "Is it so?",
        "answer": answer,
        "isBalanced": balanced,
        "entailed": list(entailed),
        "types": {"structural": structural, "semantic": "obj", "detailed": detailed},
        "groups": {"global": group},
        "semantic": program,
    }


QUESTIONS = {
    "01": entry("red", "query", "color", ["01", "02", "05"]),
    "02": entry("blue", "query", "color", ["01"]),
    "03": entry("yes", "verify", None, ["01"]),
    "04": entry("shape", "compare", "", detailed="twoCommon"),
    "05": entry("no", "verify", None, balanced=False),
}
PREDICTIONS = {"01": "red", "02": "red", "03": "yes", "04": "color", "05": "no", "extra": "ignored"}


def score(folder, questions=QUESTIONS, predictions=PREDICTIONS, choices=None):
    (folder / "q.json").write_text(json.dumps(questions))
    (folder / "p.json").write_text(json.dumps([{"questionId": k, "prediction": v} for k, v in predictions.items()]))
    (folder / "c.json").write_text(json.dumps(choices))
    return savqa.score("gqa", folder / "q.json", folder / "p.json", choices=choices and folder / "c.json")


def test_each_figure_equals_a_worked_case(tmp_path):
    result = score(tmp_path, choices={key: {"valid": ["red", "yes"], "plausible": ["yes"]} for key in QUESTIONS})
    assert (result["questions"], result["accuracy"], result["open"], result["binary"]) == (4, 50, 50, 50)
    assert result["consistency"] == 75  # 01 entails one wrong and one right answer; 03 a right one
    assert (result["validity"], result["plausibility"]) == (100, 50)
    assert result["distribution"] == 0.02  # color: chi-square 2 over 2 questions; "": 1 over 1; 5 / 3 / 100
    assert result["by_steps"] == {"1": 50}
    assert result["counts"]["by_structural"] == {"compare": 1, "query": 2, "verify": 1}
    assert (result["counts"]["consistency"], result["counts"]["distribution"]) == (2, 3)


def test_consistency_is_unavailable_where_an_entailed_question_is_absent(tmp_path):
    result = score(tmp_path, {key: q for key, q in QUESTIONS.items() if key != "05"})
    assert (result["consistency"], result["validity"], result["accuracy"]) == (None, None, 50)


def test_a_missing_prediction_is_an_error(tmp_path):
    with pytest.raises(savqa.InputError, match=r"p\.json has no prediction for 1 of the 4 .* 02"):
        score(tmp_path, predictions={key: p for key, p in PREDICTIONS.items() if key != "02"})


def test_a_sub_score_is_null_where_most_questions_lack_its_field():
    questions = [Question(str(n), str(n), "Why?", [("a", 1)], structural="query" if n == 0 else None) for n in range(3)]
    result = GQA().scores(questions, dict.fromkeys("012", "a"))
    assert (result["accuracy"], result["open"], result["by_structural"]) == (100, None, None)


def test_the_margin_is_over_images():
    credits = [n // 20 % 2 for n in range(2000)]
    assert margin(credits, [str(n) for n in range(2000)]) == pytest.approx(196 * 0.5 / 2000**0.5, rel=0.1)
    assert margin(credits, [str(n // 20) for n in range(2000)]) == pytest.approx(196 * 0.5 / 100**0.5, rel=0.1)
