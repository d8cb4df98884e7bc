"""The warning that the controls leave few texts to compare."""

import numpy as np
import pytest

from nli_spark.analysis.controls import Strata


@pytest.mark.parametrize(("share", "amount"), [(0, "none"), (0.004, "less than 1%"), (0.25, "only 25%")])
def test_the_share_of_comparable_texts_is_never_rounded_to_zero(share, amount):
    texts = np.arange(2)
    caveat = Strata(["prompt", "level"], texts, texts, texts, share).caveat
    assert f"alike in prompt and level, and {amount} of the texts can be compared" in caveat
