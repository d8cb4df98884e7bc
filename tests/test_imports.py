"""Tests that the source follows the layering that docs/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "nli_spark"
LAYERS = [
    "version", "errors", "feedback", "inference", "settings", "storage", "text", "ngrams", "runners", "readers",
    "corpus", "annotation", "language_models", "features", "models", "evaluation", "analysis", "registry", "report",
    "serving", "commands", "api", "ml", "sklearn", "cli", "__init__", "__main__",
]  # fmt: skip
MODULES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def layer(name):
    return LAYERS.index(re.split(r"[/.]", name)[0])


def imports(name):
    for node in ast.walk(ast.parse(MODULES[name])):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_a_package_imports_only_from_its_own_and_earlier_layers():
    internal_imports = [
        (name, imported.removeprefix("nli_spark."))
        for name in MODULES
        for imported in imports(name)
        if "nli_spark." in imported
    ]
    assert [(name, imported) for name, imported in internal_imports if layer(imported) > layer(name)] == []


def test_there_are_no_import_cycles():
    dotted = {"nli_spark." + name.removesuffix(".py").replace("/", "."): name for name in MODULES}
    files = {module.removesuffix(".__init__"): name for module, name in dotted.items()}
    imported = {
        name: {files.get(target) or files.get(target.rpartition(".")[0]) for target in imports(name)}
        for name in MODULES
    }
    assert "errors.py" in imported["readers/files.py"]
    TopologicalSorter(imported).prepare()  # raises an error that names any cycle


def test_errors_and_version_are_the_only_top_level_modules():
    assert {name for name in MODULES if "/" not in name} == {"__init__.py", "__main__.py", "errors.py", "version.py"}


def test_only_the_spark_runner_spark_nlp_and_the_api_import_pyspark():
    importing = [
        name for name in MODULES if any(imported.startswith(("pyspark", "py4j")) for imported in imports(name))
    ]
    assert importing
    assert [
        name for name in importing if not name.startswith(("runners/spark/", "annotation/spark_nlp", "api/", "ml/"))
    ] == []


def test_no_layer_between_settings_and_commands_uses_the_study_class():
    between = [name for name in MODULES if layer("settings") < layer(name) < layer("commands")]
    assert [name for name in between if re.search(r"\bStudy\b", MODULES[name])] == []


def test_no_code_outside_the_runners_checks_which_runner_it_has():
    runner_check = re.compile(
        r"isinstance\(.*(Runner|Rows)\b|runner(\.name)? (==|!=|in|not in|is) [(\[\"]|under_spark_submit"
    )
    assert [name for name in MODULES if not name.startswith("runners/") and runner_check.search(MODULES[name])] == []
