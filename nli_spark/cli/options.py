"""The command line's options. Each is a short way to write a key of a study file."""

import re
import tomllib
from collections.abc import Callable
from typing import Any

import click

from nli_spark.errors import InputError

STREAMS_HELP = "The kind of token: word, token, char, char-lower, pos, ocpos, lemma or function-words.  [default: word]"
COUNTED_STREAM_HELP = (
    "What to count: a kind of token such as word or pos, error or edit for a corpus with corrections, column:NAME for "
    "a column of your table, or the name of a feature block of --recipe."
)
TABLE_HELP = (
    "The file to write: .csv, .jsonl or .parquet. A name with no suffix gives a folder of Parquet files, which suits "
    "very large outputs."
)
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
        option("--format", "read.format", "NAME", f"The corpus format: {formats}.  [default: detected from the files]"),
        option("--column", "column", "FIELD=NAME", "Which column holds a field, as in text=essay.", multiple=True),
        option(
            "--path-pattern",
            "read.path_pattern",
            "PATTERN",
            "Read the L1 or other fields from folder and file names, as in '{l1}/{author}_*'.",
        ),
        option("--encoding", "read.encoding", "NAME", "The encoding of text files.  [default: utf-8]"),
    )


out_folder = option("--out", "out", "DIR", "The folder to write.")
corpus_to_folder = combine(corpus(), out_folder)
test = option("--test", "test", "CORPUS", "A separate corpus to test on.", multiple=True)
stream = option(
    "--stream", "stream", "NAME", "Use another kind of token, such as pos, for the recipe's first block of n-grams."
)
prior = option(
    "--prior",
    "prior",
    "NAME",
    "How common each L1 is assumed to be: training (as in the training texts), equal, halfway (between those two), or "
    "weights such as German=2,French=1.",
)
decision_flags = combine(
    prior,
    option(
        "--min-confidence",
        "min_confidence",
        "P",
        "Give no answer if the most likely L1 has a probability below this, such as 0.8.",
    ),
    option(
        "--coverage",
        "coverage",
        "P",
        "Also give a shortlist of L1s that includes the true L1 for this share of texts, such as 0.9.",
    ),
)
controls = option(
    "--controls",
    "controls",
    "A,B",
    "Compare L1s only among texts that are alike in these respects. Give column names, length, or none.  [default: "
    "prompt,level,length]",
)
mask_names = switch("--mask-names", "mask_names", "Hide names of people, places and languages.")
language_model = option(
    "--language-model",
    "language_model",
    "NAME",
    "The pretrained language model for the recipe best-lm: a Hugging Face name, or a folder.",
)
mlflow = option("--mlflow", "mlflow.uri", "URI", "Also log to this MLflow store, such as sqlite:///mlflow.db.")
training_flags = combine(prior, mask_names, language_model, mlflow)
cache = option(
    "--cache",
    "cache",
    "URI",
    "Where to keep parses and other slow results for reuse.  [default: ~/.cache/nli-spark/annotations]",
)
prune_cache = option(
    "--prune",
    "prune.cache_days",
    "[DAYS]",
    "Delete the cache entries that are older than DAYS days, or 30 days if no number is given.",
    is_flag=False,
    flag_value=30,
)
registry = option("--registry", "registry", "DIR", "The folder that `retrain` keeps its versions in.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
study_flags = combine(
    option("--study", "study", "FILE", "A TOML file that can hold any of these options."),
    option("--set", "set", "KEY=VALUE", "Set any key of a study or recipe, as in learner.C=0.1.", multiple=True),
)
shared_flags = combine(
    option(
        "--recipe",
        "recipe",
        "NAME_OR_FILE",
        "The features and classifier to use. With evaluate, repeat the option to compare several recipes.",
        multiple=True,
    ),
    study_flags,
    option(
        "--protocol",
        "protocol.name",
        "NAME",
        "How evaluate and sweep divide the corpus into training and test texts: random, share, kfold, fold, split, "
        "test or prompt.",
    ),
    option("--labels", "filter.labels", "A,B,C", "Keep only these L1s."),
    option(
        "--where",
        "where",
        "COLUMN=VALUE",
        "Keep only rows with this value. For numbers you can also use >= and <=. The option can be repeated.",
        multiple=True,
    ),
    option("--split", "split", "FILE", "A split that `select` saved, to use in place of the corpus's own."),
    option(
        "--runner",
        "runner",
        "NAME",
        "Where to compute: local, spark, or auto to choose by the job and its size.  [default: auto]",
    ),
    option(
        "--engine",
        "fitting.engine",
        "NAME",
        "What trains the classifier: liblinear, spark-ml, or auto to choose by size.  [default: auto]",
    ),
    option("--seed", "seed", "N", "The seed for every random choice, so that a run can be repeated.  [default: 0]"),
    option(
        "--scratch",
        "scratch",
        "URI",
        "Where to keep working data. On a cluster, every machine must be able to reach it.",
    ),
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
                raise InputError(
                    f"--where {column}={value} needs a number. For other values, repeat --where with each value that "
                    "you want to keep."
                )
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
