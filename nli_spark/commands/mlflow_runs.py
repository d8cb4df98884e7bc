"""Logs a job as one MLflow run."""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nli_spark.errors import InputError
from nli_spark.features.blocks.block import required_columns
from nli_spark.models.model import Model
from nli_spark.models.model_files import MARKER, write_model
from nli_spark.settings.loading import flatten
from nli_spark.settings.study import Mlflow
from nli_spark.storage.dependencies import installed_dependencies
from nli_spark.storage.locations import local_location
from nli_spark.storage.publish import json_bytes, publish_folder

# Logged models refer to this module by name, so it must not move.
_LOADER_MODULE = "nli_spark.api.pyfunc"
_USUAL_COLUMNS = ["id", "essay", "author", "prompt", "level", "corrected"]
_INVALID_KEY_CHARACTERS = re.compile(r"[^\w\-. ]")
_MAX_VALUE_LENGTH = 500


def require_store(options: Mlflow) -> None:
    """Check that the MLflow store is usable before the job starts, so that no work is lost to a wrong URI."""
    if not options.uri:
        return
    if options.uri.startswith("databricks") and not options.experiment.startswith("/"):
        raise InputError(
            f"Databricks names an experiment by a path. Pass --set mlflow.experiment=/Shared/{options.experiment}."
        )
    if not find_spec("mlflow"):
        raise InputError(
            "--mlflow needs the package MLflow, which is not installed. In the project's folder, run: pip install "
            "'.[mlflow]'"
        )
    import mlflow

    try:
        _experiment_id(mlflow.MlflowClient(options.uri), options)
    except InputError:
        raise
    except Exception as error:  # each kind of store raises its own exception types
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"MLflow cannot use its store ({cause}). Give --mlflow a URI such as sqlite:///mlflow.db."
        ) from None


def _experiment_id(client: Any, options: Mlflow) -> str:
    """Return the experiment's id, and create it if it is new."""
    name = options.experiment
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise InputError(
            f"MLflow's experiment {name!r} was deleted. Restore it, or name another with --set mlflow.experiment=NAME."
        )
    return experiment.experiment_id if experiment else client.create_experiment(name)


def log_run(
    options: Mlflow,
    record: Mapping[str, Any],
    scores: Mapping[str, float],
    files: Mapping[str, bytes],
    model: Model | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    """Log the settings, scores, files and model as a new MLflow run, and return a message that names the run.

    The caller's own tracking URI and active run are left unchanged.
    """
    import mlflow

    client = mlflow.MlflowClient(options.uri)
    experiment_id = _experiment_id(client, options)
    run_tags = {"job": record["job"], "fingerprint": record["data"].get("fingerprint", ""), **(tags or {})}
    run_id = client.create_run(experiment_id, tags=run_tags, run_name=record["study"]["title"] or None).info.run_id
    settings = [*flatten(record["study"], "study"), *flatten(record["recipe"], "recipe")]
    entities = mlflow.entities
    parameters = {
        _sanitize_key(key): str(value)[:_MAX_VALUE_LENGTH] for key, value in settings if value not in (None, "", [], {})
    }
    metrics = [entities.Metric(_sanitize_key(key), value, 0, 0) for key, value in scores.items()]
    client.log_batch(run_id, metrics, [entities.Param(key, value) for key, value in parameters.items()])
    with TemporaryDirectory(prefix="nli-spark-") as scratch:
        artifacts = Path(scratch, "artifacts")
        for name, data in {**files, "record.json": json_bytes(record)}.items():
            (local_location(str(artifacts)) / name).write_bytes(data)
        if model:
            _save_pyfunc(model, Path(scratch, "nli-spark-model"), artifacts / "model")
        client.log_artifacts(run_id, str(artifacts))
    client.set_terminated(run_id)
    return f"Logged to MLflow as the run {run_id}{f', with the model runs:/{run_id}/model' if model else ''}."


def _save_pyfunc(model: Model, folder: Path, target: Path) -> None:
    """Save the model in MLflow's pyfunc format, bundling nli-spark's code because it is on no package index."""
    import mlflow.pyfunc

    with publish_folder(local_location(str(folder)), MARKER, overwrite=False) as draft:
        write_model(model, draft)
    package = str(Path(__file__).parents[1])
    mlflow.pyfunc.save_model(
        str(target),
        _LOADER_MODULE,
        data_path=str(folder),
        code_paths=[package],
        pip_requirements=_requirements(model),
        signature=_signature(model),
    )


def _signature(model: Model) -> Any:
    """Build the model's MLflow signature.

    Every input is optional, because MLflow puts a list of texts in a column named 0 and drops any column that the
    signature does not name.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    other_columns = [
        *(name for names in model.training_columns.values() for name in names),
        *_USUAL_COLUMNS,
        *required_columns(model.recipe.blocks),
    ]
    inputs = [ColSpec("string", name, required=False) for name in (0, "text")]
    inputs += [
        ColSpec(AnyType(), name, required=False)
        for name in dict.fromkeys(other_columns)
        if name != "text" and name.isprintable()
    ]
    numeric_columns = model.labels + ["confidence"] * model.recipe.gives_probabilities
    outputs = [
        ColSpec("string", "predicted", required=False),
        *(ColSpec("double", name, required=False) for name in numeric_columns),
    ]
    params = [
        ParamSpec("prior", "string", ""),
        *(ParamSpec(name, "double", 0.0) for name in ("min_confidence", "coverage")),
    ]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))


def _requirements(model: Model) -> Sequence[str]:
    """Return pip requirements pinned to the versions that trained the model.

    Local version suffixes, such as torch's `+cpu`, are removed because no package index has them.
    """
    versions = installed_dependencies(["lm"] if any(block.is_cached for block in model.recipe.blocks) else [])
    return [f"{name}=={version.partition('+')[0]}" if version else name for name, version in versions.items()]


def _sanitize_key(name: str) -> str:
    return _INVALID_KEY_CHARACTERS.sub("_", name).strip(". ")[:250]
