"""Reads settings from TOML as nested dicts, merges them and validates them."""

import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from nli_spark.errors import InputError, closest_spelling, quote_list
from nli_spark.settings.paths import ReadablePath, is_relative
from nli_spark.settings.study import PATH_KEYS, Study, as_list, split_at_commas

SettingsTree = dict[str, Any]  # settings as nested dicts, like parsed TOML
Locate = Callable[[str], ReadablePath]
RegisteredNames = Mapping[str, Collection[str]]  # the registered stream and format names
Validated = TypeVar("Validated", bound=BaseModel)


def recipe_names(study: Study) -> list[str]:
    """Return the study's recipe names, splitting at commas only if a part is built in, as a path may have commas."""
    names = []
    for entry in dict.fromkeys(study.recipe):
        parts = [part.strip() for part in entry.split(",")]
        names += parts if set(parts) & set(built_in_recipes()) else [entry]
    return names


def built_in_recipes() -> list[str]:
    names = (entry.name for entry in files("nli_spark.settings.recipes").iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def read_recipe(name: str, locate: Locate, in_memory_recipes: Mapping[str, SettingsTree]) -> SettingsTree:
    built_in = built_in_recipes()
    if name in in_memory_recipes:
        tree = nest(in_memory_recipes[name])
    elif name in built_in:
        tree = tomllib.loads((files("nli_spark.settings.recipes") / f"{name}.toml").read_text("utf-8"))
    elif locate(name).exists():
        tree = {"name": PurePosixPath(name).stem} | _read_toml(locate(name))
    else:
        raise InputError(
            f"There is no recipe {name!r}. Give the path of a TOML file, or one of {quote_list(built_in, 20)}."
        )
    base = tree.pop("extends", None)
    if base is None:
        return {"even_typing": True} | tree
    if base not in built_in:
        raise InputError(f"The recipe {name} extends {base!r}. Name a built-in one: {quote_list(built_in, 20)}.")
    return merge_recipe(read_recipe(base, locate, {}), tree)


def merge_recipe(base: SettingsTree, changes: SettingsTree) -> SettingsTree:
    """Merge changes into a base recipe.

    A new ensemble inherits only the blocks that it names, so that adding a block to a built-in recipe does not break
    the files that extend it.
    """
    match changes.get("ensemble"), base.get("features"):
        case {"components": list(components)}, dict(blocks):
            blocks_by_component = [part.get("features") if isinstance(part, dict) else None for part in components]
            if all(blocks_by_component):
                used_blocks = [name for names in blocks_by_component for name in split_at_commas(names)]
                base = base | {"features": {name: keys for name, keys in blocks.items() if name in used_blocks}}
    return merge(base, changes)


def read_study(path: str, locate: Locate) -> SettingsTree:
    """Read a study file, resolving relative paths against its folder so that it runs from any directory."""
    location = locate(path)

    def resolve_paths(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_paths(item) for item in value]
        if isinstance(value, dict) and "path" in value:
            return value | {"path": resolve_paths(value["path"])}
        return str(location.parent / value) if isinstance(value, str) and is_relative(value) else value

    tree = _read_toml(location)
    path_keys = ["corpus", "test", "split", *PATH_KEYS]
    if "recipe" in tree:
        tree["recipe"] = [
            name if name in built_in_recipes() else resolve_paths(name) for name in as_list(tree["recipe"])
        ]
    if isinstance(tree.get("protocol"), str):
        tree["protocol"] = {"name": tree["protocol"]}
    if isinstance(tree.get("evaluate"), dict) and "predictions" in tree["evaluate"]:
        tree["evaluate"]["predictions"] = resolve_paths(tree["evaluate"]["predictions"])
    return tree | {key: resolve_paths(tree[key]) for key in path_keys if key in tree}


def _read_toml(location: ReadablePath) -> SettingsTree:
    if not location.exists() or location.is_dir():
        raise InputError(f"There is no file at {location}. Check the path.")
    try:
        tree = tomllib.loads(location.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{location} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{location} is not valid TOML: {error}. Correct it.") from None
    # A pipeline or language model is a name, unless there is a folder of that name beside the file.
    blocks = tree["features"].values() if isinstance(tree.get("features"), dict) else []
    for table, key in [(tree, "language_model"), *((table, "model") for table in [tree.get("annotator"), *blocks])]:
        name = table.get(key) if isinstance(table, dict) else None
        if table and name and isinstance(name, str) and is_relative(name) and (location.parent / name).is_dir():
            table[key] = str(location.parent / name)
    return tree


def nest(dotted: Mapping[str, Any]) -> SettingsTree:
    """Convert dotted keys into nested dicts."""
    tree: SettingsTree = {}
    for key, value in dotted.items():
        # Spark property names are not split, since one can be a prefix of another.
        for part in reversed(key.split(".", 1 if key.startswith("spark.") else -1)):
            value = {part: value}
        tree = merge(tree, value)
    return tree


def flatten(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yield the (dotted key, value) pairs of nested dicts, with booleans as lowercase strings."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flatten(inner, f"{key}.{name}")
    else:
        yield key, str(value).lower() if isinstance(value, bool) else value


def merge(base: SettingsTree, changes: SettingsTree) -> SettingsTree:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def validate(
    model: type[Validated],
    tree: SettingsTree,
    origin: str,
    names: RegisteredNames | None = None,
    sibling_model: type[BaseModel] = Study,
) -> Validated:
    """Validate `tree` against `model`, and raise a readable InputError for the first problem.

    For an unknown top-level key, the suggested spelling may also be a key of `sibling_model`.
    """
    try:
        return model.model_validate(tree, context=names)
    except ValidationError as error:
        # A misspelt key also makes the right one missing: report the cause.
        first_error = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    *table, _ = first_error["loc"]
    key = ".".join(str(part) for part in first_error["loc"] if part != "[key]")
    if first_error["type"] == "extra_forbidden":
        known_keys = (
            [*_dotted_keys(model), *_dotted_keys(sibling_model)]
            if not table
            else _dotted_keys(_section_at(model, table), table)
        )
        raise InputError(f"Unknown key {key!r} in {origin}. Did you mean {closest_spelling(key, known_keys)!r}?")
    if first_error["type"] == "missing":
        raise InputError(f"The key {key!r} is missing from {origin}. Add it.")
    reason = first_error["msg"].removeprefix("Value error, ")
    bad_value = "" if isinstance(first_error["input"], dict) else f", not {quote_list([first_error['input']])}"
    raise InputError(f"Bad value for {key!r} in {origin}: {reason[0].lower()}{reason[1:]}{bad_value}.")


def _find_section(annotation: Any) -> type[BaseModel] | None:
    """Return the pydantic model in a field's annotation, whether it is bare, optional, or in a list or dict."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_section, get_args(annotation))), None)


def _section_at(model: type[BaseModel], path: list[Any]) -> type[BaseModel]:
    for part in path:
        if part in model.model_fields:
            model = _find_section(model.model_fields[part].annotation) or model
    return model


def _dotted_keys(model: type[BaseModel], path: list[Any] | None = None) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key_path = [*(path or []), name]
        yield ".".join(map(str, key_path))
        section = _find_section(field.annotation)
        is_one_table = section is field.annotation
        if section and is_one_table:
            yield from _dotted_keys(section, key_path)
