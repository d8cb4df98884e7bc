"""Training of recipes on the rows of a corpus, shared by every job that fits a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.features.blocks.block import Block, required_layers
from nli_spark.features.blocks.ngrams import MinedBlock, NgramBlock
from nli_spark.features.extraction import extract, extract_columns
from nli_spark.features.mining import NO_FEATURES_MESSAGE
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.adaptation import adapt, check_assumed_shares, with_target
from nli_spark.models.calibration import prior_shares, undiscounted_length
from nli_spark.models.familiarity import MAX_FAMILIARITY_TEXTS, Familiarity, fit_familiarity
from nli_spark.models.fits import FitRequest, FitResult
from nli_spark.models.in_memory_table import InMemoryFeatureTable, collect_shards
from nli_spark.models.model import Model
from nli_spark.models.prediction_table import RESERVED_COLUMNS
from nli_spark.models.recipe import Recipe
from nli_spark.models.scoring import Parameters
from nli_spark.models.sharded_table import ShardedFeatureTable
from nli_spark.models.systems import FitPlanner, RecipeResult, TrainTestSplit
from nli_spark.models.table import FeatureTable
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.settings.study import Limits
from nli_spark.text.annotator import needs_parser
from nli_spark.text.preparation import Preparation


@dataclass(frozen=True)
class ExtractedCorpus:
    """A corpus with its vocabularies and its feature table."""

    corpus: Corpus  # the original texts, with the annotation that the blocks read
    preparation: Preparation
    vocabularies: dict[str, Vocabulary]
    table: FeatureTable

    def require_features(self, blocks: Sequence[Block]) -> None:
        sizes = self.table.vocabulary_sizes
        if all(isinstance(block, MinedBlock) and len(sizes[block.source]) < block.n_min for block in blocks):
            raise InputError(NO_FEATURES_MESSAGE)


@dataclass(frozen=True)
class FittedRecipe:
    """The results of training one recipe on several splits."""

    recipe: Recipe
    extracted: ExtractedCorpus
    results: list[RecipeResult]


class AdaptedRecipe(NamedTuple):
    """A recipe fitted with and without adaptation, and a record of what the adaptation assumed."""

    fitted: FittedRecipe
    unadapted: FittedRecipe
    record: dict[str, Any]


@dataclass
class Trainer:
    """Extracts features and fits recipes. Its blocks must already have been through `Block.resolve_for_corpus`."""

    seed: int
    limits: Limits
    annotation: AnnotationService
    journal: Journal
    _outcomes: list[tuple[str, bool]] = field(default_factory=list)  # each fit's solver, and whether it converged

    def extract(
        self, corpus: Corpus, blocks: Sequence[Block], preparation: Preparation, *, for_fitting: bool = True
    ) -> ExtractedCorpus:
        """Annotate the corpus and build its feature table.

        If `for_fitting` is false, the table is collected into memory only if it is small.
        """
        corpus = self.annotation.annotate_corpus(corpus, required_layers(blocks), preparation=preparation)
        features = extract(corpus, blocks, preparation, self.limits, self.annotation.cache)
        targets = corpus.catalog.codes("l1")
        sizes = {source: vocabulary.level_sizes for source, vocabulary in features.vocabularies.items()}
        table: FeatureTable
        runner = corpus.runner
        if (for_fitting or runner.fits_on_driver(features.megabytes * 2**20)) and runner.can_broadcast_matrix(
            features.megabytes
        ):
            table = InMemoryFeatureTable(targets, sizes, features.entries, collect_shards(features.shards))
        else:
            table = ShardedFeatureTable(targets, sizes, features.entries, features.shards.persist_serialized())
        return ExtractedCorpus(corpus, preparation, features.vocabularies, table)

    def fit(self, extracted: ExtractedCorpus, fits: Sequence[FitRequest]) -> list[FitResult]:
        fits = [
            replace(fit, max_weights=self.limits.weights) if fit.learner.obeys_weight_limit else fit for fit in fits
        ]
        results = extracted.table.fit(fits, extracted.corpus.runner, self.seed)
        for result in results:
            self._outcomes.append((result.learner, result.converged))
            for note in result.notes:
                self.journal.note(note)
        progress.stage(f"Fitted {', '.join(sorted({result.learner for result in results} - {''})) or 'constants'}")
        return results

    def fit_recipes(
        self,
        corpus: Corpus,
        recipes: Sequence[Recipe],
        splits: Sequence[TrainTestSplit],
        extra_block: Block | None = None,
    ) -> list[FittedRecipe]:
        """Fit each recipe on each split, sharing work between recipes where that does not change their results.

        The `extra_block` is extracted with the first recipe, but is not fitted.
        """
        by_preparation = defaultdict(list)
        for recipe in recipes:
            by_preparation[recipe.preparation(), needs_parser(recipe.layers)].append(recipe)
        by_name: dict[str, FittedRecipe] = {}
        for (preparation, _), group in by_preparation.items():
            blocks = [block for recipe in group for block in recipe.blocks]
            extracted = self.extract(
                corpus, [*blocks, extra_block] if extra_block and recipes[0] in group else blocks, preparation
            )
            extracted.require_features(blocks)
            by_name |= {fitted.recipe.name: fitted for fitted in self.fit_extracted(extracted, group, splits)}
        for fitted in by_name.values():
            if not any(feature_total(fitted.recipe, result) for result in fitted.results):
                raise InputError(
                    f"The recipe {fitted.recipe.name} finds no feature that occurs in enough of these texts. Add "
                    "texts, or lower its min_df with --set features.NAME.min_df=1."
                )
        return [by_name[recipe.name] for recipe in recipes]

    def fit_extracted(
        self, extracted: ExtractedCorpus, recipes: Sequence[Recipe], splits: Sequence[TrainTestSplit]
    ) -> list[FittedRecipe]:
        if any(split.target for split in splits):
            by_recipe = [[self._adapt(extracted, recipe, split) for split in splits] for recipe in recipes]
        else:
            by_recipe = FitPlanner(extracted.table, self.seed).train(recipes, splits, partial(self.fit, extracted))
        return [FittedRecipe(recipe, extracted, results) for recipe, results in zip(recipes, by_recipe, strict=True)]

    def _adapt(self, extracted: ExtractedCorpus, recipe: Recipe, split: TrainTestSplit) -> RecipeResult:
        def train(table: FeatureTable, splits: Sequence[TrainTestSplit]) -> list[RecipeResult]:
            return self.fit_extracted(replace(extracted, table=table), [recipe], splits)[0].results

        return adapt(extracted.table, recipe, split, list(extracted.corpus.catalog.counts("l1")), train, self.seed)

    def fit_and_adapt(
        self,
        corpus: Corpus,
        recipes: Sequence[Recipe],
        split: TrainTestSplit,
        extra_block: Block | None = None,
        *,
        is_prior_stated: bool,
    ) -> list[AdaptedRecipe]:
        """Fit each recipe without adaptation, check the shares that it will assume, and then adapt it."""
        assert split.target
        labels = list(corpus.catalog["l1"][split.train].counts())
        adapted = []
        for unadapted in self.fit_recipes(corpus, recipes, [split.without_adaptation()], extra_block):
            recipe = unadapted.recipe
            is_stated = is_prior_stated or not isinstance(recipe.prior, str)
            record = check_assumed_shares(
                recipe, unadapted.results[0], split.target, labels, self.journal, is_stated=is_stated
            )
            adapted.append(
                AdaptedRecipe(self.fit_extracted(unadapted.extracted, [recipe], [split])[0], unadapted, record)
            )
        return adapted

    def train(
        self, corpus: Corpus, recipe: Recipe, adapt_to: Catalog | None = None, *, is_prior_stated: bool = False
    ) -> Model:
        """Train one model on the whole corpus, and adapt it to any other texts. Its record describes only the fit."""
        all_rows = make_train_test_split(corpus.catalog, np.arange(len(corpus.catalog)))
        adaptation = {}
        if adapt_to:
            extended, target = with_target(corpus, adapt_to)
            split = replace(all_rows, target=target)
            ((fitted, _, shares),) = self.fit_and_adapt(extended, [recipe], split, is_prior_stated=is_prior_stated)
            adaptation = {"adaptation": shares}
        else:
            (fitted,) = self.fit_recipes(corpus, [recipe], [all_rows])
        model = _build_model(fitted, all_rows)
        result = fitted.results[0]
        sample, groups = _sample_words(
            fitted.extracted.corpus, fitted.extracted.preparation, all_rows.groups, self.seed
        )
        learned = replace(model.learned, familiarity=fit_familiarity(sample, groups))
        record = {
            "features": feature_total(recipe, result),
            **chosen_hyperparameters(recipe, result),
            **self.summarise_fits(),
            **adaptation,
        }
        record["flag_shares"] = model.flag_shares(corpus.catalog["length"], sample)
        return replace(model, learned=learned, record=record)

    def train_on_split(self, extracted: ExtractedCorpus, recipe: Recipe, split: TrainTestSplit) -> Model:
        """Train a model on some rows, for scoring only. The split must have no test set."""
        return _build_model(self.fit_extracted(extracted, [recipe], [split])[0], split)

    def summarise_fits(self) -> dict[str, Any]:
        """Summarise the solvers and convergence of all fits so far, and warn if any did not converge."""
        n_unconverged = sum(not converged for _, converged in self._outcomes)
        if n_unconverged:
            self.journal.warn(
                f"{n_unconverged:,} of {plural(len(self._outcomes), 'fit')} stopped at the limit of iterations before "
                "converging, so scores may be slightly off. To avoid that, raise the classifier's max_iter (--set "
                "learner.max_iter=N) or lower its C (--set learner.C=N)."
            )
        learners = sorted({learner for learner, _ in self._outcomes} - {""})
        return {"learner": ", ".join(learners), "unconverged_fits": n_unconverged}


def _build_model(fitted: FittedRecipe, split: TrainTestSplit) -> Model:
    (result,) = fitted.results
    classifiers = [component.classifier for component in result.components if component.classifier]
    learned = Parameters(
        fitted.extracted.vocabularies,
        classifiers,
        result.head,
        result.shares,
        result.held_out,
        full_length=result.full_length,
    )
    corpus = fitted.extracted.corpus
    return Model(
        list(corpus.catalog.take(split.train).counts("l1")),
        fitted.recipe,
        learned,
        {},
        corpus.annotator,
        corpus.cleaning,
    )


def fit_corpus_familiarity(
    corpus: Corpus, preparation: Preparation, groups: np.ndarray, seed: int
) -> Familiarity | None:
    return fit_familiarity(*_sample_words(corpus, preparation, groups, seed))


def _sample_words(
    corpus: Corpus, preparation: Preparation, groups: np.ndarray, seed: int
) -> tuple[pa.Array, np.ndarray]:
    """Return the joined words and the groups of a random sample of texts."""
    rows = np.sort(np.random.RandomState(seed).permutation(len(groups))[:MAX_FAMILIARITY_TEXTS])
    sample = extract_columns(
        corpus.with_catalog(corpus.catalog.take(rows)), [NgramBlock()], preparation.for_word_stream
    ).collect()
    return sample.sort_by("doc")["word"].combine_chunks(), groups[rows]


def require_trainable(catalog: Catalog, recipe: Recipe) -> None:
    """Raise an InputError, before training starts, for anything that would stop the model being saved or used."""
    require_two_labels(catalog)
    labels = list(catalog.counts("l1"))
    if reserved := [label for label in labels if label.lower() in RESERVED_COLUMNS]:
        raise InputError(
            f"The L1 {quote_list(reserved)} has the same name as a column that `predict` writes. Rename it."
        )
    prior_shares(recipe.prior, np.ones(len(labels)), labels)


def make_train_test_split(
    catalog: Catalog, train: np.ndarray, tests: dict[str, np.ndarray] | None = None
) -> TrainTestSplit:
    """Build the `TrainTestSplit` for these training rows and test sets.

    Author groups come from the training rows alone, since a test text could link two training authors.
    """
    training = catalog.take(train)
    groups = independent_groups(training).astype(np.int32)
    for label in training.counts("l1"):
        # Holding out an L1's only author would teach the calibration never to predict that L1.
        rows = np.flatnonzero(training["l1"] == label)
        if np.ptp(groups[rows]) == 0:
            groups[rows] = len(training) + rows
    return TrainTestSplit(
        train, groups, training["split"] == "dev", tests or {}, undiscounted_length(training["length"])
    )


def chosen_hyperparameters(recipe: Recipe, result: RecipeResult) -> dict[str, Any]:
    """Return the hyperparameters that the first component chose, under their keys in a record."""
    block_names, best_params = recipe.components[0].features, result.components[0].best_params
    factors = {block_names[index]: factor for index, factor in best_params.factors.items()}
    return {
        "chosen_C": best_params.C,
        "chosen_weight_factors": factors,
        "chosen_mixing_penalty": best_params.mixing_penalty,
    }


def feature_total(recipe: Recipe, result: RecipeResult) -> int:
    return sum(map(sum, feature_counts(recipe, result).values()))


def feature_counts(recipe: Recipe, result: RecipeResult) -> dict[str, list[int]]:
    """Return each block's number of features by n-gram length. A block without n-grams has a single count."""
    return {
        name: widths
        for component, fit_result in zip(recipe.components, result.components, strict=True)
        for name, widths in zip(component.features, fit_result.widths, strict=True)
    }
