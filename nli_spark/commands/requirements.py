"""Determines, before any work starts, what a run will require of its runner and of the JVM."""

import json
from collections.abc import Mapping
from contextlib import suppress

from nli_spark.annotation.spark_nlp_jar import spark_properties
from nli_spark.commands.job import Configuration, Work
from nli_spark.features.blocks.block import required_layers
from nli_spark.feedback.journal import Journal
from nli_spark.models.model_files import MARKER
from nli_spark.registry.store import model_folder
from nli_spark.settings.effects import keys_under
from nli_spark.settings.paths import is_remote
from nli_spark.storage.locations import local_location


def reasons_to_require_spark(settings: Configuration, *, has_session: bool) -> list[str]:
    """Return the reasons why the run cannot work without Spark."""
    study = settings.study
    reasons = {
        "a Spark DataFrame": has_session,
        "a Hadoop URI": any(map(is_remote, [*study.paths, study.split or ""])),
        "--engine spark-ml": study.fitting.engine == "spark-ml",
    }
    return [reason for reason, applies in reasons.items() if applies]


def reasons_to_prefer_spark(settings: Configuration, work: Work) -> list[str]:
    """Return the reasons to prefer the Spark runner for this run."""
    reasons = {
        "a settings file at a Hadoop URI": any(map(is_remote, settings.files)),
        "the Spark NLP annotator": _needs_spark_nlp(settings, work),
        **{f"the setting {key}": True for key in keys_under(settings.user_keys, ["spark"])},
    }
    return [reason for reason, applies in reasons.items() if applies]


def extra_properties(settings: Configuration, work: Work, user_properties: Mapping[str, str]) -> dict[str, str]:
    """Return the Spark properties that Spark NLP needs, if the run uses it, given those that the user set."""
    return spark_properties(user_properties) if _needs_spark_nlp(settings, work) else {}


def needs_annotation(work: Work) -> bool:
    """Return whether the work requires annotation, either directly or for its blocks or stored model."""
    return bool(work.annotates or required_layers(work.blocks) or _stored_annotator(work))


def _needs_spark_nlp(settings: Configuration, work: Work) -> bool:
    return work.needs_spark_nlp or "spark-nlp" in (settings.recipe.annotator.kind, _stored_annotator(work))


def _stored_annotator(work: Work) -> str | None:
    """Return the kind of annotator that the stored model uses, or None if it has none or cannot be read.

    A model at a Hadoop URI cannot be read before Spark starts. If it needs Spark NLP, the user later gets the error
    message that mentions --packages.
    """
    if work.model_path and not is_remote(work.model_path):
        with suppress(OSError, ValueError, KeyError, TypeError):  # the job itself reports an unreadable model
            marker = model_folder(local_location(work.model_path), Journal()) / MARKER
            return json.loads(marker.read_bytes())["annotator"]["kind"]
    return None
