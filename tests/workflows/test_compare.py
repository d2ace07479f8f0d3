import shutil

import numpy as np
import pytest
from helpers import editing, train

import savqa
from savqa.metrics import Marks
from savqa.reports.comparison import Comparison, Scored, difference
from savqa.reports.curves import side_by_side

IMAGES = [str(n // 5) for n in range(1000)]


def seeds(*credits):
    return [Scored({}, Marks("exam", IMAGES, np.asarray(row, float))) for row in credits]


def test_the_paired_test_sees_a_small_steady_gain_and_seldom_cries_wolf():
    rng = np.random.default_rng(0)
    base = rng.random(1000) < 0.5
    assert difference(seeds(base | (rng.random(1000) < 0.03)), seeds(base)).verdict == "higher (one seed)"
    # An image's questions go wrong together, which a test over questions would take for evidence.
    pairs = ((seeds((rng.random(200) < 0.5).repeat(5)) for _ in range(2)) for _ in range(60))
    assert sum(difference(*pair).verdict != "within noise" for pair in pairs) <= 7


def test_a_gain_that_seeds_explain_is_noise():
    low, middle, high = (np.arange(1000) < right for right in (300, 450, 700))
    assert difference(seeds(low, high), seeds(middle, middle)).verdict == "within noise"
    assert difference(seeds(high, high), seeds(middle, middle)).verdict == "higher"


def test_a_bar_crosses_the_line_where_the_test_finds_noise(run):
    low, middle, high = (np.arange(1000) < right for right in (300, 450, 700))
    comparison = Comparison([run])

    def draw(**models):
        comparison.models = {name: [] for name in models}
        comparison.scored = {name: [Scored(run.scores, s.marks) for s in seeds(*rows)] for name, rows in models.items()}
        axes = side_by_side(comparison).axes[1]
        return axes, [bars.get_segments()[0][:, 0] for bars in axes.collections]

    axes, (unsteady, steady) = draw(first=[middle, middle], unsteady=[middle, high], steady=[high, high])
    assert [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == "--"] == [45]
    half = difference(seeds(middle, high), seeds(middle, middle)).margin
    assert unsteady == pytest.approx([57.5 - half, 57.5 + half]) and unsteady[0] < 45 < steady[0]
    _, [alone] = draw(alone=[low, high])
    assert alone[0] < 30 and alone[1] > 70


def test_seeds_are_one_model_and_unlike_runs_stay_apart(store, run, files, tmp_path):
    true = [train(store, tmp_path / f"true{seed}", graphs="true", seed=seed, epochs=1) for seed in (0, 1)]
    with editing(files / "val_balanced_questions.json") as questions:
        questions["val0-0"]["answer"] = "other"
    other = savqa.prepare("gqa", files, tmp_path / "store", splits=["train", "val"])
    predicted, blind, also_true = (
        train(other, tmp_path / name, set=changes, epochs=1)
        for name, changes in {
            "predicted": {},
            "blind": {"model.streams": "question"},
            "$x$": {"graphs": "true"},
        }.items()
    )
    comparison = savqa.compare([*true, run, predicted, blind, also_true], figure=tmp_path / "runs.png")
    assert comparison.alike() == [["true0"], ["run"], ["predicted", "blind"], ["blind", "$x$"]]
    assert {row[0] for row in comparison.differences().rows} == {"store", "graphs", "model.streams", "train.epochs"}
    first, by_type = comparison.accuracies()[:2]
    assert float(first.rows[0][1].split()[0]) == pytest.approx(np.mean([r.scores["accuracy"] for r in true]), abs=0.01)
    assert first.rows[0][2].startswith("2, sd") and "structural: query" in str(by_type)
    with pytest.raises(savqa.InputError, match="same questions"):
        difference([Scored.of(true[0])], [Scored.of(also_true)])


def test_a_run_given_twice_or_copied_is_no_second_seed(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / run.path.name)
    comparison = savqa.compare([run, run, copy])
    assert [len(runs) for runs in comparison.models.values()] == [1, 1]
    assert "+0.00 ± 0.00, within noise" in str(comparison)
