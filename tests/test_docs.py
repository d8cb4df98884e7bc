"""Tests that the manual's examples run, its links resolve and its reference pages are up to date."""

import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import nli_spark
from docs.reference.generate import PAGES
from tests.helpers import configured

PROJECT = Path(__file__).parents[1]
MANUAL = sorted([*PROJECT.glob("*.md"), *(PROJECT / "docs").rglob("*.md")])


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def run_commands(page, cli):
    """Run the shell commands on a page, and return everything that nli-spark printed."""
    printed = ""
    for line in (line for block in code_blocks(page, "sh") for line in block.splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        if program == "nli-spark":
            status, output, errors = cli(*arguments)
            assert status == (2 if "# is refused" in line else 0), (line, errors)
            printed += output + errors
        elif program == "make":
            assert f"\n{arguments[0]}:" in (PROJECT / "Makefile").read_text()
        else:
            subprocess.run([PROJECT / program, *arguments], check=True, capture_output=True)
    return printed


@pytest.fixture
def essay_files(essays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(essays).rename(columns={"text": "essay", "l1": "native language"}).to_csv("essays.csv", index=False)
    Path("essay.txt").write_text(essays[0]["text"])


@pytest.mark.spark
def test_the_commands_and_code_in_the_readme_run(essay_files, cli):
    run_commands("README.md", cli)
    assert [name for name in ("results/report.html", "answer.html", "registry/log") if not Path(name).exists()] == []
    exec("".join(code_blocks("README.md", "python")), names := {})
    assert len(names["result"].to_frame()) == 100


def test_the_python_guide_runs(essay_files, spark):
    exec("".join(code_blocks("docs/python.md", "python")), names := {"spark": spark})
    assert names["matrix"].shape[0] == 100
    assert len(names["theirs"]) == 100
    assert names["answer"].label in names["model"].labels


def run_tutorial(cli):
    Path("cows.toml").write_text(*code_blocks("docs/tutorial.md", "toml"))
    return run_commands("docs/tutorial.md", cli)


@pytest.mark.scenario
def test_the_tutorial_runs_on_synthetic_essays_in_the_cowsl2h_layout(cli, essays):
    rows = (
        pd.DataFrame(essays).drop(columns="id").rename(columns={"author": "id", "text": "essay", "l1": "l1 language"})
    )
    rows["l1 language"] = [l1 for l1 in ("English", "Mandarin", "Spanish", "Other", "3") for _ in range(20)]
    rows["corrected1"] = rows["essay"].str.replace(" of ", " of the ")
    rows["course"] = ["SPA 1", "SPA 2"] * 50
    (folder := Path("cowsl2h/csv")).mkdir(parents=True)
    rows[:80].to_csv(folder / "famous.F17.csv")
    rows[80:].to_csv(folder / "chaplin.S21.csv")
    run_tutorial(cli)
    assert len(pd.read_csv("answers.csv")) == 20


@pytest.mark.slow
def test_the_output_in_the_tutorial_matches_a_run_on_the_real_corpus(cli, corpora):
    Path("cowsl2h").symlink_to(corpora / "cowsl2h")
    printed = " ".join(run_tutorial(cli).split())
    documented = [
        " ".join(line.rstrip("…").split())
        for block in code_blocks("docs/tutorial.md", "text")
        for line in block.splitlines()
    ]
    assert [line for line in documented if line not in printed] == []


def test_the_recipe_and_study_examples_are_valid(tmp_path):
    for name, text in zip(["recipe", "study"], code_blocks("docs/recipes.md", "toml"), strict=True):
        (tmp_path / name).write_text(text)
    settings = configured("evaluate", {"recipe": str(tmp_path / "recipe")}, tmp_path / "study")
    study, recipe = settings.study, settings.recipe
    assert study.protocol.name == "random"
    assert recipe.first_ngram_block.n_max == 3
    assert recipe.learner.C == 0.1


@pytest.mark.parametrize("page", PAGES)
def test_the_reference_pages_are_up_to_date(page):
    assert (PROJECT / "docs" / "reference" / page).read_text() == PAGES[page](), "run `make docs`"


def test_every_link_points_to_an_existing_page_and_heading():
    def resolves(page, path, anchor):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        return target.exists() and anchor in ["", *anchors]

    links = [
        (page, *link)
        for page in MANUAL
        for link in re.findall(r'(?:\]\(|src=")([^#):"]*)#?([^):"]*)[)"]', page.read_text())
    ]
    assert len(links) > 100
    assert [link for link in links if not resolves(*link)] == []


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"({page.relative_to(PROJECT)})" not in readme] == ["README.md"]


def test_the_citation_file_has_the_current_version():
    assert f"\nversion: {nli_spark.__version__}\n" in (PROJECT / "CITATION.cff").read_text()
