"""Merges a study file, a recipe and overrides into validated settings."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from nli_spark.errors import InputError, listing, nearest
from nli_spark.recipe import Recipe
from nli_spark.settings import Study
from nli_spark.storage import Location, is_relative

DEFAULT_RECIPE = "bykh2012"
RECIPE_TABLES = ["features", "learner", "annotator"]

Tree = dict[str, Any]
Locate = Callable[[str], Location]
Validated = TypeVar("Validated", bound=BaseModel)


def configure(study_file: str | None, overrides: Mapping[str, Any], locate: Locate) -> tuple[Study, Recipe]:
    """Overrides, whose keys may be dotted, win over the study file, which wins over the recipe."""
    tree = _merge(_read_study(study_file, locate) if study_file else {}, _nest(overrides))
    recipe_changes = {name: tree.pop(name) for name in RECIPE_TABLES if name in tree}
    if isinstance(tree.get("protocol"), str):
        tree["protocol"] = {"name": tree["protocol"]}
    if isinstance(tree.get("spark"), dict):
        tree["spark"] = dict(_flatten(tree["spark"], "spark"))
    study = _validate(Study, tree, f"the options and {study_file}" if study_file else "the options")
    name = study.recipe or DEFAULT_RECIPE
    recipe = _validate(Recipe, _merge(_read_recipe(name, locate), recipe_changes), f"recipe {name}")
    if study.stream:
        blocks = {key: block.model_copy(update={"stream": study.stream}) for key, block in recipe.features.items()}
        recipe = recipe.model_copy(update={"features": blocks})
    return study, recipe


def built_in_recipes() -> list[str]:
    names = (entry.name for entry in files("nli_spark.recipes").iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def _read_recipe(name: str, locate: Locate) -> Tree:
    if name in built_in_recipes():
        return tomllib.loads((files("nli_spark.recipes") / f"{name}.toml").read_text("utf-8"))
    if not locate(name).exists():
        raise InputError(
            f"There is no recipe {name!r}. Give the path of a TOML file, or one of {listing(built_in_recipes(), 20)}."
        )
    return {"name": PurePosixPath(name).stem} | _read_toml(locate(name))


def _read_study(path: str, locate: Locate) -> Tree:
    """A study's relative paths start at its own folder, so that it runs from anywhere."""
    location = locate(path)

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if isinstance(value, dict) and "path" in value:
            return value | {"path": anchored(value["path"])}
        return str(location.parent / value) if isinstance(value, str) and is_relative(value) else value

    tree = _read_toml(location)
    paths = ["corpus", "test", "out", "model", "scratch", "cache"]
    if tree.get("recipe") not in built_in_recipes():
        paths.append("recipe")
    if isinstance(tree.get("protocol"), str):
        tree["protocol"] = {"name": tree["protocol"]}
    return tree | {key: anchored(tree[key]) for key in paths if key in tree}


def _read_toml(location: Location) -> Tree:
    if not location.exists() or location.is_dir():
        raise InputError(f"There is no file at {location}. Check the path.")
    try:
        tree = tomllib.loads(location.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{location} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{location} is not valid TOML: {error}. Correct it.") from None
    # A pipeline is a name, unless there is a folder of that name beside the file.
    model = tree["annotator"].get("model") if isinstance(tree.get("annotator"), dict) else None
    if isinstance(model, str) and is_relative(model) and (location.parent / model).is_dir():
        tree["annotator"]["model"] = str(location.parent / model)
    return tree


def _nest(dotted: Mapping[str, Any]) -> Tree:
    tree: Tree = {}
    for key, value in dotted.items():
        # One Spark property can be the prefix of another, so theirs stay whole.
        for part in reversed(key.split(".", 1 if key.startswith("spark.") else -1)):
            value = {part: value}
        tree = _merge(tree, value)
    return tree


def _flatten(tree: Tree, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", str(value).lower() if isinstance(value, bool) else value


def _merge(base: Tree, changes: Tree) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _validate(model: type[Validated], tree: Tree, origin: str) -> Validated:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        # A misspelt key also makes the right one missing: report the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    *table, _ = first["loc"]
    key = ".".join(str(part) for part in first["loc"] if part != "[key]")
    if first["type"] == "extra_forbidden":
        known = [*_keys(Study), *_keys(Recipe)] if not table else _keys(_table_at(model, table), table)
        raise InputError(f"Unknown key {key!r} in {origin}. Did you mean {nearest(key, known)!r}?")
    if first["type"] == "missing":
        raise InputError(f"The key {key!r} is missing from {origin}. Add it.")
    reason = first["msg"].removeprefix("Value error, ")
    given = "" if isinstance(first["input"], dict) else f", not {listing([first['input']])}"
    raise InputError(f"Bad value for {key!r} in {origin}: {reason[0].lower()}{reason[1:]}{given}.")


def _section(annotation: Any) -> type[BaseModel] | None:
    """The model that a field holds, be it alone, optional, in a list or in a dict."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, get_args(annotation))), None)


def _table_at(model: type[BaseModel], path: list[Any]) -> type[BaseModel]:
    for part in path:
        if part in model.model_fields:
            model = _section(model.model_fields[part].annotation) or model
    return model


def _keys(model: type[BaseModel], path: list[Any] | None = None) -> Iterator[str]:
    for name, field in model.model_fields.items():
        here = [*(path or []), name]
        yield ".".join(map(str, here))
        if (section := _section(field.annotation)) is field.annotation and section:
            yield from _keys(section, here)
