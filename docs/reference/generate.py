"""Generates the reference pages for the commands, the settings and the Python API. Usage: make docs"""

import doctest
import inspect
import json
import re
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel

from nli_spark.api.results import Result
from nli_spark.cli import commands as command_line
from nli_spark.features.blocks import BLOCK_TYPES
from nli_spark.features.blocks.block import Block
from nli_spark.models.model import Model
from nli_spark.models.recipe import Recipe
from nli_spark.settings.study import Source, Study

_NOTICE = "<!-- `make docs` writes this page from the code. -->"
_OMITTED_KEYS = {
    "features",
    "features.NAME.columns",
    "features.NAME.own",
    "features.NAME.function",
    "features.NAME.chosen",
}
_KEY_BY_OPTION = {"column": "read.columns", "where": "filter.where"}
_DEFAULTS = {"even_typing": True}  # The default in recipe files differs from the field's.
_Field = tuple[str, str, str]  # These are a docstring entry's name, type and description.


def _options() -> Iterator[tuple[str, click.Option]]:
    for job, command in command_line.commands.items():
        yield from ((job, parameter) for parameter in command.params if isinstance(parameter, click.Option))


def _key(option: click.Option) -> str:
    return _KEY_BY_OPTION.get(str(option.name), str(option.name).replace("__", "."))


def _flag(option: click.Option) -> str:
    return f"`{option.opts[0]}`"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def commands() -> str:
    shared = [option for job, option in _options() if job == "demo" and option.name != "out"]

    def row(job: str, command: Any) -> list[str]:
        arguments = [parameter.metavar for parameter in command.params if isinstance(parameter, click.Argument)]
        flags = [_flag(option) for name, option in _options() if name == job]
        takes_shared = {*map(_flag, shared)} <= {*flags}
        own_flags = [flag for flag in flags if not (takes_shared and flag in map(_flag, shared))]
        return [
            f"`{' '.join([job, *arguments])}`",
            command.help.partition("\n")[0],
            " ".join(own_flags) + " †" * takes_shared,
        ]

    return (
        f"# Commands\n\n{_NOTICE}\n\n`nli-spark JOB --help` explains a job's flags, and [settings](settings.md) "
        "gives the key that each one sets.\n\n"
        + _table(["Job", "What it does", "Flags"], [row(*pair) for pair in command_line.commands.items()])
        + f"\n\n† This job also takes {' '.join(map(_flag, shared))}.\n"
    )


def _comment(section: type[BaseModel], name: str) -> str:
    owner = next(base for base in section.__mro__ if name in base.__annotations__)
    source = inspect.getsource(owner)
    match = re.search(rf"^    {name}: .*#: (.*)", source, re.M) or re.search(
        rf"^    #: (.*)\n    {name}: ", source, re.M
    )
    return f"{match[1]}." if match else ""


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for nested in get_args(annotation) for choice in _choices(nested)]


def _settings(section: type[BaseModel], prefix: str = "", only: Any = None) -> Iterator[list[str]]:
    for name, field in section.model_fields.items():
        key, kinds = prefix + name, [field.annotation, *get_args(field.annotation)[:1]]
        if key in _OMITTED_KEYS or (only and name not in only):
            continue
        nested = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        if nested and not _comment(section, name) and key not in ("test", "adapt_to"):
            yield from _settings(nested[0], f"{key}.")
            continue
        flags = [option for job, option in _options() if _key(option) == key and job not in ("demo", "pack-env")]
        helps = [(option.help or "").partition("  [default")[0] for option in flags]
        if not (meaning := _comment(section, name) or max(helps, key=helps.count, default="")):
            raise ValueError(f"The setting {key} has no flag and no comment with `#:`.")
        if (choices := _choices(field.annotation)) and choices[-1] not in meaning:
            meaning += f" The choices are {', '.join(f'`{choice}`' for choice in choices)}."
        default = _DEFAULTS.get(
            key, None if field.is_required() or nested else field.get_default(call_default_factory=True)
        )
        rounded_default = float(f"{default:.3g}") if isinstance(default, float) else default
        # If the job supplies the default, it is stated only in the flag's help.
        documented_default = re.search(r"\[default: (.*)\]", flags[0].help or "") if flags else None
        cell = (
            (documented_default[1] if documented_default else "")
            if default in (None, "", [], {}, ())
            else f"`{json.dumps(rounded_default)}`"
        )
        yield [f"`{key}`", " ".join(dict.fromkeys(map(_flag, flags))), cell, meaning]


def settings() -> str:
    header = ["Key", "Flag", "Default", "Meaning"]
    corpora = (
        "Corpora\n\nEach corpus under `corpus`, `test` or `adapt_to` can be a TOML table with these keys. It can also "
        "have its own values for the keys of `read`, from `format` to `remove`."
    )
    recipes = "Recipes\n\nA recipe file can name a built-in recipe with `extends`, and give only the keys that differ."
    parts = {
        "Studies": list(_settings(Study)),
        corpora: list(_settings(Source, only=Source.__annotations__)),
        recipes: [
            *{row[0]: row for kind in [Block, *BLOCK_TYPES] for row in _settings(kind, "features.NAME.")}.values(),
            *_settings(Recipe),
        ],
    }
    tables = "\n\n".join(f"## {title}\n\n{_table(header, rows)}" for title, rows in parts.items())
    return (
        f"# Settings\n\n{_NOTICE}\n\n[Recipes and studies](../recipes.md) says where to write these keys.\n\n{tables}\n"
    )


def _sections(member: Any) -> dict[str, str]:
    """Split a NumPy-style docstring by section title. The text before the first title is under `Summary`."""
    parts = ["Summary", *re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(member) or "", flags=re.M)]
    return {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def _fields(section: str) -> list[_Field]:
    fields = []
    for header, description in re.findall(r"^(\S.*)((?:\n+ +.*)*)", section, re.M):
        name, _, kind = header.partition(" : ")
        fields.append((name, kind, " ".join(description.split())))
    return fields


def _format_field(field: _Field) -> str:
    name, kind, description = field
    return f"`{name}` ({kind}): {description}" if kind else f"`{name}`: {description}"


def _signature(member: Any) -> str:
    parameters = [parameter for parameter in inspect.signature(member).parameters.values() if parameter.name != "self"]
    signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    return re.sub(r"<class '(.*?)'>", r"\1", str(signature))


def _entry(name: str, member: Any, common: list[_Field]) -> str:
    """Render one name's documentation, leaving out the `common` parameters."""
    sections = _sections(member)
    parts = [f"### `{name}`"]
    if not (isinstance(member, type) and issubclass(member, Exception | Result)):  # Users do not construct these.
        parts.append(f"`{name}{_signature(member)}`")
    parts.append(" ".join(sections["Summary"].split()))
    items = [_format_field(field) for field in _fields(sections.get("Parameters", "")) if field not in common]
    for title, label in {"Returns": "Returns", "Attributes": "Attribute"}.items():
        items += [f"**{label}** {_format_field(field)}" for field in _fields(sections.get(title, ""))]
    for example in doctest.DocTestParser().get_examples(sections.get("Examples", "")):
        items.append(f"**Example** `{' '.join(example.source.split())}`")
    parts.append("\n".join(f"- {item}" for item in items))
    return "\n\n".join(filter(None, parts))


def _common_parameters(members: list[Any]) -> list[_Field]:
    """Return the parameters that three or more docstrings describe identically, at most one for each name."""
    counts = Counter(field for member in members for field in _fields(_sections(member).get("Parameters", "")))
    by_name: dict[str, _Field] = {}
    for field, count in counts.most_common():
        if count >= 3:
            by_name.setdefault(field[0], field)
    return list(by_name.values())


def api() -> str:
    groups = {
        f"`{module.__name__}`": {name: getattr(module, name) for name in module.__all__}
        for module in map(import_module, ["nli_spark", "nli_spark.sklearn", "nli_spark.ml"])
    }
    groups["`nli_spark`"]["Model.predict"] = Model.predict
    groups["Results"] = {kind.__name__: kind for kind in [Result, *Result.__subclasses__()]}
    common = _common_parameters([member for group in groups.values() for member in group.values()])
    introduction = str(inspect.getdoc(import_module("nli_spark.api"))).partition("\n\n")[2]
    parts = [
        f"# The Python API\n\n{_NOTICE}",
        f"These names are public, and [the guide](../python.md) shows how to use them.\n{introduction}",
        "## Common parameters\n\nThese have the same meaning everywhere, unless an entry describes them itself.",
        _table(["Parameter", "Type", "Meaning"], [[f"`{name}`", kind, meaning] for name, kind, meaning in common]),
    ]
    for title, group in groups.items():
        parts += [f"## {title}", *(_entry(name, member, common) for name, member in group.items())]
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands, "settings.md": settings, "api.md": api}

if __name__ == "__main__":
    for page, render in PAGES.items():
        Path(__file__).with_name(page).write_text(render(), "utf-8")
