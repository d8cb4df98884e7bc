"""Opens the outputs of jobs, and rejects paths that would overwrite an input or a registry."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from nli_spark.commands.run import Run
from nli_spark.errors import InputError, quote_list
from nli_spark.models.model_files import MARKER
from nli_spark.registry.store import DRAFTS_FOLDER, LOG_FOLDER, VERSIONS_FOLDER, Registry, enclosing_registry
from nli_spark.report.export import WRITERS
from nli_spark.report.saved_runs import RUN_FORMAT, RUN_MARKER
from nli_spark.storage.locations import Contents, Location
from nli_spark.storage.publish import Draft, publish_folder


def existing_registry(run: Run) -> Registry:
    registry = Registry(run.require_location("registry"), run.journal)
    registry.require()
    return registry


def output_folder(run: Run, marker: str = RUN_MARKER) -> AbstractContextManager[Draft]:
    """Open a draft of the --out folder, rejecting a path that belongs to a registry."""
    target = run.require_location("out")
    root = enclosing_registry(target)
    if root and (target.contains(root) or _is_in_registry_folder(root, target)):
        raise InputError(f"{target} belongs to the registry at {root}. Choose another path for --out.")
    return publish_folder(target, marker, overwrite=run.study.overwrite, inputs=run.input_locations())


def optional_output(run: Run) -> AbstractContextManager[Draft | None]:
    """Open the output folder if the settings name one. It is optional for calls from Python."""
    return output_folder(run) if run.study.out else nullcontext()


def write_run(draft: Draft, files: Mapping[str, Contents], record: dict[str, Any]) -> None:
    """Write the files to the draft, and set the record that its marker file will hold."""
    for name, data in files.items():
        draft.write(name, data)
    draft.record = RUN_FORMAT | record


def model_output(run: Run) -> AbstractContextManager[Draft]:
    target = run.require_location("model")
    if root := enclosing_registry(target):
        raise InputError(f"{target} is in the registry at {root}. Use `retrain --registry`, or choose another path.")
    return publish_folder(target, MARKER, overwrite=run.study.overwrite, inputs=run.input_locations())


def output_table_location(run: Run) -> Location:
    """Return the location of the --out table, after checking its format and that it is not an input."""
    target = run.require_location("out")
    if target.suffix not in WRITERS:
        raise InputError(
            f"Cannot tell which format to write {target} in. End the file name with one of {quote_list(WRITERS)}."
        )
    return require_not_an_input(run, target)


def wants_parquet_folder(run: Run) -> bool:
    return bool(run.study.out) and not run.require_location("out").suffix


def parquet_folder(run: Run) -> AbstractContextManager[Draft]:
    """Open an output folder for Parquet files that the executors write.

    The marker's name starts with an underscore so that Parquet readers skip it.
    """
    _require_outside_inputs(run, run.require_location("out"))
    return output_folder(run, f"_{RUN_MARKER}")


def require_not_an_input(run: Run, file: Location) -> Location:
    """Return the file, or raise an InputError if writing it would replace one of the job's inputs."""
    if file.exists():
        _require_outside_inputs(run, file)
    return file


def _require_outside_inputs(run: Run, target: Location) -> None:
    if any(location.contains(target) for location in run.input_locations()):
        raise InputError(f"{target} is the input, or is in its folder. Choose another path for --out.")


def _is_in_registry_folder(registry: Location, target: Location) -> bool:
    return any((registry / name).contains(target) for name in (LOG_FOLDER, VERSIONS_FOLDER, DRAFTS_FOLDER))
