"""A scikit-learn transformer from texts to a matrix of recurring n-grams."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nli_spark.annotation import spacy_pipeline
from nli_spark.annotation.in_process import annotate_batch
from nli_spark.errors import InputError, quote_list
from nli_spark.features.mining import NO_FEATURES_MESSAGE
from nli_spark.ngrams.copies import LONG_NGRAM_TOKENS, TooMuchCopiedError
from nli_spark.ngrams.keys import pack, run_starts, unpack
from nli_spark.ngrams.recurrence import NGRAMS_SCHEMA, Recurrence, candidates_from_tokens
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.readers.in_memory import as_texts
from nli_spark.settings.study import Limits
from nli_spark.text.preparation import NO_PREPARATION
from nli_spark.text.streams import STREAMS, TOKEN_LIST_TYPE
from nli_spark.text.word_breaks import normalise_word_breaks


# The output is sparse, so it is never wrapped in a DataFrame, whatever `set_config` requests.
class RecurringNgramVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer from texts to a sparse matrix of the n-grams that recur in the training texts.

    It works like `CountVectorizer(binary=True, min_df=2)`, but has no upper limit on n unless `ngram_range` sets one.
    Columns are in alphabetical order.

    Parameters
    ----------
    stream : str, default="word"
        The tokens to use, such as `"word"`, `"char"` or `"pos"`.
    ngram_range : tuple, default=(1, None)
        The shortest and longest n-gram. `None` means no upper limit, and needs a `min_df` of at least 2 texts.
    min_df : int or float, default=2
        The fewest texts in which an n-gram must occur: a count if an int, a proportion if a float.
    binary : bool, default=True
        Whether to record presence rather than counts.
    tokenizer : callable, optional
        A function from the unmodified text to its tokens, used instead of `stream`.
    annotator : str, default="en_core_web_sm"
        The spaCy pipeline, for a stream that needs annotation.
    dtype : dtype, default=numpy.int64
        The type of the matrix's values.

    Attributes
    ----------
    vocabulary_ : dict
        The column index of each n-gram.

    Examples
    --------
    >>> make_pipeline(RecurringNgramVectorizer(ngram_range=(1, 3)), LinearSVC()).fit(essays["text"], essays["l1"])
    """

    def __init__(
        self,
        *,
        stream: str = "word",
        ngram_range: tuple[int, int | None] = (1, None),
        min_df: float = 2,
        binary: bool = True,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
        annotator: str = spacy_pipeline.DEFAULT_MODEL,
        dtype: Any = np.int64,
    ) -> None:
        self.stream = stream
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.binary = binary
        self.tokenizer = tokenizer
        self.annotator = annotator
        self.dtype = dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Store the n-grams as plain arrays, so that a pickle names no internal class."""
        state = dict(super().__getstate__())
        if ngrams := state.get("ngrams_"):
            state["ngrams_"] = (ngrams.tokens, ngrams.prefix, ngrams.last)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "ngrams_" in state:
            self.ngrams_: Vocabulary = Vocabulary(*state["ngrams_"])

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        self._mine(self._tokens(raw_documents))
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> sparse.csr_matrix:
        tokens = self._tokens(raw_documents)
        return self._matrix(self._mine(tokens), len(tokens))

    def transform(self, raw_documents: Any) -> sparse.csr_matrix:
        check_is_fitted(self)
        tokens = self._tokens(raw_documents)
        row = np.repeat(np.arange(len(tokens)), tokens.value_lengths().to_numpy())
        return self._matrix([(row[start], gram) for start, gram in self.ngrams_.occurrences(tokens)], len(tokens))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        is_kept = self.columns_ >= 0
        names = np.empty(self.columns_.max() + 1, object)
        names[self.columns_[is_kept]] = _ngram_strings(self.ngrams_)[is_kept]
        return names

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each n-gram. It is built on first use, since making the strings is slower than mining."""
        check_is_fitted(self)
        if not self._vocabulary:
            self._vocabulary.update((name, column) for column, name in enumerate(self.get_feature_names_out()))
        return self._vocabulary

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        names = self.get_feature_names_out()
        return [names[row.nonzero()[1]] for row in sparse.csr_matrix(X)]

    def _tokens(self, raw_documents: Any) -> pa.ListArray:
        texts = as_texts(raw_documents)
        if self.tokenizer:
            return pa.array([list(self.tokenizer(text)) for text in texts], TOKEN_LIST_TYPE)
        if self.stream not in STREAMS:
            raise InputError(f"There is no stream {self.stream!r}. Choose one of {quote_list(STREAMS, 20)}.")
        stream = STREAMS[self.stream]
        texts = list(map(normalise_word_breaks, texts))
        blank = pa.nulls(len(texts), pa.string())
        documents = pa.record_batch({"id": blank, "text": pa.array(texts, pa.string()), "conllu": blank})
        if stream.layers:
            annotator = spacy_pipeline.describe(self.annotator, pretokenized=False)
            annotator.require_layers(stream.layers)
            documents = annotate_batch(replace(annotator, layers=stream.layers), NO_PREPARATION, documents)
        return stream.tokens(documents)

    def _mine(self, tokens: pa.ListArray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Learn the vocabulary, and return the row and n-gram index of every occurrence, for each n-gram length."""
        min_df = self._min_df_count(len(tokens))
        n_min, n_max = self.ngram_range
        if not 1 <= n_min <= (n_max if n_max is not None else n_min) or (min_df == 1 and n_max is None):
            raise InputError(
                "ngram_range must be (low, high) with 1 ≤ low ≤ high. To leave high as None, min_df must be at least 2."
            )
        if not len(tokens.flatten()):
            raise InputError(NO_FEATURES_MESSAGE)
        recurrence = Recurrence(min_df, n_max, Limits().copied_ngrams)
        ngrams, occurrences = [], []
        try:
            for recurring in recurrence.levels(candidates_from_tokens(tokens, np.arange(len(tokens)))):
                ngrams.append(recurring.ngrams)
                occurrences.append((unpack(recurring.level.doc_position)[0], recurring.level.gram))
        except TooMuchCopiedError as error:
            raise InputError(
                f"Copied text yields too many long n-grams, most of them in the texts {quote_list(error.docs, 4)}. "
                f"Remove the copies, or keep ngram_range to {LONG_NGRAM_TOKENS} tokens."
            ) from None
        if len(ngrams) < n_min:
            raise InputError(NO_FEATURES_MESSAGE)
        self.ngrams_ = Vocabulary.from_ngrams(pa.Table.from_batches(ngrams, NGRAMS_SCHEMA))
        order = _alphabetical_order(self.ngrams_)
        order = order[order >= sum(self.ngrams_.level_sizes[: n_min - 1])]
        self.columns_ = np.full(len(self.ngrams_), -1, np.int32)  # each n-gram's column, or -1 if it is too short
        self.columns_[order] = np.arange(len(order))
        self._vocabulary: dict[str, int] = {}
        return occurrences

    def _min_df_count(self, n_documents: int) -> int:
        if isinstance(self.min_df, Integral) and self.min_df > 0:
            return int(self.min_df)
        if isinstance(self.min_df, Real) and 0 < self.min_df <= 1:
            return max(1, math.ceil(self.min_df * n_documents))
        raise InputError(f"min_df must be a count of texts or a share of them, not {self.min_df!r}.")

    def _matrix(self, occurrences: list[tuple[np.ndarray, np.ndarray]], n_rows: int) -> sparse.csr_matrix:
        cells = np.concatenate([pack(row, self.columns_[gram]) for row, gram in occurrences])
        cells = np.sort(cells[cells >= 0])  # the column -1 makes the whole key negative
        cell_starts = np.flatnonzero(run_starts(cells))
        row, column = unpack(cells[cell_starts])
        values = np.ones(len(cell_starts)) if self.binary else np.diff(cell_starts, append=len(cells))
        indptr = row.searchsorted(np.arange(n_rows + 1))
        return sparse.csr_matrix((values.astype(self.dtype), column, indptr), (n_rows, self.columns_.max() + 1))


def _ngram_strings(ngrams: Vocabulary) -> np.ndarray:
    spaced = np.array([f" {token}" for token in ngrams.tokens], object)
    names = np.empty(len(ngrams), object)
    names[: len(spaced)] = ngrams.tokens
    for start, end in pairwise(np.cumsum(ngrams.level_sizes)):
        names[start:end] = names[ngrams.prefix[start:end]] + spaced[ngrams.last[start:end]]
    return names


def _alphabetical_order(ngrams: Vocabulary) -> np.ndarray:
    """Return the n-gram indices in alphabetical order, which is a pre-order traversal of the prefix tree."""
    if any(min(token, default=" ") <= " " for token in ngrams.tokens):  # a space in a token breaks tree order
        return np.argsort(_ngram_strings(ngrams), kind="stable")
    levels = list(pairwise(np.cumsum([0, *ngrams.level_sizes])))
    subtree_sizes = np.ones(len(ngrams), np.int64)  # how many n-grams start with each, itself included
    for start, end in reversed(levels[1:]):
        np.add.at(subtree_sizes, ngrams.prefix[start:end], subtree_sizes[start:end])
    ranks = np.zeros(len(ngrams), np.int64)
    for start, end in levels:
        prefix = ngrams.prefix[start:end]
        offsets = np.cumsum(subtree_sizes[start:end]) - subtree_sizes[start:end]
        ranks[start:end] = offsets + (ranks[prefix] + 1 - offsets[prefix.searchsorted(prefix)] if start else 0)
    return np.argsort(ranks)
