"""Tests of publishing output files and folders atomically, on the local file system and through Hadoop."""

import json
from pathlib import PureWindowsPath

import pytest

from nli_spark.errors import InputError
from nli_spark.runners.spark.hadoop import HadoopLocation
from nli_spark.storage.locations import LocalLocation, locate
from nli_spark.storage.publish import publish_file, publish_folder


@pytest.fixture(params=["local", pytest.param("hadoop", marks=pytest.mark.spark)])
def root(request, tmp_path, mounted):
    if request.param == "local":
        return locate(tmp_path, None)
    (mounted / tmp_path.name).mkdir()
    return locate(
        f"viewfs://test/data/{tmp_path.name}", lambda uri: HadoopLocation(uri, request.getfixturevalue("spark"))
    )


def publish(target, files, overwrite=False):
    with publish_folder(target, "run.json", overwrite=overwrite) as draft:
        for name, data in files.items():
            draft.write(name, data)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in folder.file_sizes() if name != "run.json"}


def test_a_published_folder_has_a_marker_that_lists_its_files(root):
    publish(root / "new [1]/out", {"a": b"1", "sub/b": b"2"})
    assert list(root.file_sizes()) == ["new [1]/out/a", "new [1]/out/run.json", "new [1]/out/sub/b"]
    assert json.loads((root / "new [1]/out/run.json").read_bytes()) == {"complete": True, "files": ["a", "sub/b"]}


def test_a_failure_leaves_no_new_files_and_keeps_the_old_ones(root):
    publish(root / "old", {"a": b"1"})
    for name in ("old", "new/out"):
        with pytest.raises(TypeError):
            publish(root / name, {"a": b"2", "b": None}, overwrite=True)
    assert contents(root / "old") == {"a": b"1"}
    assert not (root / "new").exists()


def test_overwriting_must_be_requested_and_removes_only_the_files_that_we_wrote(root):
    publish(root / "out", {"a": b"1", "stale/b": b"1", "figures/c": b"1"})
    (root / "out/figures/mine.txt").write_bytes(b"keep")
    with pytest.raises(InputError, match="--overwrite"):
        publish(root / "out", {"a": b"2"})
    publish(root / "out", {"a": b"2"}, overwrite=True)
    assert contents(root / "out") == {"a": b"2", "figures/mine.txt": b"keep"}
    assert not (root / "out/stale").exists()


@pytest.mark.parametrize("name", ["report.html", "run.json", "figures"])
def test_a_file_that_we_did_not_write_is_not_replaced_even_if_it_has_one_of_our_names(root, name):
    (root / name).write_bytes(b"{}")
    with pytest.raises(InputError, match="no record of writing"):
        publish(root, {"report.html": b"ours", "figures/a": b"ours"}, overwrite=True)
    assert root.file_sizes() == {name: 2}


def test_a_marker_cannot_claim_files_outside_its_folder(root):
    (root / "precious").write_bytes(b"keep")
    (root / "out/run.json").write_bytes(b'{"complete": true, "files": ["../precious"]}')
    publish(root / "out", {"a": b"1"}, overwrite=True)
    assert (root / "precious").read_bytes() == b"keep"


def test_a_file_is_replaced_only_on_request(root):
    for data, overwrite in ((b"1", False), (b"2", True)):
        with publish_file(root / "out.csv", overwrite=overwrite) as file:
            file.write_bytes(data)
    with pytest.raises(InputError, match="--overwrite"), publish_file(root / "out.csv", overwrite=False):
        pass
    assert contents(root) == {"out.csv": b"2"}


def test_a_folder_knows_which_windows_paths_it_contains(tmp_path):
    class OnWindows(PureWindowsPath):
        def resolve(self):
            return self

    folder, inside, beside = (LocalLocation(OnWindows(path)) for path in (r"C:\out", r"c:\OUT\essays.csv", r"C:\out2"))
    assert folder.contains(inside)
    assert not folder.contains(beside)
    assert not inside.contains(folder)


def test_a_file_that_appears_during_the_job_is_not_replaced(tmp_path):
    with (
        pytest.raises(InputError, match="exists already"),
        publish_file(LocalLocation(tmp_path / "a"), overwrite=False) as draft,
    ):
        draft.write_bytes(b"ours")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"
