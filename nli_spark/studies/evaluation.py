"""One recipe under one protocol."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.extraction import extract
from nli_spark.learn.fitting import Fit, run_fits, warn_if_unconverged
from nli_spark.run import Run
from nli_spark.studies import metrics
from nli_spark.studies.protocols import plan_evaluation
from nli_spark.studies.scoring import confusions, summarise, warn_of_leaks
from nli_spark.studies.splits import CROSS_CORPUS
from nli_spark.studies.training import NO_FEATURES


@dataclass(frozen=True)
class Evaluation:
    """`results`, `predictions` and `splits` hold what the files of those names do."""

    accuracy: float
    macro_f1: float
    results: dict[str, Any] = field(repr=False)
    predictions: list[dict[str, Any]] = field(repr=False)
    splits: list[dict[str, str]] = field(repr=False)
    record: dict[str, Any] = field(repr=False)


def evaluate(run: Run, corpus: Corpus) -> Evaluation:
    plan = plan_evaluation(corpus.catalog, run.study.protocol, run.study.seed, run.journal)
    warn_of_leaks(run, corpus, plan)
    extracted = extract(run, corpus.only(plan.catalog))
    if not extracted.table.matrix.shape[1]:
        raise InputError(NO_FEATURES)
    fitted = run_fits(run, extracted.table, plan.targets, [Fit(split.train, split.tests) for split in plan.splits])
    (test_set,) = plan.splits[0].tests
    matrices = confusions(plan, fitted, test_set)
    per_split, predictions = [], []
    several_sources = "source" in plan.catalog.take(plan.catalog["is_test"] == (test_set == CROSS_CORPUS)).names()
    for split, fit, matrix in zip(plan.splits, fitted, matrices, strict=True):
        lengths = extracted.lengths[extracted.table.recurring_in(split.train)]
        tested = plan.catalog.take(split.tests[test_set])
        per_split.append(
            {
                "split": split.name,
                "train": len(split.train),
                "test": len(tested),
                "features": len(lengths),
                "features_by_n": {str(n): int(count) for n, count in enumerate(np.bincount(lengths)) if count},
                "accuracy": metrics.accuracy(matrix),
                "macro_f1": metrics.macro_f1(matrix),
            }
        )
        predictions += [
            {"id": tested["id"][row], "l1": tested["l1"][row], "predicted": plan.labels[answer], "fold": split.name}
            | ({"source": tested["source"][row]} if several_sources else {})
            for row, answer in enumerate(fit.predicted(test_set))
        ]
    results: dict[str, Any] = summarise(plan, matrices) | {
        "protocol": {"name": plan.protocol, "description": plan.description},
        "splits": per_split,
        "unconverged_fits": warn_if_unconverged(run, fitted),
    }
    record = run.record(corpus.describe(), extracted.annotator)
    return Evaluation(results["accuracy"], results["macro_f1"], results, predictions, plan.assignments(), record)
