"""Records the jobs' outputs, and reports which of them a change to the code has altered.

Usage: python -m benchmarks.pinned FOLDER [TABLE.jsonl...]

The first run records the outputs for synthetic essays and any given tables in the folder. A later run compares its
outputs with those, and exits with status 1 if a prediction, score, table or piece of evidence differs.
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import NLI_SPARK
from nli_spark.corpus.synthetic import synthetic_essays

JOBS_FOR_EVERY_CORPUS = {"evaluate": "--coverage 0.9", "evidence": ""}
SYNTHETIC_COMMANDS = [
    "evaluate essays.jsonl --recipe best,bykh2012,cimino2013 --topic-control --cache cache --out compared",
    "evaluate essays.jsonl --by author --out by-author",
    "sweep essays.jsonl --stream word --max-n 3 --set protocol.splits=3 --out sweep",
    "profile essays.jsonl --out profile",
    "select essays.jsonl --recipe best --out select",
    "concordance essays.jsonl depend* --out lines.csv",
    "train essays.jsonl --model model",
    "predict essays.jsonl --model model --coverage 0.9 --out answers.csv",
    "predict essays.jsonl --model model --by author --out authors.csv",
]


def collect_outputs(tables: list[Path]) -> dict[str, Any]:
    """Run every job, and return the contents of the tables, texts and scores that they write, keyed by path."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "essays.jsonl").write_text("".join(json.dumps(row) + "\n" for row in synthetic_essays(20, 0)))
        commands = [command.split() for command in SYNTHETIC_COMMANDS]
        for corpus in [folder / "essays.jsonl", *(table.resolve() for table in tables)]:
            for job, options in JOBS_FOR_EVERY_CORPUS.items():
                commands.append([job, str(corpus), *options.split(), "--out", f"{job}-{corpus.stem}"])
        for command in commands:
            subprocess.run([*NLI_SPARK, *command], cwd=folder, check=True, capture_output=True)
        files = [path for pattern in ("*.csv", "*.tex", "*.txt", "results.json") for path in folder.rglob(pattern)]
        return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", type=Path, nargs="*")
    arguments = parser.parse_args()
    current, file = collect_outputs(arguments.tables), arguments.folder / "outputs.json"
    if not file.exists():
        arguments.folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(current))
        print(f"Recorded {len(current)} files.")
        return
    recorded = json.loads(file.read_bytes())
    changed = [name for name in sorted(recorded | current) if recorded.get(name) != current.get(name)]
    print(*changed, f"{len(changed)} of {len(recorded)} files differ.", sep="\n")
    raise SystemExit(bool(changed))


if __name__ == "__main__":
    main()
