"""A scikit-learn cross-validator that gives any model the folds of `evaluate`."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from nli_spark.api.calls import open_api_run
from nli_spark.commands import evaluate
from nli_spark.errors import InputError, NotTextsError
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.sklearn.tables import as_corpus, settings_for

_JOB = replace(evaluate.JOB, allows_repeated_rows=True)
_NO_AUTHORS_WARNING = (
    "AuthorKFold got no groups and X names no author, so one author's texts can be in both the training set and the "
    "test set. Pass groups, or make X a table with a column 'author'. Nested searches get groups only with "
    "params={'groups': groups}, or metadata routing. If each text has its own author, pass groups=range(len(X))."
)


class AuthorKFold(BaseCrossValidator):
    """Stratified group k-fold cross-validation, with the same folds as `evaluate --protocol kfold`.

    An author's texts, and their copies and near-duplicates, stay in one fold. In `split(X, y=None, groups=None)`, `X`
    is the texts or a table of them, and `y` and `groups` default to that table's L1s and authors. For a model whose `X`
    contains no texts, pass `cv=list(AuthorKFold().split(essays))`.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    random_state : int, RandomState or None, default=0
        The seed of the assignment to folds. An int gives the same folds on every call.

    Attributes
    ----------
    n_splits, random_state
        The parameters, as given. The splitter has no fitted state.

    Examples
    --------
    >>> cross_val_score(make_pipeline(TfidfVectorizer(), LinearSVC()), essays["text"], essays["l1"],
    ...                 groups=essays["author"], cv=AuthorKFold())
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: int | np.random.RandomState | None = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test row indices of each fold."""
        try:
            frame, columns = as_corpus(X, y, groups)
        except NotTextsError:
            raise InputError(
                "AuthorKFold needs the texts, but X does not contain them. Pass cv=list(AuthorKFold().split(texts, y, "
                "groups))."
            ) from None
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        settings = {"protocol": {"name": "kfold", "folds": self.n_splits}, "seed": seed}
        settings |= {"runner": "local", "recipe": "bykh2012", "allow": "odd-labels"} | settings_for(y, groups)
        with open_api_run(_JOB, None, frame, settings, columns=columns, quiet=True) as run:
            catalog = run.corpus(labelled=True).catalog
            plan = plan_evaluation(catalog, run.study.protocol, run.study.seed, run.journal)
        if groups is None and not catalog.has_values("person"):
            warnings.warn(_NO_AUTHORS_WARNING, UserWarning, stacklevel=2)
        positions = plan.catalog["row"] - 1
        test_folds = np.full(len(frame), -1)
        for fold, split in enumerate(plan.splits):
            test_folds[positions[split.tests[plan.test_set]]] = fold
        # `evaluate` drops texts with no words or no L1. Here every row needs a fold, so they join their author's.
        authors = run.tables["corpus"].documents["author"].to_pylist()
        fold_by_author = {
            author: fold for author, fold in zip(authors, test_folds, strict=True) if author and fold >= 0
        }
        dropped_rows = np.flatnonzero(test_folds < 0)
        for row in dropped_rows:
            test_folds[row] = fold_by_author.setdefault(authors[row] or row, row % len(plan.splits))
        for fold, split in enumerate(plan.splits):
            train = np.union1d(positions[split.train], dropped_rows[test_folds[dropped_rows] != fold])
            yield train, np.flatnonzero(test_folds == fold)
