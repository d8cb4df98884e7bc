"""Trains recipes on rows of a corpus, for `train` and `evaluate` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.features.extraction import Extracted, extract
from nli_spark.learn.fitting import run_fits, warn_if_unconverged
from nli_spark.learn.systems import Problem, Trained, Trainer
from nli_spark.recipe import Recipe
from nli_spark.run import Run
from nli_spark.studies.groups import independent_groups


@dataclass(frozen=True)
class Learning:
    extracted: Extracted
    trained: list[list[Trained]]  # by recipe, and then by problem
    unconverged: int


def problem(catalog: Catalog, train: np.ndarray, tests: dict[str, np.ndarray] | None = None) -> Problem:
    """Groups come from the training rows alone, since a test text could link two of their authors."""
    taught = catalog.take(train)
    return Problem(train, independent_groups(taught), taught["split"] == "dev", tests or {})


def learn(run: Run, corpus: Corpus, recipes: Sequence[Recipe], problems: Sequence[Problem]) -> Learning:
    extracted = extract(run, corpus, [block for recipe in recipes for block in recipe.features.values()])
    targets = np.unique(corpus.catalog["l1"], return_inverse=True)[1]
    trainer = Trainer(targets, run.study.seed)
    trained = trainer.train(recipes, problems, partial(run_fits, run, extracted.table, targets))
    return Learning(extracted, trained, warn_if_unconverged(run, list(trainer.fitted.values())))


def feature_counts(recipe: Recipe, trained: Trained) -> dict[str, list[int]]:
    """For each block, its features of each length. A block that holds no n-grams has one figure."""
    return {
        name: widths
        for component, fitted in zip(recipe.components, trained.components, strict=True)
        for name, widths in zip(component.features, fitted.widths, strict=True)
    }
