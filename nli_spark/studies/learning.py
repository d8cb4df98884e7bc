"""Trains recipes on rows of a corpus, for `train` and `evaluate` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.loading import Corpus
from nli_spark.features.extraction import Extracted, extract
from nli_spark.features.table import FeatureTable
from nli_spark.learn.fits import Fitted
from nli_spark.learn.fitting import run_fits, warn_if_unconverged
from nli_spark.learn.systems import Problem, Trained, Trainer
from nli_spark.recipe import Recipe
from nli_spark.run import Run
from nli_spark.studies.groups import independent_groups


@dataclass(frozen=True)
class Learning:
    extracted: Extracted  # for the first recipe
    trained: list[list[Trained]]  # by recipe, and then by problem
    unconverged: int


def problem(catalog: Catalog, train: np.ndarray, tests: dict[str, np.ndarray] | None = None) -> Problem:
    """Groups come from the training rows alone, since a test text could link two of their authors."""
    taught = catalog.take(train)
    groups = independent_groups(taught)
    for label in taught.counts("l1"):
        # Holding out an L1's only author would teach the calibration never to give that answer.
        if len(set(groups[rows := np.flatnonzero(taught["l1"] == label)])) == 1:
            groups[rows] = len(taught) + rows
    return Problem(train, groups, taught["split"] == "dev", tests or {})


def learn(run: Run, corpus: Corpus, recipes: Sequence[Recipe], problems: Sequence[Problem]) -> Learning:
    targets = np.unique(corpus.catalog["l1"], return_inverse=True)[1]
    trained: dict[str, list[Trained]] = {}
    fitted: list[Fitted] = []
    extractions = []
    for masked in dict.fromkeys(recipe.mask_names for recipe in recipes):
        alike = [recipe for recipe in recipes if recipe.mask_names == masked]
        blocks = [block for recipe in alike for block in recipe.features.values()]
        extractions.append(extracted := extract(run, corpus, blocks, masked=masked))
        trainer = Trainer(targets, run.study.seed, in_memory=isinstance(extracted.table, FeatureTable))
        results = trainer.train(alike, problems, partial(run_fits, run, extracted.table, targets))
        trained |= {recipe.name: result for recipe, result in zip(alike, results, strict=True)}
        fitted += trainer.fitted.values()
    return Learning(extractions[0], [trained[recipe.name] for recipe in recipes], warn_if_unconverged(run, fitted))


def feature_counts(recipe: Recipe, trained: Trained) -> dict[str, list[int]]:
    """For each block, its features of each length. A block that holds no n-grams has one figure."""
    return {
        name: widths
        for component, fitted in zip(recipe.components, trained.components, strict=True)
        for name, widths in zip(component.features, fitted.widths, strict=True)
    }
