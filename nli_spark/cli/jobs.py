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
        "Sweep, evaluate, train and predict on a synthetic sample.",
        "--out demo",
        [option("--out", "out", "DIR", "The folder to write.  [default: nli-spark-demo]")],
        _add_demo_defaults,
    ),
    "inspect": Command(
        "Show what a corpus holds, and the ways in which its labels could leak.",
        "essays.xlsx --column l1='home language'",
        [options.corpus(), options.as_json],
    ),
    "ngrams": Command(
        "Mine recurring n-grams, and write them with each document's vector.",
        "essays.jsonl --out ngrams --max-n 5",
        [
            options.corpus_to_folder,
            option("--stream", "ngrams.stream", "NAME", options.STREAMS_HELP),
            option("--min-df", "ngrams.min_df", "N", "The fewest documents that an n-gram must be in.  [default: 2]"),
            option("--max-n", "ngrams.max_n", "N", "The greatest length.  [default: none]"),
        ],
    ),
    "evaluate": Command(
        "Score a recipe, or several side by side, under one protocol.\n\nWith no protocol named it uses --test, else "
        "the column `fold`, else the column `split`, else five stratified folds grouped by author.",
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
                "--predictions", "evaluate.predictions", "FILE", "Another system's answers, to compare.", multiple=True
            ),
            option(
                "--by", "evaluate.by", "text|author", "Score one answer for each text, or each author.  [default: text]"
            ),
            switch("--unseen-l1s", "evaluate.unseen_l1s", "Also hold out each L1 in turn."),
            switch("--learning-curve", "evaluate.learning_curve", "Also train on fewer authors."),
            switch("--topic-control", "evaluate.topic_control", "Also mask names and hold prompts out."),
            switch("--adapt", "evaluate.adapt", "Also learn from the texts of --test, without their labels."),
            switch(
                "--corrected-texts", "evaluate.corrected_texts", "Also score the texts with their errors corrected."
            ),
            switch("--cut-texts", "evaluate.cut_texts", "Also score the texts cut to 50, 100, 200 and 400 words."),
        ],
    ),
    "sweep": Command(
        "Score each n and each [1, n] over random splits.",
        "essays.jsonl --out sweep --max-n 5",
        [
            options.corpus_to_folder,
            options.test,
            option("--max-n", "sweep.max_n", "N", "The greatest length.  [default: 10]"),
            option("--stream", "sweep.streams", "A,B", "Any streams.  [default: word, pos, ocpos]"),
        ],
    ),
    "train": Command(
        "Fit one model and save it.",
        "essays.jsonl --model model",
        [
            options.corpus(),
            option("--model", "model", "DIR", "The model folder to write."),
            option("--adapt-to", "adapt_to", "TEXTS", "Unlabelled texts that the model is for.", multiple=True),
            options.stream,
            options.training_flags,
        ],
    ),
    "predict": Command(
        "Tell the L1 of each text with a saved model. The INPUT - is standard input.",
        "new.jsonl --model model --out predictions.csv",
        [
            options.corpus("INPUT..."),
            option("--model", "model", "DIR", "A folder that `train` wrote, or a registry."),
            option("--out", "out", "FILE", f"{options.TABLE_HELP}  [default: print the answers]"),
            switch("--explain", "predict.explain", "Also write a page, beside FILE, that shades the evidence."),
            option("--against", "predict.against", "L1", "Explain against this L1.  [default: the runner-up]"),
            option(
                "--by", "predict.by", "text|author", "One answer for each text, or for each author.  [default: text]"
            ),
            switch("--flags", "predict.flags", "Write `flags` for a model without probabilities too."),
            options.decision_flags,
            options.language_model,
        ],
    ),
    "weights": Command(
        "List what weighs most for each L1 in a model.",
        "--model model",
        [
            option("--model", "model", "DIR", "A folder that `train` wrote, or a registry."),
            option("--most", "weights.most", "N", "How many features for each L1 and block.  [default: 10]"),
            option("--out", "out", "FILE", "A .csv, .jsonl or .parquet file for them, with their weights."),
            switch("--overwrite", "overwrite", "Replace an earlier output."),
        ],
        omits_shared_flags=True,
    ),
    "evidence": Command(
        "Test what each L1 over-uses and under-uses. Name a pair with --labels.",
        "essays.jsonl --out evidence --labels German,French",
        [
            options.corpus_to_folder,
            option("--stream", "evidence.stream", "NAME", f"{options.COUNTED_STREAM_HELP}  [default: word]"),
            option(
                "--item", "evidence.items", "TEXT", "An item to test in a list of your own. Repeat it.", multiple=True
            ),
            option("--max-n", "evidence.max_n", "N", "The greatest length.  [default: 4]"),
            options.controls,
            options.mask_names,
        ],
    ),
    "concordance": Command(
        'Show a phrase in context, with its rate in each L1.\n\nQUERY holds words and tags, such as "very JJ" or '
        '"DET NOUN". A * stands for any letters or any one word, ? for one letter, and a|b for either word.',
        'essays.jsonl "depend* of"',
        [
            options.corpus("CORPUS... QUERY"),
            option(
                "--stream", "concordance.stream", "NAME", f"{options.COUNTED_STREAM_HELP}  [default: words and tags]"
            ),
            option("--lines", "concordance.lines", "N", "How many lines to print.  [default: 20]"),
            option("--out", "out", "FILE", f"For every line. {options.TABLE_HELP}"),
        ],
        _split_off_query,
    ),
    "profile": Command(
        "Measure the language of each L1's essays, and of each essay.",
        "essays.jsonl --out profile",
        [options.corpus_to_folder, options.controls],
    ),
    "select": Command(
        "Choose feature families, and write them as a recipe.",
        "essays.jsonl --out selection",
        [options.corpus_to_folder, options.language_model],
    ),
    "annotate": Command(
        "Tag and parse a corpus once, and store it for the other jobs.",
        "essays.jsonl --out annotated",
        [options.corpus_to_folder, switch("--conllu", "annotate.conllu", "Also write it as one CoNLL-U file.")],
    ),
    "train-annotator": Command(
        "Train a Spark NLP pipeline on CoNLL-U files.",
        "en_ewt-ud-train.conllu --out pipeline",
        [options.corpus("TREEBANK..."), options.out_folder],
    ),
    "serve": Command(
        "Serve a model over HTTP, and pages to try it and to explore a run.\n\nCORPUS says where the run's corpus is, "
        "if it has moved.",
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
                "Any but this machine's own needs NLI_SPARK_TOKEN.  [default: 127.0.0.1]",
            ),
            option(
                "--public-url", "serve.public_url", "URL", "The address at which a reverse proxy offers this server."
            ),
            option("--no-pages", "serve.pages", None, "Serve only the HTTP interface.", flag_value=False),
            option("--log-level", "serve.log_level", "LEVEL", "debug, info, warning or error.  [default: info]"),
            options.decision_flags,
            options.language_model,
            options.cache,
        ],
        omits_shared_flags=True,
    ),
    "retrain": Command(
        "Train a new version, and serve it unless it is worse.\n\nThe exit status is 3 if it is not promoted. With the "
        "same data and recipe, the last decision is repeated.",
        "essays/ --registry registry",
        [
            options.corpus(),
            options.registry,
            option(
                "--held-out",
                "retrain.held_out",
                "SHARE",
                "Of the authors. A registry keeps its first.  [default: 0.15]",
            ),
            option("--margin", "retrain.margin", "SHARE", "The loss of macro-F1 that is put up with.  [default: 0.02]"),
            switch("--force", "retrain.force", "Promote the candidate even if it is worse."),
            options.training_flags,
        ],
    ),
    "versions": Command(
        "List a registry's versions.",
        "--registry registry",
        [options.registry, options.as_json],
        omits_shared_flags=True,
    ),
    "rollback": Command(
        "Serve an earlier version, and hold it until `release`.",
        "--registry registry",
        [
            options.registry,
            option("--to", "rollback.to", "VERSION", "The version to serve.  [default: the one that served before]"),
        ],
        omits_shared_flags=True,
    ),
    "release": Command(
        "End a rollback's hold, so that `retrain` may promote again.",
        "--registry registry",
        [options.registry],
        omits_shared_flags=True,
    ),
    "prune": Command(
        "Delete old versions, but never the one serving.",
        "--registry registry --keep 10",
        [
            options.registry,
            option("--keep", "prune.keep", "N", "How many of the newest versions to keep.  [default: 5]"),
        ],
        omits_shared_flags=True,
    ),
    "cache": Command(
        "Show the size of the cache, or prune it.",
        "--prune 30",
        [options.cache, options.prune_cache],
        omits_shared_flags=True,
    ),
}
