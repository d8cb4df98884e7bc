"""The types with which a job declares its settings, its work and its outcome.

Each job's module defines one `JOB`. Other code reads that declaration and never branches on a job's name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any

from nli_spark.features.blocks.block import Block, columns_for
from nli_spark.models.learners.learner import Learner
from nli_spark.models.recipe import Recipe
from nli_spark.report.table import Table
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location

PAPER_RECIPE = "bykh2012"
# Groups of settings keys that jobs read together. A key includes all of the keys nested under it.
ANY = ["title", "spark", "allow"]
RUNNING = [*ANY, "runner", "fitting.engine", "scratch"]
READING = [*RUNNING, "corpus", "read", "limits", "l1", "filter", "split", "seed"]
ANNOTATING = [*READING, "recipe", "annotator", "cache"]
MINING = [*ANNOTATING, "mask_names", "mining"]
FITTING = [*MINING, "weighting", "fitting", "even_typing"]
ALL_BLOCKS = ["features", "stream", "language_model"]
TRAINING = [*FITTING, *ALL_BLOCKS, "learner", "ensemble", "inner_folds", "prior"]
WRITING = ["out", "overwrite"]


@dataclass(frozen=True)
class Configuration:
    """The validated study and recipes of a run, and where their settings came from."""

    study: Study
    recipes: list[Recipe]
    given: list[str]  # the dotted keys that the user set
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
    side_by_side: Sequence[Sequence[Block]] = ()  # each matrix's blocks; if empty, one block for each source
    fits_alone: bool = False  # whether there is a single fit, which cannot be split among workers
    finds_evidence: bool = False
    columns: tuple[str, ...] = ()  # input columns that it reads in addition to the standard fields
    annotates: bool = False  # whether it annotates even if its blocks do not need it
    needs_spark_nlp: bool = False
    model_at: str | None = None  # a stored model or registry whose annotator it will run
    keys: Sequence[str] = ()  # settings that it reads in this configuration, in addition to those of its `Job`


def work_of_fitting_recipes(settings: Configuration) -> Work:
    """Describe the work of fitting all of the configured recipes."""
    blocks = list(dict.fromkeys(block for recipe in settings.recipes for block in recipe.blocks))
    learners = [recipe.learner for recipe in settings.recipes]
    learners += [component.learner for recipe in settings.recipes for component in recipe.components]
    return Work(blocks, learners, [recipe.blocks for recipe in settings.recipes], columns=columns_for(blocks))


def work_of_training_one_model(settings: Configuration) -> Work:
    """Describe the work of training one model, which may be a single fit that cannot be parallelised."""
    learner = settings.recipe.learner
    has_several_fits = settings.recipe.ensemble or learner.calibrates_on_folds or learner.fits_by_class
    return replace(work_of_fitting_recipes(settings), fits_alone=not has_several_fits)


def keys_of_first_ngrams(recipe: Recipe, *keys: str) -> list[str]:
    """Return the full dotted names of these settings in the recipe's first n-gram block."""
    return [
        f"features.{name}.{key}"
        for name, block in recipe.features.items()
        if block is recipe.first_ngrams
        for key in keys
    ]


@dataclass(frozen=True)
class Outcome:
    """The result of a job, as the command line displays it."""

    summary: str = ""
    tables: list[Table] = field(default_factory=list)
    written: str = ""  # completes the line "Wrote ..."
    data: dict[str, Any] = field(default_factory=dict)  # what --json prints instead
    status: int = 0
    next_step: str = ""
    afterwards: Callable[[], None] | None = None  # called after the rest has been displayed


@dataclass(frozen=True)
class Job:
    """The declaration of a job: which settings it reads, what work it does, and how it treats its input."""

    name: str
    reads: Sequence[str]  # settings keys. A user who sets any other key is warned that it has no effect
    work: Callable[[Configuration], Work] = lambda settings: Work()
    recipe: str = PAPER_RECIPE  # the default, used if the user names no recipe
    stored_recipe: Callable[[Location], Recipe | None] | None = None  # finds a registry's recipe, used as the default
    compares_recipes: bool = False
    uses_model: bool = False  # whether it reads its input for a stored model
    is_light: bool = False  # whether a small input needs neither the JVM nor scratch space
    prevents_leaks: bool = True  # whether it applies the safeguards of docs/leaks.md as it reads
    takes_resamples: bool = False  # whether an in-memory table may repeat a row, including its id


def module_of(name: str) -> ModuleType:
    """Import a job's module, which has its `JOB` and its `main(run)` for the command line."""
    return import_module(f"nli_spark.commands.{name.replace('-', '_')}")


def job_named(name: str) -> Job:
    return module_of(name).JOB
