"""The `inspect` job, which summarises a corpus and reports the problems that the audit finds in it."""

from typing import Any

import numpy as np

from nli_spark.analysis.audit import audit_corpus
from nli_spark.commands.job import READING_KEYS, Job, Outcome
from nli_spark.commands.run import Run
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import plural
from nli_spark.report import score_tables
from nli_spark.report.table import Table, percent

MAX_ROWS_SHOWN = 20
_COUNTED_COLUMNS = {
    "labels": ("l1", "L1"),
    "prompts": ("prompt", "prompt"),
    "levels": ("level", "level"),
    "splits": ("split", "split"),
    "languages": ("l2", "language"),
}


def main(run: Run) -> Outcome:
    return inspect(run, run.corpus(labelled=False))


def inspect(run: Run, corpus: Corpus) -> Outcome:
    catalog = corpus.catalog
    findings, shortcuts = audit_corpus(corpus, run.study.seed)
    for finding in findings:
        (run.journal.warn if finding.is_warning else run.journal.note)(finding.message)
    lengths = np.quantile(catalog["length"], [0, 0.25, 0.5, 0.75, 1], method="nearest").tolist()
    facts: dict[str, Any] = corpus.describe() | {
        "documents": sum(source["documents"] for source in corpus.sources),
        "kept": len(catalog),
        "unlabelled": int((catalog["l1"] == "").sum()),
        "empty": int((catalog["length"] == 0).sum()),
        **{key: catalog.counts(column) for key, (column, _) in _COUNTED_COLUMNS.items()},
        "words_per_text": dict(zip(["least", "quartile_1", "median", "quartile_3", "most"], lengths, strict=True)),
        "shortcuts": shortcuts,
        "audit": {finding.kind: finding.details for finding in findings},
    }
    return Outcome(
        _summary(facts), _summary_tables(facts), json_data=facts | {"runner": run.runner.name} | run.journal.to_dict()
    )


def _summary(facts: dict[str, Any]) -> str:
    sources = ", ".join(f"{source['path']} ({source['format']})" for source in facts["sources"])
    return (
        f"Read {plural(facts['documents'], 'document')} from {sources}. Kept {facts['kept']:,}, with "
        f"{plural(facts['tokens'], 'word')}. Documents with no L1: {facts['unlabelled']:,}. Documents with no words: "
        f"{facts['empty']:,}."
    )


def _summary_tables(facts: dict[str, Any]) -> list[Table]:
    tables = []
    for key, (_, heading) in _COUNTED_COLUMNS.items():
        if counts := sorted(facts[key].items(), key=lambda item: -item[1]):
            rest = counts[MAX_ROWS_SHOWN:]
            others = {f"({len(rest):,} more)": sum(count for _, count in rest)} if rest else {}
            tables.append(score_tables.label_counts(f"By {heading}", dict(counts[:MAX_ROWS_SHOWN]) | others, ""))
    mappings = [[source["name"], *pair] for source in facts["sources"] for pair in source["label_mapping"].items()]
    if mappings:
        tables.append(Table("Labels renamed", ["Source", "As typed", "L1"], mappings, 3))
    lengths = [f"{length:,}" for length in facts["words_per_text"].values()]
    tables.append(Table("Words per text", ["Least", "25%", "Median", "75%", "Most"], [lengths], 0))
    if facts["shortcuts"]:
        names = {cue: f"{cue.title()} alone" for cue in facts["shortcuts"]} | {"majority": "Majority baseline"}
        rows = [[names[cue], percent(accuracy)] for cue, accuracy in facts["shortcuts"].items()]
        tables.append(
            Table(
                "How well the L1 can be guessed without reading the words (cross-validated)", ["", "Accuracy (%)"], rows
            )
        )
    return tables


JOB = Job("inspect", [*READING_KEYS, "test"], starts_spark_lazily=True)
