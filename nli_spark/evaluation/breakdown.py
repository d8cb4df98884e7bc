"""Scores for the texts of each level, prompt and length."""

from typing import Any

import numpy as np

from nli_spark.corpus.groups import authors_of
from nli_spark.corpus.levels import bands, levels_of
from nli_spark.corpus.numbers import as_number
from nli_spark.evaluation import metrics
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.results import KindOfText
from nli_spark.inference.shares import by_author, share_of

_LENGTH_BANDS = 4


def breakdown(plan: Plan, answers: np.ndarray) -> dict[str, list[KindOfText]]:
    """`answers` run over the plan's cases. A column with one value gives nothing."""
    tested = plan.described_cases
    prompts, prompt = tested["prompt"].ranked()
    columns = {
        "level": levels_of(tested),
        "prompt": (prompts, prompt),
        "length": bands(tested["length"], _LENGTH_BANDS),
    }
    authors = authors_of(plan.catalog)[plan.cases]
    return {
        name: _kinds(plan, answers, authors, name, values, kind)
        for name, (values, kind) in columns.items()
        if len(values) > 1
    }


def _kinds(
    plan: Plan, answers: np.ndarray, author: np.ndarray, name: str, values: list[str], kind: np.ndarray
) -> list[KindOfText]:
    truth = plan.truth
    accuracy = share_of(truth == answers, plan.groups[plan.cases], kind)
    authors = np.bincount(by_author(author, kind, len(values)).indices)
    typed, level_of = plan.described_cases["level"].ranked()
    levels = np.array(list(map(as_number, typed)), float)[level_of]
    found = []
    members = np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[:-1])
    for number, rows in enumerate(members):
        matrix = metrics.confusion(truth[rows], answers[rows], len(plan.labels))
        has_interval = authors[number] > 1
        about: dict[str, Any] = {name: values[number] or "(none)"}
        if name == "level" and not np.isnan(levels).all():
            about["mean_level"] = None if np.isnan(levels[rows]).any() else levels[rows].mean()
        scores = KindOfText(
            **about,
            texts=plan.described_cases["texts"][rows].sum(),
            authors=authors[number],
            accuracy=metrics.accuracy(matrix),
            low=accuracy.low[number] if has_interval else None,
            high=accuracy.high[number] if has_interval else None,
            macro_f1=metrics.macro_f1(matrix),
            commonest_l1_share=matrix.sum(axis=1).max() / len(rows),
        )
        found.append(scores)
    return found
