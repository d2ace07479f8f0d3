"""Work on many images keeps its order, wherever it is done."""

import os

import pytest
import torch

import savqa
from savqa.data import jobs
from savqa.hardware import CAN_FORK

IMAGES = [str(n) for n in range(50)]


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(jobs, "FOR_A_CORE", 4)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.skipif(not CAN_FORK, reason="no fork")
def test_each_core_takes_images_of_its_own(two_cores):
    images, processes = zip(*jobs.each_image(lambda image: (image, os.getpid()), IMAGES), strict=True)
    assert list(images) == IMAGES and len({*processes} - {os.getpid()}) == 2


def test_a_message_from_another_core_reaches_the_user(two_cores):
    def refuse(image):
        raise savqa.InputError(f"Not {image}.")

    with pytest.raises(savqa.InputError, match=r"^Not 0\.$"):
        list(jobs.each_image(refuse, IMAGES))


def test_workers_may_finish_in_any_order(monkeypatch):
    monkeypatch.setattr(jobs, "FOR_A_WORKER", 7)
    backwards = jobs.each_image(int, IMAGES, lambda work, todo: (work(job, "cpu") for job in reversed(todo)))
    assert list(backwards) == list(range(50))
