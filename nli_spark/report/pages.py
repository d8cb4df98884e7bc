"""HTML reports: one file each, with no script and nothing to fetch."""

import json
from base64 import b64encode
from typing import Any

from nli_spark.journal import Journal
from nli_spark.report import views
from nli_spark.report.charts import evaluation_charts, sweep_charts
from nli_spark.report.figures import Chart, draw
from nli_spark.studies.evaluation import Evaluation
from nli_spark.studies.sweeping import Sweep


def evaluation_files(evaluation: Evaluation, journal: Journal) -> dict[str, bytes]:
    title = evaluation.record["study"]["title"]
    figures = [_figure(chart, draw(chart, title)["svg"]) for chart in evaluation_charts(evaluation.results)]
    return {
        "report.html": _render("evaluation", evaluation.record, journal, figures=figures, scores=evaluation.results)
    }


def sweep_files(sweep: Sweep, journal: Journal) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    figures = []
    for chart in sweep_charts(sweep):
        drawn = draw(chart, sweep.record["study"]["title"])
        files |= {f"figures/{chart.name}.{kind}": data for kind, data in drawn.items()}
        figures.append(_figure(chart, drawn["svg"]))
    return files | {"report.html": _render("sweep", sweep.record, journal, figures=figures, sweep=sweep)}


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
