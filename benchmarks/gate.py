"""Simulates scheduled deliveries, and counts how often the gate promotes them.

Usage: python -m benchmarks.gate TABLE.jsonl... [--registries 3]

Each registry starts with two fifths of the authors, and receives the rest in ten valid deliveries. At the third and
the eighth delivery, each kind of bad delivery is also tried on a copy of the registry.
"""

import argparse
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from nli_spark.commands import retrain
from nli_spark.commands.run import open_run
from nli_spark.errors import InputError

Files = list[pd.DataFrame]


def with_label_noise(table: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    random_labels = np.random.RandomState(len(table)).choice(labels.unique(), len(table))
    return table.assign(l1=table["l1"].where(np.arange(len(table)) % 7 > 0, random_labels))


def without_most_of_an_l1(old: pd.DataFrame, new: pd.DataFrame) -> Files:
    combined = pd.concat([old, new], ignore_index=True)
    l1_rows = combined.index[combined["l1"] == combined["l1"].value_counts().index[1]]
    return [combined.drop(l1_rows[len(l1_rows) * 6 // 86 :])]


BAD_DELIVERIES: dict[str, Callable[[pd.DataFrame, pd.DataFrame], Files]] = {
    "7% of one L1 remains": without_most_of_an_l1,
    "one label in seven is random": lambda old, new: [with_label_noise(part, old["l1"]) for part in (old, new)],
    "the same, in the new file only": lambda old, new: [old, with_label_noise(new, old["l1"])],
    "the new file renames the label": lambda old, new: [old, new.rename(columns={"l1": "mt_code"})],
    "the author column is gone": lambda old, new: [part.drop(columns="author") for part in (old, new)],
}


def deliver(files: Files, registry: Path) -> str:
    with TemporaryDirectory() as folder:
        for number, table in enumerate(files):
            table.to_json(Path(folder, f"{number}.jsonl"), orient="records", lines=True)
        try:
            with open_run(retrain.JOB, {"corpus": folder, "registry": str(registry)}) as run:
                return "rejected" if retrain.main(run).exit_status else "promoted"
        except InputError:
            return "refused"


def simulate(table: pd.DataFrame, seed: int, outcomes: dict[str, Counter[str]]) -> None:
    # The held-out authors are chosen by id, so the seed is added to each id to vary them.
    table = table[["id", "text", "l1"]].assign(author=f"{seed}-" + table["author"].fillna(table["id"]).astype(str))
    authors = np.random.RandomState(seed).permutation(table["author"].unique())
    initial_authors, *author_batches = np.split(authors, (np.linspace(0.4, 0.94, 10) * len(authors)).astype(int))
    old = table[table["author"].isin(initial_authors)]
    with TemporaryDirectory() as folder:
        registry, copy = Path(folder, "registry"), Path(folder, "copy")
        deliver([old], registry)
        for number, new_authors in enumerate(author_batches, start=1):
            new = table[table["author"].isin(new_authors)]
            for name, corrupt in BAD_DELIVERIES.items() if number in (3, 8) else []:
                outcomes[name][deliver(corrupt(old, new), shutil.copytree(registry, copy))] += 1
                shutil.rmtree(copy)
            outcomes["honest"][deliver([old, new], registry)] += 1
            old = pd.concat([old, new])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--registries", type=int, default=3)
    arguments = parser.parse_args()
    for path in arguments.tables:
        outcomes: dict[str, Counter[str]] = defaultdict(Counter)
        for seed in range(arguments.registries):
            simulate(pd.read_json(path, lines=True, dtype=False), seed, outcomes)
        for delivery, counts in outcomes.items():
            print(f"{path.stem}, {delivery}: {dict(counts)}", flush=True)
