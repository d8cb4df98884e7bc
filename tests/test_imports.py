import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "nli_spark"
FOLDERS = ["text", "corpus", "annotation", "ngrams", "features", "learn", "registry", "studies", "report", "commands"]
ENTRY_POINTS = ["api", "cli", "submit", "__init__", "__main__"]


def layer(name):
    return FOLDERS.index(name) if name in FOLDERS else len(FOLDERS) if name in ENTRY_POINTS else -1


def test_imports_point_one_way():
    upward = [
        (str(path.relative_to(PACKAGE)), node.module)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nli_spark.")
        if layer(node.module.split(".")[1]) > layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert upward == []
