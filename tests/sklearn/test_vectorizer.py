"""Tests of `RecurringNgramVectorizer`, on synthetic texts."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer

from nli_spark import InputError
from nli_spark.sklearn import RecurringNgramVectorizer

TEXTS = st.lists(
    st.lists(st.sampled_from(["a", "ab", "a!", "B", "é"]), max_size=9).map(" ".join), min_size=1, max_size=6
)


@settings(max_examples=60)
@given(TEXTS, TEXTS, st.integers(1, 3), st.integers(0, 3), st.sampled_from([1, 2, 0.5]), st.booleans())
def test_the_vectorizer_matches_count_vectorizer(train, test, min_n, extra_n, min_df, binary):
    options = {"ngram_range": (min_n, min_n + extra_n), "min_df": min_df, "binary": binary, "tokenizer": str.split}
    ours, theirs = RecurringNgramVectorizer(**options), CountVectorizer(**options, lowercase=False, token_pattern=None)
    try:
        expected = theirs.fit_transform(train)
    except ValueError:
        with pytest.raises(InputError):
            ours.fit(train)
        return
    np.testing.assert_array_equal(ours.fit_transform(train).toarray(), expected.toarray())
    np.testing.assert_array_equal(ours.transform(test).toarray(), theirs.transform(test).toarray())
    assert ours.vocabulary_ == theirs.vocabulary_
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_ngram_length_has_no_upper_limit():
    passage = " ".join(f"w{number}" for number in range(40))
    assert passage in RecurringNgramVectorizer().fit([passage + " one", "two " + passage]).vocabulary_


def test_the_vectorizer_can_be_cloned_and_pickled(essays):
    texts = [essay["text"] for essay in essays]
    fitted = RecurringNgramVectorizer(stream="char", ngram_range=(2, 3)).fit(texts)
    for other in (clone(fitted).fit(texts), pickle.loads(pickle.dumps(fitted))):
        assert (other.transform(texts) != fitted.transform(texts)).nnz == 0
