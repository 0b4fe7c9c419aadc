import pytest

from protocol.errors import UsageError
from protocol.folders import Folder, staged_folder, write_folder
from protocol.manifest import ShelfManifest


def test_a_folder_replaces_its_earlier_self_and_an_open_one_stays_readable(tmp_path):
    write_folder(tmp_path / "out", ShelfManifest(), {"a": b"one"})
    earlier = Folder(tmp_path / "out", ShelfManifest)
    write_folder(tmp_path / "out", ShelfManifest(), {"b": b"two"})
    assert (earlier["a"][:], Folder(tmp_path / "out", ShelfManifest)["b"][:]) == (b"one", b"two")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b", "manifest.json", "out"]


def test_a_failed_check_leaves_the_earlier_folder(tmp_path):
    write_folder(tmp_path / "out", ShelfManifest(), {"a": b"one"})
    with pytest.raises(KeyError), staged_folder(tmp_path / "out", ShelfManifest(), {"a": b"two"}):
        raise KeyError
    assert (tmp_path / "out/a").read_bytes() == b"one"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_file_that_someone_added_is_never_deleted(tmp_path):
    write_folder(tmp_path / "out", ShelfManifest(), {"a": b"one"})
    (tmp_path / "out/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"notes\.txt"):
        write_folder(tmp_path / "out", ShelfManifest(), {"a": b"two"})
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
