"""The context of one run of a job: its settings, runner, inputs and journal.

A run is immutable once it is open, and passes each lower-level step only what that step needs.
"""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any, NamedTuple

from nli_spark.analysis.controls import with_control_columns
from nli_spark.annotation.annotating import AnnotationService
from nli_spark.commands import requirements
from nli_spark.commands.configuring import configure, require_unambiguous_recipe, unused_setting_warnings
from nli_spark.commands.job import Configuration, Job, Work
from nli_spark.commands.memory_estimate import CorpusSize, estimate_footprint, estimate_reading_bytes
from nli_spark.commands.mlflow_runs import require_store
from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.chunks import join_into_chunks
from nli_spark.corpus.filters import CorpusFilter
from nli_spark.corpus.labels import LabelNormaliser
from nli_spark.corpus.loading import Corpus, load_corpus
from nli_spark.corpus.near_duplicates import with_near_duplicates
from nli_spark.corpus.overlap import with_shared_passages
from nli_spark.corpus.split_file import with_saved_split
from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks.language_model import LanguageModelBlock
from nli_spark.feedback.journal import Journal
from nli_spark.models import predictor
from nli_spark.models.model import Model
from nli_spark.models.recipe import Recipe
from nli_spark.models.training import Trainer
from nli_spark.readers.columns import ANY_CORRECTIONS, CORRECTIONS, EVERY_COLUMN
from nli_spark.readers.files import ReadOptions, stem
from nli_spark.readers.in_memory import InMemoryTable, as_table
from nli_spark.readers.paths import splits_from_paths
from nli_spark.readers.reading import Input, ListedSource, input_from_dataframe, list_source
from nli_spark.readers.sizes import estimate_file_sizes
from nli_spark.registry.store import open_model
from nli_spark.runners.cache import Cache
from nli_spark.runners.choice import JobRequirements, choose_runner
from nli_spark.runners.interface import Runner
from nli_spark.runners.local.runner import LocalRunner
from nli_spark.runners.local.workers import Workers
from nli_spark.runners.memory import Footprint
from nli_spark.runners.spark.failures import readable_spark_errors
from nli_spark.runners.spark.session import LazySession, is_connect
from nli_spark.settings.effects import keys_under, no_effect_warning
from nli_spark.settings.loading import SettingsTree, merge
from nli_spark.settings.study import PATH_KEYS, Source, Study
from nli_spark.storage.locations import Location, locate
from nli_spark.text.annotator import Annotator
from nli_spark.version import __version__

if TYPE_CHECKING:
    from nli_spark.runners.spark.session import SparkSession

_RECORDED_PACKAGES = ("pyspark", "pyarrow", "numpy", "scipy", "scikit-learn", "regex", "icu4py")
_ORIGINS = {"corpus": "the table", "test": "the test table", "adapt_to": "the table to adapt to"}


@dataclass(frozen=True)
class InMemoryInputs:
    """Objects that a Python caller supplies in place of paths. Tables and frames are keyed by setting, as `test`."""

    spark: SparkSession | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)
    frames: Mapping[str, Any] = field(default_factory=dict)  # Spark DataFrames
    recipes: Mapping[str, SettingsTree] = field(default_factory=dict)
    model: Model | None = None
    runner: Runner | None = None


class _RunnerChoice(NamedTuple):
    """The chosen runner, and the reason for choosing it."""

    runner: Runner
    reason: str
    loaded_inputs: dict[str, Input]  # the sources already read in order to choose the runner, by name


@dataclass(frozen=True)
class Run:
    """One run of a job, which gives it access to its settings, runner, inputs, model and journal."""

    job: Job
    settings: Configuration
    in_memory: InMemoryInputs
    connection: LazySession
    journal: Journal

    @property
    def study(self) -> Study:
        return self.settings.study

    @property
    def recipe(self) -> Recipe:
        return self.settings.recipe

    @cached_property
    def work(self) -> Work:
        return self.job.describe_work(self.settings)

    def locate(self, path: str | os.PathLike[str]) -> Location:
        return locate(path, self.connection.locate)

    def require_location(self, key: str) -> Location:
        """Return the location for one of the study's PLACES, or raise an InputError if that option is missing."""
        if not getattr(self.study, key):
            raise InputError(f"The option --{key} is missing. Give it a path.")
        return self.locate(getattr(self.study, key))

    def input_locations(self) -> list[Location]:
        """Return the files and folders that the settings name as input."""
        study = self.study
        paths = [source.path for source in [*study.corpus, *study.test, *study.adapt_to]]
        paths += [block.model for block in self.work.blocks if isinstance(block, LanguageModelBlock)]
        others = [*self.settings.files, study.split, *study.evaluate.predictions, self.recipe.annotator.model]
        return [self.locate(path) for path in [*paths, *others] if path]

    @property
    def runner(self) -> Runner:
        return self._runner_choice.runner

    @cached_property
    def _runner_choice(self) -> _RunnerChoice:
        loaded_inputs: dict[str, Input] = {}
        if self.in_memory.runner:
            return _RunnerChoice(self.in_memory.runner, "it was given", loaded_inputs)
        job_requirements = JobRequirements(
            requested_runner=self.study.runner,
            given_keys=self.settings.user_keys,
            only_on_spark=requirements.reasons_to_require_spark(
                self.settings, has_session=self.in_memory.spark is not None
            ),
            better_on_spark=requirements.reasons_to_prefer_spark(self.settings, self.work),
            estimate_footprint=partial(self._estimate_footprint, loaded_inputs),
            # PyArrow imports pandas on first use.
            preload_modules=[
                "pandas",
                "nli_spark.models.training",
                *(learner.solver_module for learner in self.work.learners),
            ],
            memory_mb=self.study.limits.memory_mb,
            scratch=self.study.scratch,
        )
        runner, reason = choose_runner(job_requirements, self._spark_runner, self.journal, self.connection.cleanup)
        return _RunnerChoice(
            runner,
            reason,
            {name: source for name, source in loaded_inputs.items() if runner.fits_on_driver(source.text_bytes)},
        )

    def _estimate_footprint(self, loaded_inputs: dict[str, Input], available_bytes: float) -> Footprint:
        """Estimate the job's memory on the local runner.

        The numbers of texts and L1s are known only after reading, so the sources are read if they fit in
        `available_bytes`, and are stored in `loaded_inputs` for reuse.
        """
        sources = self.sources.values()
        files = [
            size for source in sources for size in estimate_file_sizes(source.files, source.layout, source.options)
        ]
        if (reading_bytes := estimate_reading_bytes(files)) > available_bytes:
            return Footprint(reading_bytes, reading_bytes, 0, n_texts=0, n_entries=0)
        loaded_inputs |= {name: source.read(LocalRunner(Workers()), name) for name, source in self.sources.items()}
        documents = [table.documents for table in self.tables.values()]
        corpus_size = CorpusSize.from_tables(
            documents + [source.rows.collect() for source in loaded_inputs.values()], self.study.filter.labels
        )
        annotates = requirements.needs_annotation(self.work) or any(source.layout.annotator for source in sources)
        model = self.model if self.job.uses_model else None
        return estimate_footprint(
            self.work, corpus_size, estimate_reading_bytes(files, corpus_size), model, annotates=annotates
        )

    def _spark_runner(self, is_short_of_memory: bool) -> Runner:
        from nli_spark.runners.spark.connect import ConnectRunner
        from nli_spark.runners.spark.runner import SparkRunner

        study = self.study
        if not self.job.starts_spark_lazily:
            self.connection.start()
        driver_mb = 2 * study.read.driver_mb if self.job.starts_spark_lazily else study.read.driver_mb
        runner_class = ConnectRunner if is_connect(self.connection.session) else SparkRunner
        return runner_class(
            self.connection, study.scratch, driver_mb, study.mining, study.fitting, self.journal, is_short_of_memory
        )

    @cached_property
    def annotation(self) -> AnnotationService:
        cache = Cache(self.locate(self.study.cache) if self.study.cache else None, self.runner, self.journal)
        return AnnotationService(self.recipe.annotator, cache, self.runner, self.journal)

    @cached_property
    def labeller(self) -> LabelNormaliser:
        return LabelNormaliser(self.study.l1, self.journal, bool(self.study.filter.labels))

    def trainer(self) -> Trainer:
        return Trainer(self.study.seed, self.study.limits, self.annotation, self.journal)

    @cached_property
    def model(self) -> Model:
        return self.open_model()

    def open_model(self) -> Model:
        """Load the job's model, and apply the study's decision settings and language model location to it."""
        model = self.in_memory.model or open_model(self.require_location("model"), self.journal)
        if self.study.language_model and not model.recipe.blocks_of_type(LanguageModelBlock):
            self.journal.warn(no_effect_warning(["language_model"], f"on the recipe {model.recipe.name}"))
        return model.with_decision(self.study.decision).with_verified_weights(self.study.language_model)

    def base_read_options(self, source: Source | None = None) -> ReadOptions:
        """Return the read options from the settings alone, without adjustment for the job or its model."""
        return ReadOptions.from_settings(self.study.read, self.study.limits, self.study.filter, source)

    def read_options(self, source: Source | None = None, role: str = "corpus") -> ReadOptions:
        options = self.base_read_options(source)
        if self.job.uses_model:
            return predictor.read_options_for_model(self.model, options)
        if role == "adapt_to":
            options = replace(
                options, file=options.file.model_copy(update={"columns": options.file.columns | {"l1": ""}})
            )
        controls = self._control_columns if role == "corpus" else []
        return replace(options, extra_columns=(*self.work.extra_columns, *controls), finds_authors=True)

    @property
    def _control_columns(self) -> list[str]:
        return self.study.control_columns if "controls" in self.job.setting_keys else []

    @cached_property
    def tables(self) -> dict[str, InMemoryTable]:
        return {
            role: InMemoryTable(as_table(data), self.read_options(role=role), _ORIGINS[role])
            for role, data in self.in_memory.tables.items()
        }

    @cached_property
    def sources(self) -> dict[str, ListedSource]:
        by_name: dict[str, ListedSource] = {}
        for role in filter(self.job.setting_keys.__contains__, _ORIGINS):
            sources = getattr(self.study, role)
            locations = [self.locate(source.path) for source in sources]
            # Files such as train.csv and test.csv are a split, whether they are named one by one or by their folder.
            names = [location.name for location in locations]
            split_names = splits_from_paths(names) if len(names) > 1 else [None] * len(names)
            for source, location, split_name in zip(sources, locations, split_names, strict=True):
                name = source.name or (role if len(sources) == 1 else stem(location.name))
                while name in by_name:
                    name += "+"
                options = self.read_options(source, role)
                by_name[name] = list_source(
                    source, location, options, self.journal, split_name, is_test=role != "corpus"
                )
        return by_name

    def inputs(self) -> list[Input]:
        if not (self.study.corpus or "corpus" in {**self.in_memory.tables, **self.in_memory.frames}):
            raise InputError("No corpus was given. Name one after the job, or in a study file.")
        inputs = []
        for role, frame in self.in_memory.frames.items():
            spark = self.runner.require_spark("A DataFrame")
            cells = partial(spark.select_cells, frame)
            source = input_from_dataframe(
                spark.describe_columns(frame), cells, self.read_options(role=role), is_test=role != "corpus"
            )
            inputs.append(replace(source, is_streaming=frame.isStreaming))
        for role, table in self.tables.items():
            source = table.read(self.runner, role, is_test=role != "corpus")
            inputs.append(replace(source, may_repeat_rows=self.job.allows_repeated_rows))
        for name, found_source in self.sources.items():
            loaded = self._runner_choice.loaded_inputs.get(name)
            inputs.append(
                replace(loaded, rows=self.runner.from_arrow(loaded.rows.collect()))
                if loaded
                else found_source.read(self.runner, name)
            )
        if "adapt_to" in self.job.setting_keys:
            return [replace(source, is_unlabelled=source.is_test) for source in inputs]
        return inputs

    def chunk_inputs(self, inputs: list[Input], model: Model | None = None) -> list[Input]:
        """Join texts into chunks of the size that the settings give, or else of the size the model was trained on.

        Without a `model`, the chunks are prepared on the assumption that they may be trained on.
        """
        sizes = []
        for source in inputs:
            size_settings = (
                source.filter.chunk_words,
                self.study.filter.chunk_words,
                model.cleaning.chunk_words if model else 0,
            )
            chunk_words = next(size for size in size_settings if size is not None)
            sizes.append(0 if chunk_words == source.cleaning.chunk_words else chunk_words)
        if not any(sizes):
            return inputs
        if any(source.is_streaming for source in inputs):
            self.journal.note(
                "The texts of a streaming DataFrame cannot be joined into chunks, so each was scored by itself."
            )
            return inputs
        if needed_columns := sorted(set(self.read_options().extra_columns) - {EVERY_COLUMN, ANY_CORRECTIONS}):
            what = (
                "the corrections"
                if CORRECTIONS in needed_columns
                else f"one value of the column {quote_list(needed_columns)}"
            )
            raise InputError(
                f"This job needs {what} for each text, which is not possible when several texts are joined into a "
                "chunk. Leave out filter.chunk_words."
            )
        return join_into_chunks(inputs, sizes, self.runner, self.study.read, self.journal, for_training=not model)

    def corpus(self, inputs: list[Input] | None = None, *, labelled: bool) -> Corpus:
        """Load and filter a corpus from `inputs`, or by default from the run's own inputs.

        With `labelled`, keep only the documents that have words and an L1.
        """
        study = self.study
        corpus_filter = CorpusFilter(self.labeller, study.seed, self.journal)
        inputs = self.chunk_inputs(inputs or self.inputs())
        corpus = load_corpus(
            inputs,
            self.runner,
            corpus_filter,
            study.filter,
            study.read,
            labelled=labelled,
            prevent_leaks=self.job.prevents_leaks,
        )
        if self.job.prevents_leaks:
            corpus = with_near_duplicates(corpus, self.journal)
        if self.job.prevents_leaks and labelled:
            corpus = with_shared_passages(corpus, self.journal)
        corpus = with_control_columns(corpus, self._control_columns)
        if not study.split:
            return corpus
        file = self.locate(study.split)
        return corpus.with_catalog(with_saved_split(corpus.catalog, file, are_chunks=corpus.cleaning.chunk_words > 0))

    def resolved_recipes(self, corpus: Corpus) -> list[Recipe]:
        """Return the recipes, checked against the corpus and with their corpus-dependent settings filled in."""
        recipes = self.settings.recipes
        caches_blocks = any(block.is_cached for block in self.work.blocks)
        unused = keys_under(self.settings.user_keys, ["annotator"] if caches_blocks else ["annotator", "cache"])
        if unused and not any(recipe.layers for recipe in recipes):
            self.journal.warn(no_effect_warning(unused, "on a recipe that needs no annotation"))
        return [
            recipe.map_blocks(lambda block: block.resolve_for_corpus(corpus, self.annotation, self.journal))
            for recipe in recipes
        ]

    def record(
        self,
        corpus: Corpus | None,
        annotator: Annotator | None = None,
        recipes: Sequence[Recipe] = (),
        *,
        used: Catalog | None = None,
    ) -> dict[str, Any]:
        """Return the metadata needed to reproduce the run.

        Spark's and MLflow's settings are left out, because they can hold secrets. `recipes` are the resolved recipes
        that were fitted, and `used` the texts that a protocol kept. A failed run may have no corpus, in which case no
        runner is recorded.
        """
        first, *others = self.settings.recipes
        record: dict[str, Any] = {
            "job": self.job.name,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "seed": self.study.seed,
            "recipe": first.model_dump(),
            "study": self.study.model_dump(exclude={"spark", "mlflow", "serve", "overwrite", *PATH_KEYS}),
            "annotator": annotator.record() if annotator else None,
            "data": corpus.describe() if corpus else {},
            "cleaning": asdict(corpus.cleaning) if corpus else None,
            "runner": corpus.runner.name if corpus else None,
            "runner_reason": self._runner_choice.reason if corpus else "",
            "joined_levels": corpus.runner.joined_levels if corpus else 0,
            "versions": _versions(self.connection.session),
        }
        if used:
            record["data_used"] = used.sizes()
        if others:
            record["other_recipes"] = [recipe.model_dump() for recipe in others]
        for recipe in recipes:
            for name, block in recipe.features.items():
                record = merge(record, block.record(name))
        return record | self.journal.to_dict()


@contextmanager
def open_run(
    job: Job, overrides: Mapping[str, Any], study_file: str | None = None, in_memory: InMemoryInputs | None = None
) -> Iterator[Run]:
    """Configure a job and yield its run.

    Unless the caller supplies a Spark session, one is started when it is first needed and stopped on exit.
    """
    in_memory = in_memory or InMemoryInputs()
    with ExitStack() as cleanup, readable_spark_errors():
        # A study file at a Hadoop URI needs Spark before its own properties can be read.
        properties = {key: str(value) for key, value in overrides.items() if key.startswith("spark.")}
        connection = LazySession(cleanup, properties, in_memory.spark)
        build_settings = partial(configure, job, overrides, study_file, partial(locate, remote=connection.locate))
        settings = build_settings(recipe_dicts=in_memory.recipes)
        run = Run(job, settings, in_memory, connection, Journal(allowed=frozenset(settings.study.allow)))
        connection.properties = run.study.spark
        connection.extra_properties = partial(requirements.extra_properties, run.settings, run.work)
        if job.find_stored_recipe and not run.study.recipe:
            run = replace(
                run, settings=build_settings(stored_recipe=job.find_stored_recipe(run.require_location("registry")))
            )
        require_unambiguous_recipe(job, run.settings)
        for warning in unused_setting_warnings(job, run.settings):
            run.journal.warn(warning)
        if "mlflow" in job.setting_keys:
            require_store(run.study.mlflow)
        yield run


def _versions(session: SparkSession | None) -> dict[str, str | None]:
    versions: dict[str, str | None] = {"nli-spark": __version__, "python": platform.python_version()}
    versions |= {package: _installed_version(package) for package in _RECORDED_PACKAGES}
    return versions | {"spark": session.version} if session else versions


@cache
def _installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:  # a cluster's PySpark comes as a zip file with no metadata
        return None
