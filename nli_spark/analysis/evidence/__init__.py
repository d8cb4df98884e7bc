"""What each L1 over-uses and under-uses, as a corpus linguist reports it. docs/evidence.md gives the method."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, firsts, q_values, stratify, summing
from nli_spark.analysis.evidence.describing import Describer, Phrase
from nli_spark.analysis.evidence.odds import Odds, Usage
from nli_spark.analysis.evidence.phrases import fold
from nli_spark.features.extraction import Extracted
from nli_spark.features.table import FeatureTable
from nli_spark.feedback import progress
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings import study
from nli_spark.settings.recipe import Block


@dataclass(frozen=True)
class Evidence:
    phrases: list[Phrase] = field(repr=False)
    labels: list[str]
    strata: Strata = field(repr=False)
    wanted: study.Evidence
    tests: int
    is_cut_short: bool  # more passed than `wanted.most`
    tested: dict[str, Any] = field(repr=False)  # the columns of tested.csv


@dataclass(frozen=True)
class _Spelled:
    """The n-grams, once for each L1. They are many, and so are spelled only when they are read."""

    vocabulary: Vocabulary
    grams: np.ndarray
    times: int

    def __iter__(self) -> Iterator[str]:
        return iter(list(map(self.vocabulary.spell, self.grams)) * self.times)


def find_evidence(
    extracted: Extracted, block: Block, rows: np.ndarray, wanted: study.Evidence, controls: Collection[str]
) -> Evidence:
    """Among these rows of the extracted corpus, whose table is in memory."""
    progress.stage("Weighing the evidence")
    table, catalog = extracted.table, extracted.corpus.catalog.take(rows)
    assert isinstance(table, FeatureTable)
    raw, strata, labels = table.rows(block.stream, rows), stratify(catalog, controls), catalog.counts("l1")
    encoder: Any = table.learn(block.model_copy(update={"weighting": "binary"}), raw)
    present = encoder.encode(raw)
    users = np.bincount((summing(strata.author) @ present).indices, minlength=present.shape[1])
    present, grams = present[:, users >= wanted.min_authors], encoder.columns[users >= wanted.min_authors]
    counts, spell = Usage(present, strata), extracted.vocabularies[block.stream].spell
    odds = [counts.odds(catalog["l1"] == label) for label in labels]
    p = np.array([one.p for one in odds])
    q, crude_q = q_values(p), q_values(np.array([one.uncontrolled_p for one in odds]))
    describe, by_author = (
        Describer(extracted, block.stream, rows, present.tocsc(), strata.author),
        counts.by_author.tocsc(),
    )
    found = []
    for label, one, own_q, own_crude_q in zip(labels, odds, q, crude_q, strict=True):
        for use, columns in _strongest(one, grams, own_q <= wanted.q, own_crude_q <= wanted.q, wanted.most):
            ngrams = [spell(gram) for gram in grams[columns]]
            side = (catalog["l1"] == label) == (use == "over")
            for head, pieces in fold(ngrams, by_author[:, columns][side[firsts(strata.author)]]).items():
                column = columns[head]
                named = {"l1": label, "stream": block.stream, "ngram": ngrams[head], "use": use}
                tested = {"q": float(own_q[column]), "uncontrolled_q": float(own_crude_q[column])}
                folded = {"pieces": " | ".join(ngrams[piece] for piece in pieces)}
                found.append((named | one.figures(column) | tested | folded, column, side))
    everything = {
        "l1": np.repeat(list(labels), len(grams)),
        "ngram": _Spelled(extracted.vocabularies[block.stream], grams, len(labels)),
        **{
            key: np.ravel([getattr(one, key) for one in odds])
            for key in ("authors", "authors_in_rest", "log_odds_ratio")
        },
        "p": p.ravel(),
        "q": q.ravel(),
    }
    is_cut_short = bool(((q <= wanted.q).sum(axis=1) > wanted.most).any())
    return Evidence(describe(found, wanted.q), list(labels), strata, wanted, p.size, is_cut_short, everything)


def _strongest(
    odds: Odds, grams: np.ndarray, passes: np.ndarray, passes_uncontrolled: np.ndarray, most: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Those that pass, and then those that would without the controls. Of equals, the longest comes first."""
    ranked = []
    for chosen, p in ((passes, odds.p), (passes_uncontrolled & ~passes, odds.uncontrolled_p)):
        columns = np.flatnonzero(chosen)
        ranked.append(columns[np.lexsort((-grams[columns], np.log(p[columns] + 1e-300).round(6)))][:most])
    columns = np.concatenate(ranked)
    is_over = (odds.authors * odds.rest_authors > odds.authors_in_rest * odds.l1_authors)[columns]
    yield from ((use, own) for use, own in (("over", columns[is_over]), ("under", columns[~is_over])) if len(own))
