"""What each job logs to MLflow, if the study names a store."""

from dataclasses import replace

from nli_spark.commands.mlflow_runs import log_run
from nli_spark.commands.run import Run
from nli_spark.evaluation.comparison import Evaluation
from nli_spark.models.model import Model
from nli_spark.report.pages import evaluation_files
from nli_spark.storage.locations import Location
from nli_spark.storage.publish import json_bytes


def log_training(run: Run, model: Model) -> None:
    if run.study.mlflow.uri:
        run.journal.note(log_run(run.study.mlflow, model.record, _size_metrics(model), {}, model))


def log_evaluation(run: Run, evaluation: Evaluation) -> None:
    if not run.study.mlflow.uri:
        return
    results = evaluation.scores
    scores = {"accuracy": results.accuracy, "macro_f1": results.macro_f1}
    scores |= {f"f1.{label}": l1_scores.f1 for label, l1_scores in results.per_l1.items()}
    if results.calibration:
        scores |= {"log_loss": results.calibration.log_loss, "ece": results.calibration.ece}
    for name, system in results.recipes.items():
        scores |= {f"accuracy.{name}": system.accuracy, f"macro_f1.{name}": system.macro_f1}
    # Leave out the evidence, because it quotes the essays.
    files = evaluation_files(replace(evaluation, evidence=None), run.journal)
    files["results.json"] = json_bytes(evaluation.results)
    run.journal.note(log_run(run.study.mlflow, evaluation.record, scores, files))


def log_retraining(run: Run, model: Model, macro_f1: float, entry: Location, tags: dict[str, str]) -> None:
    scores = _size_metrics(model) | {"macro_f1": macro_f1}
    files = {"decision.json": entry.read_bytes()}
    run.journal.note(log_run(run.study.mlflow, model.record, scores, files, model, tags))


def _size_metrics(model: Model) -> dict[str, float]:
    return {"documents": model.record["data"]["documents"], "features": model.record["features"]}
