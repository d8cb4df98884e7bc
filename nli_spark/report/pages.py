"""HTML reports: one file each, with no script and nothing to fetch."""

import json
from base64 import b64encode
from typing import Any

from nli_spark.journal import Journal
from nli_spark.report import views
from nli_spark.report.charts import evaluation_charts, sweep_charts
from nli_spark.report.figures import Chart, draw
from nli_spark.report.latex import latex_bytes
from nli_spark.report.sweep_tables import settings, sweep_tables
from nli_spark.report.tables import grid_as_csv
from nli_spark.studies.evaluation import Evaluation
from nli_spark.studies.sweeping import Sweep


def evaluation_files(evaluation: Evaluation, journal: Journal) -> dict[str, bytes]:
    title = evaluation.record["study"]["title"]
    figures = [_figure(chart, draw(chart, title)["svg"]) for chart in evaluation_charts(evaluation.results)]
    return {
        "report.html": _render("evaluation", evaluation.record, journal, figures=figures, scores=evaluation.results)
    }


def sweep_files(sweep: Sweep, journal: Journal) -> dict[str, bytes]:
    title, tables = sweep.record["study"]["title"], sweep_tables(sweep)
    files: dict[str, bytes] = {}
    figures = []
    for chart in sweep_charts(sweep):
        drawn = draw(chart, title, ("svg", "pdf"))
        files |= {f"figures/{chart.name}.{kind}": data for kind, data in drawn.items()}
        figures.append(_figure(chart, drawn["svg"]))
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = grid_as_csv(table.header, table.rows)
        files[f"tables/{name}.tex"] = latex_bytes(table.view, title)
    shown = [table.view for name, table in tables.items() if not name.startswith("confusion")]
    everything = settings("Mean over splits (%)", sweep.summary)
    page = _render("sweep", sweep.record, journal, figures=figures, sweep=sweep, tables=shown, everything=everything)
    return files | {"report.html": page}


def _figure(chart: Chart, svg: bytes) -> dict[str, str]:
    return {"caption": chart.caption, "source": f"data:image/svg+xml;base64,{b64encode(svg).decode()}"}


def _render(template: str, record: dict[str, Any], journal: Journal, **values: Any) -> bytes:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nli_spark.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals["views"] = views
    environment.filters |= {"percent": views.percent, "thousands": "{:,}".format}
    recipe = json.dumps(record["recipe"], indent=2, ensure_ascii=False)
    page = environment.get_template(f"{template}.html")
    return page.render(record=record, journal=journal, recipe=recipe, **values).encode()
