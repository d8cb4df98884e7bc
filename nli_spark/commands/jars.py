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
    """A model at a Hadoop URI cannot be read this early; its user gets the message that names --packages."""
    if run.job == "predict" and run.study.model and not is_remote(run.study.model):
        with suppress(OSError, ValueError, KeyError, TypeError):  # `predict` will say what is wrong with the model
            return (
                json.loads((run.locate(run.study.model) / "model.json").read_bytes())["annotator"]["kind"]
                == "spark-nlp"
            )
    return run.job == "train-annotator" or run.recipe.annotator.kind == "spark-nlp"
