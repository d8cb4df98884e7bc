"""Tests of loading settings from flags, study files and recipe files."""

import pytest

from nli_spark.errors import InputError
from tests import helpers


def configured(overrides=None, study=None):
    settings = helpers.configured("evaluate", overrides, study)
    return settings.study, settings.recipe


def test_flags_override_the_study_which_overrides_the_recipe(tmp_path):
    (tmp_path / "mine.toml").write_text("[features.long]\nn_max = 4\nmin_df = 3\n[learner]\nC = 2\nmax_iter = 7\n")
    (tmp_path / "study.toml").write_text(
        'corpus = "data.jsonl"\nrecipe = "mine.toml"\nseed = 3\nprotocol = "kfold"\n'
        "learner.C = 5\nfeatures.long.n_max = 6\nspark.driver.memory = '2g'\n"
    )
    study, recipe = configured({"learner.C": "0.5", "protocol.folds": "3"}, tmp_path / "study.toml")
    assert recipe.name == "mine"
    assert recipe.learner.C == 0.5
    assert recipe.learner.max_iter == 7
    assert recipe.features["long"].n_max == 6
    assert recipe.features["long"].min_df == 3
    assert study.seed == 3
    assert study.protocol.name == "kfold"
    assert study.protocol.folds == 3
    assert study.corpus[0].path == str(tmp_path / "data.jsonl")
    assert study.spark == {"spark.driver.memory": "2g"}


def test_a_recipe_with_a_byte_order_mark_and_windows_line_endings_is_read(tmp_path):
    (tmp_path / "r.toml").write_bytes(b"\xef\xbb\xbf[features.a]\r\nn_max = 3\r\n")
    assert configured({"recipe": str(tmp_path / "r.toml")})[1].features["a"].n_max == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"learner.maxiter": 5}, "Unknown key 'learner.maxiter'.*Did you mean 'learner.max_iter'"),
        ({"features.ngrams.nmax": 5}, "Did you mean 'features.ngrams.n_max'"),
        ({"lerner.C": 5}, "Did you mean 'learner'"),
        ({"train_size": 5}, "Did you mean 'protocol.train_size'"),
        ({"prior": "German=2,French"}, "'prior'.*such as German=2,French=1"),
        ({"min_confidence": 0.5}, "needs probabilities, and the recipe bykh2012 gives none"),
        ({"corpus": [{"paht": "x"}]}, "Did you mean 'corpus.0.path'"),
        ({"learner.C": "-1"}, "'learner.C'.*greater than 0"),
        ({"features.ngrams.n_min": 3}, r"n_min \(3\) is above n_max"),
        ({"protocol.name": "loo"}, "'kfold'.*not 'loo'"),
        ({"ngrams.min_df": 1}, "set max_n"),
        ({"features.tree-dept.bins": 3}, "no family 'tree-dept'.*'tree-depth'"),
        ({"recipe": "cimino2013", "features.verbal-chunks.weighting": "log"}, "'tfidf'.*not 'log'"),
        ({"recipe": "bykh"}, "no recipe 'bykh'.*'bykh2012'"),
    ],
)
def test_a_bad_setting_is_refused_with_a_suggested_fix(overrides, message):
    with pytest.raises(InputError, match=message):
        configured({"recipe": "bykh2012"} | overrides)
