"""The rows of a run's predictions.csv, each linked to its texts in the corpus."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from nli_spark.corpus.authors import author_names
from nli_spark.corpus.levels import encode_bands
from nli_spark.serving.explored import ExploredRun


@dataclass(frozen=True)
class PredictionRow:
    """A row of predictions.csv, which stands for one text or one author."""

    row: dict[str, Any]
    docs: list[int]  # the catalog rows of its texts, if the corpus is available
    level: str
    prompt: str

    @property
    def confidence(self) -> float | None:
        return self.row.get("confidence")

    @property
    def is_correct(self) -> bool:
        return self.row["l1"] == self.row["predicted"]

    @property
    def probabilities(self) -> dict[str, float]:
        by_label = {name.removeprefix("p_"): value for name, value in self.row.items() if name.startswith("p_")}
        return dict(sorted(by_label.items(), key=lambda pair: -pair[1]))


def prediction_rows(explored: ExploredRun) -> list[PredictionRow]:
    """Return the run's predictions, with the most confident mistakes first."""
    return sorted(_linked_rows(explored), key=lambda row: (row.is_correct, -(row.confidence or 0)))


def _linked_rows(explored: ExploredRun) -> list[PredictionRow]:
    if not (explored.reopened_corpus and explored.predictions):
        return [PredictionRow(row, [], "", "") for row in explored.predictions]
    catalog = explored.reopened_corpus.corpus.catalog
    names = author_names(catalog) if "texts" in explored.predictions[0] else catalog["id"]
    is_tested = catalog["is_test"] | ~catalog["is_test"].any()
    docs_by_key = defaultdict(list)
    for doc, (name, source, label) in enumerate(zip(names, catalog["source"], catalog["l1"], strict=True)):
        if is_tested[doc]:
            docs_by_key[name, label, source].append(doc)
            docs_by_key[name, label, None].append(doc)
    levels, level_codes = encode_bands(catalog["level"])
    prompts = catalog["prompt"].tolist()

    def common_value(values: set[str]) -> str:
        return values.pop() if len(values) == 1 else ""

    rows_with_docs = [(row, docs_by_key[row["id"], row["l1"], row.get("source")]) for row in explored.predictions]
    return [
        PredictionRow(
            row,
            row_docs,
            common_value({levels[level_codes[doc]] for doc in row_docs}),
            common_value({prompts[doc] for doc in row_docs}),
        )
        for row, row_docs in rows_with_docs
    ]
