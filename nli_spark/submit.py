"""Builds the spark-submit command for `spark-submit.sh [spark-submit options] JOB ...`."""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path

from nli_spark import cli
from nli_spark.commands.jars import extra_properties
from nli_spark.commands.options import to_overrides
from nli_spark.errors import InputError
from nli_spark.java import ensure_java
from nli_spark.run import open_run
from nli_spark.session import LOCAL_PROPERTIES, is_local, local_environment
from nli_spark.storage import is_remote

# Every other option of spark-submit is followed by a value.
_SWITCHES = {"--verbose", "-v", "--supervise", "--load-spark-defaults"}
_FLAG_PROPERTIES = {
    "--master": "spark.master",
    "--driver-memory": "spark.driver.memory",
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
}


def split_at_job(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Spark's options, each apart from its value, and then the job with its own arguments."""
    options, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-h", "--help", "--version"):
        flag = rest.pop(0)
        options += flag.split("=", 1)
        if rest and flag not in _SWITCHES and "=" not in flag:
            options.append(rest.pop(0))
    return options, rest


def command(project: Path, options: list[str], job: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command, and what to add to its environment."""
    # `--set spark.*` must reach spark-submit, since the JVM is running by the time the job reads it.
    settings = [value for flag, value in pairwise(job) if flag == "--set" and value.startswith("spark.")]
    options = [*options, *(word for setting in settings for word in ("--conf", setting))]
    chosen = _chosen_properties(options)
    defaults, environment = (
        {},
        {"PYSPARK_DRIVER_PYTHON": os.environ.get("PYSPARK_DRIVER_PYTHON", sys.executable)},
    )
    if is_local(chosen.get("spark.master", "local")):
        defaults = {key: value for key, value in LOCAL_PROPERTIES.items() if key not in chosen}
        environment = local_environment()
    # Last, since the lists of jars here include the user's own.
    options += [word for key, value in _for_spark_nlp(job, chosen).items() for word in _as_option(key, value)]
    properties = [word for key, value in defaults.items() for word in ("--conf", f"{key}={value}")]
    return [
        str(_spark_home() / "bin" / "spark-submit"),
        *properties,
        *options,
        str(_entry_point(project, job[0])),
        *job[1:],
    ], environment


def _entry_point(project: Path, job: str) -> Path:
    """spark-submit puts jobs/ first on Python's path, where inspect.py would hide the standard library's."""
    name = job.replace("-", "_") + ("_job" if job in sys.stdlib_module_names else "")
    return project / "jobs" / f"{name}.py"


def _as_option(key: str, value: str) -> tuple[str, str]:
    """A flag wins over --conf, so a property that has a flag goes by it."""
    flag = next((flag for flag, name in _FLAG_PROPERTIES.items() if name == key), None)
    return (flag, value) if flag else ("--conf", f"{key}={value}")


def _for_spark_nlp(job: list[str], chosen: dict[str, str]) -> dict[str, str]:
    """Reads the job's settings as the job will, unless that takes Spark."""
    given = cli.jobs.commands[job[0]].make_context(job[0], job[1:]).params
    given.pop("as_json", None)
    if any(map(is_remote, [given["study"] or "", *given["recipe"]])):
        return {}
    study_file = given.pop("study")
    with open_run(job[0], to_overrides(given), study_file=study_file) as run:
        return extra_properties(run, chosen)


def _spark_home() -> Path:
    from pyspark.find_spark_home import _find_spark_home

    return Path(_find_spark_home())


def _chosen_properties(options: list[str]) -> dict[str, str]:
    """What the user has set: in a properties file, with --conf, or with a flag of its own."""
    pairs = list(pairwise(options))
    site = Path(os.environ.get("SPARK_CONF_DIR") or _spark_home() / "conf") / "spark-defaults.conf"
    files = [Path(value) for flag, value in pairs if flag == "--properties-file"]
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"There is no properties file at {missing[0]}. Check the path.")
    if site.is_file() and (not files or "--load-spark-defaults" in options):
        files.insert(0, site)
    lines = [line for file in files for line in file.read_text("utf-8").splitlines()]
    lines += [value for flag, value in pairs if flag in ("--conf", "-c")]
    found = (re.match(r"\s*(spark\.[^\s=:]+)[\s=:]+(.*)", line) for line in lines)
    by_flag = {_FLAG_PROPERTIES[flag]: value for flag, value in pairs if flag in _FLAG_PROPERTIES}
    return {match[1]: match[2].strip() for match in found if match} | by_flag


def main() -> None:
    project, *arguments = sys.argv[1:]
    options, job = split_at_job(arguments)
    if not job or job[0] not in cli.jobs.commands.keys() - {"setup"} or {"-h", "--help"} & set(job):
        cli.main(job)  # help and usage errors need no JVM
    with cli.reporting_errors():
        ensure_java()
        words, environment = command(Path(project), options, job)
        os.execve(words[0], words, os.environ | environment | {"SPARK_HOME": str(_spark_home())})


if __name__ == "__main__":
    main()
