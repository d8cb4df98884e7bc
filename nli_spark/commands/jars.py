"""Tells, before the JVM starts, whether a run will need Spark NLP's jar."""

import json
from collections.abc import Mapping
from contextlib import suppress

from nli_spark.run import Run
from nli_spark.storage import is_remote


def extra_properties(run: Run, chosen: Mapping[str, str]) -> dict[str, str]:
    if not _needs_spark_nlp(run):
        return {}
    from nli_spark.annotation.spark_nlp_jar import properties

    return properties(chosen)


def _needs_spark_nlp(run: Run) -> bool:
    """What is at a Hadoop URI cannot be read this early; its user gets the message that names --packages."""
    stored = {"predict": run.study.model, "retrain": run.study.registry}.get(run.job)
    if stored and not is_remote(stored):
        from nli_spark.learn.model_files import MARKER
        from nli_spark.registry.store import model_folder

        with suppress(OSError, ValueError, KeyError, TypeError):  # the job will say what is wrong with it
            record = json.loads((model_folder(run.locate(stored)) / MARKER).read_bytes())
            if record["annotator"]["kind"] == "spark-nlp":
                return True
    return run.job == "train-annotator" or run.recipe.annotator.kind == "spark-nlp"
