"""Tests that recipes and feature blocks in the same run do not affect each other, on synthetic essays."""

import pytest

import nli_spark
from nli_spark.features.blocks import BLOCK_TYPES
from nli_spark.features.blocks.per_essay import CountedBlock
from tests.helpers import configured

UNIGRAMS = {"name": "unigrams", "features": {"words": {"n_max": 1}}}


class Endings(CountedBlock):
    families = ("endings",)
    letters: int = 2

    def items(self, texts):
        return ([word[-self.letters :] for word in essay.text.split()] for essay in texts.essays)


@pytest.mark.scenario
def test_custom_blocks_that_differ_only_in_a_custom_setting_share_no_columns(essays, monkeypatch):
    monkeypatch.setattr("nli_spark.features.blocks.BLOCK_TYPES", [*BLOCK_TYPES, Endings])

    def feature_count(*lengths):
        blocks = {f"last-{letters}": {"family": "endings", "letters": letters} for letters in lengths}
        return nli_spark.train(essays, recipe={"features": blocks}).record["features"]

    assert feature_count(1, 4) == feature_count(1) + feature_count(4) != 2 * feature_count(4)


def test_overriding_a_block_of_one_recipe_does_not_add_it_to_another(tmp_path):
    (path := tmp_path / "unigrams.toml").write_text("[features.words]\nn_max = 1")
    unigrams, paper = configured("evaluate", {"recipe": [str(path), "bykh2012"], "features.ngrams.n_max": 3}).recipes
    assert list(unigrams.features) == ["words"]
    assert paper.first_ngram_block.n_max == 3


def test_a_recipe_with_no_features_is_refused_even_when_compared_with_a_valid_one(essays):
    empty = {"name": "empty", "features": {"words": {"n_max": 1, "min_df": 5000}}}
    with pytest.raises(nli_spark.InputError, match="empty finds no feature"):
        nli_spark.evaluate(essays, recipe=[UNIGRAMS, empty])
