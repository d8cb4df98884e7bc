"""Chooses feature families by backward elimination (Cimino et al. 2013, section 4.2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.sides import checked_split_column, is_by_test_author, note_shared_authors
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError
from nli_spark.evaluation.splits import SAME_CORPUS, Sampler
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.fits import FitRequest, FitResult
from nli_spark.models.recipe import DIGEST_LENGTH, Recipe
from nli_spark.models.training import Trainer, make_train_test_split
from nli_spark.settings.study import Select

INTERNAL_SHARE = 0.1

# Accuracy on the development set and on the internal test set, as fractions so that ties are exact.
Accuracies = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Selection:
    """The recipe that backward elimination selected, with the scores of every round."""

    recipe: Recipe
    rounds: list[dict[str, Any]]
    split: Catalog
    sizes: dict[str, int]  # the number of texts in train, internal, dev and test
    record: dict[str, Any]


def require_selectable_blocks(recipe: Recipe) -> None:
    """Raise an error unless the recipe has a single classifier and several feature blocks to choose from."""
    if recipe.ensemble or len(recipe.features) < 2:
        raise InputError(
            "`select` needs a recipe with one classifier and several blocks of features, such as cimino2013-all."
        )


def select(corpus: Corpus, split: Catalog, recipe: Recipe, trainer: Trainer) -> Selection:
    """Select the recipe's feature blocks by backward elimination.

    `corpus` must have the train and dev rows of `split`, with the annotation that the recipe needs.
    """
    catalog = corpus.catalog
    dev, train_and_internal = (np.flatnonzero(catalog["split"] == side) for side in ("dev", "train"))
    is_by_dev_author = is_by_test_author(
        catalog, catalog["split"] == "dev", catalog["split"] == "train", trainer.journal
    )
    note_shared_authors(catalog, is_by_dev_author, trainer.journal)
    train_and_internal = train_and_internal[~(is_by_dev_author | catalog.is_copy_of(dev))[train_and_internal]]
    internal = _hold_out(catalog, train_and_internal, INTERNAL_SHARE, trainer.seed)
    train = np.setdiff1d(train_and_internal, internal)
    tests = {"dev": dev, "internal": internal}
    groups = make_train_test_split(catalog, train).groups
    extracted = trainer.extract(corpus, recipe.blocks, recipe.preparation())
    extracted.require_features(recipe.blocks)
    targets = extracted.table.targets

    def score(configurations: Sequence[list[str]]) -> list[Accuracies]:
        block_sets = (tuple(recipe.features[name] for name in names) for names in configurations)
        results = trainer.fit(
            extracted, [FitRequest(blocks, recipe.learner, train, tests, groups) for blocks in block_sets]
        )
        return [(accuracy(result, "dev"), accuracy(result, "internal")) for result in results]

    def accuracy(fitted: FitResult, name: str) -> Fraction:
        return Fraction(int((fitted.predictions(name) == targets[tests[name]]).sum()), len(tests[name]))

    kept, rounds = backward_elimination(list(recipe.features), score)
    changes = {
        "name": f"{recipe.name}-selected",
        "features": {name: recipe.features[name] for name in kept},
        "chosen_on": sorted({*recipe.chosen_on, *(digest[:DIGEST_LENGTH] for digest in catalog["digest"])}),
    }
    sizes = {
        "train": len(train),
        "internal": len(internal),
        "dev": len(dev),
        "test": split.counts("split").get("test", 0),
    }
    return Selection(recipe.model_copy(update=changes), rounds, split, sizes, trainer.summarise_fits())


def backward_elimination(
    families: list[str], score: Callable[[Sequence[list[str]]], list[Accuracies]]
) -> tuple[list[str], list[dict[str, Any]]]:
    """Eliminate families one at a time, and return those that remain and a row for each configuration tried.

    Of equally good configurations, the first wins.
    """
    (best_accuracies,) = score([families])
    rows = [_row(0, "", best_accuracies, "start")]
    undecided = list(families)
    while undecided and len(families) > 1:
        round_number = rows[-1]["round"] + 1
        configurations = [[name for name in families if name != left_out] for left_out in undecided]
        scores = dict(zip(undecided, score(configurations), strict=True))
        worth_removing = [name for name in undecided if sum(scores[name]) > sum(best_accuracies)]
        disabled = max(worth_removing, key=lambda name: sum(scores[name]), default=None)
        for name in undecided:
            decision = "disabled" if name == disabled else "open" if name in worth_removing else "frozen"
            rows.append(_row(round_number, name, scores[name], decision))
        progress.stage(
            f"Round {round_number}: " + (f"removed {disabled}" if disabled else "removing another family does not help")
        )
        if disabled is None:
            break
        best_accuracies = scores[disabled]
        families = [name for name in families if name != disabled]
        undecided = [name for name in worth_removing if name != disabled]
    return families, rows


def _row(round_number: int, left_out: str, accuracies: Accuracies, decision: str) -> dict[str, Any]:
    dev, internal = map(float, accuracies)
    scores = {"dev_accuracy": dev, "internal_accuracy": internal, "score": (dev + internal) / 2}
    return {"round": round_number, "left_out": left_out, **scores, "decision": decision}


def with_train_dev_test_split(catalog: Catalog, settings: Select, seed: int, journal: Journal) -> Catalog:
    """Return the catalog split into train, dev and test, holding out whole authors where needed.

    A dev set is made if there is none. A test set is made only if the corpus has no split at all.
    """
    side = np.array(checked_split_column(catalog))
    shares = {} if "dev" in side else {"dev": settings.dev_share}
    if not catalog.has_values("split"):
        side[:] = "train"
        shares = {"test": settings.test_share} | shares
    if "train" not in side:
        raise InputError("No labelled document has 'train' in the column 'split'. Ignore it with --column split=.")
    for name, share in shares.items():
        side[_hold_out(catalog, np.flatnonzero(side == "train"), share, seed)] = name
    if shares:
        journal.note(
            f"Some authors were held out as a {' set and a '.join(shares)} set. The split is saved in split.json."
        )
    return catalog.with_columns(split=Strings.from_values(side)).drop(side == "", "no split", journal)


def _hold_out(catalog: Catalog, rows: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Sample about this share of each L1's rows, keeping each author's texts together."""
    part = catalog.take(rows)
    sampler = Sampler(np.arange(len(part)), np.asarray(part["l1"]), independent_groups(part), seed)
    return rows[sampler.proportional_splits(1, share, fixed_test=True)[0].tests[SAME_CORPUS]]
