"""Detection of texts that are unlike a model's training texts. docs/confidence.md describes the method."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import ndtri

from nli_spark.errors import plural
from nli_spark.ngrams.keys import MOST_NGRAMS
from nli_spark.ngrams.recurrence import NGRAMS, Recurrence, unigram_candidates
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.text.streams import split_tokens

FEWEST_TEXTS, MOST_TEXTS = 20, 1500
_FEWEST_AUTHORS = 2
_COMMON_WORDS = 100
# For each statistic, the shares of held-out texts that may fall below and above its familiar range.
_TAILS = {
    "known word pairs": (0.02, 0),
    "use of the commonest words": (0, 0.01),
    "word length": (0.01, 0.005),
}
_SHORTEST_SHARE = 0.02
_MIN_TEXTS_TO_WARN, _MIN_SHARE_TO_WARN = 5, 0.25
# Prose in the model's language, on any topic, uses the commonest words at no less than this share of their usual rate.
_LEAST_COMMON_WORDS = 0.33


@dataclass(frozen=True)
class Wording:
    """The word and word-pair statistics of the training texts, with which other texts are compared."""

    vocabulary: Vocabulary  # of words and word pairs
    is_known: np.ndarray  # whether enough authors used each vocabulary entry
    common: np.ndarray  # the commonest words' columns
    rates: np.ndarray  # of those words
    variances: np.ndarray  # of those rates, from text to text

    def signs(
        self, words: pa.ListArray, counts: sparse.csr_array, is_known: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        """Return an array of texts × the statistics in `_TAILS`. A text of fewer than two words gets NaN."""
        lengths = words.value_lengths().to_numpy().astype(float)
        entries = counts.tocoo()
        is_known_pair = is_known[entries.col] & (entries.col >= self.vocabulary.sizes[0])
        letters = np.bincount(words.value_parent_indices(), pc.utf8_length(words.flatten()), len(words))
        used = counts[:, self.common].toarray().astype(float)
        n = lengths[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            pairs = np.bincount(entries.row, entries.data * is_known_pair, len(words)) / (lengths - 1)
            # An unbiased estimate of the squared difference in rate, so that it does not grow as texts get shorter.
            squares = used * (used - 1) / (n * (n - 1)) - 2 * rates * used / n + rates**2
            signs = np.column_stack([pairs, (squares / self.variances).mean(axis=1), letters / lengths])
        return np.where(n > 1, signs, np.nan)


@dataclass(frozen=True)
class Familiarity:
    """The range of each wording statistic among held-out training texts.

    In a text of n words, a statistic's variance is modelled as `noise[0] + noise[1] / n`.
    """

    wording: Wording
    shortest: float  # a length in words that only a few held-out texts fall below
    centres: np.ndarray
    noise: np.ndarray
    bounds: np.ndarray  # statistics × (lower, upper), in standard deviations
    unfamiliar_share: float | None = None  # of the held-out texts

    def is_unfamiliar(self, words: pa.ListArray) -> np.ndarray:
        wording = self.wording
        lengths = words.value_lengths().to_numpy()
        signs = wording.signs(words, wording.vocabulary.find(words), wording.is_known, wording.rates)
        return self.are_outside(signs, lengths)

    def are_outside(self, signs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        scores = _z_scores(signs - self.centres, self.noise, np.maximum(lengths, self.shortest))
        is_outside = ((scores < self.bounds[:, 0]) | (scores > self.bounds[:, 1])).any(axis=1)
        return is_outside | ((lengths > 0) & (2 * lengths < self.shortest))

    def has_common_words(self, words: pa.ListArray) -> np.ndarray:
        wording = self.wording
        used = wording.vocabulary.find(words)[:, wording.common].sum(axis=1)
        return used >= _LEAST_COMMON_WORDS * wording.rates.sum() * words.value_lengths().to_numpy()


def unfamiliar_texts_warning(unfamiliar: int, texts: int) -> str:
    """Return part of a warning if enough of the texts are unfamiliar to justify one, and otherwise ""."""
    if unfamiliar < max(_MIN_TEXTS_TO_WARN, _MIN_SHARE_TO_WARN * texts):
        return ""
    return f"{unfamiliar:,} of {plural(texts, 'text')} are unfamiliar, against about 1 in 20 of texts like its own"


def learn_familiarity(joined_words: pa.Array, groups: np.ndarray) -> Familiarity | None:
    """Estimate the familiar range of each statistic, or return None if there is too little text.

    Each text is compared only with the other authors' texts (leave-one-author-out), as a new text will be.
    """
    is_measured = pc.match_substring(joined_words, " ").to_numpy(zero_copy_only=False)
    joined_words = joined_words.filter(is_measured)
    author = np.unique(groups[is_measured], return_inverse=True)[1]
    if len(author) < FEWEST_TEXTS:
        return None
    vocabulary = _words_and_pairs(joined_words)
    if len(vocabulary.sizes) < 2:
        return None
    if author.max() < _FEWEST_AUTHORS:
        author = np.arange(len(author))
    words = split_tokens(joined_words)
    counts = vocabulary.find(words)
    lengths = words.value_lengths().to_numpy()
    by_author = sparse.csr_array((np.ones(len(author), np.int32), (author, np.arange(len(author))))) @ counts
    authors = np.bincount(by_author.indices, minlength=len(vocabulary))
    common = np.argsort(-authors[: vocabulary.sizes[0]], kind="stable")[:_COMMON_WORDS]
    used = counts[:, common].toarray()
    rates = used.sum(axis=0) / lengths.sum()
    variances = lengths @ (used / lengths[:, None] - rates) ** 2 / lengths.sum() + 1e-12
    wording = Wording(vocabulary, authors >= _FEWEST_AUTHORS, common, rates, variances)
    words_of_others = lengths.sum() - np.bincount(author, lengths)
    others = (used.sum(axis=0) - by_author[:, common].toarray()) / words_of_others[:, None]
    signs = wording.signs(words, counts, authors > _FEWEST_AUTHORS, others[author])
    familiarity = _held_out_range(wording, signs, lengths)
    return replace(familiarity, unfamiliar_share=float(familiarity.are_outside(signs, lengths).mean()))


def _held_out_range(wording: Wording, signs: np.ndarray, lengths: np.ndarray) -> Familiarity:
    from scipy.optimize import nnls

    shortest = float(np.quantile(lengths, _SHORTEST_SHARE, method="lower"))
    centres = np.average(signs, axis=0, weights=lengths)
    lengths = np.maximum(lengths, shortest)
    # Long texts get more weight in the fit, because they say most about the length-independent variance.
    terms = np.column_stack([lengths, np.ones(len(lengths))])
    noise = np.array([nnls(terms, lengths * gaps**2)[0] for gaps in (signs - centres).T]).T
    # Texts of similar length cannot separate the two terms, so a far longer text keeps half the usual variance.
    usual = noise[0] + noise[1] / np.quantile(lengths, 0.9)
    noise[0] = np.maximum(noise[0], usual / 2) + 1e-12
    scores = _z_scores(signs - centres, noise, lengths)
    bounds = [_bounds(of_sign, below, above) for of_sign, (below, above) in zip(scores.T, _TAILS.values(), strict=True)]
    return Familiarity(wording, shortest, centres, noise, np.array(bounds))


def _words_and_pairs(joined_words: pa.Array) -> Vocabulary:
    documents = pa.table({"doc": np.arange(len(joined_words), dtype=np.int32), "tokens": joined_words})
    levels = Recurrence(2, 2, MOST_NGRAMS).levels(unigram_candidates(documents))
    return Vocabulary.of_ngrams(pa.Table.from_batches([level.ngrams for level in levels], NGRAMS))


def _z_scores(gaps: np.ndarray, noise: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return gaps / np.sqrt(noise[0] + noise[1] / lengths[:, None])


def _bounds(scores: np.ndarray, below: float, above: float) -> tuple[float, float]:
    """Return the empirical quantiles, or those of a fitted normal where they are wider, as happens with few texts."""
    lower, upper = scores.mean() + (scores.std() + 1e-6) * ndtri([below, 1 - above])
    lower = min(lower, np.quantile(scores, below, method="lower"))
    return lower, max(upper, np.quantile(scores, 1 - above, method="higher"))
