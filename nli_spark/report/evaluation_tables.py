"""The tables of an evaluation, each with a note on how to read it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nli_spark.evaluation.results import (
    HEADLINE_METRICS,
    ConfusedPair,
    HeadlineScores,
    Record,
    Results,
    SubgroupScores,
)
from nli_spark.report import score_tables
from nli_spark.report.table import Table, percent, percent_interval

_MAX_ROWS = 25
# The title, header and number of text columns of each table that has rows for every recipe.
_SYSTEM_TABLES = {
    "across-corpora": ("Scores in each corpus", ["Tested on", "Accuracy", "Macro-F1", "Mean recall"], 1),
    "cut-texts": ("Scores with the test texts cut short", ["Words", "Texts cut", "Accuracy", "Macro-F1"], 0),
    "corrected-texts": (
        "Scores on the test texts that have corrections",
        ["Version", "Texts", "Accuracy", "Macro-F1"],
        1,
    ),
}
_NOTES = {
    "across-corpora": "The same recipe, tested within the training corpus and on the test corpus. Compare them by mean "
    "recall, the average share of each L1 that is recognised, since it does not depend on how common the L1s are. "
    "Transductive means that the model also learned from the test texts, without their labels.",
    "cut-texts": "The same models, tested on only the first words of each text. This shows how much text they need. "
    "“Texts cut” counts the texts that were longer than that.",
    "corrected-texts": "The same models, tested on the same texts before and after their errors were corrected. A drop "
    "shows how much the models rely on errors.",
    "abstention": "If the model answers only when it has at least this confidence, it answers this share of the texts, "
    "and is right this often.",
    "candidates": "For each text, the model lists the L1s that it cannot rule out. The table shows how often such a "
    "list should include the true L1, how often it did, and how many L1s it holds on average.",
    "topic-control": "Masked names are hidden from the model. Held-out prompts are essay topics that it was not "
    "trained on. A score that falls in those rows owes something to what the writers wrote about.",
    "unseen-l1s": "Each L1 was left out of training in turn, so every answer for it is wrong. The table shows the most "
    "common answer, and how often the model was nevertheless confident, compared with when it was trained on that L1.",
    "learning-curve": "Scores on the same test texts, from models that were trained on fewer authors. If they are "
    "still rising in the last rows, more essays would help.",
    "confused-pairs": "For each pair, how often texts of A were classified as B, and the reverse. The last column "
    "gives those mistakes as a share of all the answers for the two L1s.",
    "breakdown": "Accuracy is the share of right answers, and macro-F1 gives every L1 the same weight. The baseline "
    "is what always giving that row's most common L1 would score. An accuracy is informative if its whole interval is "
    "above that.",
}
_LENGTH_NOTE = " Those who write more may differ in other ways too. --cut-texts shows the effect of length alone."
_MASKING_LABELS = {False: "kept", True: "masked"}
_PROMPT_LABELS = {False: "shared", True: "held out"}


def evaluation_tables(results: Results) -> dict[str, Table]:
    by_l1 = [
        {"l1": label, **results.per_l1[label].as_json(), "f1_low": low, "f1_high": high}
        for label, (low, high) in results.f1_intervals.items()
    ]
    headlines = [
        {"score": key, "value": results.score(key), "low": low, "high": high}
        for key, (low, high) in results.intervals.items()
    ]
    tables = {
        "scores": score_tables.headline(results).with_records(headlines),
        "by-l1": score_tables.per_l1(results).with_records(by_l1),
        "confusion": score_tables.confusion(
            results, "Confusion matrix, summed over splits (rows are true L1s)", results.tree
        ),
        "by-split": _with_records(score_tables.per_split(results), results.splits),
    }
    if results.confused_pairs:
        tables["confused-pairs"] = most_confused(results.confused_pairs)
    if results.recipes:
        tables["recipes"] = score_tables.side_by_side(results.recipes)
        tests = [
            {"recipe": name, "score": key, "difference": test.difference, "p": test.p}
            | {"low": test.interval[0], "high": test.interval[1]}
            for name, system in results.recipes.items()
            for key, test in system.against_first.items()
        ]
        tables["paired-tests"] = score_tables.paired_tests(results.recipes).with_records(tests)
    return tables | breakdowns(results) | optional_tables(results)


def breakdowns(results: Results) -> dict[str, Table]:
    """Return a table of scores for each grouping of the texts, such as by level, prompt or length."""
    return {
        f"by-{name}": _with_records(_breakdown(name, rows, results.unit), rows) for name, rows in results.by.items()
    }


def optional_tables(results: Results) -> dict[str, Table]:
    """Return the tables of the optional analyses that were run, such as abstention or the learning curve."""
    tables = {}
    if abstention := results.abstention:
        cells = [[percent(abstention.min_confidence), percent(abstention.coverage), percent(abstention.accuracy)]]
        header = ["Minimum confidence", "Texts answered", "Accuracy on those"]
        tables["abstention"] = _with_records(Table("Answering only when confident (%)", header, cells, 0), [abstention])
    if sets := results.candidates:
        cells = [[percent(sets.coverage), percent(sets.covered), f"{sets.mean_size:.2f}"]]
        header = ["Target (%)", "Include the true L1 (%)", "Mean size"]
        tables["candidates"] = _with_records(Table("Lists of candidate L1s", header, cells, 0), [sets])
    if controls := results.topic_control:
        cells = [
            [
                _MASKING_LABELS[row.names_masked],
                _PROMPT_LABELS[row.prompts_held_out],
                *score_tables.format_headline_scores(row),
            ]
            for row in controls
        ]
        header = ["Names", "Prompts", "Accuracy", "Macro-F1"]
        tables["topic-control"] = _with_records(
            Table("Scores with topic controlled (%, with 95% intervals)", header, cells, 2), controls
        )
    if unseen := results.unseen_l1s:
        cells = [
            [
                row.l1,
                f"{row.taken_for} ({percent(row.taken_for_share)})",
                percent(row.confident),
                percent(row.confident_when_taught),
            ]
            for row in unseen
        ]
        title = f"Answers with a confidence of {unseen[0].min_confidence:.0%} or more, for an unknown L1 (%)"
        header = ["L1", "Most often classified as", "Not trained on", "Trained on"]
        tables["unseen-l1s"] = _with_records(Table(title, header, cells, 2), unseen)
    if points := results.learning_curve:
        cells = [[f"{point.training_texts:,.0f}", *score_tables.format_headline_scores(point)] for point in points]
        header = ["Training texts", "Accuracy", "Macro-F1"]
        tables["learning-curve"] = _with_records(
            Table("Learning curve (%, with 95% intervals)", header, cells, 0), points
        )
    return {key: replace(table, note=_NOTES[key]) for key, table in (tables | _system_tables(results)).items()}


def _system_tables(results: Results) -> dict[str, Table]:
    """Return the tables of the optional analyses that cover every recipe, and name it if there are several."""
    rows: dict[str, list[tuple[str, list[str], dict[str, Any]]]] = defaultdict(list)
    for name, system in results.systems.items():
        for transfer in system.across_corpora:
            tested_on = "training corpus (cross-validated)" if transfer.corpus == "training" else "test corpus"
            tested_on += ", adapted (transductive)" * transfer.adapted + ", names masked" * transfer.names_masked
            cells = [tested_on, *score_tables.format_headline_scores(transfer), percent(transfer.mean_recall)]
            rows["across-corpora"].append((name, cells, _flatten(transfer)))
        for cut in system.cut_texts:
            cells = [f"{cut.words:,}", f"{cut.texts_cut:,}", *score_tables.format_headline_scores(cut)]
            rows["cut-texts"].append((name, cells, _flatten(cut)))
        if corrected := system.corrected_texts:
            headline = HeadlineScores(**corrected.model_dump(include=set(HeadlineScores.model_fields)))
            for version, scores in (("as written", corrected.as_written), ("corrected", headline)):
                cells = [version, f"{corrected.texts:,}", *score_tables.format_headline_scores(scores)]
                record = {"version": version, "texts": corrected.texts} | _flatten(scores)
                rows["corrected-texts"].append((name, cells, record))
    tables = {}
    for key, table_rows in rows.items():
        title, header, text_columns = _SYSTEM_TABLES[key]
        if results.recipes:
            header, text_columns = ["Recipe", *header], text_columns + 1
            table_rows = [(name, [name, *cells], {"recipe": name} | record) for name, cells, record in table_rows]
        table = Table(f"{title} (%, with 95% intervals)", header, [cells for _, cells, _ in table_rows], text_columns)
        tables[key] = table.with_records([record for _, _, record in table_rows])
    return tables


def most_confused(pairs: list[ConfusedPair]) -> Table:
    cells = [
        [pair.first, pair.second, f"{pair.first_as_second:,}", f"{pair.second_as_first:,}", percent(pair.share)]
        for pair in pairs
    ]
    header = ["A", "B", "A as B", "B as A", "% of their answers"]
    return _with_records(Table("The most confused pairs", header, cells, 2, note=_NOTES["confused-pairs"]), pairs)


def _with_records(table: Table, records: Sequence[Record]) -> Table:
    return table.with_records(list(map(_flatten, records)))


def _flatten(record: Record) -> dict[str, Any]:
    """Return a record's fields without the nested ones. Any headline scores come last, with their interval bounds."""
    row = {key: value for key, value in record.as_json().items() if not isinstance(value, dict)}
    if isinstance(record, HeadlineScores):
        for key in HEADLINE_METRICS:
            row[key] = row.pop(key)
        for key, (low, high) in record.intervals.items():
            row |= {f"{key}_low": low, f"{key}_high": high}
    return row


def _breakdown(name: str, rows: list[SubgroupScores], unit: str) -> Table:
    largest = sorted(rows, key=lambda row: -row.texts)[:_MAX_ROWS]
    cells = []
    for row in (row for row in rows if row in largest):
        subgroup = getattr(row, name)
        interval = "one author" if row.low is None else percent_interval([row.low, row.high])
        scores = [percent(row.accuracy), interval, percent(row.macro_f1), percent(row.commonest_l1_share)]
        n_tested = row.authors if unit == "author" else row.texts
        cells.append([subgroup if len(subgroup) <= 40 else f"{subgroup[:37]}...", f"{n_tested:,}", *scores])
    title_suffix = f", for the {_MAX_ROWS} largest of {len(rows):,}" if len(rows) > _MAX_ROWS else ""
    note = _NOTES["breakdown"] + _LENGTH_NOTE * (name == "length")
    heading = "Words" if name == "length" else name.title()
    header = [heading, "Tested", "Accuracy", "95% interval", "Macro-F1", "Baseline"]
    return Table(f"Scores by {name} (%){title_suffix}", header, cells, note=note)
