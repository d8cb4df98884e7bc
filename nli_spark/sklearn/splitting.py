"""Our folds, for any other model."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from nli_spark.api.calls import calling
from nli_spark.commands import evaluate
from nli_spark.errors import InputError, NotTextsError
from nli_spark.evaluation.protocols import plan_evaluation
from nli_spark.sklearn.tables import as_corpus


class AuthorKFold(BaseCrossValidator):
    """The folds of `evaluate --protocol kfold`: stratified, with an author's texts and identical texts on one side.

    X holds the texts, or is a table of them. `y` and `groups` default to that table's L1s and authors. For a model
    whose X holds no texts, pass `cv=list(AuthorKFold().split(essays))`.

    >>> cross_val_score(make_pipeline(TfidfVectorizer(), LinearSVC()), essays["text"], essays["l1"],
    ...                 groups=essays["author"], cv=AuthorKFold())
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: int = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        try:
            frame, columns = as_corpus(X, y, groups)
        except NotTextsError:
            raise InputError("The folds need the texts. Pass cv=list(AuthorKFold().split(texts, y, groups)).") from None
        settings = {"protocol": {"name": "kfold", "folds": self.n_splits}, "seed": self.random_state}
        settings |= {"runner": "local", "recipe": "bykh2012"}
        with calling(evaluate.JOB, None, frame, settings, columns=columns, quietly=True) as run:
            catalog = run.corpus(labelled=True).catalog
            plan = plan_evaluation(catalog, run.study.protocol, run.study.seed, run.journal)
        fold = np.full(len(frame), -1)
        for number, split in enumerate(plan.splits):
            fold[plan.catalog["row"][split.tests[plan.test_set]] - 1] = number
        # `evaluate` leaves out a text with no words or no L1. Here it goes with its author.
        authors = run.tables["corpus"].documents["author"].to_pylist()
        of_author = {author: number for author, number in zip(authors, fold, strict=True) if author and number >= 0}
        for row in np.flatnonzero(fold < 0):
            fold[row] = of_author.setdefault(authors[row] or row, row % len(plan.splits))
        for number in range(len(plan.splits)):
            yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)
