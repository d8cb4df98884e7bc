"""The tables of an evaluation, and the sentences that accompany its scores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from nli_spark.errors import join_with_and, plural
from nli_spark.evaluation.results import (
    HEADLINE_METRICS,
    Adaptation,
    ConfusedPair,
    HeadlineScores,
    Record,
    Results,
    Scores,
    SubgroupScores,
    System,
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
        header = ["Least confidence", "Answered", "Accuracy of those"]
        tables["abstention"] = _with_records(Table("With abstention (%)", header, cells, 0), [abstention])
    if sets := results.candidates:
        cells = [[percent(sets.coverage), percent(sets.covered), f"{sets.mean_size:.2f}"]]
        header = ["Wanted (%)", "Hold the true L1 (%)", "Mean size"]
        tables["candidates"] = _with_records(Table("Sets of candidates", header, cells, 0), [sets])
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
            Table("Topic control (%, with 95% intervals)", header, cells, 2), controls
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
        title = f"Answers with a confidence of {unseen[0].min_confidence:g} or more, for an L1 held out (%)"
        header = ["L1", "Most often taken for", "Never taught", "Taught"]
        tables["unseen-l1s"] = _with_records(Table(title, header, cells, 2), unseen)
    if points := results.learning_curve:
        cells = [[f"{point.training_texts:,.0f}", *score_tables.format_headline_scores(point)] for point in points]
        header = ["Training texts", "Accuracy", "Macro-F1"]
        tables["learning-curve"] = _with_records(
            Table("Learning curve (%, with 95% intervals)", header, cells, 0), points
        )
    return tables | _system_tables(results)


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


def adaptation_sentence(adaptation: Adaptation) -> str:
    shares = join_with_and([f"{label} {share:.0%}" for label, share in adaptation.assumed_shares.items()])
    return (
        f"The model was adapted to {plural(adaptation.texts, 'unlabelled text')}, on the assumption that their "
        f"shares are {shares}."
    )


def transfer_sentences(system: System) -> str:
    """Return the sentences that set a score on a test corpus beside the others, or an empty string."""
    sentences = [adaptation_sentence(system.adaptation)] if system.adaptation else []
    for row in system.across_corpora:
        setting = "Within the training corpus, on the same L1s" if row.corpus == "training" else "On the test corpus"
        if system.adaptation and row.corpus == "test":
            setting += ", with adaptation (transductive)" if row.adapted else ", without adaptation"
        setting += " and with names masked" * row.names_masked
        sentences.append(
            f"{setting}, accuracy was {percent(row.accuracy)}% and mean recall {percent(row.mean_recall)}%."
        )
    return " ".join(sentences)


def most_confused(pairs: list[ConfusedPair]) -> Table:
    cells = [
        [pair.first, pair.second, f"{pair.first_as_second:,}", f"{pair.second_as_first:,}", percent(pair.share)]
        for pair in pairs
    ]
    return _with_records(
        Table("The most confused pairs", ["A", "B", "A as B", "B as A", "% of those tested"], cells, 2), pairs
    )


def level_trend(results: Results) -> str:
    """Return a sentence that compares accuracy at the lowest and highest levels, if there are two or more."""
    levels = [row for row in results.by.get("level", []) if row.mean_level is not None]
    if len(levels) < 2:
        return ""
    lowest, highest = levels[0], levels[-1]
    are_disjoint = max(lowest.low or 0, highest.low or 0) > min(lowest.high or 1, highest.high or 1)
    return (
        f"Accuracy goes from {percent(lowest.accuracy)}% at the lowest level ({lowest.level}) to "
        f"{percent(highest.accuracy)}% at the highest ({highest.level}). "
        f"The two intervals {'are apart' if are_disjoint else 'overlap'}."
    )


def against_baselines(scores: Scores) -> str:
    """Describe the majority-class baselines, and say so if the accuracy is not clearly above the better one."""
    training, best = percent(scores.baselines["majority"]), percent(scores.constant_baseline)
    sentence = f"Always answering the commonest training L1 scores {training}%"
    sentence += "." if training == best else f", and the commonest tested L1 {best}%."
    low, high = scores.intervals["accuracy"]
    if low > scores.constant_baseline:
        return sentence
    return f"{sentence} The accuracy is not shown to be above {best}%: its interval is {percent_interval([low, high])}."


def topic_control_sentence(results: Results) -> str:
    """Return the sentence about topic control that accompanies the headline score, or an empty string."""
    if results.protocol.name == "prompt" or "prompt" not in results.by:
        return ""
    for row in results.topic_control:
        if row.prompts_held_out and not row.names_masked:
            return f"With prompts held out, accuracy is {percent(row.accuracy)}% and macro-F1 {percent(row.macro_f1)}%."
    return (
        ""
        if results.topic_control
        else "Topic may help this score. --topic-control also gives it with prompts held out."
    )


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
    heading = "Words" if name == "length" else name.title()
    header = [heading, "Tested", "Accuracy", "95% interval", "Macro-F1", "Commonest L1"]
    return Table(f"Scores by {name} (%){title_suffix}", header, cells)
