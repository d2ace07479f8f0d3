import io
import json
import logging
import multiprocessing
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from savqa import progress
from savqa.training.monitor import narrated


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def caplog(caplog):
    caplog.set_level(logging.INFO, "savqa")
    return caplog


def work(clock, seconds, total=4):
    for _ in progress.progress(range(4), "[red]Photos", total):
        clock.now += seconds


def on_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    return sys.stderr


def test_a_log_gets_the_latest_state_now_and_then(clock, caplog):
    work(clock, 20)
    work(clock, 20, total=None)
    assert list(dict.fromkeys(caplog.messages)) == ["  [red]Photos: 2 of 4, 0:00:40 left", "  [red]Photos: 2"]


def test_a_terminal_gets_a_bar_that_is_rubbed_out_unless_it_is_quiet(clock, monkeypatch):
    terminal = on_terminal(monkeypatch)
    with progress.quiet():
        work(clock, 40)
    assert terminal.getvalue() == ""
    work(clock, 40)
    shown = terminal.getvalue()
    assert "━" in shown and "[red]Photos: 1 of 4, 0:02:00 left" in shown
    assert "\n" not in shown and shown.endswith("\r\x1b[K")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_while_another_thread_writes_neither_waits_nor_draws(clock, monkeypatch):
    terminal, began = on_terminal(monkeypatch), threading.Event()

    def write():
        with progress.WRITING:
            began.set()
            time.sleep(0.2)

    def child():
        work(clock, 40)
        assert "━" not in terminal.getvalue()

    threading.Thread(target=write).start()
    began.wait()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0


def test_a_training_shows_its_latest_row_and_none_that_a_kill_left(clock, caplog, tmp_path):
    def record(*steps, **more):
        rows = ({"step": step, "epoch": step / 100, "loss": 1, "seconds": step} | more for step in steps)
        (tmp_path / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    task = SimpleNamespace(headline="accuracy", until=None, schedule=SimpleNamespace(epochs=2))
    record(100, **{"held_out/examples": 5})
    with narrated(task, tmp_path):
        pass
    with narrated(task, tmp_path):
        record(20, 40, 60)
        clock.now += 60
    assert list(dict.fromkeys(caplog.messages)) == ["  epoch 0.6 of 2: loss 1.000"]


def test_jupyter_gets_a_bar_and_papermill_gets_lines():
    from jupyter_client.manager import start_new_kernel

    code = """
import time, savqa.progress as p
p.BAR_SECONDS = p.LINE_SECONDS = 0.01
for _ in p.progress(range(3), "Photos", 3): time.sleep(0.05)
"""
    manager, client = start_new_kernel()
    watched, unwatched = [], []
    try:
        client.execute_interactive(code, allow_stdin=True, output_hook=watched.append, timeout=60)
        client.execute_interactive(code, allow_stdin=False, output_hook=unwatched.append, timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    *bars, last = (message["content"]["data"] for message in watched if "data" in message["content"])
    assert "Photos: 2 of 3" in bars[-1]["text/html"] and last == {"text/plain": ""}
    assert not [message for message in unwatched if "data" in message["content"]]
    assert "Photos: 2 of 3" in "".join(message["content"].get("text", "") for message in unwatched)
