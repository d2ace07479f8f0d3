import os
import shutil

import pytest
from matplotlib.figure import Figure

import savqa
from savqa.reports.outputs import check_output, output
from savqa.reports.style import save_figure


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def write(path, text, command="predict"):
    with output(path, command) as partial:
        partial.write_text(text)


def test_a_command_replaces_only_its_own_unchanged_output(tmp_path):
    path = tmp_path / "new" / "out.json"
    write(path, "first")
    write(path, "second")
    with pytest.raises(savqa.InputError, match=r"out\.json exists"):
        write(path, "third", "ask")
    assert path.read_text() == "second"
    path.write_text("edited")
    with pytest.raises(savqa.InputError, match=r"out\.json exists"):
        write(path, "third")
    assert path.read_text() == "edited" and list(path.parent.iterdir()) == [path]


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(savqa.InputError, match="exists"), output(tmp_path / "out", "predict") as partial:
        partial.write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_link_is_followed(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    write(link, "first")
    write(link, "second")
    assert link.is_symlink() and (tmp_path / "target").read_text() == "second"
    (tmp_path / "target").write_text("a photo")
    with pytest.raises(savqa.InputError, match="link exists"):
        write(link, "third")


def test_a_copied_folder_keeps_its_outputs(tmp_path):
    write(tmp_path / "here" / "out", "first")
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copyfile)
    write(tmp_path / "there" / "out", "second")
    assert (tmp_path / "there" / "out").read_text() == "second"


def test_an_output_is_known_without_a_cache(tmp_path):
    (tmp_path / "cache").touch()  # No folder can be made in it.
    write(tmp_path / "out", "first")
    try:
        os.setxattr(tmp_path / "cache", "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("This file system has no extended attributes")
    write(tmp_path / "out", "second")
    assert (tmp_path / "out").read_text() == "second"


def test_a_name_that_cannot_be_a_file_is_refused_before_the_work(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for name, cause in {".": "is a folder", "pipe": "device or pipe", "file/in/out": "is not a folder"}.items():
        with pytest.raises(savqa.InputError, match=cause):
            check_output(tmp_path / name, "predict")


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.jpg", b"\xff\xd8")])
def test_a_figure_has_the_format_of_its_ending(tmp_path, name, start):
    for width in (1, 2):
        save_figure(Figure((width, 1)), tmp_path / name, "ask")
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_figure_is_refused_before_any_run_is_opened(tmp_path):
    (photo := tmp_path / "photo.jpg").write_text("a photo")
    with pytest.raises(savqa.InputError, match=r"photo\.jpg exists"):
        savqa.ask(tmp_path / "absent", photo, "What is it?", figure=photo)
    with pytest.raises(savqa.InputError, match="no known ending"):
        savqa.compare([tmp_path / "absent"], figure=tmp_path / "runs.txt")
    assert photo.read_text() == "a photo"


def test_no_lock_or_partial_file_is_left_behind(files, tmp_path):
    work = tmp_path / "work"
    options = {"preset": "tiny", "epochs": 1, "device": "cpu", "track": False}
    store = savqa.prepare("gqa", files, work / "store")
    savqa.train(store, work / "run", **options)
    with pytest.raises(savqa.InputError):
        savqa.train(store, work / "run", seed=1, **options)
    with pytest.raises(savqa.InputError):
        savqa.prepare("gqa", files, work / "run")
    assert sorted(path.name for path in work.iterdir()) == ["run", "store"]
    assert [path for path in work.rglob("*") if path.suffix in (".busy", ".lock", ".partial")] == []
