import numpy as np
import pytest

from nli_spark.evaluation.protocols import Plan
from nli_spark.evaluation.significance import headline
from nli_spark.evaluation.splits import SAME_CORPUS, Split
from tests.helpers import catalog_of


@pytest.mark.parametrize("texts_each", [1, 25])
def test_an_interval_is_as_wide_as_its_authors_allow_however_many_texts_each_wrote(texts_each):
    """Half of 40 authors are always told rightly, and the others never."""
    rows = [
        {"id": f"{author:02}-{text:02}", "author": str(author), "l1": "xy"[author % 2]}
        for author in range(40)
        for text in range(texts_each)
    ]
    everything = np.arange(len(rows))
    plan = Plan("test", "", catalog_of(rows), [Split("all", everything, {SAME_CORPUS: everything})])
    answers = np.where(everything < len(rows) / 2, plan.targets, 1 - plan.targets)
    low, high = headline(plan, answers).intervals["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 40), abs=0.03)
