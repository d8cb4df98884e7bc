import pytest

from nli_spark.language_models import weights
from tests.helpers import SMALL_LANGUAGE_MODEL


@pytest.fixture(scope="session")
def pretrained():
    """The smallest real model that suits. It is fetched from the hub on first use."""
    return weights.find_pretrained(SMALL_LANGUAGE_MODEL)


@pytest.fixture(scope="session")
def few(essays):
    """Synthetic: 8 short essays for each of 5 L1s."""
    return [row | {"text": " ".join(row["text"].split()[:80])} for place, row in enumerate(essays) if place % 20 < 8]


@pytest.fixture(scope="session")
def with_lm(pretrained):
    return {"recipe": "best-lm", "settings": {"language_model": pretrained.name}}


@pytest.fixture(scope="session")
def trained(few, with_lm, tmp_path_factory):
    import nli_spark

    folder = tmp_path_factory.mktemp("lm") / "model"
    return nli_spark.train(few, out=folder, **with_lm), folder
