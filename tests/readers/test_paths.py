"""Tests of the metadata that is inferred from folder and file names."""

import pytest

from nli_spark.errors import InputError

FIELDS = ("split", "l1", "author", "level", "prompt")


@pytest.mark.parametrize(
    ("paths", "pattern", "expected"),
    [
        (["Training_Set/Dutch/a.txt", "TestData/Greek/b.txt"], None, ["test Greek", "train Dutch"]),
        (["Dutch/01-train/a.txt", "Greek/02-valid/b.txt"], None, ["train Dutch", "dev Greek"]),
        (["train/a.txt", "test/b.txt"], None, ["test", "train"]),
        (["Dutch/s1/a.txt", "Dutch/s2/b.txt", "Greek/s3/c.txt"], None, ["Dutch s1", "Dutch s2", "Greek s3"]),
        (["Dutch/A2/a.txt", "Greek/B1/b.txt"], None, ["Dutch A2", "Greek B1"]),
        (["NLD_01.txt", "ELL_02.txt"], None, ["Greek", "Dutch"]),
        (
            ["all/x/training/p1_cars.txt", "all/y/test/p2_tea.txt"],
            "{l1}/{split}/{author}_{prompt}",
            ["train x p1 cars", "test y p2 tea"],
        ),
    ],
)
def test_metadata_is_inferred_from_paths_and_reported_in_a_note(folder, read, paths, pattern, expected):
    documents = read(folder({path: f"Text of {path}" for path in paths}), {"read.path_pattern": pattern})
    assert [" ".join(document[field] for field in FIELDS if field in document) for document in documents] == expected
    assert read.journal.notes[0].startswith("From the paths, took")


def test_ambiguous_folders_cause_a_warning_and_a_path_pattern_must_match_the_files(folder, read):
    root = folder({f"{l1}/{name}/a.txt": l1 + name for l1 in ("Dutch", "Greek") for name in ("one", "two")})
    assert not any("author" in document for document in read(root))
    assert "'one', 'two' were not used" in read.journal.warnings[0]
    assert [document["prompt"] for document in read(root, {"read.path_pattern": "{l1}/{prompt}/*"})] == [
        "one",
        "two",
    ] * 2
    with pytest.raises(InputError, match="does not fit 4 files"):
        read(root, {"read.path_pattern": "{l1}/{author}_*"})


def test_table_names_define_a_split_only_when_both_train_and_test_are_present(folder, read):
    root = folder({f"my_{side}.csv": f"id,text\n{side},Hi\n" for side in ("train", "test")})
    assert [document["split"] for document in read(root)] == ["test", "train"]
    assert [document["split"] for document in read([str(path) for path in root.iterdir()])] == ["test", "train"]
    assert "split" not in read(root / "my_test.csv")[0]


def test_a_path_pattern_overrides_a_files_l1_which_overrides_its_folder_with_a_warning(folder, read):
    root = folder({"Dutch/a.txt": "Mother tongue: Greek\n\nHi", "Greek/b.txt": "Ho"})
    assert [document["l1"] for document in read(root)] == ["Greek", "Greek"]
    assert "differs from the one in the folder or file name" in read.journal.warnings[0]
    assert [document["l1"] for document in read(root, {"read.path_pattern": "{l1}/*"})] == ["Dutch", "Greek"]


def test_unused_folders_cause_a_warning_even_with_a_metadata_table(folder, read):
    files = {f"{l1}/{name}/{l1}-{name}.txt": l1 + name for l1 in ("Dutch", "Greek") for name in ("one", "two")}
    levels = "".join(f"{path.rpartition('/')[2]},B1\n" for path in files)
    assert {essay["level"] for essay in read(folder(files | {"metadata.csv": f"file,level\n{levels}"}))} == {"B1"}
    assert "'one', 'two' were not used" in read.journal.warnings[0]
