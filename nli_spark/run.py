"""One run of one job: its settings, its journal, and Spark for when it is needed."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

from nli_spark import __version__, progress, storage
from nli_spark.annotator import Annotator
from nli_spark.cluster import prepare_executors
from nli_spark.config import configure
from nli_spark.errors import readable_spark_errors
from nli_spark.journal import Journal
from nli_spark.recipe import Recipe
from nli_spark.session import start_session, under_spark_submit
from nli_spark.settings import PLACES
from nli_spark.workspace import Workspace, open_workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_RECORDED_PACKAGES = ("pyspark", "pyarrow", "numpy", "scipy", "scikit-learn", "regex")


class Run:
    def __init__(
        self,
        job: str,
        study_file: str | None,
        overrides: Mapping[str, Any],
        spark: SparkSession | None,
        cleanup: ExitStack,
    ) -> None:
        self.job = job
        self.journal = Journal()
        self._spark = spark
        self._cleanup = cleanup
        # Asked only if a JVM is to be started, since resolving a jar is slow.
        self.more_properties: Callable[[Mapping[str, str]], dict[str, str]] = lambda chosen: {}
        # A study file at a Hadoop URI needs Spark before its own properties can be read.
        self._properties = {key: str(value) for key, value in overrides.items() if key.startswith("spark.")}
        self._configure = partial(configure, job, study_file, overrides, self.locate)
        self.study, self.recipes = self._configure()
        self._properties = self.study.spark

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]

    def default_to(self, recipe: Recipe | None) -> None:
        """Use this recipe, with any overrides, unless the study names one."""
        self.study, self.recipes = self._configure(recipe)

    @property
    def spark(self) -> SparkSession:
        if self._spark is None:
            progress.detail("Starting Spark")
            more = {} if under_spark_submit() else self.more_properties(self._properties)
            self._spark = self._cleanup.enter_context(start_session(self._properties | more))
        return self._spark

    @cached_property
    def workspace(self) -> Workspace:
        prepare_executors(self.spark, self.journal)
        return self._cleanup.enter_context(open_workspace(self.spark, self.study.scratch))

    def locate(self, path: str | os.PathLike[str]) -> storage.Location:
        return storage.locate(path, lambda: self.spark)

    def record(self, data: dict[str, Any], annotator: Annotator | None = None) -> dict[str, Any]:
        """What is needed to run this again. Spark's properties stay out, as they can hold secrets."""
        return {
            "job": self.job,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "seed": self.study.seed,
            "recipe": self.recipe.model_dump(),
            **({"other_recipes": [one.model_dump() for one in self.recipes[1:]]} if len(self.recipes) > 1 else {}),
            "study": self.study.model_dump(exclude={"spark", "overwrite", *PLACES}),
            "annotator": annotator.record() if annotator else None,
            "data": data,
            "versions": {"nli-spark": __version__, "python": platform.python_version()}
            | {name: _installed_version(name) for name in _RECORDED_PACKAGES}
            | ({"spark": self._spark.version} if self._spark else {}),
        } | self.journal.record()


@contextmanager
def open_run(
    job: str,
    overrides: Mapping[str, Any],
    *,
    study_file: str | None = None,
    spark: SparkSession | None = None,
) -> Iterator[Run]:
    """Without `spark`, a session is started on first use and stopped at the end."""
    with ExitStack() as cleanup, readable_spark_errors():
        yield Run(job, study_file, overrides, spark, cleanup)


def _installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:  # a cluster's PySpark comes as a zip file with no metadata
        return None
