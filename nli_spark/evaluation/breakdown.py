"""Scores for the texts of each level, prompt and length."""

import numpy as np

from nli_spark.evaluation import metrics
from nli_spark.evaluation.protocols import Plan
from nli_spark.evaluation.resampling import interval, resampled_weights
from nli_spark.evaluation.results import KindOfText

_LENGTH_BANDS = 4


def breakdown(plan: Plan, answers: np.ndarray) -> dict[str, list[KindOfText]]:
    """`answers` run over the plan's tested rows. A column with one value gives nothing."""
    tested = plan.catalog.take(plan.tested)
    columns = {name: np.unique(tested[name], return_inverse=True) for name in ("level", "prompt")}
    columns["length"] = _bands(tested["length"])
    columns = {name: (values, numbers) for name, (values, numbers) in columns.items() if len(values) > 1}
    truth, groups = plan.targets[plan.tested], plan.groups[plan.tested]
    draws: dict[str, list[np.ndarray]] = {name: [] for name in columns}
    with np.errstate(invalid="ignore"):  # a draw may lack a value
        for weights in resampled_weights(groups, 0):
            for name, (_, numbers) in columns.items():
                draws[name].append(np.bincount(numbers, weights * (truth == answers)) / np.bincount(numbers, weights))

    found: dict[str, list[KindOfText]] = {name: [] for name in columns}
    for name, (values, numbers) in columns.items():
        for number, (low, high) in enumerate(interval(np.array(draws[name])).T):
            rows = numbers == number
            matrix = metrics.confusion(truth[rows], answers[rows], len(plan.labels))
            authors = len(set(groups[rows]))
            scores = KindOfText(
                **{name: values[number] or "(none)"},
                texts=int(rows.sum()),
                authors=authors,
                accuracy=metrics.accuracy(matrix),
                low=low if authors > 1 else None,
                high=high if authors > 1 else None,
                macro_f1=metrics.macro_f1(matrix),
                commonest_l1_share=matrix.sum(axis=1).max() / rows.sum(),
            )
            found[name].append(scores)
    return found


def _bands(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.quantile(lengths, np.arange(1, _LENGTH_BANDS) / _LENGTH_BANDS, method="lower")
    numbers = np.unique(edges.searchsorted(lengths), return_inverse=True)[1]
    bands = (lengths[numbers == number] for number in range(numbers.max() + 1))
    return np.array([f"{band.min()} to {band.max()}" for band in bands], object), numbers
