"""Finds the files to ship with a job whose driver runs on the cluster."""

from nli_spark.cli.submit.options import extract_flag_values
from nli_spark.errors import InputError, listing
from nli_spark.settings.loading import built_in_recipes, recipe_names
from nli_spark.settings.paths import is_remote, is_uri
from nli_spark.settings.study import Study
from nli_spark.storage.locations import local


def require_cluster_mode(master: str) -> None:
    if master != "yarn" and not master.startswith("k8s://"):
        kind = "Standalone" if master.startswith("spark://") else "Local"
        raise InputError(
            f"{kind} Spark has no cluster deploy mode for Python. Use --deploy-mode client, or YARN or Kubernetes."
        )


def ship_settings(study: Study, study_file: str | None, job: list[str]) -> tuple[list[str], list[str]]:
    """Return the URIs of the local settings files, and the job's arguments rewritten to use the shipped copies."""
    if plain := [place for place in study.places if not is_uri(place)]:
        raise InputError(
            f"In cluster deploy mode the driver runs on another machine, and cannot reach {listing(plain)}. Use a "
            "URI such as hdfs:///..., or file:///... for a folder that every machine mounts."
        )
    files: dict[str, str] = {}

    def shipped(path: str) -> str:
        if is_remote(path):
            return path
        file = local(path).path.absolute()
        if files.setdefault(file.name, file.as_uri()) != file.as_uri():
            raise InputError(f"Two files that are to be shipped have the name {file.name}. Rename one.")
        return file.name

    job = extract_flag_values("--recipe", job)[1]
    for name in recipe_names(study):
        job += ["--recipe", name if name in built_in_recipes() else shipped(name)]
    for flag, path in (("--study", study_file), ("--split", study.split)):
        job += [flag, shipped(path)] if path else []  # of two values, the last wins
    return list(files.values()), job
