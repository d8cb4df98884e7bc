"""Our folds, for any other model."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from nli_spark.api.calls import calling
from nli_spark.commands import evaluate
from nli_spark.errors import InputError, NotTextsError
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.sklearn.tables import as_corpus, settings_for

_JOB = replace(evaluate.JOB, takes_resamples=True)
_NO_AUTHORS = (
    "AuthorKFold got no groups and X names no author, so one author's texts can be on both sides. Pass groups, or make "
    "X a table with a column 'author'. Nested searches get groups only with params={'groups': groups}, or metadata "
    "routing. If each text has its own author, pass groups=range(len(X))."
)


class AuthorKFold(BaseCrossValidator):
    """The folds of `evaluate --protocol kfold`: stratified, with an author's texts, copies and drafts on one side.

    X holds the texts, or is a table of them. `y` and `groups` default to that table's L1s and authors. For a model
    whose X holds no texts, pass `cv=list(AuthorKFold().split(essays))`.

    >>> cross_val_score(make_pipeline(TfidfVectorizer(), LinearSVC()), essays["text"], essays["l1"],
    ...                 groups=essays["author"], cv=AuthorKFold())
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: int | np.random.RandomState | None = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        try:
            frame, columns = as_corpus(X, y, groups)
        except NotTextsError:
            raise InputError("The folds need the texts. Pass cv=list(AuthorKFold().split(texts, y, groups)).") from None
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        settings = {"protocol": {"name": "kfold", "folds": self.n_splits}, "seed": seed}
        settings |= {"runner": "local", "recipe": "bykh2012", "allow": "odd-labels"} | settings_for(y, groups)
        with calling(_JOB, None, frame, settings, columns=columns, quietly=True) as run:
            catalog = run.corpus(labelled=True).catalog
            plan = plan_evaluation(catalog, run.study.protocol, run.study.seed, run.journal)
        if groups is None and not catalog.has("person"):
            warnings.warn(_NO_AUTHORS, UserWarning, stacklevel=2)
        place = plan.catalog["row"] - 1
        fold = np.full(len(frame), -1)
        for number, split in enumerate(plan.splits):
            fold[place[split.tests[plan.test_set]]] = number
        # `evaluate` leaves out a text with no words or no L1. Here it goes with its author.
        authors = run.tables["corpus"].documents["author"].to_pylist()
        of_author = {author: number for author, number in zip(authors, fold, strict=True) if author and number >= 0}
        left_out = np.flatnonzero(fold < 0)
        for row in left_out:
            fold[row] = of_author.setdefault(authors[row] or row, row % len(plan.splits))
        for number, split in enumerate(plan.splits):
            train = np.union1d(place[split.train], left_out[fold[left_out] != number])
            yield train, np.flatnonzero(fold == number)
