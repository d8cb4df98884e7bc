"""Recipes that share a run get what each would alone."""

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


def test_blocks_of_a_new_kind_that_differ_in_its_own_key_share_no_column(essays, monkeypatch):
    monkeypatch.setattr("nli_spark.features.blocks.BLOCK_TYPES", [*BLOCK_TYPES, Endings])

    def features(*lengths):
        blocks = {f"last-{letters}": {"family": "endings", "letters": letters} for letters in lengths}
        return nli_spark.train(essays, recipe={"features": blocks}).record["features"]

    assert features(1, 4) == features(1) + features(4) != 2 * features(4)


def test_a_change_to_one_recipes_block_adds_none_to_another(tmp_path):
    (path := tmp_path / "unigrams.toml").write_text("[features.words]\nn_max = 1")
    unigrams, paper = configured("evaluate", {"recipe": [str(path), "bykh2012"], "features.ngrams.n_max": 3}).recipes
    assert (list(unigrams.features), paper.first_ngram_block.n_max) == (["words"], 3)


def test_a_recipe_with_no_feature_is_refused_beside_another(essays):
    empty = {"name": "empty", "features": {"words": {"n_max": 1, "min_df": 5000}}}
    with pytest.raises(nli_spark.InputError, match="empty finds no feature"):
        nli_spark.evaluate(essays, recipe=[UNIGRAMS, empty])
