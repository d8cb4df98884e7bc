"""HTML reports: one file each, with no script and nothing to fetch."""

import json
from base64 import b64encode
from typing import Any

from nli_spark.analysis.profiling import Profile
from nli_spark.analysis.selection import Selection
from nli_spark.evaluation.comparison import Evaluation
from nli_spark.evaluation.sweeping import Sweep
from nli_spark.feedback.journal import Journal
from nli_spark.models.calibration import describe_prior
from nli_spark.models.explanation import Explanation
from nli_spark.models.model import FLAGS, Model
from nli_spark.report import profile_tables, views
from nli_spark.report.charts import confidence_charts, evaluation_charts, sweep_charts
from nli_spark.report.figures import draw
from nli_spark.report.latex import latex_bytes
from nli_spark.report.marking import passages
from nli_spark.report.panels import draw_panels
from nli_spark.report.sweep_tables import settings, sweep_tables
from nli_spark.report.tables import grid_as_csv, rows_as_csv


def evaluation_files(evaluation: Evaluation, journal: Journal) -> dict[str, bytes]:
    title = evaluation.record["study"]["title"]
    results, files = evaluation.results, {}
    figures = [_figure(chart.caption, draw(chart, title)["svg"]) for chart in evaluation_charts(results)]
    if "recipes" in results:
        header, *rows = views.side_by_side_grid(results["recipes"])
        files["tables/recipes.csv"] = grid_as_csv(header, rows)
        files["tables/recipes.tex"] = latex_bytes(views.side_by_side(results["recipes"]), title)
    if evaluation.evidence:
        files["evidence.csv"] = rows_as_csv([one.figures for one in evaluation.evidence])
        files["evidence.html"] = _render("evidence", evaluation.record, journal, evidence=evaluation.evidence)
    trust = [_figure(chart.caption, draw(chart, title)["svg"]) for chart in confidence_charts(results)]
    values = {"figures": figures, "trust": trust, "scores": results, "has_evidence": bool(evaluation.evidence)}
    return files | {"report.html": _render("evaluation", evaluation.record, journal, **values)}


def explanation_page(model: Model, explanations: list[Explanation], journal: Journal) -> bytes:
    values = {"model": model, "prior": describe_prior(model.recipe.prior), "passages": passages, "flags": FLAGS}
    return _render("explanation", model.record, journal, explanations=explanations, **values)


def profile_files(profile: Profile, journal: Journal) -> dict[str, bytes]:
    title = profile.record["study"]["title"]
    drawn = draw_panels(profile.measures, title)
    files = {f"figures/profile.{kind}": data for kind, data in drawn.items()}
    files |= {"profile.csv": rows_as_csv(profile.measures), "essays.csv": rows_as_csv(profile.essays)}
    tables = {"means": profile_tables.means(profile)}
    if profile.distances:
        rows = [[label, *apart.values()] for label, apart in profile.distances.items()]
        files["distances.csv"] = grid_as_csv(["l1", *profile.distances], rows)
        tables |= {"effects": profile_tables.effects(profile), "resemblance": profile_tables.resemblance(profile)}
    if profile.stability:
        files["stability.csv"] = rows_as_csv(profile.stability)
        tables["stability"] = profile_tables.stability(profile)
    files |= {f"tables/{name}.tex": latex_bytes(view, title) for name, view in tables.items()}
    panels = _figure("Means over essays. Lines are 95% intervals, from resampling authors.", drawn["svg"])
    page = _render("profile", profile.record, journal, profile=profile, panels=panels, tables=tables)
    return files | {"report.html": page}


def selection_page(selection: Selection, journal: Journal) -> bytes:
    return _render("selection", selection.record, journal, selection=selection)


def sweep_files(sweep: Sweep, journal: Journal) -> dict[str, bytes]:
    title, tables = sweep.record["study"]["title"], sweep_tables(sweep)
    files: dict[str, bytes] = {}
    figures = []
    for chart in sweep_charts(sweep):
        drawn = draw(chart, title, ("svg", "pdf"))
        files |= {f"figures/{chart.name}.{kind}": data for kind, data in drawn.items()}
        figures.append(_figure(chart.caption, drawn["svg"]))
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = grid_as_csv(table.header, table.rows)
        files[f"tables/{name}.tex"] = latex_bytes(table.view, title)
    shown = [table.view for name, table in tables.items() if not name.startswith("confusion")]
    everything = settings("Mean over splits (%)", sweep.summary)
    page = _render("sweep", sweep.record, journal, figures=figures, sweep=sweep, tables=shown, everything=everything)
    return files | {"report.html": page}


def _figure(caption: str, svg: bytes) -> dict[str, str]:
    return {"caption": caption, "source": f"data:image/svg+xml;base64,{b64encode(svg).decode()}"}


def _render(template: str, record: dict[str, Any], journal: Journal, **values: Any) -> bytes:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nli_spark.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals["views"] = views
    environment.filters |= {"percent": views.percent, "thousands": "{:,}".format}
    recipe = json.dumps(
        {key: value for key, value in record["recipe"].items() if key != "chosen_on"}, indent=2, ensure_ascii=False
    )
    page = environment.get_template(f"{template}.html")
    return page.render(record=record, journal=journal, recipe=recipe, **values).encode()
