"""The job `train`."""

from nli_spark.commands.outcome import Outcome, required
from nli_spark.corpus.loading import load_corpus
from nli_spark.corpus.reading import read_inputs
from nli_spark.errors import plural
from nli_spark.learn.model_files import MARKER, write_model
from nli_spark.publish import publish_folder
from nli_spark.report import views
from nli_spark.run import Run
from nli_spark.studies.training import train


def main(run: Run) -> Outcome:
    target = run.locate(required(run.study.model, "--model"))
    with publish_folder(target, MARKER, overwrite=run.study.overwrite) as draft:
        model = train(run, load_corpus(run, read_inputs(run), labelled=True))
        write_model(model, draft)
    return Outcome(
        f"Recipe {run.recipe.name}, with {plural(model.record['features'], 'feature')}.",
        [views.label_counts("Trained on", model.record["data"]["labels"])],
        str(target),
    )
