"""What each L1 over-uses and under-uses, as a corpus linguist reports it. docs/evidence.md gives the method."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nli_spark.analysis.controls import Strata, firsts, q_values, stratify
from nli_spark.analysis.evidence.describing import Describer, Phrase
from nli_spark.analysis.evidence.odds import Odds, Usage
from nli_spark.analysis.evidence.phrases import fold
from nli_spark.corpus.groups import is_borrowed
from nli_spark.features.blocks.ngrams import NgramBlock
from nli_spark.features.values import Occurrences
from nli_spark.feedback import progress
from nli_spark.inference.means import summing
from nli_spark.models.training import Extracted
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings import study


@dataclass(frozen=True)
class Evidence:
    phrases: list[Phrase] = field(repr=False)
    labels: list[str]
    strata: Strata = field(repr=False)
    wanted: study.Evidence
    tests: int
    is_cut_short: bool  # more passed than `wanted.most`
    tested: dict[str, Any] = field(repr=False)  # the columns of tested.csv
    borrowed: int = 0  # texts that were left out as copies of another author's


@dataclass(frozen=True)
class _Spelled:
    """The n-grams, once for each L1. They are many, and so are spelled only when they are read."""

    vocabulary: Vocabulary
    grams: np.ndarray
    times: int

    def __iter__(self) -> Iterator[str]:
        return iter(list(map(self.vocabulary.spell, self.grams)) * self.times)


def find_evidence(
    extracted: Extracted, block: NgramBlock, rows: np.ndarray, wanted: study.Evidence, controls: Collection[str]
) -> Evidence:
    """Among these rows of the extracted corpus. It may raise TooManyCounts."""
    progress.stage("Weighing the evidence")
    borrowed = is_borrowed(extracted.corpus.catalog.take(rows))
    rows = rows[~borrowed]
    catalog = extracted.corpus.catalog.take(rows)
    labels = list(catalog.counts("l1"))
    strata = stratify(catalog, controls)
    vocabulary = extracted.vocabularies[block.stream]
    occurrences = Occurrences(extracted.table.counts(block.stream, rows))
    encoder = block.model_copy(update={"weighting": "binary"}).learn(occurrences.tally(), len(rows), vocabulary.sizes)
    present = encoder.encode(occurrences).values
    is_used = np.bincount((summing(strata.author) @ present).indices, minlength=encoder.width) >= wanted.min_authors
    present, grams = present[:, is_used], encoder.columns[is_used]

    usage = Usage(present, strata)
    by_label = [usage.odds(catalog["l1"] == label) for label in labels]
    p = np.array([odds.p for odds in by_label])
    q = q_values(p)
    crude_q = q_values(np.array([odds.uncontrolled_p for odds in by_label]))
    by_author = usage.by_author.tocsc()
    found = []
    for number, (label, odds) in enumerate(zip(labels, by_label, strict=True)):
        for use, columns in _strongest(odds, grams, q[number] <= wanted.q, crude_q[number] <= wanted.q, wanted.most):
            ngrams = [vocabulary.spell(gram) for gram in grams[columns]]
            side = (catalog["l1"] == label) == (use == "over")
            for head, pieces in fold(ngrams, by_author[:, columns][side[firsts(strata.author)]]).items():
                column = columns[head]
                named = {"l1": label, "stream": block.stream, "ngram": ngrams[head], "use": use}
                tested = {"q": float(q[number, column]), "uncontrolled_q": float(crude_q[number, column])}
                folded = {"pieces": " | ".join(ngrams[piece] for piece in pieces)}
                found.append((named | odds.figures(column) | tested | folded, column, side))

    everything: dict[str, Any] = {
        "l1": np.repeat(labels, len(grams)),
        "ngram": _Spelled(vocabulary, grams, len(labels)),
    }
    for key in ("authors", "authors_in_rest", "log_odds_ratio"):
        everything[key] = np.ravel([getattr(odds, key) for odds in by_label])
    everything |= {"p": p.ravel(), "q": q.ravel()}
    is_cut_short = bool(((q <= wanted.q).sum(axis=1) > wanted.most).any())
    phrases = Describer(extracted, block.stream, rows, present.tocsc(), strata.author)(found, wanted.q)
    return Evidence(phrases, labels, strata, wanted, p.size, is_cut_short, everything, int(borrowed.sum()))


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
    for use, is_so in (("over", is_over), ("under", ~is_over)):
        if is_so.any():
            yield use, columns[is_so]
