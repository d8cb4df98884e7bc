"""The results that the API returns, and how they are loaded from a job's folder."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from nli_spark.analysis import concordance, evidence, profiling
from nli_spark.commands import concordance as concordance_job
from nli_spark.commands import evaluate as evaluate_job
from nli_spark.commands import profile as profile_job
from nli_spark.commands import sweep as sweep_job
from nli_spark.commands.job import Outcome
from nli_spark.errors import InputError, escape_controls, quote_list
from nli_spark.evaluation import comparison, sweeping
from nli_spark.evaluation.results import BestSetting, Results
from nli_spark.feedback.journal import Journal
from nli_spark.models.explanation import Explanation
from nli_spark.models.model import Model
from nli_spark.readers.in_memory import InMemoryTable
from nli_spark.report import evidence_tables, methods, pages
from nli_spark.report.charts import (
    confidence_charts,
    draw_confusion,
    draw_scores,
    draw_tree,
    evaluation_charts,
    subgroup_charts,
    sweep_charts,
)
from nli_spark.report.evaluation_tables import evaluation_tables
from nli_spark.report.figures import Chart, draw_chart
from nli_spark.report.heat_map import draw_overview
from nli_spark.report.profile_tables import draw_panels
from nli_spark.report.saved_runs import open_saved_run, read_csv_rows
from nli_spark.report.sweep_tables import sweep_tables
from nli_spark.report.table import Table
from nli_spark.storage.locations import Location
from nli_spark.text.direction import isolate_rtl

if TYPE_CHECKING:
    from matplotlib.figure import Figure


FigureFactories = dict[str, Callable[[], "Figure"]]


@dataclass(frozen=True)
class InputRows:
    """Each document's row position in the caller's table. It is empty for documents read from files."""

    index: pd.Index | None = None
    positions: Mapping[str, int] = field(default_factory=dict)  # by document id
    integer_ids: pd.Series | None = None  # by position

    @staticmethod
    def from_table(table: InMemoryTable | None) -> InputRows:
        return InputRows(table.index, table.position_by_id, table.integer_ids) if table else InputRows()

    def with_own_ids(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Turn the ids back into integers if the caller's were, so that the two tables can be merged."""
        if self.integer_ids is None or (positions := rows["id"].map(self.positions)).isna().any():
            return rows
        return rows.assign(id=self.integer_ids.array.take(positions.to_numpy(int)))

    def align(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows, which have an `id` column, in the input's order and with its index and ids."""
        positions = rows["id"].map(self.positions)
        if self.index is None or positions.isna().any():
            return rows
        order = positions.to_numpy(int).argsort(kind="stable")
        index = self.index.take(positions.to_numpy(int)[order])
        # pandas refuses a name that is both a column and a level of the index.
        return (
            self.with_own_ids(rows)
            .iloc[order]
            .set_axis(index)
            .drop(columns=[name for name in index.names if name in rows])
        )


@dataclass(frozen=True, kw_only=True)
class Result:
    """The base class of all results. A result renders itself in a notebook, and `print` shows it as text.

    Attributes
    ----------
    warnings : list of str
        The run's warnings.
    notes : list of str
        The run's notes, starting with a count of any dropped documents.
    figures : list of str
        The names that `figure(name)` accepts. It returns a new Matplotlib figure, by default the first.

    Examples
    --------
    >>> result.figure().savefig("figure.pdf")
    """

    _journal: Journal = field(default_factory=Journal, repr=False, compare=False)
    _origin: InputRows = field(default_factory=InputRows, repr=False, compare=False)

    @classmethod
    def _from_job_result(cls, job_result: Any, journal: Journal, table: InMemoryTable | None = None) -> Self:
        members = {member.name: getattr(job_result, member.name) for member in fields(job_result)}
        return cls(**members, _journal=journal, _origin=InputRows.from_table(table))

    @property
    def warnings(self) -> list[str]:
        return self._journal.warnings

    @property
    def notes(self) -> list[str]:
        return self._journal.lines()

    @property
    def figures(self) -> list[str]:
        """The names that `figure` accepts."""
        return list(self._figure_factories())

    def figure(self, name: str | None = None) -> Figure:
        """Draw a new Matplotlib figure to restyle or save. The default `name` is the first of `figures`."""
        factories = self._figure_factories()
        name = name or next(iter(factories), "")
        if name not in factories:
            raise InputError(f"There is no figure {name!r}. This result has {quote_list(factories, 20) or 'none'}.")
        return factories[name]()

    def _figure_factories(self) -> FigureFactories:
        return {}

    def _outcome(self) -> Outcome:
        raise NotImplementedError

    def __str__(self) -> str:
        outcome = self._outcome()
        tables = (
            f"{escape_controls(table.title)}\n{_as_text(pd.DataFrame(table.rows, columns=table.header), index=False)}"
            for table in outcome.tables
        )
        return "\n\n".join([escape_controls(outcome.summary), *tables])

    def _repr_html_(self) -> str:
        outcome = self._outcome()
        return pages.render_cell(outcome.summary, outcome.tables, self._journal)


@dataclass(frozen=True)
class Evaluation(Result, comparison.Evaluation):
    """The result of `evaluate`. `to_frame()` returns the predictions.

    Attributes
    ----------
    accuracy, macro_f1 : float
        The first recipe's scores, as fractions.
    results : dict
        All scores, as in `results.json`.
    predictions, splits : list of dict
        The rows of `predictions.csv` and `splits.csv`.
    tables : dict of DataFrame
        The report's tables, such as `scores`, `by-l1`, `confusion` and, when systems are compared, `paired-tests`.
    methods : str
        Sentences for a paper's methods section.
    record : dict
        The run's settings, versions and data summary, as in `run.json`.

    Examples
    --------
    >>> nli_spark.evaluate(essays).tables["by-l1"]
    """

    def to_frame(self) -> pd.DataFrame:
        """Return the predictions, with one row per text or author and per split that tested it."""
        return self._origin.align(self.prediction_table.to_pandas())

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return _as_frames(evaluation_tables(self.scores))

    @property
    def methods(self) -> str:
        """Sentences for a paper's methods section."""
        return methods.as_text(methods.evaluation_paragraphs(self.record, self.scores))

    def _figure_factories(self) -> FigureFactories:
        scores = self.scores
        factories: FigureFactories = {
            "scores": partial(draw_scores, scores),
            "confusion": partial(draw_confusion, scores),
        }
        if scores.tree:
            factories["tree"] = partial(draw_tree, scores.tree)
        charts = [*evaluation_charts(scores), *subgroup_charts(scores), *confidence_charts(scores)]
        return factories | _chart_factories(charts, self.record)

    def _outcome(self) -> Outcome:
        return evaluate_job.describe(self.scores)


@dataclass(frozen=True)
class Sweep(Result, sweeping.Sweep):
    """The result of `sweep`. `to_frame()` returns each setting's mean scores.

    Attributes
    ----------
    results, summary, splits : list of dict
        The rows of the CSV files with those names.
    best : dict
        The best setting's scores by test set, as in `best.json`.
    first : object or None
        With `sweep.every_length`, the same data for the first split alone.
    tables : dict of DataFrame
        `results` and the report's tables.
    record : dict
        The run's settings, versions and data summary, as in `run.json`.

    Examples
    --------
    >>> nli_spark.sweep(essays).best
    """

    def to_frame(self) -> pd.DataFrame:
        """Return each setting's mean scores."""
        return pd.DataFrame(self.summary)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"results": pd.DataFrame(self.results)} | _as_frames(sweep_tables(self))

    def _figure_factories(self) -> FigureFactories:
        return _chart_factories(
            sorted(sweep_charts(self), key=lambda chart: chart.name != "accuracy-interval"), self.record
        )

    def _outcome(self) -> Outcome:
        return Outcome(sweep_job.describe(self), sweep_job.main_tables(self))


@dataclass(frozen=True, repr=False)
class Profile(Result, profiling.Profile):
    """The result of `profile`. `to_frame()` returns each essay's measures.

    Attributes
    ----------
    tables : dict of DataFrame
        `profile` (each measure by L1), `distances` (between L1s) and `stability` (across two halves of the corpus).
        Empty tables are left out.
    record : dict
        The run's settings, versions and data summary, as in `run.json`.

    Examples
    --------
    >>> nli_spark.profile(essays).tables["profile"]
    """

    def __repr__(self) -> str:
        return f"<{self._outcome().summary}>"

    def to_frame(self) -> pd.DataFrame:
        """Return each essay's measures."""
        return self._origin.align(pd.DataFrame(self.essays))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        rows_by_table = {"profile": self.measures, "distances": self.distances, "stability": self.stability}
        return {name: pd.DataFrame(rows) for name, rows in rows_by_table.items() if rows}

    def _figure_factories(self) -> FigureFactories:
        return {"profile": partial(draw_panels, self.measures, self.record["study"]["title"])}

    def _outcome(self) -> Outcome:
        return profile_job.describe(self)


@dataclass(frozen=True)
class Evidence(Result, evidence.Evidence):
    """The result of `evidence`. `to_frame()` returns the rows of `evidence.csv`.

    Attributes
    ----------
    labels : list of str
        The L1s that were compared.
    tables : dict of DataFrame
        `examples` (lines that show each phrase) and `tested` (every test, with its `p` and `q`). For
        errors, `error-rates` has each L1's overall rate.

    Examples
    --------
    >>> nli_spark.evidence(essays).tables["examples"]
    """

    def to_frame(self) -> pd.DataFrame:
        """Return one row per L1 and phrase that was significant or was set apart, with the reason in `set_apart`."""
        return pd.DataFrame([phrase.figures for phrase in self.phrases], columns=self.columns)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        examples = pd.DataFrame(evidence_tables.examples(self), columns=evidence_tables.EXAMPLE_COLUMNS)
        tested = pa.concat_tables(self.all_tests.tables()).to_pandas()
        tested = tested.astype(dict.fromkeys(tested.select_dtypes("category"), str))
        error_rates = {"error-rates": pd.DataFrame(self.error_rates)} if self.error_rates else {}
        return {"examples": examples, "tested": tested} | error_rates

    def _figure_factories(self) -> FigureFactories:
        return {"evidence": partial(draw_overview, self.overview, self.labels)} if self.overview.items else {}

    def _outcome(self) -> Outcome:
        return Outcome(evidence_tables.summary(self), evidence_tables.summary_tables(self))


@dataclass(frozen=True, repr=False)
class Concordance(Result, concordance.Concordance):
    """The result of `concordance`. `to_frame()` returns every match with its context.

    Attributes
    ----------
    tables : dict of DataFrame
        `rates`, the query's frequency in each L1.

    Examples
    --------
    >>> nli_spark.concordance(essays, "depend* on").tables["rates"]
    """

    _max_lines_shown: int

    def __repr__(self) -> str:
        return f"<{self._outcome().summary}>"

    def to_frame(self) -> pd.DataFrame:
        """Return every match with its context."""
        return self.lines.to_pandas()

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"rates": pd.DataFrame(self.rates)}

    def _outcome(self) -> Outcome:
        return concordance_job.describe(self, self._max_lines_shown)


@dataclass(frozen=True)
class Inspection(Result):
    """The result of `inspect`. `to_frame()` returns the number of texts for each L1.

    Attributes
    ----------
    summary : str
        A short description of the corpus.
    facts : dict
        The data that `inspect --json` prints.
    tables : dict of DataFrame
        Document counts by `labels`, `prompts`, `levels`, `splits` and `languages`.

    Examples
    --------
    >>> nli_spark.inspect(essays).tables["prompts"]
    """

    summary: str
    facts: dict[str, Any] = field(repr=False)
    _summary_tables: list[Table] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Return the number of texts for each L1."""
        return self.tables["labels"]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        counts_by_table = {key: self.facts[key] for key in ("labels", "prompts", "levels", "splits", "languages")}
        return {key: pd.Series(counts, dtype=int).to_frame("documents") for key, counts in counts_by_table.items()}

    def _outcome(self) -> Outcome:
        return Outcome(self.summary, self._summary_tables)


@dataclass(frozen=True)
class SavedRun(Result):
    """The output of a job other than `evaluate` or `sweep`, as loaded by `load_results`.

    Attributes
    ----------
    record : dict
        The run's settings, versions and data summary, as in `run.json`.
    tables : dict of DataFrame
        The folder's CSV files, by name without the suffix.

    Examples
    --------
    >>> nli_spark.load_results("ngrams").tables["counts"]
    """

    record: dict[str, Any] = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)

    def _outcome(self) -> Outcome:
        return Outcome(f"A run of `{self.record['job']}`, with the tables {quote_list(self.tables, 20)}.")


@dataclass(frozen=True)
class Explanations(Result):
    """The result of `explain`. `to_frame()` returns one row per word, with its contribution in `adds`.

    Attributes
    ----------
    tables : dict of DataFrame
        `margins`, which splits each text's `margin` into `words`, `other_features` and `constant`.

    Examples
    --------
    >>> nli_spark.explain(essays.head(2), model).tables["margins"]
    """

    _model: Model
    _explanations: list[Explanation] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per word, with its contribution to the margin of the likeliest L1 over the other."""
        rows = [
            (
                explanation.id,
                position,
                chunk.rstrip(),
                contribution,
                explanation.breakdowns[0].label,
                explanation.breakdowns[1].label,
            )
            for explanation in self._explanations
            for position, (chunk, contribution) in enumerate(
                zip(explanation.chunks, explanation.margin.by_chunk.tolist(), strict=True)
            )
        ]
        return self._origin.align(pd.DataFrame(rows, columns=["id", "position", "word", "adds", "for", "against"]))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        rows = []
        for explanation in self._explanations:
            margin = explanation.margin
            parts = [margin.total, margin.by_chunk.sum(), margin.other_features, margin.constant]
            rows.append([explanation.id, explanation.breakdowns[0].label, explanation.breakdowns[1].label, *parts])
        columns = ["id", "for", "against", "margin", "words", "other_features", "constant"]
        return {"margins": self._origin.align(pd.DataFrame(rows, columns=columns))}

    def __str__(self) -> str:
        return _as_text(self.tables["margins"], index=True)

    def _repr_html_(self) -> str:
        return pages.render_cell("", [], self._journal, model=self._model, explanations=self._explanations)


def _as_text(frame: pd.DataFrame, *, index: bool) -> str:
    def isolate(cell: Any) -> Any:
        return isolate_rtl(cell) if isinstance(cell, str) else cell

    with pd.option_context("display.unicode.east_asian_width", True):
        return frame.map(isolate).rename(index=isolate, columns=isolate).to_string(index=index)


def _as_frames(tables: Mapping[str, Table]) -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(table.data_rows, columns=table.data_header) for name, table in tables.items()}


def _chart_factories(charts: Sequence[Chart], record: dict[str, Any]) -> FigureFactories:
    return {chart.name: partial(draw_chart, chart, record["study"]["title"]) for chart in charts}


def load(folder: Location) -> Result:
    """Load a job's output folder as the result class for that job."""
    with open_saved_run(folder) as record:
        return _read_result(folder, record)


def _read_result(folder: Location, record: dict[str, Any]) -> Result:
    journal = Journal(record["notes"], record["warnings"], Counter(record["dropped"]))
    if "results.json" in record["files"]:
        scores = Results.model_validate_json((folder / "results.json").read_bytes())
        predictions, splits = read_csv_rows(folder / "predictions.csv"), read_csv_rows(folder / "splits.csv")
        if len(predictions) != sum(split.test for split in scores.splits):
            raise ValueError
        tables = pa.Table.from_pylist(predictions), pa.Table.from_pylist(splits)
        return Evaluation(scores.accuracy, scores.macro_f1, scores, *tables, record, _journal=journal)
    if "best.json" in record["files"]:
        best = {name: BestSetting(**keys) for name, keys in json.loads((folder / "best.json").read_bytes()).items()}
        rows, summary, splits = (read_csv_rows(folder / f"{name}.csv") for name in ("results", "summary", "splits"))
        return Sweep(best, rows, summary, splits, record, _journal=journal)
    files = [name for name in record["files"] if name.endswith(".csv")]
    frames = {name.removesuffix(".csv"): pd.DataFrame(read_csv_rows(folder / name)) for name in files}
    return SavedRun(record, frames, _journal=journal)
