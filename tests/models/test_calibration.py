import numpy as np
import pytest
import torch
from helpers import CPU, task, train

import savqa
from savqa.metrics import confidence_figures
from savqa.models.calibration import temperature
from savqa.reports import scores
from savqa.reports.evaluation import Answerer
from savqa.task import WEIGHTS, write_tensors
from savqa.training.monitor import fit_here


def test_the_error_is_over_ten_bins_of_equal_count():
    # Four sure answers of which one is wrong, and sixteen guesses that are right by turns.
    confidences = np.array([0.9, 0.9, 0.8, 0.8, *[0.5] * 16])
    figures = confidence_figures(confidences, np.array([1, 1, 1, 0, *[1, 0] * 8]))
    assert figures == {"calibration_error": pytest.approx((0.2 + 0.6) / 20), "confident_half": 60}


def test_a_model_that_is_too_sure_is_tempered(store, tmp_path):
    run = train(store, tmp_path / "run", graphs="true", epochs=3, set={"held_out": 0.4})
    fresh = task(store, tmp_path / "louder", graphs="true", held_out=0.4)
    model = fresh.model().trained(run.path, CPU)
    with torch.no_grad():
        for head in model.heads.values():
            last = [layer for layer in head.modules() if isinstance(layer, torch.nn.Linear)][-1]
            last.weight *= 2
            last.bias *= 2
        for weight in model.tie.parameters():  # They add to the logits too.
            weight *= 2
    write_tensors(tmp_path / "louder" / WEIGHTS, model.weights())
    fresh.kind.finish(fresh, fit_here(CPU))
    assert (
        1.5 < temperature(tmp_path / "louder") / temperature(run.path) <= 2
    )  # So few questions do not go all the way.


def test_evaluate_reports_the_confidences_that_ask_gives(run, store):
    answerer, found = Answerer(run, store, "val", device="cpu"), savqa.evaluate(run, store, "val", device="cpu")
    first = [answerer.explain(row)[1][0] for row in range(3)]
    assert [p for _, p in first] == pytest.approx([p for _, p in answerer.answers[:3]], abs=0.02)
    assert found["confident_half"] > found["accuracy"] + 5
    assert f"calibration error is {found['calibration_error']:.3f}" in scores.describe(found)
