"""HTML reports and their accompanying files. Each page is self-contained, with no scripts or external resources."""

import json
import math
import posixpath
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from nli_spark.analysis.evidence import Evidence
from nli_spark.analysis.evidence.confounds import REASONS
from nli_spark.analysis.profiling import Profile
from nli_spark.analysis.selection import Selection
from nli_spark.errors import escape_controls, plural
from nli_spark.evaluation.comparison import Evaluation
from nli_spark.evaluation.sweeping import Sweep
from nli_spark.feedback.journal import Journal
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation
from nli_spark.models.model import Model
from nli_spark.models.scoring import FLAGS
from nli_spark.report import evaluation_tables, evidence_tables, findings, methods, profile_tables, score_tables
from nli_spark.report.charts import (
    TREE_CAPTION,
    confidence_charts,
    draw_confusion,
    draw_tree,
    evaluation_charts,
    subgroup_charts,
    sweep_charts,
)
from nli_spark.report.export import csv_bytes, grid_as_csv, latex_bytes, rows_as_csv, write_csv
from nli_spark.report.figures import Chart, draw_chart, render_figure
from nli_spark.report.heat_map import OVERVIEW_CAPTION, draw_overview
from nli_spark.report.profile_tables import draw_panels
from nli_spark.report.sweep_tables import settings_table, sweep_tables
from nli_spark.report.table import Table, percent, probability, span
from nli_spark.storage.locations import Contents
from nli_spark.text.direction import is_right_to_left

_MAX_PHRASES_SHOWN = 15
# Shading saturates at this quantile of the contributions, so that one outlier does not leave the rest pale.
_CLIP_QUANTILE = 0.97
_MAX_OPACITY = 0.65
_MAX_CHUNKS_PER_PAGE, _MIN_CHUNKS = 30_000, 1000
_FOR_RGB, _AGAINST_RGB = "33, 113, 181", "230, 110, 15"
MapFunction = Callable[[Callable[[Any], Any], Any], Iterable[Any]]


class Drawing(NamedTuple):
    """A figure's file name and caption, with the function that draws it."""

    name: str
    caption: str
    draw: Callable[[], Any]


def evaluation_files(evaluation: Evaluation, journal: Journal, map_in_parallel: MapFunction = map) -> dict[str, bytes]:
    record, results, evidence = evaluation.record, evaluation.scores, evaluation.evidence
    files = _table_files(evaluation_tables.evaluation_tables(results), record)
    drawings = {
        "overview": _overview_drawings(evidence) if evidence else [],
        "files_only": [Drawing("confusion", "", partial(draw_confusion, results))],  # the page has it as a table
        "figures": _chart_drawings(evaluation_charts(results), record),
        "subgroup_figures": _chart_drawings(subgroup_charts(results), record),
        "confidence_figures": _chart_drawings(confidence_charts(results), record),
        "tree_figures": [Drawing("tree", TREE_CAPTION, partial(draw_tree, results.tree))] if results.tree else [],
    }
    drawn = iter(_draw(list(chain(*drawings.values())), files, map_in_parallel))
    figures = {section: list(islice(drawn, len(members))) for section, members in drawings.items()}
    if results.tree:
        files["tree.nwk"] = f"{results.tree.newick}\n".encode()
    if evidence:
        page = _render("evidence", record, journal, **_evidence_values(evidence, figures["overview"]))
        files |= {"evidence.csv": _phrases_csv(evidence), "evidence.html": page}
    paragraphs = methods.evaluation_paragraphs(record, results)
    context = {"scores": results, "has_evidence": bool(evidence), "tables": evaluation_tables}
    column = methods.label_column(record)
    context["label_name"] = f"the value of “{column}” (called L1 below)" if column else findings.DEFAULT_LABEL_NAME
    return files | _report_files("evaluation", record, journal, paragraphs, **figures, **context)


def evidence_files(evidence: Evidence, record: dict[str, Any], journal: Journal) -> dict[str, Contents]:
    files = {
        "evidence.csv": _phrases_csv(evidence),
        "examples.csv": grid_as_csv(evidence_tables.EXAMPLE_COLUMNS, evidence_tables.examples(evidence)),
        "tables/evidence.tex": latex_bytes(evidence_tables.paper_table(evidence), record["study"]["title"]),
    }
    if evidence.error_rates:
        files["error-rates.csv"] = rows_as_csv(evidence.error_rates)
    values = _evidence_values(evidence, _draw(_overview_drawings(evidence), files))
    files |= _report_files("evidence", record, journal, methods.evidence_paragraphs(record, evidence), **values)
    return {**files, "tested.csv": lambda file: write_csv(evidence.all_tests.tables(), file)}


def explanation_page(model: Model, explanations: list[Explanation], journal: Journal) -> bytes:
    prior = describe_prior(model.recipe.prior)
    return _render("explanation", model.record, journal, explanations=explanations, model=model, prior=prior)


def render_cell(summary: str, tables: list[Table], journal: Journal, **values: Any) -> str:
    """Render a result as HTML for a notebook cell."""
    return _template("cell").render(summary=summary, tables=tables, journal=journal, **values)


def profile_files(profile: Profile, journal: Journal) -> dict[str, bytes]:
    title = profile.record["study"]["title"]
    images = render_figure(draw_panels(profile.measures, title), ("svg", "pdf"))
    files = {f"figures/profile.{suffix}": data for suffix, data in images.items()}
    files |= {"profile.csv": rows_as_csv(profile.measures), "essays.csv": rows_as_csv(profile.essays)}
    tables = {"means": profile_tables.means(profile)}
    if profile.distances:
        rows = [[label, *distances.values()] for label, distances in profile.distances.items()]
        files["distances.csv"] = grid_as_csv(["l1", *profile.distances], rows)
        tables |= {"effects": profile_tables.effects(profile), "resemblance": profile_tables.resemblance(profile)}
    if profile.stability:
        files["stability.csv"] = rows_as_csv(profile.stability)
        tables["stability"] = profile_tables.stability(profile)
    files |= {f"tables/{name}.tex": latex_bytes(table, title) for name, table in tables.items()}
    panels = _embed_figure(
        "The mean of eight measures for each L1. Each line is a 95% confidence interval.", images["svg"]
    )
    page = _render("profile", profile.record, journal, profile=profile, panels=panels, tables=tables)
    return files | {"report.html": page}


def selection_page(selection: Selection, journal: Journal) -> bytes:
    return _render("selection", selection.record, journal, selection=selection)


def sweep_files(sweep: Sweep, journal: Journal) -> dict[str, bytes]:
    tables = sweep_tables(sweep)
    files = _table_files(tables, sweep.record)
    figures = _draw(_chart_drawings(sweep_charts(sweep), sweep.record), files)
    page_tables = [table for name, table in tables.items() if not name.startswith("confusion")]
    all_settings = settings_table("Mean over splits (%)", sweep.summary)
    values = {"figures": figures, "sweep": sweep, "tables": page_tables, "all_settings": all_settings}
    return files | _report_files(
        "sweep", sweep.record, journal, methods.sweep_paragraphs(sweep.record, sweep.summary), **values
    )


def _phrases_csv(evidence: Evidence) -> bytes:
    return csv_bytes([phrase.figures for phrase in evidence.phrases], evidence.columns)


def _overview_drawings(evidence: Evidence) -> list[Drawing]:
    draw = partial(draw_overview, evidence.overview, evidence.labels)
    return [Drawing("evidence", OVERVIEW_CAPTION, draw)] if evidence.overview.items else []


def _evidence_values(evidence: Evidence, overview: list[dict[str, str]]) -> dict[str, Any]:
    context = {"tables": evidence_tables, "reasons": REASONS, "max_phrases": _MAX_PHRASES_SHOWN}
    return {"evidence": evidence, "overview": overview} | context


def _report_files(
    template: str, record: dict[str, Any], journal: Journal, paragraphs: list[str], **values: Any
) -> dict[str, bytes]:
    page = _render(template, record, journal, methods=paragraphs, **values)
    return {"report.html": page, "methods.txt": methods.as_text(paragraphs).encode()}


def _table_files(tables: dict[str, Table], record: dict[str, Any]) -> dict[str, bytes]:
    files = {}
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = grid_as_csv(table.data_header, table.data_rows)
        files[f"tables/{name}.tex"] = latex_bytes(table, record["study"]["title"])
    return files


def _chart_drawings(charts: list[Chart], record: dict[str, Any]) -> list[Drawing]:
    return [
        Drawing(chart.name, chart.caption, partial(draw_chart, chart, record["study"]["title"])) for chart in charts
    ]


def _draw(drawings: list[Drawing], files: dict[str, bytes], map_in_parallel: MapFunction = map) -> list[dict[str, str]]:
    """Add each figure's SVG and PDF to `files`, and return its caption and data URI for the page."""
    figures = []
    for drawing, images in zip(drawings, map_in_parallel(_render_drawing, drawings), strict=True):
        files |= {f"figures/{drawing.name}.{suffix}": data for suffix, data in images.items()}
        figures.append(_embed_figure(drawing.caption, images["svg"]))
    return figures


def _render_drawing(drawing: Drawing) -> dict[str, bytes]:
    return render_figure(drawing.draw(), ("svg", "pdf"))


def _direction(text: str) -> str:
    """Return the HTML `dir` of a text. A browser's `auto` would look only at the first letter."""
    return "rtl" if is_right_to_left(text) else "ltr"


def _embed_figure(caption: str, svg: bytes) -> dict[str, str]:
    return {"caption": caption, "source": f"data:image/svg+xml;base64,{b64encode(svg).decode()}"}


def _render(template: str, record: dict[str, Any], journal: Journal, **values: Any) -> bytes:
    recipe = json.dumps(
        {key: value for key, value in record["recipe"].items() if key != "chosen_on"}, indent=2, ensure_ascii=False
    )
    names = [posixpath.basename(source["path"].rstrip("/")) for source in record["study"]["corpus"]]
    values["in_corpus"] = f" in {names[0]}" if len(names) == 1 and names[0].strip(".") else ""
    return _template(template).render(record=record, journal=journal, recipe=recipe, **values).encode()


@cache
def _template(name: str) -> Any:
    return template_environment().get_template(f"{name}.html")


def template_environment(*packages: str) -> Any:
    """Return a Jinja environment in which these packages' templates take precedence over the report's."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "nli_spark.report")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals |= {
        "score_tables": score_tables,
        "findings": findings,
        "plural": plural,
        "log": math.log,
        "probability": probability,
        "span": span,
        "flags": FLAGS,
        "direction": _direction,
    }
    environment.globals |= {"shade_chunks": shade_chunks, "max_shaded_chunks": max_shaded_chunks}
    environment.filters |= {"percent": percent, "thousands": "{:,}".format, "printable": escape_controls}
    return environment


def max_shaded_chunks(n_texts: int) -> int:
    """Return how many chunks of each text to show on a page of `n_texts` texts. A chunk takes about 80 bytes."""
    return max(_MAX_CHUNKS_PER_PAGE // n_texts, _MIN_CHUNKS)


def shade_chunks(chunks: list[str], contributions: np.ndarray) -> list[tuple[str, str, str]]:
    """Return each chunk's text, its trailing white space, and the colour that shows its contribution."""
    alphas = _MAX_OPACITY * np.minimum(
        np.abs(contributions) / (np.quantile(np.abs(contributions), _CLIP_QUANTILE) or np.inf), 1
    )
    return [
        (
            chunk.rstrip(),
            chunk[len(chunk.rstrip()) :],
            f"rgba({_FOR_RGB if value > 0 else _AGAINST_RGB}, {alpha:.2f})",
        )
        for chunk, value, alpha in zip(chunks, contributions.tolist(), alphas, strict=True)
    ]
