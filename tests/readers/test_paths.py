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
def test_folders_and_file_names_give_metadata_and_it_is_said_which(folder, read, paths, pattern, expected):
    found = read(folder({path: f"Text of {path}" for path in paths}), {"read.path_pattern": pattern})
    assert [" ".join(one[field] for field in FIELDS if field in one) for one in found] == expected
    assert read.journal.notes[0].startswith("From the paths, took")


def test_folders_that_may_be_authors_or_prompts_are_named_and_a_pattern_must_fit(folder, read):
    root = folder({f"{l1}/{name}/a.txt": l1 + name for l1 in ("Dutch", "Greek") for name in ("one", "two")})
    assert not any("author" in one for one in read(root))
    assert "'one', 'two' were not used" in read.journal.warnings[0]
    assert [one["prompt"] for one in read(root, {"read.path_pattern": "{l1}/{prompt}/*"})] == ["one", "two"] * 2
    with pytest.raises(InputError, match="does not fit 4 files"):
        read(root, {"read.path_pattern": "{l1}/{author}_*"})


def test_tables_named_for_two_sides_are_a_split_and_one_alone_is_not(folder, read):
    root = folder({f"my_{side}.csv": f"id,text\n{side},Hi\n" for side in ("train", "test")})
    assert [one["split"] for one in read(root)] == ["test", "train"]
    assert [one["split"] for one in read([str(path) for path in root.iterdir()])] == ["test", "train"]
    assert "split" not in read(root / "my_test.csv")[0]


def test_a_files_own_l1_wins_over_its_folders_with_a_warning_and_a_pattern_over_both(folder, read):
    root = folder({"Dutch/a.txt": "Mother tongue: Greek\n\nHi", "Greek/b.txt": "Ho"})
    assert [one["l1"] for one in read(root)] == ["Greek", "Greek"]
    assert "is not that of their path" in read.journal.warnings[0]
    assert [one["l1"] for one in read(root, {"read.path_pattern": "{l1}/*"})] == ["Dutch", "Greek"]


def test_unused_folders_are_named_beside_a_table_of_metadata_too(folder, read):
    files = {f"{l1}/{name}/{l1}-{name}.txt": l1 + name for l1 in ("Dutch", "Greek") for name in ("one", "two")}
    levels = "".join(f"{path.rpartition('/')[2]},B1\n" for path in files)
    assert {essay["level"] for essay in read(folder(files | {"metadata.csv": f"file,level\n{levels}"}))} == {"B1"}
    assert "'one', 'two' were not used" in read.journal.warnings[0]
