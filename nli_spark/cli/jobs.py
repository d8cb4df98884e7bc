"""The jobs of the command line. To add one, write commands/NAME.py, and give its help and flags here.

A job's module is imported only when it runs, so that `--help` is quick.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nli_spark.cli import options
from nli_spark.cli.options import Decorator, option, switch

Overrides = dict[str, Any]


@dataclass(frozen=True)
class Command:
    """The help text and flags with which a job appears on the command line."""

    help: str
    example: str  # what follows the job's name
    flags: list[Decorator]
    adjust_overrides: Callable[[Overrides], Overrides] = dict  # rewrites the overrides before the job is configured
    omits_shared_flags: bool = False  # whether --study and --set are the only shared flags that it takes


def _add_demo_defaults(overrides: Overrides) -> Overrides:
    return {"out": "nli-spark-demo"} | overrides | {"title": "Synthetic sample", "sweep.streams": "word"}


def _split_off_query(overrides: Overrides) -> Overrides:
    *corpus, query = overrides.pop("corpus", [None])
    return overrides | {key: value for key, value in {"corpus": corpus, "concordance.query": query}.items() if value}


JOBS = {
    "demo": Command(
        "Try the main jobs on a small sample of synthetic essays.",
        "--out demo",
        [option("--out", "out", "DIR", "The folder to write.  [default: nli-spark-demo]")],
        _add_demo_defaults,
    ),
    "inspect": Command(
        "Summarise a corpus, and check it for problems.",
        "essays.xlsx --column l1='home language'",
        [options.corpus(), options.as_json],
    ),
    "ngrams": Command(
        "List the recurring n-grams and the texts that use them.",
        "essays.jsonl --out ngrams --max-n 5",
        [
            options.corpus_to_folder,
            option("--stream", "ngrams.stream", "NAME", options.STREAMS_HELP),
            option(
                "--min-df",
                "ngrams.min_df",
                "N",
                "Keep only the n-grams that occur in at least this many documents.  [default: 2]",
            ),
            option("--max-n", "ngrams.max_n", "N", "The maximum n-gram length, in tokens.  [default: no limit]"),
        ],
    ),
    "evaluate": Command(
        "Measure a recipe's accuracy, or compare several recipes.\n\nUnless you pass --protocol, the test texts come "
        "from the first of these that is available: the corpus given with --test, the column `fold`, the column "
        "`split`, or five-fold cross-validation that keeps each author's texts in one fold.",
        "essays.jsonl --out results",
        [
            options.corpus_to_folder,
            options.test,
            options.stream,
            options.decision_flags,
            options.mask_names,
            options.language_model,
            options.controls,
            options.mlflow,
            option(
                "--predictions",
                "evaluate.predictions",
                "FILE",
                "A file of another system's predictions, to compare with.",
                multiple=True,
            ),
            option(
                "--by",
                "evaluate.by",
                "text|author",
                "Whether to score one answer for each text or one for each author.  [default: text]",
            ),
            switch(
                "--unseen-l1s",
                "evaluate.unseen_l1s",
                "Also leave each L1 out of training in turn, to see how the model treats an L1 that it does not know.",
            ),
            switch(
                "--learning-curve",
                "evaluate.learning_curve",
                "Also train on fewer authors, to see whether more essays would help.",
            ),
            switch(
                "--topic-control",
                "evaluate.topic_control",
                "Also score with names hidden and on prompts that were not trained on, to see how much topic helps.",
            ),
            switch(
                "--adapt", "evaluate.adapt", "Adapt the model to the texts of --test, without using their L1 labels."
            ),
            switch(
                "--corrected-texts", "evaluate.corrected_texts", "Also score the texts with their errors corrected."
            ),
            switch(
                "--cut-texts", "evaluate.cut_texts", "Also score the texts shortened to 50, 100, 200 and 400 words."
            ),
        ],
    ),
    "sweep": Command(
        "Compare the accuracy of n-grams of different lengths.\n\nEach length n is scored alone and together with all "
        "shorter lengths, by default on random splits.",
        "essays.jsonl --out sweep --max-n 5",
        [
            options.corpus_to_folder,
            options.test,
            option("--max-n", "sweep.max_n", "N", "The maximum n-gram length, in tokens.  [default: 10]"),
            option(
                "--stream",
                "sweep.streams",
                "A,B",
                "The kinds of token to compare, separated by commas.  [default: word, pos, ocpos]",
            ),
        ],
    ),
    "train": Command(
        "Train a model and save it.",
        "essays.jsonl --model model",
        [
            options.corpus(),
            option("--model", "model", "DIR", "The model folder to write."),
            option(
                "--adapt-to",
                "adapt_to",
                "TEXTS",
                "Adapt the model to these unlabelled texts, which should be of the kind that it will be used on.",
                multiple=True,
            ),
            options.stream,
            options.training_flags,
        ],
    ),
    "predict": Command(
        "Predict the L1 of each text with a saved model.\n\nGive - as the INPUT to read standard input.",
        "new.jsonl --model model --out predictions.csv",
        [
            options.corpus("INPUT..."),
            option("--model", "model", "DIR", "A folder that `train` wrote, or a registry."),
            option("--out", "out", "FILE", f"{options.TABLE_HELP}  [default: print the answers]"),
            switch(
                "--explain",
                "predict.explain",
                "Also write a web page, next to the --out file, that highlights the words behind each answer.",
            ),
            option(
                "--against",
                "predict.against",
                "L1",
                "Explain why each answer was chosen rather than this L1.  [default: the runner-up]",
            ),
            option(
                "--by",
                "predict.by",
                "text|author",
                "Whether to give one answer for each text or one for each author.  [default: text]",
            ),
            switch(
                "--flags",
                "predict.flags",
                "Add the column `flags`, which marks doubtful answers. A model with probabilities always adds it.",
            ),
            options.decision_flags,
            options.language_model,
        ],
    ),
    "weights": Command(
        "List a model's most important features for each L1.",
        "--model model",
        [
            option("--model", "model", "DIR", "A folder that `train` wrote, or a registry."),
            option(
                "--most", "weights.most", "N", "How many features to list for each L1 and feature block.  [default: 10]"
            ),
            option(
                "--out",
                "out",
                "FILE",
                "Also write the features and their weights to this .csv, .jsonl or .parquet file.",
            ),
            switch("--overwrite", "overwrite", "Replace an earlier output."),
        ],
        omits_shared_flags=True,
    ),
    "evidence": Command(
        "Find the phrases that each L1 over-uses or under-uses.\n\nEach L1 is compared with all the others. To "
        "compare just two L1s, name them with --labels.",
        "essays.jsonl --out evidence --labels German,French",
        [
            options.corpus_to_folder,
            option("--stream", "evidence.stream", "NAME", f"{options.COUNTED_STREAM_HELP}  [default: word]"),
            option(
                "--item",
                "evidence.items",
                "TEXT",
                "A word or phrase of your own choice to test. Repeat the option to test several.",
                multiple=True,
            ),
            option("--max-n", "evidence.max_n", "N", "The maximum n-gram length, in tokens.  [default: 4]"),
            options.controls,
            options.mask_names,
        ],
    ),
    "concordance": Command(
        "Show a phrase in context, with its rate in each L1.\n\nQUERY has words and part-of-speech tags, such as "
        '"very JJ" or "DET NOUN". A * stands for any letters or any one word, ? for one letter, and a|b for either '
        "word.",
        'essays.jsonl "depend* of"',
        [
            options.corpus("CORPUS... QUERY"),
            option(
                "--stream", "concordance.stream", "NAME", f"{options.COUNTED_STREAM_HELP}  [default: words and tags]"
            ),
            option("--lines", "concordance.lines", "N", "How many lines to print.  [default: 20]"),
            option("--out", "out", "FILE", f"Also save every matching line. {options.TABLE_HELP}"),
        ],
        _split_off_query,
    ),
    "profile": Command(
        "Compute linguistic measures for each essay and each L1.",
        "essays.jsonl --out profile",
        [options.corpus_to_folder, options.controls],
    ),
    "select": Command(
        "Save the most useful feature families as a recipe.",
        "essays.jsonl --out selection",
        [options.corpus_to_folder, options.language_model],
    ),
    "annotate": Command(
        "Tag and parse a corpus once, for other jobs to reuse.",
        "essays.jsonl --out annotated",
        [
            options.corpus_to_folder,
            switch("--conllu", "annotate.conllu", "Also write the annotated corpus as one CoNLL-U file."),
        ],
    ),
    "train-annotator": Command(
        "Train a Spark NLP pipeline on CoNLL-U files.",
        "en_ewt-ud-train.conllu --out pipeline",
        [options.corpus("TREEBANK..."), options.out_folder],
    ),
    "serve": Command(
        "Start a web server to try a model and explore results.\n\nPrograms can also call the model over HTTP. Give "
        "CORPUS only if the corpus has moved since the results were written.",
        "--model registry --results results",
        [
            options.corpus("[CORPUS...]"),
            option("--model", "model", "DIR", "A folder that `train` wrote, or a registry."),
            option("--results", "serve.results", "DIR", "A folder that `evaluate` or another job wrote."),
            option("--port", "serve.port", "N", "The port, or 0 for any free one.  [default: 8000]"),
            option(
                "--host",
                "serve.host",
                "ADDRESS",
                "The address to listen on. If other machines can reach it, you must set an access token in the "
                "environment variable NLI_SPARK_TOKEN.  [default: 127.0.0.1]",
            ),
            option(
                "--public-url",
                "serve.public_url",
                "URL",
                "The address that users open, if the server is behind a reverse proxy.",
            ),
            option(
                "--no-pages",
                "serve.pages",
                None,
                "Serve only the HTTP interface for programs, without the web pages.",
                flag_value=False,
            ),
            option(
                "--log-level",
                "serve.log_level",
                "LEVEL",
                "How much to log: debug, info, warning or error.  [default: info]",
            ),
            options.decision_flags,
            options.language_model,
            options.cache,
        ],
        omits_shared_flags=True,
    ),
    "retrain": Command(
        "Train a new model version, and use it unless it is worse.\n\nThe exit status is 3 if the new version is not "
        "promoted (put into use). If the data and the recipe have not changed, nothing is trained and the last "
        "decision is repeated.",
        "essays/ --registry registry",
        [
            options.corpus(),
            options.registry,
            option(
                "--held-out",
                "retrain.held_out",
                "SHARE",
                "The share of authors to hold out for testing. It cannot be changed after a registry's first run.  "
                "[default: 0.15]",
            ),
            option(
                "--margin",
                "retrain.margin",
                "SHARE",
                "The drop in macro-F1 that is accepted in a new version, where 0.02 is 2 points.  [default: 0.02]",
            ),
            switch("--force", "retrain.force", "Promote the new version even if it is worse."),
            options.training_flags,
        ],
    ),
    "versions": Command(
        "List the model versions in a registry.",
        "--registry registry",
        [options.registry, options.as_json],
        omits_shared_flags=True,
    ),
    "rollback": Command(
        "Go back to an earlier version of the model.\n\nThis puts the registry on hold: `retrain` will not promote a "
        "new version until you run `release`.",
        "--registry registry",
        [
            options.registry,
            option(
                "--to", "rollback.to", "VERSION", "The version to serve.  [default: the one that was served before]"
            ),
        ],
        omits_shared_flags=True,
    ),
    "release": Command(
        "Let `retrain` promote versions again after a rollback.",
        "--registry registry",
        [options.registry],
        omits_shared_flags=True,
    ),
    "prune": Command(
        "Delete old model versions, but never the one in use.",
        "--registry registry --keep 10",
        [
            options.registry,
            option("--keep", "prune.keep", "N", "How many of the newest versions to keep.  [default: 5]"),
        ],
        omits_shared_flags=True,
    ),
    "cache": Command(
        "Show the size of the cache, or delete its old entries.",
        "--prune 30",
        [options.cache, options.prune_cache],
        omits_shared_flags=True,
    ),
}
