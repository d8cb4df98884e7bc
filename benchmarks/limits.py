"""Measures how quickly synthetic input that exceeds each default limit is refused."""

import json
import random
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import NLI_SPARK, measure


def _jsonl_writer(*texts: str) -> Callable[[Path], object]:
    rows = (json.dumps({"id": f"essay-{number}", "text": text}) for number, text in enumerate(texts))
    return lambda path: path.write_text("\n".join(rows))


def _write_zip_bomb(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("xl/sheet1.xml", "w") as member:
        for _ in range(1000):
            member.write(b" " * 2**20)


def main() -> None:
    passage = " ".join(f"w{number}" for number in random.Random(0).choices(range(5000), k=150_000))
    cases: dict[str, Callable[[Path], object]] = {
        "text-of-20-mb.jsonl": _jsonl_writer("word " * 4_000_000),
        "text-of-200-mb.jsonl": _jsonl_writer("word " * 40_000_000),
        "text-of-200-mb.csv": lambda path: path.write_text("id,text\nessay," + "word " * 40_000_000),
        "nested.json": lambda path: path.write_text("[" * 5_000_000),
        "nested.xml": lambda path: path.write_text("<learner>" + "<NS>" * 5_000_000),
        "unpacks-to-1-gb.xlsx": _write_zip_bomb,
        "identical-texts.jsonl": _jsonl_writer(passage, passage),
        "near-copies.jsonl": _jsonl_writer(passage, f"new {passage}"),
        "one-word-repeated.jsonl": _jsonl_writer("la " * 300_000, "la " * 300_000 + "end"),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, write in cases.items():
            write(Path(folder, name))
            refusal = measure(*NLI_SPARK, "ngrams", Path(folder, name), "--out", Path(folder, "out"), expect=2)
            print(f"{name}: {refusal}\n    {refusal.output.splitlines()[-1]}")


if __name__ == "__main__":
    main()
