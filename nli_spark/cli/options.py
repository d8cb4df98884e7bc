"""The command line's options. Each is a short way to write a key of a study file."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

import click

from nli_spark.errors import InputError

STREAMS_HELP = "word, token, char, char-lower, pos, ocpos, lemma or function-words.  [default: word]"
COUNTED_STREAM_HELP = (
    "A stream such as word or pos; error or edit, of corrections; column:NAME; or a block of --recipe."
)
TABLE_HELP = "A .csv, .jsonl or .parquet file. With no suffix, a folder of Parquet that the executors write."
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def option(flag: str, key: str, metavar: str | None, help_text: str, **kwargs: Any) -> Decorator:
    # Click needs an identifier as the parameter name, so `a.b` is passed as `a__b`.
    return click.option(flag, key.replace(".", "__"), metavar=metavar, help=help_text, default=None, **kwargs)


def switch(flag: str, key: str, help_text: str) -> Decorator:
    return option(flag, key, None, help_text, is_flag=True)


def combine(*decorators: Decorator) -> Decorator:
    """Combine several option decorators into one, keeping their order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def corpus(metavar: str = "CORPUS...") -> Decorator:
    formats = "toefl11, icle, icnale, fce, pelic, merlin, table or texts"
    return combine(
        click.argument("corpus", metavar=metavar, nargs=-1),
        option("--format", "read.format", "NAME", f"One of {formats}.  [default: from the files]"),
        option("--column", "column", "FIELD=NAME", "Which column holds a field, as in text=essay.", multiple=True),
        option("--path-pattern", "read.path_pattern", "PATTERN", "What paths hold, as in '{l1}/{author}_*'."),
        option("--encoding", "read.encoding", "NAME", "The encoding of text files.  [default: utf-8]"),
    )


out_folder = option("--out", "out", "DIR", "The folder to write.")
corpus_to_folder = combine(corpus(), out_folder)
test = option("--test", "test", "CORPUS", "A separate corpus to score on.", multiple=True)
stream = option("--stream", "stream", "NAME", "Take the recipe's first n-grams from another stream, such as pos.")
prior = option("--prior", "prior", "NAME", "training, halfway, equal, or weights such as German=2,French=1.")
decision_flags = combine(
    prior,
    option("--min-confidence", "min_confidence", "P", "Give no answer below this probability."),
    option("--coverage", "coverage", "P", "Also give the fewest L1s that hold the true one this often."),
)
controls = option("--controls", "controls", "A,B", "Any columns, length, or none.  [default: prompt,level,length]")
mask_names = switch("--mask-names", "mask_names", "Hide names of people, places and languages.")
language_model = option(
    "--language-model", "language_model", "NAME", "The pretrained model of best-lm: a name on the hub, or a folder."
)
mlflow = option("--mlflow", "mlflow.uri", "URI", "Also log to this MLflow store, such as sqlite:///mlflow.db.")
training_flags = combine(prior, mask_names, language_model, mlflow)
cache = option(
    "--cache", "cache", "URI", "Where to keep slow work on texts.  [default: ~/.cache/nli-spark/annotations]"
)
prune_cache = option(
    "--prune", "prune.cache_days", "[DAYS]", "Delete what is older than 30 days, or DAYS.", is_flag=False, flag_value=30
)
registry = option("--registry", "registry", "DIR", "The folder that `retrain` keeps its versions in.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print nothing but JSON.")
study_flags = combine(
    option("--study", "study", "FILE", "A TOML file that can hold any of these options."),
    option("--set", "set", "KEY=VALUE", "Any key of a study or recipe, such as learner.C=0.1.", multiple=True),
)
shared_flags = combine(
    option(
        "--recipe", "recipe", "NAME_OR_FILE", "Features and learner. Repeat it for evaluate to compare.", multiple=True
    ),
    study_flags,
    option(
        "--protocol",
        "protocol.name",
        "NAME",
        "How evaluate and sweep split: random, share, kfold, fold, split, test or prompt.",
    ),
    option("--labels", "filter.labels", "A,B,C", "Keep only these L1s."),
    option(
        "--where",
        "where",
        "COLUMN=VALUE",
        "Keep only rows with this value. Numbers also take >= and <=. Repeat it for more.",
        multiple=True,
    ),
    option("--split", "split", "FILE", "A split that `select` saved, to use in place of the corpus's own."),
    option("--runner", "runner", "NAME", "local, spark, or auto to choose by the job and its size.  [default: auto]"),
    option("--engine", "fitting.engine", "NAME", "liblinear, spark-ml, or auto to choose by size.  [default: auto]"),
    option("--seed", "seed", "N", "Seeds the splits and the solver.  [default: 0]"),
    option("--scratch", "scratch", "URI", "Where to keep working data. A cluster needs a shared place."),
    cache,
    switch("--overwrite", "overwrite", "Replace an earlier output."),
)


def to_overrides(params: dict[str, Any]) -> dict[str, Any]:
    """Convert Click's values to dotted keys, omitting options that were not given so that the study file applies."""
    overrides = {key: _parse_set_value(key, value) for key, value in _pairs("--set", params.pop("set", None))}
    where: dict[str, list[str]] = {}
    for column, value in _pairs("--where", params.pop("where", None)):
        if column.endswith((">", "<")):
            if not re.fullmatch(r"[-+]?[0-9.,]+", value):
                raise InputError(f"--where {column}={value} needs a number. Or give each value that you want to keep.")
            column, value = column[:-1].strip(), f"{column[-1]}={value}"
        where.setdefault(column, []).append(value)
    params["filter__where"] = where or None
    params["read__columns"] = {
        field.lower(): name for field, name in _pairs("--column", params.pop("column", None))
    } or None
    return overrides | {key.replace("__", "."): value for key, value in params.items() if value not in (None, ())}


def _pairs(flag: str, assignments: tuple[str, ...] | None) -> list[tuple[str, str]]:
    pairs = []
    for assignment in assignments or ():
        key, sign, value = assignment.partition("=")
        if not sign or not key.strip():
            raise InputError(f"{flag} {assignment!r} is not of the form name=value. Write it with an equals sign.")
        pairs.append((key.strip(), value.strip()))
    return pairs


def _parse_set_value(key: str, value: str) -> Any:
    """Parse a --set value as TOML if it is a list, table or quoted string, and otherwise return it unchanged.

    Numbers and booleans need no parsing, because validation converts them later.
    """
    is_pattern = key in ("read.path_pattern", "read.remove") and not value.startswith(('["', "['"))
    if key.startswith("spark.") or is_pattern or not value.startswith(("[", "{", '"')):
        return value
    try:
        return tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        raise InputError(f'The value in --set {key}={value} is not TOML. Write a list as ["a", "b"].') from None
