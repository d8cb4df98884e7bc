"""Fixtures for the language model tests."""

import pytest

from nli_spark.language_models import weights
from tests.helpers import SMALL_LANGUAGE_MODEL


@pytest.fixture(scope="session")
def pretrained():
    """Return the smallest suitable real model, which is fetched from the hub on first use."""
    return weights.find_pretrained(SMALL_LANGUAGE_MODEL)


@pytest.fixture(scope="session")
def few_essays(essays):
    """Return 8 short synthetic essays for each of 5 L1s."""
    return [row | {"text": " ".join(row["text"].split()[:80])} for index, row in enumerate(essays) if index % 20 < 8]


@pytest.fixture(scope="session")
def lm_arguments(pretrained):
    return {"recipe": "best-lm", "settings": {"language_model": pretrained.name}}


@pytest.fixture(scope="session")
def trained(few_essays, lm_arguments, tmp_path_factory):
    import nli_spark

    folder = tmp_path_factory.mktemp("lm") / "model"
    return nli_spark.train(few_essays, out=folder, **lm_arguments), folder
