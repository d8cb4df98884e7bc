"""Reading and writing the model folder of JSON and NumPy arrays, which docs/reference/model-format.md describes."""

import hashlib
import io
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks.custom import CustomBlock
from nli_spark.feedback.journal import Journal
from nli_spark.models import serialization
from nli_spark.models.model import Model
from nli_spark.models.recipe import Recipe
from nli_spark.readers.files import Cleaning
from nli_spark.storage.locations import LocalLocation, Location
from nli_spark.storage.publish import Draft, json_bytes, publish_folder
from nli_spark.text.annotator import Annotator
from nli_spark.text.names import gazetteer_version
from nli_spark.version import __version__

MARKER = "model.json"
FORMAT = "nli-spark-model"
FORMAT_VERSION = 4
_PARTS_FILE = "parts.json"
FeatureFunctions = Mapping[str, Callable[[Any], Any]]


def write_model(model: Model, draft: Draft) -> None:
    arrays: dict[str, np.ndarray] = {}
    contents = {_PARTS_FILE: json.dumps(serialization.pack(model.learned, arrays), ensure_ascii=False).encode()}
    contents |= {name: _npy_bytes(array) for name, array in arrays.items()}
    checksums = {name: _sha256(data) for name, data in contents.items()}
    # The folder is named after its contents, so a single rename of the marker can replace a model that is in use.
    folder = f"data-{_sha256(json_bytes([checksums, model.record]))[:16]}"
    for name, data in contents.items():
        draft.write(f"{folder}/{name}", data)
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "labels": model.labels}
    draft.record = header | model.record | {"folder": folder, "sha256": checksums}
    draft.record["meaning_sha256"] = _checksum_of_settings(draft.record)


def read_model(location: Location) -> Model:
    if not location.is_dir() or not (location / MARKER).exists():
        raise InputError(
            f"There is no model at {location}: {MARKER} was not found there. Give a folder that `train` wrote."
        )
    try:
        return _read(location)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, EOFError, RecursionError):
        raise _damage_error(location, f"{MARKER} has been changed or is incomplete") from None


def model_as_files(model: Model) -> dict[str, bytes]:
    """Return the contents of the model's folder, by relative path."""
    with TemporaryDirectory() as temp_path:
        folder = LocalLocation(Path(temp_path))
        with publish_folder(folder, MARKER, overwrite=False) as draft:
            write_model(model, draft)
        return {file: (folder / file).read_bytes() for file in folder.file_sizes()}


def model_from_files(files: Mapping[str, bytes]) -> Model:
    """Load a model from the file contents that `model_as_files` returned."""
    with TemporaryDirectory() as temp_path:
        folder = LocalLocation(Path(temp_path))
        for file, data in files.items():
            if not folder.contains(folder / file):
                raise InputError(f"The stored model is damaged: it names the file {file}. Save it again.")
            (folder / file).write_bytes(data)
        return read_model(folder)


def _read(location: Location) -> Model:
    record = json.loads((location / MARKER).read_bytes())
    if record["format"] != FORMAT:
        raise ValueError
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The model at {location} has format version {record['format_version']}, and nli-spark "
            f"{__version__} reads up to {FORMAT_VERSION}. Upgrade nli-spark."
        )

    def read_verified(name: str) -> bytes:
        file = location / record["folder"] / name
        if not file.exists():
            raise _damage_error(location, f"{name} is missing")
        data = file.read_bytes()
        if _sha256(data) != record["sha256"][name]:
            raise _damage_error(location, f"{name} does not match its checksum")
        return data

    def load_array(name: str) -> Any:
        return np.load(io.BytesIO(read_verified(name)), allow_pickle=False)

    if record["format_version"] > 1 and record["meaning_sha256"] != _checksum_of_settings(record):
        raise _damage_error(location, f"the labels or the recipe in {MARKER} do not match their checksum")
    # Version 1 has no such checksum, but names the labels a second time.
    if record["labels"] != list(record["data"]["labels"]):
        raise _damage_error(location, f"the labels in {MARKER} are not those that it was trained on")
    recipe = Recipe.from_stored(record["recipe"], record)
    learned = json.loads(
        read_verified(_PARTS_FILE), object_hook=lambda packed: serialization.unpack(packed, load_array)
    )
    annotator = Annotator.from_record(record["annotator"]) if recipe.layers else None
    model = Model(record["labels"], recipe, learned, record, annotator, **_format_dependent_fields(record))
    if not (
        all(vocabulary.is_consistent() for vocabulary in learned.vocabularies.values())
        and all(isinstance(label, str) for label in model.labels)
        and learned.shares.shape == (len(set(model.labels)),) == (len(model.labels),)
    ):
        raise _damage_error(location, "its parts do not fit together")
    return model


def _format_dependent_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Model` that depend on its format. What older arrays lack has a default in `parts`."""
    is_before_format_3 = "cleaning" not in record
    is_from_annotated_corpus = record["data"]["sources"][0]["format"] == "annotated"
    return {
        "cleaning": Cleaning.from_record(record),
        "masks_placeholders": not is_before_format_3,
        "is_parsing_known": not (is_before_format_3 and is_from_annotated_corpus),
    }


def warn_if_name_list_differs(record: dict[str, Any], journal: Journal) -> None:
    """Warn if the installed list of names to mask differs from the one that the model was trained with."""
    stored_list = record.get("name_list")
    if stored_list and stored_list["sha256"] != gazetteer_version()["sha256"]:
        journal.warn(
            f"The model was trained with the list of names from Babel {stored_list['babel']}, but the installed "
            f"version ({gazetteer_version()['babel']}) has a different list. Different names may be masked, which can "
            f"change some answers. Install Babel {stored_list['babel']}, or train the model again."
        )


def _checksum_of_settings(record: dict[str, Any]) -> str:
    """Return a checksum of the labels, the recipe, the language models and the cleaning rules."""
    settings = [record[key] for key in ("labels", "recipe", "language_models", "cleaning") if key in record]
    return _sha256(json.dumps(settings, sort_keys=True).encode())


def _damage_error(location: Location, cause: str) -> InputError:
    return InputError(f"The model at {location} is damaged: {cause}. Restore it, or train it again.")


def _npy_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def with_functions(model: Model, functions: FeatureFunctions) -> Model:
    """Attach the user's feature functions to a loaded model, checking that they match those used in training."""
    function_blocks = {name: block for name, block in model.recipe.blocks_of_type(CustomBlock).items() if block.own}
    if missing := [name for name in function_blocks if not callable(functions.get(name))]:
        raise InputError(
            f"The model takes the features {quote_list(missing)} from a Python function, which is not stored with it. "
            f"Open it in Python: nli_spark.load_model(path, functions={{{missing[0]!r}: your_function}})."
        )
    if unused := [name for name in functions if name not in function_blocks]:
        raise InputError(
            f"The model has no features {quote_list(unused)} that come from a function. Remove that from `functions`."
        )
    bound_blocks = {
        name: block.model_copy(update={"function": functions[name]}) for name, block in function_blocks.items()
    }
    if changed := [
        name for name, block in bound_blocks.items() if block.fingerprint() != model.record["functions"][name]
    ]:
        raise InputError(
            f"The function for {quote_list(changed)} gives different values from those in training, so the answers "
            "would be wrong. Give the same function, or train again."
        )
    return replace(model, recipe=model.recipe.replace_blocks(bound_blocks))
