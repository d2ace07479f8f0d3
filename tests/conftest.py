import logging
import os
import shutil
from pathlib import Path

import pytest
from helpers import small_bert, small_blip

import savqa
from savqa.reproduction.toy import write_dataset


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Tests never reach a server, cluster or cache that the user has named, but for the hub's models."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(cache / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "RAY_ADDRESS", "SAVQA_STAGES", "SAVQA_MODELS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def caplog(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("savqa"), "propagate", True)
    return caplog


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "scenes"
    write_dataset(folder, {"train": 80, "val": 25, "testdev": 10}, noise=0)  # so that seconds of training get somewhere
    return folder


@pytest.fixture
def files(scenes, tmp_path):
    """A copy of the scenes that a test may spoil."""
    return shutil.copytree(scenes, tmp_path / "files", ignore=shutil.ignore_patterns("images"))


@pytest.fixture(scope="session")
def store(scenes):
    """A machine without spaCy can be handed this one, prepared elsewhere."""
    if prepared := os.environ.get("SAVQA_TEST_STORE"):
        return savqa.Store(prepared)
    return savqa.prepare("gqa", scenes, scenes.with_name("store"))


@pytest.fixture(scope="session")
def run(store, tmp_path_factory):
    """On predicted graphs, and trained long enough for its answers to depend on them."""
    return savqa.train(
        store, tmp_path_factory.mktemp("runs") / "run", preset="tiny", epochs=12, device="cpu", track=False
    )


@pytest.fixture(scope="session")
def bert(store, tmp_path_factory):
    return small_bert(store, tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def blip(store, tmp_path_factory):
    return small_blip(store, tmp_path_factory.mktemp("blip"))


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("SAVQA_DATA"):
        pytest.skip("SAVQA_DATA does not name a folder of real GQA samples")
    return Path(os.environ["SAVQA_DATA"])
