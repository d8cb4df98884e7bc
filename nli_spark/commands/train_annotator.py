"""The job `train-annotator`."""

from nli_spark.annotation.spark_nlp_training import train_pipeline
from nli_spark.commands.outcome import RUN_FORMAT, Outcome, output_folder
from nli_spark.commands.run import Run
from nli_spark.errors import InputError, plural
from nli_spark.text.conllu import sentences


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        corpus = run.corpus(labelled=False)
        if not all(corpus.annotators.values()):
            raise InputError("An annotator is trained on a treebank. Give .conllu files.")
        documents = [corpus.rows_in_use(name).select("conllu").collect()["conllu"] for name in corpus.rows]
        treebank = [one for source in documents for conllu in source.to_pylist() for one in sentences(conllu or "")]
        train_pipeline(run.runner, treebank, run.study.annotate, draft.folder)
        draft.record = RUN_FORMAT | run.record(corpus.describe())
    usage = f"--set annotator.kind=spark-nlp --set annotator.model={run.study.out}"
    return Outcome(f"Trained on {plural(len(treebank), 'sentence')}. Use it with {usage}", written=str(run.study.out))
