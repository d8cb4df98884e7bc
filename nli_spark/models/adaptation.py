"""Adapts a recipe to unlabelled texts from another corpus, the target. docs/adaptation.md gives the method.

This is the only code that learns from texts which may later be tested. It is never given their labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, percentage, plural
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.calibration import Calibration, LengthDiscount, describe_prior, prior_shares
from nli_spark.models.heads import VotingHead
from nli_spark.models.recipe import Recipe
from nli_spark.models.systems import RecipeResult, Target, TrainTestSplit
from nli_spark.models.table import FeatureTable

MIN_AUTHORS = 20
_N_ROUNDS, _N_FOLDS = 3, 3
# The answers contradict the assumed shares if one L1's share has gone this far from its assumed share towards 100%.
_MAX_EXCESS = 0.4
_MAX_TEXTS_MATCHED, _MATCHING_STEPS = 20_000, 100

# Trains the recipe on each of some splits of a table.
TrainFunction = Callable[[FeatureTable, Sequence[TrainTestSplit]], list[RecipeResult]]


def with_target(corpus: Corpus, texts: Catalog) -> tuple[Corpus, Target]:
    """Append these texts to the corpus as sources of their own, with nothing that was derived from their labels."""
    # The column `person`, and an author that was inferred from another column, can depend on the labels.
    is_known = (texts["author"] != "") & (texts["author_id"] != "")
    authors = Strings.concat_ws("/", texts["source"], texts["author_id"]).where(is_known, "")
    groups = independent_groups(texts.with_columns(person=authors, second_person=""))
    if groups.max(initial=-1) + 1 < MIN_AUTHORS:
        raise InputError(
            f"Adaptation needs texts by at least {MIN_AUTHORS} authors, and was given {plural(len(texts), 'text')} by "
            f"{plural(groups.max(initial=-1) + 1, 'author')}. Add texts, or use the model as it is."
        )
    names = {source: f"{source} (unlabelled)" for source in texts.counts("source")}
    # Every row of a feature table has a class. This one is a placeholder, which guesses replace.
    unlabelled = texts.with_columns(source=texts["source"].map_values(names.__getitem__), l1=corpus.catalog["l1"][0])
    extended = replace(
        corpus,
        catalog=Catalog.concatenate([corpus.catalog, unlabelled]),
        rows=corpus.rows | {name: corpus.rows[source] for source, name in names.items()},
        annotators=corpus.annotators | {name: corpus.annotators[source] for source, name in names.items()},
    )
    return extended, Target(len(corpus.catalog) + np.arange(len(texts)), groups, texts["length"])


def check_assumed_shares(
    recipe: Recipe,
    unadapted: RecipeResult,
    target: Target,
    labels: Sequence[str],
    journal: Journal,
    *,
    is_stated: bool,
) -> dict[str, Any]:
    """Compare the shares that adaptation will assume with the unadapted answers, and return both for the record.

    A target of one L1 and a strong shift of domain both concentrate the answers. Only the user can tell them apart.
    """
    discount = LengthDiscount(unadapted.full_length, recipe.prior, unadapted.shares, labels)
    answers = discount.logits(unadapted.scores(Target.NAME), target.lengths).argmax(axis=1)
    found = np.bincount(answers, minlength=len(labels)) / len(answers)
    assumed = prior_shares(recipe.prior, unadapted.shares, labels)
    excess = (found - assumed) / (1 - assumed)
    if excess.max() > _MAX_EXCESS:
        top = excess.argmax()
        conflict = (
            f"Without adaptation, {percentage(found[top])} of the target texts are classified as {labels[top]}. "
            f"Adaptation assumes that the true share is {percentage(assumed[top])} (--prior "
            f"{describe_prior(recipe.prior)}), and moves the excess to other L1s. That helps if the excess comes from "
            "a difference between the corpora, but is wrong if the texts really are mostly of one L1."
        )
        if not is_stated:
            raise InputError(
                f"{conflict} State the shares that you expect with --prior, as in --prior equal, or do not adapt."
            )
        journal.warn(conflict)
    return {
        "transductive": True,
        "texts": len(answers),
        "assumed_shares": dict(zip(labels, assumed.tolist(), strict=True)),
        "unadapted_shares": dict(zip(labels, found.tolist(), strict=True)),
    }


def adapt(
    table: FeatureTable, recipe: Recipe, split: TrainTestSplit, labels: Sequence[str], train: TrainFunction, seed: int
) -> RecipeResult:
    """Train on the split's labelled rows and on its target, by self-training. `labels` names the table's classes."""
    target = split.target
    assert target is not None
    classes, sizes = np.unique(table.targets[split.train], return_counts=True)
    discount = LengthDiscount(split.full_length, recipe.prior, sizes / sizes.sum(), [labels[code] for code in classes])
    sources = {block.source for block in recipe.blocks}
    trainer = _SelfTraining(table.with_shared_features(sources, split.train, target.rows), split, target, train)
    matcher = _ShareMatcher(discount, target.lengths)

    (first,) = trainer.fit(np.zeros(len(target.rows), int), [np.zeros(len(target.rows), bool)], scores_target=True)
    logits = first_logits = matcher.matched(first.scores(Target.NAME))
    fold = np.random.RandomState(seed).permutation(target.groups.max() + 1)[target.groups] % _N_FOLDS
    for number in range(1, _N_ROUNDS):
        progress.stage(f"Adapting: round {number} of {_N_ROUNDS}")
        # A fit that had learned a text's guessed label would only repeat it, so each fold is scored by the others.
        guesses, is_confident = _confident_guesses(logits)
        masks = [is_confident & (fold != held_out) for held_out in range(_N_FOLDS)]
        results = trainer.fit(classes[guesses], masks, scores_target=True)
        logits = np.choose(fold[:, None], [matcher.matched(result.scores(Target.NAME)) for result in results])

    progress.stage(f"Adapting: round {_N_ROUNDS} of {_N_ROUNDS}")
    guesses, is_confident = _confident_guesses(logits)
    (final,) = trainer.fit(classes[guesses], [is_confident], scores_target=False)
    raw_logits = _with_scores(table, final, {Target.NAME: target.rows}).scores(Target.NAME)
    # Guessed labels add no knowledge, so they must not add confidence.
    factor = min(1.0, _spread(first_logits) / (_spread(matcher.matched(raw_logits)) or 1))
    head = final.head
    assert not isinstance(head, VotingHead)
    assert head.calibration is not None
    offsets = factor * head.calibration.offsets + matcher.offsets(factor * raw_logits)
    head = replace(head, calibration=Calibration(factor * head.calibration.scale, offsets))
    # Predictions for held-out training authors say nothing about coverage in the target.
    return _with_scores(table, replace(final, head=head, shares=discount.shares, held_out=None), split.tests)


@dataclass(frozen=True)
class _SelfTraining:
    """Fits a recipe on the labelled rows together with some target texts and their guessed labels."""

    table: FeatureTable
    split: TrainTestSplit
    target: Target
    train: TrainFunction

    def fit(self, guesses: np.ndarray, masks: list[np.ndarray], *, scores_target: bool) -> list[RecipeResult]:
        split, target = self.split, self.target
        classes = self.table.targets.copy()
        classes[target.rows] = guesses
        splits = [
            TrainTestSplit(
                np.append(split.train, target.rows[mask]),
                np.append(split.groups, split.groups.max() + 1 + target.groups[mask]),
                np.append(split.is_dev, np.zeros(mask.sum(), bool)),
                {Target.NAME: target.rows} if scores_target else {},
                split.full_length,
            )
            for mask in masks
        ]
        return self.train(replace(self.table, targets=classes), splits)


@dataclass(frozen=True)
class _ShareMatcher:
    """Shifts each class's logits so that its mean probability over the target is its assumed share."""

    discount: LengthDiscount
    lengths: np.ndarray

    def offsets(self, logits: np.ndarray) -> np.ndarray:
        discount, sample = self.discount, slice(None, None, 1 + len(logits) // _MAX_TEXTS_MATCHED)
        assumed = prior_shares(discount.prior, discount.shares, discount.labels)
        offsets = np.log(discount.shares) - logits.mean(axis=0)
        for _ in range(_MATCHING_STEPS):
            probabilities = softmax(discount.logits(logits[sample] + offsets, self.lengths[sample]), axis=1)
            offsets += np.log(assumed / probabilities.mean(axis=0))
        return offsets

    def matched(self, logits: np.ndarray) -> np.ndarray:
        """Return the logits from which a model with those offsets would answer."""
        return self.discount.logits(logits + self.offsets(logits), self.lengths)


def _confident_guesses(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's best class, and a mask of the half of each class's texts that have the widest margin."""
    guesses = logits.argmax(axis=1)
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    is_confident = np.zeros(len(guesses), bool)
    for guess in np.unique(guesses):
        rows = np.flatnonzero(guesses == guess)
        is_confident[rows[np.argsort((second - best)[rows], kind="stable")[: len(rows) // 2]]] = True
    return guesses, is_confident


def _spread(logits: np.ndarray) -> float:
    centred = logits - logits.mean(axis=0)
    return float((centred - centred.mean(axis=1, keepdims=True)).std())


def _with_scores(table: FeatureTable, result: RecipeResult, tests: dict[str, np.ndarray]) -> RecipeResult:
    components = [
        replace(component, scores=table.test_scores(component.classifier, tests))
        for component in result.components
        if component.classifier
    ]
    return replace(result, components=components)
