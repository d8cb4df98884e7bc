"""What a job says of itself. Each module of a job has one `JOB`, and nothing else asks for a job's name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any

from nli_spark.features.blocks.block import Block, columns_for
from nli_spark.models.learners.learner import Learner
from nli_spark.models.recipe import Recipe
from nli_spark.report.views import View
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location

PAPER_RECIPE = "bykh2012"
# Keys of the settings, in the groups that jobs read them in. A key stands for all that are under it.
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
    study: Study
    recipes: list[Recipe]
    given: list[str]  # the dotted keys that the user set
    files: list[str]  # that the settings came from
    added_blocks: list[str]  # that the user's keys name, and no recipe had

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]

    @property
    def masks_names(self) -> bool:
        return all(recipe.mask_names for recipe in self.recipes)


@dataclass(frozen=True)
class Work:
    """What a job will do with some settings. The runner is chosen by it."""

    blocks: Sequence[Block] = ()  # that it extracts
    learners: Sequence[Learner] = ()  # that it fits on them
    side_by_side: Sequence[Sequence[Block]] = ()  # the blocks of each matrix, unless it has one of each source
    fits_alone: bool = False  # whether they make a single fit, which no worker can share
    finds_evidence: bool = False
    columns: tuple[str, ...] = ()  # that it reads beside the fields
    annotates: bool = False  # whatever its blocks need
    needs_spark_nlp: bool = False
    model_at: str | None = None  # a stored model or registry whose annotator it will run
    keys: Sequence[str] = ()  # that it reads with these settings, beside its job's


def fitting_recipes(settings: Configuration) -> Work:
    blocks = list(dict.fromkeys(block for recipe in settings.recipes for block in recipe.blocks))
    learners = [recipe.learner for recipe in settings.recipes]
    learners += [component.learner for recipe in settings.recipes for component in recipe.components]
    return Work(blocks, learners, [recipe.blocks for recipe in settings.recipes], columns=columns_for(blocks))


def training_one_model(settings: Configuration) -> Work:
    learner = settings.recipe.learner
    is_shared = settings.recipe.ensemble or learner.calibrates_on_folds or learner.fits_by_class
    return replace(fitting_recipes(settings), fits_alone=not is_shared)


def keys_of_first_ngrams(recipe: Recipe, *keys: str) -> list[str]:
    return [
        f"features.{name}.{key}"
        for name, block in recipe.features.items()
        if block is recipe.first_ngrams
        for key in keys
    ]


@dataclass(frozen=True)
class Outcome:
    """What a job hands to the terminal."""

    summary: str = ""
    views: list[View] = field(default_factory=list)
    written: str = ""
    data: dict[str, Any] = field(default_factory=dict)  # what --json prints instead
    status: int = 0
    next_step: str = ""
    afterwards: Callable[[], None] | None = None  # goes on once the rest has been shown


@dataclass(frozen=True)
class Job:
    name: str
    reads: Sequence[str]  # keys of the settings. A user who sets any other is told that it has no effect
    work: Callable[[Configuration], Work] = lambda settings: Work()
    recipe: str = PAPER_RECIPE  # if the user names none
    stored_recipe: Callable[[Location], Recipe | None] | None = None  # finds one in the registry, which then wins
    compares_recipes: bool = False
    uses_model: bool = False  # whether it reads its input for a stored model
    is_light: bool = False  # whether a small input needs neither the JVM nor scratch space
    prevents_leaks: bool = True  # whether it applies the safeguards of docs/leaks.md as it reads
    takes_resamples: bool = False  # whether a table in memory may repeat a row, id and all


def module_of(name: str) -> ModuleType:
    """Import a job's module, which has its `JOB` and its `main(run)` for the command line."""
    return import_module(f"nli_spark.commands.{name.replace('-', '_')}")


def job_named(name: str) -> Job:
    return module_of(name).JOB
