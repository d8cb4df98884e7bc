"""Detection of texts that are unlike a model's training texts. docs/confidence.md describes the method."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import ndtri

from nli_spark.errors import plural
from nli_spark.ngrams.keys import MAX_NGRAMS
from nli_spark.ngrams.recurrence import NGRAMS_SCHEMA, Recurrence, unigram_candidates
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.text.streams import split_tokens

MIN_TEXTS, MAX_FAMILIARITY_TEXTS = 20, 1500
_MIN_AUTHORS = 2
_N_COMMON_WORDS = 100
# For each statistic, the shares of held-out texts that may fall below and above its familiar range.
_TAIL_SHARES = {
    "known word pairs": (0.02, 0),
    "use of the commonest words": (0, 0.01),
    "word length": (0.01, 0.005),
}
_SHORTEST_QUANTILE = 0.02
_MIN_TEXTS_TO_WARN, _MIN_SHARE_TO_WARN = 5, 0.25
# Prose in the model's language, on any topic, uses the commonest words at no less than this share of their usual rate.
_MIN_COMMON_WORD_RATIO = 0.33


@dataclass(frozen=True)
class WordingProfile:
    """The word and word-pair statistics of the training texts, with which other texts are compared."""

    vocabulary: Vocabulary  # of words and word pairs
    is_known: np.ndarray  # whether enough authors used each vocabulary entry
    common: np.ndarray  # the commonest words' columns
    rates: np.ndarray  # of those words
    variances: np.ndarray  # of those rates, from text to text

    def statistics(
        self, words: pa.ListArray, counts: sparse.csr_array, is_known: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        """Return an array of texts × the statistics in `_TAIL_SHARES`. A text of fewer than two words gets NaN."""
        lengths = words.value_lengths().to_numpy().astype(float)
        entries = counts.tocoo()
        is_known_pair = is_known[entries.col] & (entries.col >= self.vocabulary.level_sizes[0])
        n_letters = np.bincount(words.value_parent_indices(), pc.utf8_length(words.flatten()), len(words))
        common_counts = counts[:, self.common].toarray().astype(float)
        n = lengths[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            known_pair_share = np.bincount(entries.row, entries.data * is_known_pair, len(words)) / (lengths - 1)
            # An unbiased estimate of the squared difference in rate, so that it does not grow as texts get shorter.
            squared_differences = (
                common_counts * (common_counts - 1) / (n * (n - 1)) - 2 * rates * common_counts / n + rates**2
            )
            statistics = np.column_stack(
                [known_pair_share, (squared_differences / self.variances).mean(axis=1), n_letters / lengths]
            )
        return np.where(n > 1, statistics, np.nan)


@dataclass(frozen=True)
class Familiarity:
    """The range of each wording statistic among held-out training texts.

    In a text of n words, a statistic's variance is modelled as `noise[0] + noise[1] / n`.
    """

    wording: WordingProfile
    shortest: float  # a length in words that only a few held-out texts fall below
    centres: np.ndarray  # the mean of each statistic
    noise: np.ndarray  # the two variance terms × statistics
    bounds: np.ndarray  # statistics × (lower, upper), in standard deviations
    unfamiliar_share: float | None = None  # of the held-out texts

    def is_unfamiliar(self, words: pa.ListArray) -> np.ndarray:
        wording = self.wording
        lengths = words.value_lengths().to_numpy()
        statistics = wording.statistics(words, wording.vocabulary.count_matrix(words), wording.is_known, wording.rates)
        return self.is_outside_range(statistics, lengths)

    def is_outside_range(self, statistics: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        z_scores = _z_scores(statistics - self.centres, self.noise, np.maximum(lengths, self.shortest))
        is_outside = ((z_scores < self.bounds[:, 0]) | (z_scores > self.bounds[:, 1])).any(axis=1)
        return is_outside | ((lengths > 0) & (2 * lengths < self.shortest))

    def has_common_words(self, words: pa.ListArray) -> np.ndarray:
        wording = self.wording
        common_counts = wording.vocabulary.count_matrix(words)[:, wording.common].sum(axis=1)
        return common_counts >= _MIN_COMMON_WORD_RATIO * wording.rates.sum() * words.value_lengths().to_numpy()


def unfamiliar_texts_warning(n_unfamiliar: int, n_texts: int) -> str:
    """Return part of a warning if enough of the texts are unfamiliar to justify one, and otherwise ""."""
    if n_unfamiliar < max(_MIN_TEXTS_TO_WARN, _MIN_SHARE_TO_WARN * n_texts):
        return ""
    return (
        f"{n_unfamiliar:,} of {plural(n_texts, 'text')} are unfamiliar (unlike the training texts), whereas about 1 in "
        "20 would be normal"
    )


def fit_familiarity(joined_words: pa.Array, groups: np.ndarray) -> Familiarity | None:
    """Estimate the familiar range of each statistic, or return None if there is too little text.

    Each text is compared only with the other authors' texts (leave-one-author-out), as a new text will be.
    """
    has_two_words = pc.match_substring(joined_words, " ").to_numpy(zero_copy_only=False)
    joined_words = joined_words.filter(has_two_words)
    author_codes = np.unique(groups[has_two_words], return_inverse=True)[1]
    if len(author_codes) < MIN_TEXTS:
        return None
    vocabulary = _word_and_pair_vocabulary(joined_words)
    if len(vocabulary.level_sizes) < 2:
        return None
    if author_codes.max() < _MIN_AUTHORS:
        author_codes = np.arange(len(author_codes))
    words = split_tokens(joined_words)
    counts = vocabulary.count_matrix(words)
    lengths = words.value_lengths().to_numpy()
    by_author = (
        sparse.csr_array((np.ones(len(author_codes), np.int32), (author_codes, np.arange(len(author_codes))))) @ counts
    )
    n_authors = np.bincount(by_author.indices, minlength=len(vocabulary))
    common_columns = np.argsort(-n_authors[: vocabulary.level_sizes[0]], kind="stable")[:_N_COMMON_WORDS]
    common_counts = counts[:, common_columns].toarray()
    rates = common_counts.sum(axis=0) / lengths.sum()
    variances = lengths @ (common_counts / lengths[:, None] - rates) ** 2 / lengths.sum() + 1e-12
    wording = WordingProfile(vocabulary, n_authors >= _MIN_AUTHORS, common_columns, rates, variances)
    words_of_others = lengths.sum() - np.bincount(author_codes, lengths)
    rates_of_others = (common_counts.sum(axis=0) - by_author[:, common_columns].toarray()) / words_of_others[:, None]
    statistics = wording.statistics(words, counts, n_authors > _MIN_AUTHORS, rates_of_others[author_codes])
    familiarity = _fit_familiar_ranges(wording, statistics, lengths)
    return replace(familiarity, unfamiliar_share=float(familiarity.is_outside_range(statistics, lengths).mean()))


def _fit_familiar_ranges(wording: WordingProfile, statistics: np.ndarray, lengths: np.ndarray) -> Familiarity:
    from scipy.optimize import nnls

    shortest = float(np.quantile(lengths, _SHORTEST_QUANTILE, method="lower"))
    centres = np.average(statistics, axis=0, weights=lengths)
    lengths = np.maximum(lengths, shortest)
    # Long texts get more weight in the fit, because they say most about the length-independent variance.
    terms = np.column_stack([lengths, np.ones(len(lengths))])
    noise = np.array([nnls(terms, lengths * deviations**2)[0] for deviations in (statistics - centres).T]).T
    # Texts of similar length cannot separate the two terms, so a far longer text keeps half the usual variance.
    usual_variance = noise[0] + noise[1] / np.quantile(lengths, 0.9)
    noise[0] = np.maximum(noise[0], usual_variance / 2) + 1e-12
    z_scores = _z_scores(statistics - centres, noise, lengths)
    bounds = [
        _bounds(column, below, above) for column, (below, above) in zip(z_scores.T, _TAIL_SHARES.values(), strict=True)
    ]
    return Familiarity(wording, shortest, centres, noise, np.array(bounds))


def _word_and_pair_vocabulary(joined_words: pa.Array) -> Vocabulary:
    documents = pa.table({"doc": np.arange(len(joined_words), dtype=np.int32), "tokens": joined_words})
    levels = Recurrence(2, 2, MAX_NGRAMS).levels(unigram_candidates(documents))
    return Vocabulary.from_ngrams(pa.Table.from_batches([level.ngrams for level in levels], NGRAMS_SCHEMA))


def _z_scores(deviations: np.ndarray, noise: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return deviations / np.sqrt(noise[0] + noise[1] / lengths[:, None])


def _bounds(z_scores: np.ndarray, lower_tail: float, upper_tail: float) -> tuple[float, float]:
    """Return the empirical quantiles, or those of a fitted normal where they are wider, as happens with few texts."""
    lower, upper = z_scores.mean() + (z_scores.std() + 1e-6) * ndtri([lower_tail, 1 - upper_tail])
    lower = min(lower, np.quantile(z_scores, lower_tail, method="lower"))
    return lower, max(upper, np.quantile(z_scores, 1 - upper_tail, method="higher"))
