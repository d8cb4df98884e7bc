"""Tests of the scikit-learn classifier and the author-grouped splitter, on synthetic essays."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

import nli_spark
from nli_spark.sklearn import AuthorKFold, NativeLanguageClassifier, RecurringNgramVectorizer

# These are all of scikit-learn's checks that do not feed an estimator a matrix of numbers.
CHECKS = [
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_valid_tag_types",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_get_params_invariance",
    "check_set_params",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_mixin_order",
    "check_estimators_unfitted",
]


@pytest.fixture(scope="module")
def frame(essays):
    return pd.DataFrame(essays).sample(frac=1, random_state=0)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("estimator_class", [NativeLanguageClassifier, RecurringNgramVectorizer])
def test_scikit_learns_estimator_checks_pass(estimator_class, check):
    assert getattr(estimator_checks, check)(estimator_class.__name__, estimator_class()) is None


@pytest.mark.scenario
def test_cross_val_predict_gives_the_same_probabilities_as_evaluate(frame):
    folds = frame["author"].factorize()[0] % 3
    expected = nli_spark.evaluate(frame.assign(fold=folds)).to_frame()
    options = {"cv": PredefinedSplit(folds), "params": {"groups": frame["author"]}, "method": "predict_proba"}
    actual = cross_val_predict(NativeLanguageClassifier(), frame["text"], frame["l1"], **options)
    np.testing.assert_allclose(actual, expected.filter(regex="^p_"), atol=1e-4)


def test_the_splitter_gives_the_same_folds_as_evaluate(frame):
    folds = nli_spark.evaluate(frame, recipe="bykh2012").to_frame()["fold"].to_numpy()
    expected = {tuple(np.flatnonzero(folds == fold)) for fold in set(folds)}
    assert {tuple(test) for _, test in AuthorKFold().split(frame)} == expected


def test_the_splitter_keeps_duplicates_and_authors_together(frame):
    texts = frame["text"].mask(frame["id"].str.endswith("0"), frame["text"].iloc[0])
    for train, test in AuthorKFold(3).split(texts, frame["l1"], frame["author"]):
        assert set(texts.iloc[train]).isdisjoint(texts.iloc[test])
        assert set(frame["author"].iloc[train]).isdisjoint(frame["author"].iloc[test])


@pytest.mark.scenario
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (NativeLanguageClassifier(), {"recipe": ["best", "bykh2012"]}),
        (make_pipeline(RecurringNgramVectorizer(), LinearSVC()), {"recurringngramvectorizer__min_df": [2, 30]}),
    ],
)
def test_a_grid_search_finds_a_model_that_can_be_pickled(frame, estimator, grid):
    search = GridSearchCV(estimator, grid, cv=AuthorKFold(2), error_score="raise")
    search.fit(frame["text"], frame["l1"], groups=frame["author"])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert pickle.loads(pickle.dumps(search)).score(frame["text"], frame["l1"]) > 0.9


def test_classes_keep_their_type_and_order(frame):
    numbers = frame["l1"].factorize()[0] * 3  # As strings, 12 would sort before 3.
    fitted = NativeLanguageClassifier().fit(frame["text"], numbers)
    assert fitted.classes_.tolist() == [0, 3, 6, 9, 12]
    assert (fitted.predict(frame["text"]) == numbers).all()
    np.testing.assert_allclose(fitted.predict_proba(["", None]).sum(axis=1), 1)


def test_only_a_recipe_with_probabilities_has_predict_proba():
    assert not hasattr(NativeLanguageClassifier("bykh2012"), "predict_proba")
    assert hasattr(NativeLanguageClassifier("bykh2012"), "decision_function")


def test_the_splitter_warns_when_no_authors_are_known(frame):
    with pytest.warns(UserWarning, match="no groups"):
        next(AuthorKFold().split(frame["text"], frame["l1"]))


@pytest.mark.scenario
def test_a_nested_search_keeps_authors_apart_when_x_is_a_table(frame):
    search = GridSearchCV(NativeLanguageClassifier("bykh2012"), {"recipe": ["bykh2012"]}, cv=AuthorKFold(2))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert len(cross_val_score(search, frame, frame["l1"], cv=AuthorKFold(2), error_score="raise")) == 2


def test_the_splitter_treats_minus_one_as_an_ordinary_class_and_group(frame):
    classes, groups = frame["l1"].factorize()[0] - 1, frame["author"].factorize()[0] - 1
    for train, test in AuthorKFold().split(frame["text"], classes, groups):
        assert np.bincount(classes[test] + 1).tolist() == [4] * 5
        assert set(groups[train]).isdisjoint(groups[test])


def test_explicit_groups_are_never_split_even_if_they_span_several_classes(frame):
    groups = np.arange(len(frame)) % 10
    for train, test in AuthorKFold(2).split(frame["text"], np.arange(len(frame)) // 50, groups):
        assert set(groups[train]).isdisjoint(groups[test])


def test_the_splitter_takes_any_kind_of_random_state(frame):
    def first_test(random_state):
        return next(AuthorKFold(random_state=random_state).split(frame))[1].tolist()

    assert first_test(np.random.RandomState(1)) == first_test(np.random.RandomState(1)) != first_test(None)


def test_a_table_resampled_with_replacement_can_be_fitted_and_split(frame):
    resampled = frame.sample(frac=1, replace=True, random_state=0)
    assert NativeLanguageClassifier().fit(resampled, resampled["l1"]).score(resampled, resampled["l1"]) > 0.9
    for train, test in AuthorKFold(2).split(resampled):
        assert len(train) + len(test) == 100
        assert set(resampled["id"].iloc[train]) & set(resampled["id"].iloc[test]) == set()
    with pytest.raises(nli_spark.InputError, match="Ids are repeated"):
        NativeLanguageClassifier().fit(frame.assign(id="same"), frame["l1"])


def test_the_vectorizer_stays_sparse_when_pandas_output_is_requested(frame):
    with config_context(transform_output="pandas"):
        assert RecurringNgramVectorizer().fit_transform(frame["text"]).format == "csr"


def test_a_pickle_refers_only_to_public_classes(frame):
    fitted = [NativeLanguageClassifier().fit(frame["text"], frame["l1"]), RecurringNgramVectorizer().fit(frame["text"])]
    modules = []

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            modules.append(module)
            return super().find_class(module, name)

    classifier, _ = Recording(io.BytesIO(pickle.dumps(fitted))).load()
    assert {module for module in modules if module.startswith("nli_spark")} == {"nli_spark.sklearn"}
    np.testing.assert_array_equal(classifier.predict_proba(frame["text"]), fitted[0].predict_proba(frame["text"]))
