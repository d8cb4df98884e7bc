"""Builds the spark-submit command."""

import os
import sys
from pathlib import Path

from nli_spark import cli
from nli_spark.cli.submit.options import (
    extract_flag_values,
    merge_with_site_defaults,
    parse_properties,
    properties_to_options,
)
from nli_spark.commands.configuring import configure
from nli_spark.commands.job import load_job
from nli_spark.commands.requirements import extra_properties
from nli_spark.errors import InputError, quote_list
from nli_spark.runners.spark.cluster import package_archive
from nli_spark.runners.spark.installed import spark_home
from nli_spark.runners.spark.session import is_local, local_environment, local_properties
from nli_spark.settings.loading import built_in_recipes, recipe_names
from nli_spark.settings.paths import is_remote, is_uri
from nli_spark.settings.study import Study
from nli_spark.storage.locations import Location, local_location

_ENVIRONMENT_FOLDER = "environment"
_CLUSTER_PROPERTIES = {
    "spark.app.name": "nli-spark",
    "spark.driver.maxResultSize": "0",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "WARN",
    # A second attempt would only repeat bad input or a rejection.
    "spark.yarn.maxAppAttempts": "1",
}


def build_submit_command(
    project: Path, options: list[str], job_arguments: list[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the spark-submit command line, and the variables to add to its environment."""
    archives, options = extract_flag_values("--env", options)
    # `--set spark.*` must reach spark-submit, since the JVM is running by the time the job reads it.
    options = merge_with_site_defaults(options) + [
        word
        for value in extract_flag_values("--set", job_arguments)[0]
        if value.startswith("spark.")
        for word in ("--conf", value)
    ]
    user_properties = parse_properties(options)
    master = user_properties.get("spark.master", "local")
    is_client_mode = user_properties.get("spark.submit.deployMode") != "cluster"
    if not is_client_mode:
        require_cluster_mode_support(master)
    added_properties, files, job_arguments = _job_requirements(job_arguments, user_properties, is_client_mode)
    list_properties = {"spark.files": files}
    if is_local(master):
        defaults, environment = local_properties(), local_environment()
    else:
        defaults, environment = dict(_CLUSTER_PROPERTIES), {}
        if is_client_mode:
            environment["PYSPARK_DRIVER_PYTHON"] = os.environ.get("PYSPARK_DRIVER_PYTHON", sys.executable)
            defaults["spark.pyspark.driver.python"] = environment["PYSPARK_DRIVER_PYTHON"]
        else:
            list_properties["spark.submit.pyFiles"] = [package_archive().as_uri()]
            # YARN forwards PYTHONPATH, so a node with another checkout at the project's path would import that one.
            other_paths = [
                entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry != str(project)
            ]
            environment["PYTHONPATH"] = os.pathsep.join(other_paths)
        if archives:
            list_properties["spark.archives"] = [f"{_archive_uri(archives[-1])}#{_ENVIRONMENT_FOLDER}"]
            added_properties["spark.pyspark.python"] = f"./{_ENVIRONMENT_FOLDER}/bin/python"
    added_properties |= {
        key: ",".join(filter(None, [user_properties.get(key), *values]))
        for key, values in list_properties.items()
        if values
    }
    unset_defaults = {key: value for key, value in defaults.items() if key not in user_properties}
    # The added properties come last so that they take precedence. Their lists already include the user's values.
    options = [*properties_to_options(unset_defaults), *options, *properties_to_options(added_properties)]
    return [
        str(spark_home() / "bin" / "spark-submit"),
        *options,
        str(project / "jobs" / "any_job.py"),
        *job_arguments,
    ], environment


def _archive_uri(path: str) -> str:
    if not is_uri(path) and not Path(path).is_file():
        raise InputError(f"There is no packed environment at {path}. Make one with `nli-spark pack-env`.")
    return path if is_uri(path) else Path(path).absolute().as_uri()


def _job_requirements(
    job_arguments: list[str], user_properties: dict[str, str], is_client_mode: bool
) -> tuple[dict[str, str], list[str], list[str]]:
    """Return the Spark properties, the files to ship and the arguments for the job.

    The settings are read in the same way as the job will read them, unless reading them requires Spark.
    """
    name, *arguments = job_arguments
    params = cli.commands.commands[name].make_context(name, arguments).params
    params.pop("as_json", None)
    study_file = params.pop("study")
    if any(map(is_remote, [study_file or "", *params.get("recipe", [])])):
        return {}, [], job_arguments
    job = load_job(name)
    settings = configure(job, cli.job_overrides(name, params), study_file, _require_local_location)
    added_properties = extra_properties(settings, job.describe_work(settings), user_properties)
    files, job_arguments = (
        ([], job_arguments) if is_client_mode else ship_settings(settings.study, study_file, job_arguments)
    )
    return added_properties, files, job_arguments


def _require_local_location(path: str) -> Location:
    if is_remote(path):
        raise InputError(f"The recipe {path} cannot be read before Spark starts. Name it with --recipe.")
    return local_location(path)


def require_cluster_mode_support(master: str) -> None:
    if master != "yarn" and not master.startswith("k8s://"):
        kind = "Standalone" if master.startswith("spark://") else "Local"
        raise InputError(
            f"{kind} Spark has no cluster deploy mode for Python. Use --deploy-mode client, or YARN or Kubernetes."
        )


def ship_settings(study: Study, study_file: str | None, job_arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the URIs of the local settings files, and the job's arguments rewritten to use the shipped copies."""
    if local_paths := [path for path in study.paths if not is_uri(path)]:
        raise InputError(
            f"In cluster deploy mode the driver runs on another machine, and cannot reach {quote_list(local_paths)}. "
            "Use a URI such as hdfs:///..., or file:///... for a folder that every machine mounts."
        )
    files: dict[str, str] = {}

    def ship(path: str) -> str:
        if is_remote(path):
            return path
        file = local_location(path).path.absolute()
        if files.setdefault(file.name, file.as_uri()) != file.as_uri():
            raise InputError(f"Two files that are to be shipped have the name {file.name}. Rename one.")
        return file.name

    job_arguments = extract_flag_values("--recipe", job_arguments)[1]
    for name in recipe_names(study):
        job_arguments += ["--recipe", name if name in built_in_recipes() else ship(name)]
    for flag, path in (("--study", study_file), ("--split", study.split)):
        job_arguments += [flag, ship(path)] if path else []  # of two values, the last wins
    return list(files.values()), job_arguments
