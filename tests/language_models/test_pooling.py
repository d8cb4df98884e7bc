"""Tests of pooling a language model's token states into one vector per text."""

import numpy as np
import pyarrow as pa
import pytest

from nli_spark.features.blocks import language_model
from nli_spark.features.blocks.language_model import LanguageModelBlock
from nli_spark.language_models.pooling import WIDTH, as_records, directions, pool, token_contributions
from nli_spark.language_models.reader import load_embedder


@pytest.fixture(scope="module")
def texts():
    """Return each text's token directions, from random states of width 768. Consecutive texts share some tokens."""
    states = np.random.default_rng(0).normal(size=(400, 768)).astype(np.float32)
    return [directions(states[start : start + 100], np.ones(768, np.float32)) for start in range(0, 300, 50)]


def pool_texts(texts):
    records = as_records(pa.array(list(map(pool, texts))))
    return records, records["values"] * records["step"][:, None]


def test_pooled_vectors_preserve_the_inner_products_of_the_full_matrices(texts):
    _, pooled = pool_texts(texts)
    exact = np.array([(tokens.T @ tokens).ravel() for tokens in texts])
    assert pooled @ pooled.T == pytest.approx(exact @ exact.T, abs=0.02 * float((exact[0] ** 2).sum()))


def test_token_contributions_add_up_to_the_product_with_the_weights(texts):
    _, pooled = pool_texts(texts)
    weights = pooled[:2].T
    assert token_contributions(texts[0], weights).sum(axis=0) == pytest.approx(pooled[0] @ weights, rel=0.01)


def test_batched_operations_on_the_dense_block_match_the_centred_matrix(texts, monkeypatch):
    monkeypatch.setattr(language_model, "_CELLS_PER_BATCH", WIDTH)
    records, pooled = pool_texts(texts)
    rows = (
        LanguageModelBlock(weight=2)
        .fit_encoder(language_model.PooledVectors(records[:4]).sufficient_stats(), 4, [])
        .encode(language_model.PooledVectors(records))
    )
    centred = pooled - pooled[:4].mean(axis=0)
    expected = 2**0.5 * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(rows.tocsr().toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(sum(rows.gram_terms()), expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(rows.times(rows.transpose_times(np.eye(6))), expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(rows.squared_transpose_times(np.eye(6)), expected.T**2, atol=1e-6)


def test_a_long_text_is_not_truncated(pretrained):
    text = "I am agree with this opinion. " * 300
    ((tokens, ends),) = load_embedder(pretrained).token_directions([text])
    assert len(tokens) == 7 * 300
    assert ends[-1] == len(text.rstrip())


def test_a_texts_vector_does_not_depend_on_the_other_texts_in_its_batch(pretrained, few_essays):
    texts = [row["text"] for row in few_essays[:5]]
    assert load_embedder(pretrained).pooled_vectors(texts)[3] == load_embedder(pretrained).pooled_vectors(texts[3:4])[0]


def test_the_name_of_a_special_token_is_read_as_ordinary_text(pretrained):
    ((tokens, _),) = load_embedder(pretrained).token_directions(["[SEP]"])
    assert len(tokens) == 3
