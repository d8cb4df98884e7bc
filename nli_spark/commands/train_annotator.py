"""The `train-annotator` job, which trains a Spark NLP pipeline on a CoNLL-U treebank."""

from nli_spark.annotation.spark_nlp_training import train_pipeline
from nli_spark.commands.job import OUTPUT_KEYS, READING_KEYS, Job, Outcome, Work
from nli_spark.commands.outputs import output_folder, write_run
from nli_spark.commands.run import Run
from nli_spark.errors import InputError, plural
from nli_spark.text.conllu import parse_conllu


def main(run: Run) -> Outcome:
    with output_folder(run) as draft:
        corpus = run.corpus(labelled=False)
        if not all(corpus.annotators.values()):
            raise InputError("An annotator can be trained only on a treebank. Give .conllu files as the input.")
        documents = [corpus.rows_in_use(name).select("conllu").collect()["conllu"] for name in corpus.rows]
        treebank = [
            tokens for column in documents for text in column.to_pylist() for tokens in parse_conllu(text or "")
        ]
        train_pipeline(run.runner, treebank, run.study.annotate, draft.folder)
        write_run(draft, {}, run.record(corpus))
    usage = f"--set annotator.kind=spark-nlp --set annotator.model={run.study.out}"
    return Outcome(f"Trained on {plural(len(treebank), 'sentence')}. Use it with {usage}", written=str(run.study.out))


_KEYS = [*READING_KEYS, *OUTPUT_KEYS, "annotate.layers", "annotate.iterations"]
JOB = Job("train-annotator", _KEYS, lambda settings: Work(needs_spark_nlp=True), prevents_leaks=False)
