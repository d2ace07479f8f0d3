"""Against a server on loopback."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

import savqa


def archive(members):
    with ZipFile(content := io.BytesIO(), "w") as file:
        for name, data in members.items():
            file.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def server(scenes, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(cut=False, ranges=True, requests=[])
    state.files = {
        "/questions1.2.zip": archive({path.name: path.read_bytes() for path in scenes.glob("*questions.json")}),
        "/sceneGraphs.zip": archive({path.name: path.read_bytes() for path in scenes.glob("*Graphs.json")}),
        "/eval.zip": archive({"../outside.txt": "text"}),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if state.ranges else 0
            state.requests.append((self.command, self.path, start))
            if self.path not in state.files:
                return self.send_error(404)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(state.files[self.path]) - start))
            self.end_headers()
            return state.files[self.path][start:]

        def do_GET(self):
            self.wfile.write(self.do_HEAD()[: 1000 if state.cut else None])

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}"
        yield state
        running.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_resumes_and_prepares(server, scenes, tmp_path, ranges):
    server.cut, server.ranges, folder = True, ranges, tmp_path / "gqa"
    with pytest.raises(savqa.InputError, match=r"questions1\.2\.zip.*ended after 1,000"):
        savqa.download("gqa", folder, mirror=server.url)
    assert [request[0] for request in server.requests] == ["HEAD"] * 3 + ["GET"]  # sizes first
    server.cut = False
    savqa.download("gqa", folder, mirror=server.url)
    assert server.requests[-3] == ("GET", "/questions1.2.zip", 1000 * ranges)
    assert (folder / "val_balanced_questions.json").read_bytes() == (
        scenes / "val_balanced_questions.json"
    ).read_bytes()
    assert not (tmp_path / "outside.txt").exists()
    assert not list(folder.glob(".*partial"))
    server.requests.clear()
    savqa.download("gqa", folder, mirror=server.url)
    assert server.requests == []
    assert len(savqa.prepare("gqa", folder, tmp_path / "store", max_images=2).split("train").graphs) == 2


def test_a_missing_or_damaged_archive_is_named(server, tmp_path):
    with pytest.raises(savqa.InputError, match=r"images\.zip.*404"):
        savqa.download("gqa", tmp_path, photos=True, mirror=server.url)
    whole, server.files["/eval.zip"] = server.files["/eval.zip"], b"<html>"
    with pytest.raises(savqa.InputError, match=r"eval\.zip arrived damaged"):
        savqa.download("gqa", tmp_path, mirror=server.url)
    server.files["/eval.zip"] = whole
    assert (savqa.download("gqa", tmp_path, mirror=server.url) / "outside.txt").exists()
