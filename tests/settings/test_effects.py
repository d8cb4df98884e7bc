"""Settings that have no effect, or an unintended one, get a warning or are refused."""

import pytest

import nli_spark
from nli_spark.cli.jobs import JOBS
from tests.helpers import warnings_of


@pytest.mark.parametrize(
    ("job", "settings", "phrase"),
    [
        (
            "train",
            {"recipe": "cimino2013-vote", "learner.C": 2},
            "'learner.C' has no effect on the recipe cimino2013-v",
        ),
        ("train", {"protocol.folds": 3, "out": "x"}, "'protocol.folds', 'out' have no effect on `train`"),
        ("train", {"learner.degree": 3}, "'learner.degree' has no effect on the recipe best"),
        ("train", {"recipe": "cimino2013", "features.lexical-density.n_max": 3}, "n_max' has no effect"),
        ("predict", {"recipe": "best", "filter.sample": 3}, "'recipe', 'filter.sample' have no effect on `predict`"),
        ("sweep", {"features.ngrams.n_max": 4, "features.ngrams.min_df": 3}, "setting 'features.ngrams.n_max' has"),
        ("select", {"prior": "equal", "inner_folds": 3}, "'prior', 'inner_folds' have no effect on `select`"),
        ("evidence", {"recipe": "cimino2013"}, "features and classifier of the recipe cimino2013 have no effect"),
        ("profile", {"recipe": "best"}, "takes only `annotator` from it"),
        ("train", {"features.tokens.layer": 3}, "'features.tokens.layer' has no effect"),
        ("train", {"features.word-length.min_df": 3}, "'features.word-length.min_df' has no effect"),
    ],
)
def test_a_setting_that_has_no_effect_gets_a_warning(job, settings, phrase):
    (warning,) = warnings_of(job, settings)
    assert phrase in warning


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [({"stream": "pos"}, "Pass --recipe bykh2012"), ({"features.tokns.n_max": 3}, "no block 'tokns'")],
)
def test_a_setting_that_would_change_the_recipe_unintentionally_is_refused(essays, settings, phrase):
    with pytest.raises(nli_spark.InputError, match=phrase):
        nli_spark.train(essays, settings=settings)


def test_choosing_the_token_stream_keeps_the_default_recipe(essays):
    assert nli_spark.train(essays, settings={"stream": "token"}).recipe.name == "best"


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        ("train", {"recipe": "cimino2013", "learner.C": 2, "learner.degree": 3, "inner_folds": 3}),
        ("sweep", {"recipe": "cimino2013-vote", "learner.C": 2}),
        ("evaluate", {"recipe": "cimino2013-vote,best", "learner.C": 2}),
        ("evaluate", {"stream": "pos", "recipe": "bykh2012"}),
        ("ngrams", {"recipe": "best", "features.tokens.n_max": 3}),
        ("train", {"features.more.stream": "word"}),
    ],
)
def test_a_setting_that_is_used_gets_no_warning(job, settings):
    assert warnings_of(job, settings) == []


def test_every_job_declares_the_settings_that_it_uses():
    assert [warnings_of(job, {"title": "x"}) for job in JOBS] == [[]] * len(JOBS)


def test_a_setting_of_another_protocol_gets_a_warning_once_the_protocol_is_known(essays):
    evaluation = nli_spark.evaluate(essays, recipe="bykh2012", settings={"protocol.splits": 3, "protocol.folds": 2})
    assert evaluation.record["warnings"][0] == "The setting 'protocol.splits' has no effect on the protocol 'kfold'."
