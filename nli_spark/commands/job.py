"""The types with which a job declares its settings, its work and its outcome.

Each job's module defines one `JOB`. Other code reads that declaration and never branches on a job's name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any

from nli_spark.features.blocks.block import Block, required_columns
from nli_spark.models.learners.learner import Learner
from nli_spark.models.recipe import Recipe
from nli_spark.report.table import Table
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location

PAPER_RECIPE = "bykh2012"
# Groups of settings keys that jobs read together. A key includes all of the keys nested under it.
COMMON_KEYS = ["title", "spark", "allow"]
RUNNER_KEYS = [*COMMON_KEYS, "runner", "fitting.engine", "scratch"]
READING_KEYS = [*RUNNER_KEYS, "corpus", "read", "limits", "l1", "filter", "split", "seed"]
ANNOTATION_KEYS = [*READING_KEYS, "recipe", "annotator", "cache"]
MINING_KEYS = [*ANNOTATION_KEYS, "mask_names", "mining"]
FITTING_KEYS = [*MINING_KEYS, "weighting", "fitting", "even_typing"]
BLOCK_KEYS = ["features", "stream", "language_model"]
TRAINING_KEYS = [*FITTING_KEYS, *BLOCK_KEYS, "learner", "ensemble", "inner_folds", "prior"]
OUTPUT_KEYS = ["out", "overwrite"]


@dataclass(frozen=True)
class Configuration:
    """The validated study and recipes of a run, and where their settings came from."""

    study: Study
    recipes: list[Recipe]
    user_keys: list[str]  # the dotted keys that the user set
    files: list[str]  # the study and recipe files that the settings came from
    added_blocks: list[str]  # blocks that the user's keys introduce, which no recipe had

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]

    @property
    def masks_names(self) -> bool:
        return all(recipe.mask_names for recipe in self.recipes)


@dataclass(frozen=True)
class Work:
    """A description of what a job will compute under given settings, which is used to choose the runner."""

    blocks: Sequence[Block] = ()  # the feature blocks that the job extracts
    learners: Sequence[Learner] = ()  # the classifiers that it fits on those blocks
    blocks_per_matrix: Sequence[Sequence[Block]] = ()  # each matrix's blocks; if empty, one block for each source
    is_single_fit: bool = False  # whether there is a single fit, which cannot be split among workers
    finds_evidence: bool = False
    extra_columns: tuple[str, ...] = ()  # input columns that it reads in addition to the standard fields
    annotates: bool = False  # whether it annotates even if its blocks do not need it
    needs_spark_nlp: bool = False
    model_path: str | None = None  # a stored model or registry whose annotator it will run
    extra_keys: Sequence[str] = ()  # settings that it reads in this configuration, in addition to those of its `Job`


def recipe_fitting_work(settings: Configuration) -> Work:
    """Describe the work of fitting all of the configured recipes."""
    blocks = list(dict.fromkeys(block for recipe in settings.recipes for block in recipe.blocks))
    learners = [recipe.learner for recipe in settings.recipes]
    learners += [component.learner for recipe in settings.recipes for component in recipe.components]
    return Work(
        blocks, learners, [recipe.blocks for recipe in settings.recipes], extra_columns=required_columns(blocks)
    )


def model_training_work(settings: Configuration) -> Work:
    """Describe the work of training one model, which may be a single fit that cannot be parallelised."""
    learner = settings.recipe.learner
    has_several_fits = settings.recipe.ensemble or learner.calibrates_on_folds or learner.can_fit_per_class
    return replace(recipe_fitting_work(settings), is_single_fit=not has_several_fits)


def first_ngram_block_keys(recipe: Recipe, *keys: str) -> list[str]:
    """Return the full dotted names of these settings in the recipe's first n-gram block."""
    return [
        f"features.{name}.{key}"
        for name, block in recipe.features.items()
        if block is recipe.first_ngram_block
        for key in keys
    ]


@dataclass(frozen=True)
class Outcome:
    """The result of a job, as the command line displays it."""

    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    written: str = ""  # completes the line "Output saved to ..."
    json_data: dict[str, Any] = field(default_factory=dict)  # what --json prints instead
    exit_status: int = 0
    next_step: str = ""
    after_display: Callable[[], None] | None = None  # called after the rest has been displayed


@dataclass(frozen=True)
class Job:
    """The declaration of a job: which settings it reads, what work it does, and how it treats its input."""

    name: str
    setting_keys: Sequence[str]  # settings keys. A user who sets any other key is warned that it has no effect
    describe_work: Callable[[Configuration], Work] = lambda settings: Work()
    default_recipe: str = PAPER_RECIPE  # the default, used if the user names no recipe
    find_stored_recipe: Callable[[Location], Recipe | None] | None = (
        None  # finds a registry's recipe, used as the default
    )
    compares_recipes: bool = False
    uses_model: bool = False  # whether it reads its input for a stored model
    starts_spark_lazily: bool = False  # whether a small input needs neither the JVM nor scratch space
    prevents_leaks: bool = True  # whether it applies the safeguards of docs/leaks.md as it reads
    allows_repeated_rows: bool = False  # whether an in-memory table may repeat a row, including its id


def import_job_module(name: str) -> ModuleType:
    """Import a job's module, which has its `JOB` and its `main(run)` for the command line."""
    return import_module(f"nli_spark.commands.{name.replace('-', '_')}")


def load_job(name: str) -> Job:
    return import_job_module(name).JOB
