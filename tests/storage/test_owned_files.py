"""A command's own files in a folder that it shares."""

import json
import signal
from pathlib import Path

import pytest

from wce_lightning.errors import InputError, WCEError
from wce_lightning.storage.owned_files import OwnedFiles, claim_file


def write(results, files, **options):
    with results.replacing(**options) as stage:
        for name, text in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)


def content(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {
        name: file.read_text() for file in files if not (name := file.relative_to(folder).as_posix()).startswith(".")
    }


def test_new_results_replace_the_old_and_nothing_else(tmp_path):
    results = OwnedFiles(tmp_path, "x")
    write(results, {"a": "1", "sub/b": "1", "edited": "1", "kept": "1"})
    for name in ("sub/mine", "edited"):
        (tmp_path / name).write_text("theirs")
    write(results, {"a": "2"}, keep=["kept"])
    expected = {"a": "2", "sub/mine": "theirs", "edited": "theirs", "kept": "1"}
    assert content(tmp_path) == expected
    for name in ("sub/mine", "edited", "sub", "edited/below"):
        with pytest.raises(InputError, match="did not write it"):
            write(results, {"a": "3", name: "3"})
    with pytest.raises(InputError, match="did not write it"):
        OwnedFiles(tmp_path, "another").check("a", overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        results.check("a", overwrite=False)
    assert content(tmp_path) == expected


def test_a_full_disk_leaves_the_old_results(tmp_path):
    write(results := OwnedFiles(tmp_path, "x"), {"a": "1"})
    with pytest.raises(WCEError, match="intact"), results.replacing() as stage:
        (stage / "a").write_text("2")
        raise OSError(28, "No space left on device")
    assert content(tmp_path) == {"a": "1"} and not list(tmp_path.glob(".*partial"))


def test_a_replacement_that_began_is_finished(tmp_path, monkeypatch):
    results, replace = OwnedFiles(tmp_path, "x"), Path.replace
    write(results, {"a": "1", "b": "1"})

    def after_first(event):
        def moving(self, target):
            replace(self, target)
            if target == tmp_path / "a":
                event()

        monkeypatch.setattr(Path, "replace", moving)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    after_first(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        write(results, {"a": "2", "b": "2"})
    signal.signal(signal.SIGINT, before)
    assert content(tmp_path) == {"a": "2", "b": "2"}
    after_first(lambda: 1 / 0)  # as if it were killed there
    with pytest.raises(ZeroDivisionError):
        write(results, {"a": "3", "b": "3"})
    results.check("a", "b", overwrite=True)
    assert content(tmp_path) == {"a": "3", "b": "3"}


def test_a_list_reaches_nothing_outside_its_folder(tmp_path):
    write(OwnedFiles(tmp_path, "x"), {"outside": "1"})
    digest = json.loads((tmp_path / ".wce-x.json").read_text())["outside"]
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / ".wce-x.json").write_text(json.dumps({"../outside": digest}))
    write(OwnedFiles(tmp_path / "in", "x"), {"a": "1"})
    assert (tmp_path / "outside").exists()


def test_one_file_is_replaced_only_if_it_is_known_as_ours(tmp_path):
    (file := tmp_path / "a.csv").write_text("theirs")
    claim_file(file, overwrite=True, ours=lambda _: True)
    with pytest.raises(InputError, match="so it is kept"):
        claim_file(file, overwrite=True, ours=lambda _: False)
