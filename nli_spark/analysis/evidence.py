"""Each L1's most telling n-grams, among the rows that were trained on.

They are ranked by the log-likelihood ratio G² of the L1 against the rest. Each author counts as one essay, so that
nobody's private habit passes for their language's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nli_spark.evaluation.protocols import Plan
from nli_spark.features.extraction import Extracted
from nli_spark.features.table import FeatureTable
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.recipe import Recipe
from nli_spark.text.spans import chunks, located

MOST_NGRAMS = 15
MOST_LINES = 3
_CANDIDATES = 300
_CHUNKS_AROUND = 6


@dataclass(frozen=True)
class Evidence:
    figures: dict[str, Any]  # a row of evidence.csv
    lines: list[tuple[str, str, str, str]]  # a document's id, and its text before, in and after the n-gram


def find_evidence(extracted: Extracted, recipe: Recipe, plan: Plan, journal: Journal) -> list[Evidence]:
    """From the recipe's first stream of words or tags, or else from its characters."""
    blocks = [block for block in recipe.features.values() if block.family == "ngrams"]
    if not blocks:
        return []
    if not isinstance(table := extracted.table, FeatureTable):
        journal.note("There is no evidence page, as the vectors stayed in Spark. Evaluate a sample to get one.")
        return []
    block = min(blocks, key=lambda block: block.stream == "char")
    rows = np.unique(np.concatenate([split.train for split in plan.splits]))
    raw, vocabulary = table.rows(block.stream, rows), extracted.vocabularies[block.stream]
    encoder: Any = table.learn(block.model_copy(update={"weighting": "binary"}), raw)
    present, catalog, groups = encoder.encode(raw).tocsc(), plan.catalog.take(rows), plan.groups[rows]
    weights = 1 / np.bincount(groups)[groups]

    found: list[tuple[dict[str, Any], list[int]]] = []
    for label in catalog.counts("l1"):
        is_own = catalog["l1"] == label
        ratios = _log_likelihood_ratios(present, weights * is_own, weights * ~is_own)
        for column, ngram in _most_telling(ratios, encoder.columns, vocabulary):
            users = present.indices[present.indptr[column] : present.indptr[column + 1]]
            own = users[is_own[users]]
            one_each = own[np.unique(groups[own], return_index=True)[1]]
            figures = {
                "l1": label,
                "stream": block.stream,
                "ngram": ngram,
                "g2": float(ratios[column]),
                "rate": len(own) / int(is_own.sum()),
                "rate_in_rest": (len(users) - len(own)) / int((~is_own).sum()),
                "essays": len(own),
                "authors": len(one_each),
                "prompts": len(set(catalog["prompt"][own]) - {""}) or None,
            }
            found.append((figures, rows[one_each[:MOST_LINES]].tolist()))
    if not found:
        return []
    texts = extracted.corpus.texts(sorted({doc for _, docs in found for doc in docs}))
    return [
        Evidence(row, [(plan.catalog["id"][doc], *_line(block.stream, row["ngram"], *texts[doc])) for doc in docs])
        for row, docs in found
    ]


def _log_likelihood_ratios(present: sparse.csc_array, own: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Given each row's weight on either side. It is 0 for what is not commoner in the L1."""

    def log_likelihood(hits: np.ndarray, total: float) -> np.ndarray:
        parts = np.array([hits, (total - hits).clip(0)])
        return (parts * np.log(np.maximum(parts / total, 1e-300))).sum(axis=0)

    inside, outside = own @ present, rest @ present
    apart = log_likelihood(inside, own.sum()) + log_likelihood(outside, rest.sum())
    ratios = 2 * (apart - log_likelihood(inside + outside, own.sum() + rest.sum()))
    return np.where(inside / own.sum() > outside / rest.sum(), ratios, 0).round(9)


def _most_telling(ratios: np.ndarray, grams: np.ndarray, vocabulary: Vocabulary) -> list[tuple[int, str]]:
    """Of equals the longest comes first. One that is part of an n-gram already listed, or holds one, is left out."""
    chosen: list[tuple[int, str]] = []
    for column in np.lexsort((-grams, -ratios))[:_CANDIDATES]:
        ngram = vocabulary.spell(grams[column])
        is_new = not any(f" {ngram} " in f" {other} " or f" {other} " in f" {ngram} " for _, other in chosen)
        if ratios[column] > 0 and is_new and len(chosen) < MOST_NGRAMS:
            chosen.append((column, ngram))
    return chosen


def _line(stream: str, ngram: str, text: str, conllu: str | None) -> tuple[str, str, str]:
    (tokens, chunk_of), wanted = located(stream, text, conllu), ngram.split(" ")
    start = next(place for place in range(len(tokens)) if tokens[place : place + len(wanted)] == wanted)
    first, end, pieces = chunk_of[start], chunk_of[start + len(wanted) - 1] + 1, [one.strip() for one in chunks(text)]
    before, after = pieces[max(0, first - _CHUNKS_AROUND) : first], pieces[end : end + _CHUNKS_AROUND]
    return " ".join(before), " ".join(pieces[first:end]), " ".join(after)
