"""Adjusts each family of tests for multiple testing separately, and gives the table of all tests.

There is a test for each item and L1, which can be many millions. The results stay with the runner in batches of items.
The driver needs only how often each p-value occurs, and the few items that may be reported.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.controls import QValues
from nli_spark.analysis.evidence.rates import is_frequent
from nli_spark.analysis.evidence.testing import (
    TEST_FAMILIES,
    AdjustedTestResults,
    RawTestResults,
    Significance,
    Tester,
)
from nli_spark.corpus.strings import Strings
from nli_spark.runners.columns import SERIALIZED_SCHEMA, deserialize, serialize
from nli_spark.runners.interface import Result, Rows, fixed_size_slices
from nli_spark.runners.local.rows import LocalRows

MAX_COLLECTED_TESTS = 2**20


def map_results(batches: Rows, function: Callable[[RawTestResults], Result]) -> list[Result]:
    """Apply a function to each serialized batch of results, and collect what it returns."""

    def apply(cells: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([[serialize(function(raw)) for raw in deserialize(cells[0])]], SERIALIZED_SCHEMA)

    return list(deserialize(batches.map(apply, SERIALIZED_SCHEMA, batch_size=1).collect()[0]))


@dataclass(frozen=True)
class Adjustment:
    """The Benjamini–Hochberg adjustment of all the tests, which can be applied to any batch of them."""

    n_authors: int
    listed_ngrams: np.ndarray
    q_values: dict[tuple[str, int], QValues]  # by the field that holds the p-values, and by family

    @staticmethod
    def fit(batches: Rows, tester: Tester, listed_ngrams: np.ndarray) -> Adjustment:
        unfitted = Adjustment(tester.n_authors, listed_ngrams, {})
        by_batch = map_results(batches, unfitted._count_p_values)
        q_values = {
            key: QValues.from_counts(*np.hstack([counts[key] for counts in by_batch if key in counts]))
            for key in set().union(*by_batch)
        }
        return replace(unfitted, q_values=q_values)

    @property
    def families(self) -> list[str]:
        return TEST_FAMILIES[sorted({family for _, family in self.q_values})].tolist()

    def __call__(self, raw: RawTestResults) -> AdjustedTestResults:
        family = self._family(raw)

        def significance(field: str, is_overused: np.ndarray) -> Significance:
            p = getattr(raw, field)
            q = np.ones_like(p)
            for index in np.unique(family).tolist():
                q[:, family == index] = self.q_values[field, index](p[:, family == index])
            return Significance(p, q, is_overused)

        controlled = uncontrolled = significance("p", raw.is_overused)
        if len(raw.uncontrolled_p):
            uncontrolled = significance("uncontrolled_p", raw.uncontrolled_is_overused)
        by_rate = is_frequent(raw.users, self.n_authors)
        as_share = significance("share_p", raw.share_is_overused) if len(raw.share_p) else None
        return AdjustedTestResults(raw.ngram_indices, by_rate, family, controlled, uncontrolled, as_share)

    def _family(self, raw: RawTestResults) -> np.ndarray:
        unlisted = np.where(is_frequent(raw.users, self.n_authors), "frequent", "rare")
        return TEST_FAMILIES.searchsorted(np.where(np.isin(raw.ngram_indices, self.listed_ngrams), "listed", unlisted))

    def _count_p_values(self, raw: RawTestResults) -> dict[tuple[str, int], Any]:
        family = self._family(raw)
        return {
            (field, index): np.unique(getattr(raw, field)[:, family == index], return_counts=True)
            for field in ("p", "uncontrolled_p", "share_p")
            for index in np.unique(family).tolist()
        }


@dataclass(frozen=True)
class AllTests:
    """The result of every test, significant or not. Unless it is collected, it can be read only until the run ends."""

    batches: Rows
    adjustment: Adjustment
    labels: list[str]
    ngram_indices: np.ndarray  # of the items that were tested, in ascending order
    spell: Callable[[int], str]  # takes an index of the vocabulary

    def collect(self) -> AllTests:
        return replace(self, batches=LocalRows(self.batches.collect()))

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows of tested.csv, for a few L1s at a time."""
        ngrams = Strings.from_values(list(map(self.spell, self.ngram_indices)))
        for l1s in fixed_size_slices(len(self.labels), MAX_COLLECTED_TESTS // (1 + len(ngrams))):
            raw = RawTestResults.concatenate(map_results(self.batches, partial(RawTestResults.of_l1s, l1s=l1s)))
            tests = self.adjustment(raw)
            l1, item = np.indices(raw.p.shape, np.int32).reshape(2, -1)
            share = tests.as_share
            yield pa.table(
                {
                    "l1": Strings.from_values(self.labels[l1s])[l1].to_dictionary(),
                    "ngram": ngrams[item].to_dictionary(),
                    "authors": raw.authors.ravel(),
                    "authors_in_rest": (raw.users.astype(np.int32) - raw.authors).ravel(),
                    "log_odds_ratio": raw.log_odds_ratio.ravel(),
                    "p": tests.controlled.p.ravel(),
                    "q": tests.controlled.q.ravel(),
                    "family": _named(TEST_FAMILIES, tests.family[item]),
                    "test": _named(["users", "rate"], tests.is_tested_by_rate[item]),
                    "use": _named(["under", "over"], tests.controlled.is_overused.ravel()),
                }
                | ({"share_p": share.p.ravel(), "share_q": share.q.ravel()} if share else {})
            )


def _named(names: Any, indices: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(indices.astype(np.int8), list(names))
