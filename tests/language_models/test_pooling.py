import numpy as np
import pyarrow as pa
import pytest

from nli_spark.features.blocks import language_model
from nli_spark.features.blocks.language_model import LanguageModelBlock
from nli_spark.language_models.pooling import WIDTH, as_records, directions, pool, token_contributions
from nli_spark.language_models.reader import load_embedder


@pytest.fixture(scope="module")
def texts():
    """The directions of random states, 768 wide, of which each text shares some with the next."""
    states = np.random.default_rng(0).normal(size=(400, 768)).astype(np.float32)
    return [directions(states[start : start + 100], np.ones(768, np.float32)) for start in range(0, 300, 50)]


def vectors(texts):
    records = as_records(pa.array(list(map(pool, texts))))
    return records, records["values"] * records["step"][:, None]


def test_the_sketch_keeps_the_inner_products_of_the_whole_matrices(texts):
    _, sketched = vectors(texts)
    exact = np.array([(tokens.T @ tokens).ravel() for tokens in texts])
    assert sketched @ sketched.T == pytest.approx(exact @ exact.T, abs=0.02 * float((exact[0] ** 2).sum()))


def test_the_tokens_terms_add_up_to_the_product_with_the_weights(texts):
    _, sketched = vectors(texts)
    weights = sketched[:2].T
    assert token_contributions(texts[0], weights).sum(axis=0) == pytest.approx(sketched[0] @ weights, rel=0.01)


def test_piece_by_piece_the_dense_block_is_the_centred_matrix(texts, monkeypatch):
    monkeypatch.setattr(language_model, "_CELLS_PER_BATCH", WIDTH)
    records, sketched = vectors(texts)
    rows = (
        LanguageModelBlock(weight=2)
        .fit_encoder(language_model.PooledVectors(records[:4]).sufficient_stats(), 4, [])
        .encode(language_model.PooledVectors(records))
    )
    centred = sketched - sketched[:4].mean(axis=0)
    expected = 2**0.5 * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(rows.tocsr().toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(sum(rows.gram_terms()), expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(rows.times(rows.transpose_times(np.eye(6))), expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(rows.squared_transpose_times(np.eye(6)), expected.T**2, atol=1e-6)


def test_a_long_text_is_read_to_its_end(pretrained):
    text = "I am agree with this opinion. " * 300
    ((tokens, ends),) = load_embedder(pretrained).token_directions([text])
    assert (len(tokens), ends[-1]) == (7 * 300, len(text.rstrip()))


def test_a_texts_vector_does_not_depend_on_its_neighbours(pretrained, few):
    texts = [row["text"] for row in few[:5]]
    assert load_embedder(pretrained).pooled_vectors(texts)[3] == load_embedder(pretrained).pooled_vectors(texts[3:4])[0]


def test_a_special_tokens_name_is_text(pretrained):
    ((tokens, _),) = load_embedder(pretrained).token_directions(["[SEP]"])
    assert len(tokens) == 3
