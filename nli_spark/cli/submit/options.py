"""Reads spark-submit's options as it will."""

import os
import re
from itertools import pairwise
from pathlib import Path

from nli_spark.errors import InputError
from nli_spark.runners.spark.session import spark_home

# Every other option of spark-submit is followed by a value.
_SWITCHES = {"--verbose", "-v", "--supervise", "--load-spark-defaults"}
_FLAG_PROPERTIES = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--driver-memory": "spark.driver.memory",
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
    "--files": "spark.files",
    "--py-files": "spark.submit.pyFiles",
    "--archives": "spark.archives",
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


def take(flag: str, words: list[str]) -> tuple[list[str], list[str]]:
    """The values that a flag is given, and the words without it."""
    values, others, rest = [], [], iter(words)
    for word in rest:
        if word == flag or word.startswith(f"{flag}="):
            values.append(word.partition("=")[2] or next(rest, ""))
        else:
            others.append(word)
    return values, others


def as_options(properties: dict[str, str]) -> list[str]:
    """A flag wins over --conf, so a property that has a flag goes by it."""
    flags = {key: flag for flag, key in _FLAG_PROPERTIES.items()}
    pairs = ((flags[key], value) if key in flags else ("--conf", f"{key}={value}") for key, value in properties.items())
    return [word for pair in pairs for word in pair]


def chosen_properties(options: list[str]) -> dict[str, str]:
    """What the user has set: in a properties file, with --conf, or with a flag of its own."""
    pairs = list(pairwise(options))
    site = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf") / "spark-defaults.conf"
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
