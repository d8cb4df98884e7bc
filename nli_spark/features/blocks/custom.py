"""Custom feature blocks, which read columns of the user's table or call the user's function on each essay."""

import ast
import json
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError, quote_list
from nli_spark.features.blocks.block import Block, source_name
from nli_spark.features.blocks.ngrams import MinedBlock
from nli_spark.features.blocks.per_essay import CountedBlock, MeasuredBlock
from nli_spark.features.texts import Texts
from nli_spark.feedback.journal import Journal
from nli_spark.readers.conform import as_category
from nli_spark.settings.study import LayerName, field_omitted_if_empty
from nli_spark.text.essay import Essay
from nli_spark.text.surface_tokens import SPACE_SYMBOL

_SAMPLE_ESSAY = Essay(
    "probe",
    'In 2010 I have moved to a new city, because my sister lives there.\n\nIs it "better"? Well, I don\'t know: the '
    "people are VERY friendly (most of them), but the rooms are expensive!",
)
_MISSING_VALUES = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_NUMBER_WORDS = dict.fromkeys(_MISSING_VALUES, math.nan) | {"true": 1, "false": 0}
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
_BRACKETED_LIST = re.compile(r"\[(.*)\]", re.DOTALL)


class CustomBlock(Block):
    """The base class of custom blocks, whose values come from the user's columns or function."""

    columns: tuple[str, ...] = field_omitted_if_empty(())
    own: str = field_omitted_if_empty("")  # the function's name, "BLOCK in RECIPE". The function is never stored
    function: Callable[[Any], Any] | None = Field(default=None, exclude=True)
    layers: tuple[LayerName, ...] = field_omitted_if_empty(())  #: The annotation layers that your function reads

    @model_validator(mode="after")
    def _check_has_source(self) -> Self:
        if not (self.columns or self.own):
            raise ValueError(f"give {self.family} the names of columns, or a function")
        return self

    @property
    def used_keys(self) -> set[str]:
        keys = super().used_keys | {self.family}  # a user writes `numbers = ...`
        return keys if self.own else keys - {"layers"}

    @property
    def source(self) -> str:
        return source_name(self.family, (self.own, self.columns))

    @property
    def needed_layers(self) -> frozenset[str]:
        return frozenset(self.layers if self.own else ())

    @property
    def needed_columns(self) -> Sequence[str]:
        return self.columns

    def resolve_for_corpus(self, corpus: Corpus, annotation: AnnotationService, journal: Journal) -> Self:
        if self.columns:
            column_names = quote_list(self.columns)
            if corpus.catalog.has_values("second_key"):
                raise InputError(
                    f"A merged pair has two values of the column {column_names}, so it cannot be a feature. Leave out "
                    "the settings filter.merge_pairs and filter.merge_under."
                )
            journal.note(
                f"Features come from the column {column_names}. Check that these values do not give the L1 away, or "
                "the score will be too high."
            )
        return self

    def describe(self, name: str) -> str:
        return f"our own features “{name}”"

    @property
    def unit(self) -> str:
        return (
            f"items from the column {quote_list(self.columns)}" if self.columns else "items from a function of our own"
        )

    def record(self, name: str) -> dict[str, dict[str, Any]]:
        return {"functions": {name: self.fingerprint()}} if self.function else {}

    def fingerprint(self) -> str | None:
        """Return a hash of the function's output on a sample essay, or None if it fails. Stored models rely on it."""
        try:
            return sha256(json.dumps(self.output_strings(_SAMPLE_ESSAY)).encode()).hexdigest()[:16]
        except Exception:  # the function may need annotation, or work only on the user's own essays
            return None

    @abstractmethod
    def output_strings(self, essay: Essay) -> list[str]:
        """Return the block's output for one essay as strings, for `fingerprint` to hash."""

    def read_values(self, essay: Essay, convert: Callable[[Any], list], expected: str) -> dict[str, list]:
        """Return the converted result of the function, or the converted value of each column, keyed by name."""
        converted = {}
        for name, value in self._raw_values(essay).items():
            try:
                converted[name] = convert(value)
            except (TypeError, ValueError):
                essay_name = essay.id or (essay.text or "")[:30]
                raise InputError(
                    f"The feature {name!r} of {essay_name!r} is {value!r:.60}. Make it {expected}."
                ) from None
        return converted

    def _raw_values(self, essay: Essay) -> dict[str, Any]:
        if not essay.text:
            return dict.fromkeys(self.columns or [self.own])
        if self.function:
            # Hide annotation that only another block requested, since it would vanish if that block were removed.
            visible_essay = essay if self.layers else replace(essay, conllu=None)
            return {self.own: self.function(_BareText(visible_essay) if essay.id is None else visible_essay)}
        extras = json.loads(essay.extras or "{}")
        if absent := [name for name in self.columns if name not in extras]:
            raise InputError(f"The recipe takes the column {absent[0]!r} as a feature, and these texts lack it.")
        return {name: extras[name] for name in self.columns}


class CustomNumbers(CustomBlock, MeasuredBlock):
    """A custom block of numeric measures."""

    families = ("numbers",)

    def measures(self, texts: Texts) -> Iterable[Sequence[float]]:
        return map(self._numbers, texts.raw_essays)

    def _numbers(self, essay: Essay) -> list[float]:
        """Return the essay's numbers. An empty list stands for a missing vector of any length."""
        vectors = list(self.read_values(essay, as_numbers, "a number or a list of numbers").values())
        if len(vectors) == 1 or not essay.text:
            return vectors[0]
        return [number for vector in vectors for number in vector or [math.nan]]

    def output_strings(self, essay: Essay) -> list[str]:
        return [f"{number:.4g}" for number in self._numbers(essay)]

    @property
    def display_name(self) -> str:
        return quote_list(self.columns or [self.own])

    def bin_edges(self, numbers: np.ndarray) -> np.ndarray:
        """Return bin edges kept below the maximum, or a column of mostly ones would bin its zeros with the ones."""
        return np.minimum(super().bin_edges(numbers), np.nextafter(np.nanmax(numbers, axis=0), -np.inf))


class CustomCategories(CustomBlock, CountedBlock):
    """A custom block of categories or other items to count."""

    families = ("categories",)

    def items(self, texts: Texts) -> Iterable[Iterable[str]]:
        return map(self._categories, texts.raw_essays)

    def _categories(self, essay: Essay) -> list[str]:
        expected = "a text or a list of texts"
        if not self.columns:
            return self.read_values(essay, as_items, expected)[self.own]
        by_column = self.read_values(essay, as_categories, expected)
        return [f"{name}={category}" for name, categories in by_column.items() for category in categories]

    def output_strings(self, essay: Essay) -> list[str]:
        return sorted(self._categories(essay))

    def query_aliases(self, item: str) -> Sequence[str]:
        return [item, *(item.removeprefix(f"{name}=") for name in self.columns)]


class CustomStream(CustomBlock, MinedBlock):
    """A custom block of n-grams, mined from tokens that the user supplies."""

    @classmethod
    def accepts_keys(cls, keys: Mapping[str, Any]) -> bool:
        return super().accepts_keys(keys) and bool(keys.get("own") or keys.get("columns"))

    def extract(self, texts: Texts) -> pa.Array:
        tokens_by_essay = (self.read_values(essay, as_tokens, "a list of tokens") for essay in texts.raw_essays)
        return pa.array(
            [" ".join(chain.from_iterable(by_name.values())) for by_name in tokens_by_essay], self.column_type
        )

    def output_strings(self, essay: Essay) -> list[str]:
        return self.read_values(essay, as_items, "a list of tokens")[self.own]


@dataclass(frozen=True)
class _BareText:
    """A proxy for an essay that was given without its table.

    Reading `id`, `prompt` or `level` raises an error, because a function that got None would be silently wrong.
    """

    essay: Essay

    def __getattr__(self, name: str) -> Any:
        if name in ("id", "prompt", "level"):
            raise InputError(
                f"One of your feature functions reads essay.{name}, which a text given on its own does not have. Give "
                "nli_spark.predict a table with that column."
            )
        return getattr(self.essay, name)


def as_numbers(value: Any) -> list[float]:
    """Convert a value to a list of floats, which is empty if every number is missing."""
    if isinstance(value, str):
        vector = _BRACKETED_LIST.fullmatch(value.strip())
        value = vector[1].replace(",", " ").split() if vector else value
    elif isinstance(value, Mapping) and value.keys() == {"type", "size", "indices", "values"}:  # Spark ML's vector
        dense = np.zeros(value["size"] or len(value["values"]))
        dense[slice(None) if value["indices"] is None else value["indices"]] = value["values"]
        value = dense
    if isinstance(value, Mapping | Set):  # their order may differ from one essay to the next
        raise TypeError
    numbers = np.array(list(map(_as_number, _as_iterable(value))), float)
    if numbers.ndim > 1 or np.isinf(numbers).any():
        raise ValueError
    return [] if np.isnan(numbers).all() else numbers.tolist()


def _as_number(cell: Any) -> Any:
    return cell if isinstance(cell, Real) else _NUMBER_WORDS.get(str(cell).strip().lower(), cell)


def as_items(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise TypeError
    items = (" ".join(map(str, item)) if isinstance(item, tuple) else item for item in _as_iterable(value))
    return list(filter(None, map(as_category, items)))


def as_tokens(value: Any) -> list[str]:
    if isinstance(value, str | Set):
        raise TypeError
    return [item.replace(" ", SPACE_SYMBOL) for item in as_items(value)]


def as_categories(cell: Any) -> list[str]:
    """Convert a cell to categories, with the same result for a DataFrame and for its CSV export.

    A CSV file holds a list as its Python representation, which is parsed here.
    """
    if isinstance(cell, str) and _BRACKETED_LIST.fullmatch(cell.strip()):
        with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            cell = ast.literal_eval(re.sub(r"'\s+'", "', '", cell.strip()))  # NumPy writes no commas
    return list(map(_normalize_category, as_items(cell)))


def _normalize_category(category: str) -> str:
    """Normalize a category, since a CSV file may have True for true, and 1.0 or 01 for 1."""
    if match := _WHOLE_NUMBER.fullmatch(category):
        return match[1]
    return category.lower() if category.lower() in ("true", "false") else category


def _as_iterable(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
