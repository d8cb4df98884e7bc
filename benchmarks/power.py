"""Measures the statistical power and the false-positive rate of the rate test in `evidence`, on real texts.

Usage: python -m benchmarks.power TABLE.jsonl
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.simulation.tally import make_catalog
from nli_spark.analysis.controls import q_values, stratify
from nli_spark.analysis.evidence.rates import Rates, is_frequent
from nli_spark.inference.means import group_sum_matrix
from nli_spark.text.words import words

AUTHORS, L1S = 60, 3
TRIALS, SHUFFLES = 40, 40
RATIOS = np.arange(0.9, -0.01, -0.05)
# Each frequency band is a range of uses per 1,000 words.
BANDS = [(25, 1000), (8, 25), (3, 8)]


def count_ngrams(essays: pd.DataFrame) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the counts of word unigrams and bigrams, and the length of each text."""
    vectorizer = CountVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2), min_df=5)
    return sparse.csr_array(vectorizer.fit_transform(essays["text"])), essays["text"].map(words).map(len).to_numpy()


def report_power(essays: pd.DataFrame) -> None:
    """Plant differences in rate, and print the ratio closest to 1 that is detected in 80% of the trials.

    Authors of the commonest L1 get random labels, with one text each. One word's uses under one label are subsampled.
    """
    essays = essays[essays["l1"] == essays["l1"].mode()[0]].drop_duplicates("author")
    counts, lengths = count_ngrams(essays)
    per_1000 = 1000 * counts.sum(axis=0) / lengths.sum()
    random = np.random.default_rng(0)
    detections = np.zeros((len(BANDS), len(RATIOS)))
    for _ in range(TRIALS):
        rows = random.choice(len(essays), AUTHORS * L1S, replace=False)
        labels = np.arange(len(rows)) % L1S
        strata = stratify(make_catalog(labels, np.arange(len(rows)), essays["prompt"].to_numpy()[rows]), ["prompt"])
        n_tests = L1S * is_frequent((counts[rows] > 0).sum(axis=0), len(rows)).sum()
        for band, (low, high) in enumerate(BANDS):
            in_band = np.flatnonzero((low <= per_1000) & (per_1000 < high))
            if not len(in_band):
                continue
            word_counts = counts[rows][:, [random.choice(in_band)]].toarray()
            thinned = random.binomial(word_counts, np.where(labels[:, None] == 0, RATIOS.clip(0), 1))
            p = Rates.from_counts(sparse.csr_array(thinned), lengths[rows], strata).test(labels == 0)[0]
            # This is the adjusted threshold that applies when there is only one true finding.
            detections[band] += p <= 0.05 / n_tests
    print(f"With texts of {lengths.mean():.0f} words, the ratio that is found four times in five:")
    for (low, high), band_detections in zip(BANDS, detections, strict=True):
        print(
            f"  {low} to {high} uses in 1,000 words: {max(RATIOS[band_detections >= 0.8 * TRIALS], default=np.nan):.2f}"
        )


def report_false_positives(essays: pd.DataFrame) -> None:
    """Shuffle the L1s, and print how often any rate is still significant.

    L1s are shuffled among authors whose first text has the same prompt, so they stay correlated with the prompts.
    """
    counts, lengths = count_ngrams(essays)
    author, first_texts = essays["author"].factorize()[0], essays.drop_duplicates("author")
    counts = counts[:, is_frequent((group_sum_matrix(author) @ counts > 0).sum(axis=0), len(first_texts))]
    rates = Rates.from_counts(
        counts, lengths, stratify(make_catalog(0 * author, author, essays["prompt"].to_numpy()), ["prompt"])
    )
    random = np.random.default_rng(0)
    n_false_positives = 0
    for _ in range(SHUFFLES):
        labels = first_texts.groupby("prompt")["l1"].transform(random.permutation).to_numpy()[author]
        n_false_positives += q_values(np.array([rates.test(labels == label)[0] for label in set(labels)])).min() <= 0.05
    print(f"With shuffled L1s, a rate passed in {n_false_positives} of {SHUFFLES}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    table = pd.read_json(parser.parse_args().table, lines=True, dtype=False)
    report_false_positives(table)
    if table.groupby("l1")["author"].nunique().max() >= AUTHORS * L1S:
        report_power(table)
