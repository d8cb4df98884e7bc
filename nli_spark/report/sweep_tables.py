"""The tables of a sweep, after Bykh & Meurers 2012."""

from nli_spark.evaluation.results import BestSetting
from nli_spark.evaluation.splits import CROSS_CORPUS, SAME_CORPUS
from nli_spark.evaluation.sweeping import Row, Sweep, best_first_key
from nli_spark.report.score_tables import confusion
from nli_spark.report.table import Table, percent, span

_SETTINGS_NOTE = (
    "An n-gram is a sequence of n items, and [1, n] means all lengths from 1 to n. The stream says what the items are: "
    "words (word), part-of-speech tags (pos), or function words with all other words replaced by their tags (ocpos). "
    "“Features” counts the n-grams used, and SD is the standard deviation of the accuracy over the splits."
)
_DROP_NOTE = "The accuracy on texts of the training corpus and on the other corpus, and the difference between them."


def sweep_tables(sweep: Sweep) -> dict[str, Table]:
    tables = {"best": best_settings(sweep, "Best settings (mean over splits, %)")}
    if {SAME_CORPUS, CROSS_CORPUS} <= sweep.scores.keys():
        tables["drop"] = _cross_corpus_drop(sweep)
    if sweep.first:
        tables["first-best"] = best_settings(sweep.first, "Best settings on the first split, of any length (%)")
        tables["first-confusion"] = _confusion(next(iter(sweep.first.scores.values())), "on the first split")
    for test_set, scores in sweep.scores.items():
        tables[f"confusion-{test_set}"] = _confusion(scores, f"{test_set}, summed over splits")
    return tables


def settings_table(title: str, summary: list[Row]) -> Table:
    """Return a table of the mean scores of each stream, test set and n-gram range."""
    rows = [
        [row["stream"], row["test_set"], span(row["n_min"], row["n_max"]), f"{row['features_mean']:,.0f}"]
        + [percent(row[key]) for key in ("accuracy_mean", "accuracy_sd", "macro_f1_mean")]
        for row in summary
    ]
    return Table(
        title, ["Stream", "Test set", "n", "Features", "Accuracy", "SD", "Macro-F1"], rows, 3, note=_SETTINGS_NOTE
    )


def best_settings(sweep: Sweep, title: str) -> Table:
    """Tabulate the best range [1, n] for each stream and test set, and then the best single n if it differs."""
    best = []
    for stream, test_set in dict.fromkeys((row["stream"], row["test_set"]) for row in sweep.summary):
        rows = _select_rows(sweep, stream, test_set)
        best.append(_best_row([row for row in rows if row["n_min"] == 1]))
        single = _best_row([row for row in rows if row["n_min"] == row["n_max"]])
        if sweep.record["study"]["sweep"]["single_n"] and single is not best[-1]:
            best.append(single)
    return settings_table(title, best).with_records(best)


def _cross_corpus_drop(sweep: Sweep) -> Table:
    """Tabulate the cross-corpus drop in accuracy. As in the paper, each test set uses its own best range [1, n]."""
    rows = []
    for stream in dict.fromkeys(row["stream"] for row in sweep.summary):
        same, cross = (
            _best_row([row for row in _select_rows(sweep, stream, test_set) if row["n_min"] == 1])["accuracy_mean"]
            for test_set in (SAME_CORPUS, CROSS_CORPUS)
        )
        rows.append([stream, same, cross, same - cross])
    cells = [[stream, *map(percent, scores)] for stream, *scores in rows]
    table = Table(
        "Drop across corpora (best [1, n] for each, %)",
        ["Stream", "Same corpus", "Cross-corpus", "Drop"],
        cells,
        note=_DROP_NOTE,
    )
    return table.with_data(["stream", "same_corpus", "cross_corpus", "drop"], rows)


def _confusion(scores: BestSetting, where: str) -> Table:
    setting = f"{scores.stream}, n = {span(scores.n_min, scores.n_max)}"
    return confusion(scores, f"Confusion matrix of {setting}, {where} (rows are true L1s)")


def _select_rows(sweep: Sweep, stream: str, test_set: str) -> list[Row]:
    return [row for row in sweep.summary if (row["stream"], row["test_set"]) == (stream, test_set)]


def _best_row(rows: list[Row]) -> Row:
    return min(rows, key=best_first_key)
