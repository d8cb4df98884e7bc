"""How small a difference of rate the evidence finds in real texts, and how often it finds one that is not there.

python -m benchmarks.power TABLE.jsonl
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.simulation.tally import catalog_of
from nli_spark.analysis.controls import q_values, stratify
from nli_spark.analysis.evidence.rates import Rates, is_frequent
from nli_spark.inference.means import group_sum_matrix
from nli_spark.text.words import words

AUTHORS, L1S = 60, 3
TRIALS, SHUFFLES = 40, 40
RATIOS = np.arange(0.9, -0.01, -0.05)
BANDS = [(25, 1000), (8, 25), (3, 8)]  # uses in 1,000 words


def counted(essays: pd.DataFrame) -> tuple[sparse.csr_array, np.ndarray]:
    """Words and pairs, and each text's length."""
    vectorizer = CountVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2), min_df=5)
    return sparse.csr_array(vectorizer.fit_transform(essays["text"])), essays["text"].map(words).map(len).to_numpy()


def planted(essays: pd.DataFrame) -> None:
    """Authors of the commonest L1 get random labels, a text each. One label's uses of one word are thinned out."""
    essays = essays[essays["l1"] == essays["l1"].mode()[0]].drop_duplicates("author")
    counts, lengths = counted(essays)
    per_1000 = 1000 * counts.sum(axis=0) / lengths.sum()
    random = np.random.default_rng(0)
    found = np.zeros((len(BANDS), len(RATIOS)))
    for _ in range(TRIALS):
        rows = random.choice(len(essays), AUTHORS * L1S, replace=False)
        labels = np.arange(len(rows)) % L1S
        strata = stratify(catalog_of(labels, np.arange(len(rows)), essays["prompt"].to_numpy()[rows]), ["prompt"])
        tests = L1S * is_frequent((counts[rows] > 0).sum(axis=0), len(rows)).sum()
        for band, (least, most) in enumerate(BANDS):
            in_band = np.flatnonzero((least <= per_1000) & (per_1000 < most))
            if not len(in_band):
                continue
            word = counts[rows][:, [random.choice(in_band)]].toarray()
            thinned = random.binomial(word, np.where(labels[:, None] == 0, RATIOS.clip(0), 1))
            p = Rates.from_counts(sparse.csr_array(thinned), lengths[rows], strata).test(labels == 0)[0]
            found[band] += p <= 0.05 / tests  # as for the only true finding
    print(f"With texts of {lengths.mean():.0f} words, the ratio that is found four times in five:")
    for (least, most), times in zip(BANDS, found, strict=True):
        print(f"  {least} to {most} uses in 1,000 words: {max(RATIOS[times >= 0.8 * TRIALS], default=np.nan):.2f}")


def shuffled(essays: pd.DataFrame) -> None:
    """L1s are shuffled among the authors whose first text has the same prompt, so they still go with the prompts."""
    counts, lengths = counted(essays)
    author, first = essays["author"].factorize()[0], essays.drop_duplicates("author")
    counts = counts[:, is_frequent((group_sum_matrix(author) @ counts > 0).sum(axis=0), len(first))]
    rates = Rates.from_counts(
        counts, lengths, stratify(catalog_of(0 * author, author, essays["prompt"].to_numpy()), ["prompt"])
    )
    random = np.random.default_rng(0)
    passed = 0
    for _ in range(SHUFFLES):
        labels = first.groupby("prompt")["l1"].transform(random.permutation).to_numpy()[author]
        passed += q_values(np.array([rates.test(labels == label)[0] for label in set(labels)])).min() <= 0.05
    print(f"With shuffled L1s, a rate passed in {passed} of {SHUFFLES}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    table = pd.read_json(parser.parse_args().table, lines=True, dtype=False)
    shuffled(table)
    if table.groupby("l1")["author"].nunique().max() >= AUTHORS * L1S:
        planted(table)
