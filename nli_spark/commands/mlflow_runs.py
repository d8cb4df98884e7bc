"""Logs a job as one MLflow run."""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nli_spark.errors import InputError
from nli_spark.features.blocks.block import columns_for
from nli_spark.models.model import Model
from nli_spark.models.model_files import MARKER, write_model
from nli_spark.models.prediction_table import answer_columns
from nli_spark.settings.loading import flatten
from nli_spark.settings.study import Mlflow
from nli_spark.storage.dependencies import installed_dependencies
from nli_spark.storage.locations import local
from nli_spark.storage.publish import json_bytes, publish_folder

# Logged models refer to this module by name, so it must not move.
_LOADER = "nli_spark.api.pyfunc"
_USUAL_COLUMNS = ["id", "essay", "author", "prompt", "level", "corrected"]
_NOT_IN_A_KEY = re.compile(r"[^\w\-. ]")
_LONGEST_VALUE = 500


def require_store(wanted: Mlflow) -> None:
    """Check that the MLflow store is usable before the job starts, so that no work is lost to a wrong URI."""
    if not wanted.uri:
        return
    if wanted.uri.startswith("databricks") and not wanted.experiment.startswith("/"):
        raise InputError(
            f"Databricks names an experiment by a path. Pass --set mlflow.experiment=/Shared/{wanted.experiment}."
        )
    if not find_spec("mlflow"):
        raise InputError("--mlflow needs an extra. In the project's folder, run: pip install '.[mlflow]'")
    import mlflow

    try:
        _experiment(mlflow.MlflowClient(wanted.uri), wanted)
    except InputError:
        raise
    except Exception as error:  # each kind of store raises its own exception types
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"MLflow cannot use its store ({cause}). Give --mlflow a URI such as sqlite:///mlflow.db."
        ) from None


def _experiment(client: Any, wanted: Mlflow) -> str:
    """Return the experiment's id, and create it if it is new."""
    name = wanted.experiment
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":
        raise InputError(
            f"MLflow's experiment {name!r} was deleted. Restore it, or name another with --set mlflow.experiment=NAME."
        )
    return found.experiment_id if found else client.create_experiment(name)


def log_run(
    wanted: Mlflow,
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

    client = mlflow.MlflowClient(wanted.uri)
    experiment = _experiment(client, wanted)
    about = {"job": record["job"], "fingerprint": record["data"].get("fingerprint", ""), **(tags or {})}
    run = client.create_run(experiment, tags=about, run_name=record["study"]["title"] or None).info.run_id
    settings = [*flatten(record["study"], "study"), *flatten(record["recipe"], "recipe")]
    entities = mlflow.entities
    parameters = {_key(key): str(value)[:_LONGEST_VALUE] for key, value in settings if value not in (None, "", [], {})}
    metrics = [entities.Metric(_key(key), value, 0, 0) for key, value in scores.items()]
    client.log_batch(run, metrics, [entities.Param(key, value) for key, value in parameters.items()])
    with TemporaryDirectory(prefix="nli-spark-") as scratch:
        artifacts = Path(scratch, "artifacts")
        for name, data in {**files, "record.json": json_bytes(record)}.items():
            (local(str(artifacts)) / name).write_bytes(data)
        if model:
            _save(model, Path(scratch, "nli-spark-model"), artifacts / "model")
        client.log_artifacts(run, str(artifacts))
    client.set_terminated(run)
    return f"Logged to MLflow as the run {run}{f', with the model runs:/{run}/model' if model else ''}."


def _save(model: Model, folder: Path, target: Path) -> None:
    """Save the model in MLflow's pyfunc format, bundling nli-spark's code because it is on no package index."""
    import mlflow.pyfunc

    with publish_folder(local(str(folder)), MARKER, overwrite=False) as draft:
        write_model(model, draft)
    package = str(Path(__file__).parents[1])
    mlflow.pyfunc.save_model(
        str(target),
        _LOADER,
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

    others = [
        *(name for names in model.columns.values() for name in names),
        *_USUAL_COLUMNS,
        *columns_for(model.recipe.blocks),
    ]
    inputs = [ColSpec("string", name, required=False) for name in (0, "text")]
    inputs += [
        ColSpec(AnyType(), name, required=False)
        for name in dict.fromkeys(others)
        if name != "text" and name.isprintable()
    ]
    numbers = ["confidence"] * model.recipe.gives_probabilities + list(answer_columns(model).values())
    outputs = [
        ColSpec("string", "predicted", required=False),
        *(ColSpec("double", name, required=False) for name in numbers),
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
    found = installed_dependencies(["lm"] if any(block.is_cached for block in model.recipe.blocks) else [])
    return [f"{name}=={version.partition('+')[0]}" if version else name for name, version in found.items()]


def _key(name: str) -> str:
    return _NOT_IN_A_KEY.sub("_", name).strip(". ")[:250]
