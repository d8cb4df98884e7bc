"""Separates how many errors an L1's writers make from which errors they make.

Writers with fewer errors in all under-use nearly every type per word, which is one finding and not dozens.
"""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from nli_spark.analysis.controls import Strata, q_values, stratify
from nli_spark.analysis.evidence.rates import Rates
from nli_spark.analysis.evidence.testing import Tester
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.features.blocks.corrections import CorrectionBlock
from nli_spark.features.extraction import extract_columns
from nli_spark.text.streams import split_tokens

# A text with no errors says nothing about shares, but every cell needs some exposure.
_MIN_EXPOSURE = 0.01


def count_errors(corpus: Corpus) -> np.ndarray:
    block = CorrectionBlock(family="error")
    types = extract_columns(corpus, [block]).collect().sort_by("doc")[block.source].combine_chunks()
    return pc.list_value_length(split_tokens(types, block.separator)).to_numpy()


def share_tester(catalog: Catalog, n_errors: np.ndarray, strata: Strata, min_users: int) -> Tester:
    """Return a tester of the same cells for which a text is as long as its number of errors."""
    by_errors = catalog.with_columns(length=n_errors.clip(min=_MIN_EXPOSURE))
    return Tester.from_catalog(by_errors, stratify(by_errors, [*strata.controls, "length"]), min_users)


def overall_error_rates(
    n_errors: np.ndarray, strata: Strata, tester: Tester, labels: list[str]
) -> list[dict[str, Any]]:
    """Return each L1's errors per 1,000 words and its ratio to the others, tested as a frequent item is."""
    by_cell = sparse.csc_array(np.bincount(strata.cell, n_errors)[:, None])
    rates = Rates.from_counts(by_cell, tester.word_counts, tester.rate_strata)
    masks = [tester.label == index for index in range(len(labels))]
    q = q_values(np.concatenate([rates.test(in_l1)[0] for in_l1 in masks]))
    rows = []
    for label, in_l1, label_q in zip(labels, masks, q.tolist(), strict=True):
        ratios = {
            name: None if np.isnan(value) else float(value) for name, (value,) in rates.ratios(in_l1)._asdict().items()
        }
        rows.append({"l1": label, **ratios, "q": label_q})
    return rows
