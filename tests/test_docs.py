import re
import shlex
from pathlib import Path

from nli_spark.report.tables import rows_as_csv
from tests.helpers import configured

PROJECT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_python_example_runs(spark, essays, jsonl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"spark": spark}
    # Spark's own reader takes relative paths from where the JVM started.
    exec(blocks("docs/python.md", "python")[0].replace("essays.jsonl", jsonl(essays)), names)
    assert names["matrix"].shape[0] == len(essays)
    assert names["answer"].label in names["model"].labels


def test_the_readmes_commands_for_your_own_corpus_run(cli, essays, tmp_path):
    (tmp_path / "essays.csv").write_bytes(
        rows_as_csv([{"essay": one["text"], "native language": one["l1"]} for one in essays])
    )
    (tmp_path / "essay.txt").write_text(essays[0]["text"])
    commands = [
        line for block in blocks("README.md", "sh") for line in block.splitlines() if ".venv/bin/nli-spark" in line
    ]
    assert [cli(*shlex.split(line, comments=True)[1:])[0] for line in commands] == [0, 0, 0, 0]


def test_the_recipe_and_study_examples_are_valid(tmp_path):
    for name, text in zip(["recipe", "study"], blocks("docs/settings.md", "toml"), strict=False):
        (tmp_path / name).write_text(text)
    study, (recipe,), *_ = configured("evaluate", {"recipe": str(tmp_path / "recipe")}, tmp_path / "study")
    assert (study.protocol.name, recipe.first_block.n_max, recipe.learner.C) == ("random", 3, 0.1)
