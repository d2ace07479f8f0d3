"""Against a server on loopback."""

import io
import json
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import savqa
from savqa.config import REVISIONS
from savqa.data.datasets.gqa import GQA
from savqa.data.hub import fetch

ASKED = {"01": {"imageId": "val0", "question": "Why?", "answer": "no", "types": {"detailed": "any"}}}
CHOICES = {"01": {"valid": ["no"], "plausible": []}}
SERVERS = pytest.mark.parametrize("lists", [True, False], ids=["lists its archives", "only sends them"])


def archive(members):
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return content.getvalue()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def server(scenes, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(cut=False, ranges=True, lists=False, lengths=True, page=None, requests=[])
    questions = {path.name: path.read_bytes() for path in scenes.glob("*questions.json")}
    seldom = {f"{name}.json": json.dumps(ASKED) for name in ("submission_all_questions", "train_all_questions/0")}
    state.files = {
        "/questions1.2.zip": archive(questions | seldom | {"readme.txt": "Questions"}),
        "/sceneGraphs.zip": archive({path.name: path.read_bytes() for path in scenes.glob("*Graphs.json")}),
        "/eval.zip": archive({"../outside.txt": "text", "train_choices/0.json": json.dumps(CHOICES)}),
        "/objectFeatures.zip": archive({"readme.txt": "Features", "objects/zeros": bytes(5_000_000)}),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if state.ranges and not state.page else 0
            state.requests.append((self.command, self.path, start))
            if self.path not in state.files:
                return self.send_error(404)
            content = (state.page or state.files[self.path])[start:]
            self.send_response(206 if start else 200)
            if state.lengths:
                self.send_header("Content-Length", str(len(content)))
            if state.lists:
                self.send_header("Accept-Ranges", "bytes")
            self.end_headers()
            return content

        def do_GET(self):
            with suppress(ConnectionError):
                self.wfile.write(self.do_HEAD()[: 1000 if state.cut else None])

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        yield state
        running.shutdown()


@pytest.mark.parametrize("lengths", [True, False])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_resumes_past_an_error_page(server, scenes, tmp_path, ranges, lengths):
    server.cut, server.ranges, server.lengths, folder = True, ranges, lengths, tmp_path / "gqa"
    with pytest.raises(savqa.InputError, match=r"questions1\.2\.zip.*ended after 1,000"):
        savqa.download("gqa", folder, mirror=server.url)
    assert [request[0] for request in server.requests] == ["HEAD"] * 3 + ["GET"]  # sizes first
    server.cut, server.page = False, b"<html>Try again later</html>"
    with pytest.raises(savqa.InputError, match="error page"):
        savqa.download("gqa", folder, mirror=server.url)
    server.page = None
    savqa.download("gqa", folder, mirror=server.url)
    assert server.requests[-3] == ("GET", "/questions1.2.zip", 1000 * ranges)
    assert contents(folder)["val_balanced_questions.json"] == (scenes / "val_balanced_questions.json").read_bytes()
    assert not (tmp_path / "outside.txt").exists()
    assert {path.suffix for path in folder.glob(".*")} == {".done"}
    server.requests.clear()
    savqa.download("gqa", folder, mirror=server.url)
    assert server.requests == []


def test_the_largest_files_are_unpacked_when_a_command_names_them(server, tmp_path):
    folder = savqa.download("gqa", tmp_path / "gqa", mirror=server.url)
    assert len(savqa.prepare("gqa", folder, tmp_path / "store", max_images=2).split("train").graphs) == 2
    assert not [name for name in contents(folder) if "_all_" in name or "train_choices" in name]
    assert GQA().splits(folder, ["submission"]) == {"submission": [folder / "submission_all_questions.json"]}
    (tmp_path / "p.json").write_text('{"01": "no"}')
    scores = savqa.score("gqa", folder / "train_all_questions", tmp_path / "p.json", choices=folder / "train_choices")
    assert (scores["accuracy"], scores["validity"], scores["plausibility"]) == (100, 100, 0)
    assert {path.suffix for path in folder.glob(".*")} == {".done"}


def test_a_missing_or_damaged_archive_is_named(server, tmp_path):
    with pytest.raises(savqa.InputError, match=r"images\.zip.*404"):
        savqa.download("gqa", tmp_path, photos=True, mirror=server.url)
    whole = server.files["/eval.zip"]
    for damaged in (b"PK and no more", whole[:45] + b"oops" + whole[49:]):
        server.files["/eval.zip"] = damaged
        with pytest.raises(savqa.InputError, match=r"eval\.zip arrived damaged"):
            savqa.download("gqa", tmp_path, mirror=server.url)
    server.files["/eval.zip"] = whole
    assert (savqa.download("gqa", tmp_path, mirror=server.url) / "outside.txt").exists()


@SERVERS
@pytest.mark.parametrize("name", ["val_sceneGraphs.json", "objects"])
def test_a_users_file_is_refused_and_nothing_is_written(server, tmp_path, lists, name):
    server.lists = lists
    (tmp_path / name).write_text("mine")
    with pytest.raises(savqa.InputError, match=f"{name} is not what `savqa download` wrote"):
        savqa.download("gqa", tmp_path, features=True, mirror=server.url)
    assert contents(tmp_path) == {name: b"mine"}


@SERVERS
def test_the_same_file_and_an_earlier_downloads_are_no_conflict(server, scenes, tmp_path, lists):
    server.lists = lists
    before = shutil.copy(scenes / "val_sceneGraphs.json", tmp_path / "val_sceneGraphs.json").stat()
    savqa.download("gqa", tmp_path, mirror=server.url)
    (tmp_path / "outside.txt").unlink()
    savqa.download("gqa", tmp_path, features=True, mirror=server.url)
    assert [contents(tmp_path)[name] for name in ("readme.txt", "outside.txt")] == [b"Features", b"text"]
    assert (tmp_path / "val_sceneGraphs.json").stat().st_mtime_ns == before.st_mtime_ns


def test_the_space_is_stated_and_checked_before_anything_is_fetched(server, tmp_path, monkeypatch, caplog):
    server.lists = True
    caplog.set_level("INFO", "savqa")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4_000_000))
    with pytest.raises(savqa.InputError, match="Make room"):
        savqa.download("gqa", tmp_path, features=True, mirror=server.url)
    assert "This needs 5." in caplog.text
    assert contents(tmp_path) == {} and all(start for method, _, start in server.requests if method == "GET")


def test_models_come_at_their_pinned_revisions_and_replace_only_their_own(tmp_path, monkeypatch):
    cached, folder, asked = tmp_path / "hub", tmp_path / "models", {}

    def snapshot(source, revision, **patterns):
        asked[source] = revision
        return cached

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    cached.mkdir()
    for version in ("1", "2"):
        (cached / "config.json").write_text(version)
        assert (savqa.download("models", folder) / "owlvit" / "config.json").read_text() == version
    assert asked == REVISIONS
    monkeypatch.setenv("SAVQA_MODELS", str(folder))
    with pytest.raises(savqa.InputError, match="lacks Salesforce/blip-vqa-base"):
        fetch("Salesforce/blip-vqa-base")
    (folder / "blip" / "model.safetensors").touch()
    assert fetch("Salesforce/blip-vqa-base") == folder / "blip"
    (folder / "bert" / "config.json").write_text("mine")
    (cached / "config.json").write_text("3")
    before = contents(folder)
    with pytest.raises(savqa.InputError, match=r"bert/config\.json is not what"):
        savqa.download("models", folder)
    assert contents(folder) == before
