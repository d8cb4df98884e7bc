"""Parses spark-submit's options in the same way as spark-submit does."""

import os
import re
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from nli_spark.errors import InputError
from nli_spark.runners.spark.installed import spark_home
from nli_spark.storage.home import ensure_cached_file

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
    """Split the arguments into Spark's options and the job with its own arguments.

    A Spark option of the form `--flag=value` is returned as two words.
    """
    options = []
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-h", "--help", "--version"):
        flag = rest.pop(0)
        options += flag.split("=", 1)
        if rest and flag not in _SWITCHES and "=" not in flag:
            options.append(rest.pop(0))
    return options, rest


def extract_flag_values(flag: str, words: list[str]) -> tuple[list[str], list[str]]:
    """Return the values given for a flag, and the remaining words without that flag and its values."""
    values = []
    others = []
    rest = iter(words)
    for word in rest:
        if word == flag or word.startswith(f"{flag}="):
            values.append(next(rest, "") if word == flag else word.partition("=")[2])
        else:
            others.append(word)
    return values, others


def properties_to_options(properties: dict[str, str]) -> list[str]:
    """Convert properties to spark-submit options.

    A property that has a dedicated flag is passed with that flag, because flags take precedence over --conf.
    """
    flags = {key: flag for flag, key in _FLAG_PROPERTIES.items()}
    pairs = ((flags[key], value) if key in flags else ("--conf", f"{key}={value}") for key, value in properties.items())
    return [word for pair in pairs for word in pair]


def merge_with_site_defaults(options: list[str]) -> list[str]:
    """Replace any --properties-file with a file that merges it over the cluster's spark-defaults.conf.

    Spark reads a properties file instead of spark-defaults.conf, which would drop the cluster's own settings.
    """
    paths, others = extract_flag_values("--properties-file", options)
    if missing := [path for path in paths if not Path(path).is_file()]:
        raise InputError(f"There is no properties file at {missing[0]}. Check the path.")
    if not (paths and _site_defaults()):
        return options
    # The later line for a key wins. Either file may hold secrets, so the merged file is readable only by its owner.
    content = b"\n\n".join(file.read_bytes() for file in [*_site_defaults(), Path(paths[-1])])
    merged = ensure_cached_file(
        f"properties/{sha256(content).hexdigest()[:16]}.conf", lambda file: file.write_bytes(content)
    )
    return [*others, "--properties-file", str(merged)]


def _site_defaults() -> list[Path]:
    file = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf") / "spark-defaults.conf"
    return [file] if file.is_file() else []


def parse_properties(options: list[str]) -> dict[str, str]:
    """Return the Spark properties that are set in a properties file, with --conf, or with a dedicated flag."""
    pairs = list(pairwise(options))
    files = [Path(value) for flag, value in pairs if flag == "--properties-file"][-1:] or _site_defaults()
    lines = [line for file in files for line in file.read_text("utf-8").splitlines()]
    lines += [value for flag, value in pairs if flag in ("--conf", "-c")]
    matches = (re.match(r"\s*(spark\.[^\s=:]+)[\s=:]+(.*)", line) for line in lines)
    by_flag = {_FLAG_PROPERTIES[flag]: value for flag, value in pairs if flag in _FLAG_PROPERTIES}
    return {match[1]: match[2].strip() for match in matches if match} | by_flag
