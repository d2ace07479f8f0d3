"""A damaged store never passes for whole, and the same `prepare` repairs it."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import editing

import savqa
from savqa import checksums

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1" / "store"


def zero(path):
    """The second half, as a full disk or a broken copy leaves it."""
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    return path.read_bytes() != content


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
@pytest.mark.parametrize("spoil", [zero, lambda path: not path.unlink()], ids=["zeroed", "missing"])
def test_damage_to_any_file_is_refused(store, tmp_path, monkeypatch, old, spoil):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checksums, "SMALL", 1 << 16)
    copy = shutil.copytree(FORMAT_1 if old else store.path, tmp_path / "store", ignore=shutil.ignore_patterns("stages"))
    assert savqa.Store(copy).manifest["format"] == (1 if old else 2)
    for path in [path for path in copy.rglob("*") if path.is_file() and path.name != "store.json"]:
        content = path.read_bytes()
        if spoil(path):
            with pytest.raises(savqa.InputError, match=r"missing or damaged.*`savqa prepare` again"):
                savqa.Store(copy)
        path.write_bytes(content)
    assert len(savqa.Store(copy).split("val"))


def test_an_altered_manifest_is_refused(store, tmp_path):
    copy = shutil.copytree(store.path, tmp_path / "store", ignore=shutil.ignore_patterns("stages"))
    with editing(copy / "store.json") as manifest:
        manifest["made_up"] = False
    with pytest.raises(savqa.InputError, match=r"store\.json is missing or damaged"):
        savqa.Store(copy)


def as_format_1(folder):
    (folder / "photos.json").unlink()
    manifest = json.loads((folder / "store.json").read_text())
    kept = {key: value for key, value in manifest.items() if key not in ("files", "checksum")}
    (folder / "store.json").write_text(json.dumps(kept | {"format": 1}))


def test_the_same_prepare_repairs_it_and_keeps_the_users_files(files, tmp_path):
    out, options = tmp_path / "store", {"splits": ["val"], "max_images": 2}
    before = savqa.prepare("gqa", files, out, **options)
    features = before.regions["val1"].features.copy()
    (out / "notes.json").write_text("{}")
    for name in ("regions/features.bin", "store.json", "words.json"):
        if name == "words.json":
            as_format_1(out)
            assert savqa.prepare("gqa", files, out, **options).manifest["format"] == 1
        zero(out / name)
        with pytest.raises(savqa.InputError, match="left as it is"):
            savqa.prepare("gqa", files, out, splits=["val"], max_images=1)
        after = savqa.prepare("gqa", files, out, **options)
        assert after.manifest["fingerprint"] == before.manifest["fingerprint"]
        assert (after.regions["val1"].features == features).all()
    assert (out / "notes.json").read_text() == "{}"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["files", "store"]
