"""The layout of docs/architecture.md, checked on the source."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "nli_spark"
ORDER = [
    "version", "errors", "feedback", "inference", "settings", "storage", "text", "ngrams", "runners", "readers",
    "corpus", "annotation", "language_models", "features", "models", "evaluation", "analysis", "registry", "report",
    "serving", "commands", "api", "ml", "sklearn", "cli", "__init__", "__main__",
]  # fmt: skip
MODULES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def layer(name):
    return ORDER.index(re.split(r"[/.]", name)[0])


def imports(name):
    for node in ast.walk(ast.parse(MODULES[name])):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{one.name}" for one in node.names)
        elif isinstance(node, ast.Import):
            yield from (one.name for one in node.names)


def test_a_folder_imports_only_those_above_it():
    ours = [(name, one.removeprefix("nli_spark.")) for name in MODULES for one in imports(name) if "nli_spark." in one]
    assert [(name, one) for name, one in ours if layer(one) > layer(name)] == []


def test_no_modules_import_each_other():
    dotted = {"nli_spark." + name.removesuffix(".py").replace("/", "."): name for name in MODULES}
    files = {module.removesuffix(".__init__"): name for module, name in dotted.items()}
    imported = {
        name: {files.get(one) or files.get(one.rpartition(".")[0]) for one in imports(name)} for name in MODULES
    }
    assert "errors.py" in imported["readers/files.py"]
    TopologicalSorter(imported).prepare()  # raises an error that names any cycle


def test_all_code_but_the_errors_and_the_version_is_in_folders():
    assert {name for name in MODULES if "/" not in name} == {"__init__.py", "__main__.py", "errors.py", "version.py"}


def test_only_the_spark_runner_spark_nlp_and_the_api_import_pyspark():
    importing = [name for name in MODULES if any(one.startswith(("pyspark", "py4j")) for one in imports(name))]
    assert importing
    assert [
        name for name in importing if not name.startswith(("runners/spark/", "annotation/spark_nlp", "api/", "ml/"))
    ] == []


def test_nothing_between_the_settings_and_the_commands_takes_the_whole_study():
    between = [name for name in MODULES if layer("settings") < layer(name) < layer("commands")]
    assert [name for name in between if re.search(r"\bStudy\b", MODULES[name])] == []


def test_nothing_outside_the_runners_asks_which_one_it_has():
    asks = re.compile(r"isinstance\(.*(Runner|Rows)\b|runner(\.name)? (==|!=|in|not in|is) [(\[\"]|under_spark_submit")
    assert [name for name in MODULES if not name.startswith("runners/") and asks.search(MODULES[name])] == []
