import json

import pytest

from savqa import InputError, load_config


def test_text_json_and_python_values_mean_the_same(tmp_path):
    text = load_config().set({"model.guided": "false", "model.streams": "visual,visual", "train.learning_rate": "1e-2"})
    changes = {"model": {"guided": False, "streams": ["visual", "visual"]}, "train.learning_rate": 0.01}
    (tmp_path / "config.json").write_text(json.dumps(changes))
    assert text == load_config(file=tmp_path / "config.json") != load_config()
    assert load_config("paper").set(text.flat()) == text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.widht": 8}, "Did you mean model.width"),
        ({"epochs": 8}, "Did you mean train.epochs"),
        ({"train.epochs": 0}, "at least 1"),
        ({"train.epochs": "2.5"}, "whole number"),
        ({"train.learning_rate": "nan"}, "train.learning_rate"),
        ({"model.dropout": 1}, "below 1"),
        ({"model.guided": "maybe"}, "true or false"),
        ({"model.heads": 7}, "must divide"),
    ],
)
def test_a_bad_value_is_named(change, message):
    with pytest.raises(InputError, match=message):
        load_config().set(change)
