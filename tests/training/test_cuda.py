import pytest
import torch
from helpers import ALIGNED, CPU, EXACT, SIAMESE, state, task, tiny, train
from torch.testing import assert_close

import savqa
from savqa.config import flatten
from savqa.hardware import Parcel, moved
from savqa.models.pretrained.blip import Blip
from savqa.models.pretrained.states import States
from savqa.presets import LEARNING
from savqa.training.loop import fit
from savqa.training.step import Team, stepper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CUDA = torch.device("cuda")
MODELS = {
    "paper": {},
    "paper-small": dict(flatten(LEARNING)) | {"made_up": {"per_epoch": 200, "plain": 200}, "model.graph": "compact"},
    "joint": {"model.streams": "joint"},
    "aligned": ALIGNED,
    "selfgraph": SIAMESE | {"selfgraph.link": True, "train.optimiser": "adabelief"},
}


@pytest.mark.parametrize("name", [*MODELS, "bert"])
def test_every_stage_trains_on_cuda_and_the_run_answers_alike_on_a_cpu(store, bert, tmp_path, name):
    changes = MODELS.get(name, SIAMESE | bert) | {"train.batch": 8}  # enough steps for loaders to start
    run = train(store, tmp_path / "run", device="cuda", seed=5, epochs=3, set=changes)
    assert run.curves()[-1]["loss"] < run.curves()[1]["loss"]
    there, here = (savqa.predict(run, store, "val", device=device) for device in ("cuda", "cpu"))
    assert sum(there[key] == here[key] for key in here) > 0.8 * len(here)


def test_photos_are_encoded_in_threads_as_on_a_cpu_and_both_streams_train(store, blip, tmp_path, monkeypatch):
    photos, found = store.photos_of(["train"]), []
    for device in (CPU, CUDA):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / device.type))
        states = States(Blip(tiny(**blip).photo).to(device).eval())
        states.fill(photos)
        assert len([*states.folder.iterdir()]) == len(photos)
        found.append(torch.stack([*map(states, photos)]))
    assert (found[0] - found[1]).abs().mean() < 0.01 * found[0].std()
    run = train(store, tmp_path / "run", device="cuda", set=ALIGNED | blip | {"model.streams": "aligned,photo"})
    losses = [row["loss"] for row in run.curves("photo") if "loss" in row]
    assert losses[-1] < 0.8 * losses[0]
    there, here = (savqa.predict(run, store, "val", device=device) for device in ("cuda", "cpu"))
    assert sum(there[key] == here[key] for key in here) > 0.8 * len(here)


@pytest.mark.parametrize("name", MODELS)
def test_a_step_never_waits_for_the_gpu(store, tmp_path, name):
    work = task(store, tmp_path / "run", CUDA, **MODELS[name])
    model = work.model().to(CUDA)
    take_step = stepper(work, model, CUDA, Team())
    try:
        for step, mode in enumerate(("default", "error")):
            torch.cuda.set_sync_debug_mode(mode)
            batch = work.load(model, work.training[:16], 0)
            totals = take_step(
                Parcel.of(batch).pin_memory() if take_step.takes_parcels else moved(batch, CUDA), step, 1e-3
            )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert totals.isfinite().all()


def test_replayed_steps_are_the_steps_that_a_cpu_takes(store, tmp_path):
    work = task(store, tmp_path / "run", CUDA, **EXACT, **{"train.epochs": 1, "train.learning_rate": 1e-5})
    for device in (CPU, CUDA):
        (tmp_path / device.type).mkdir()
        fit(work, tmp_path / device.type, device)
    assert work.replays(work.model().to(CUDA), 1)
    assert_close(state(tmp_path / "cuda"), state(tmp_path / "cpu"), rtol=0.02, atol=3e-4)
