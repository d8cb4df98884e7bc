"""The summary and tables of an over-use and under-use analysis."""

from typing import Any

from nli_spark.analysis.controls import DUPLICATES_NOTE
from nli_spark.analysis.evidence import Evidence
from nli_spark.analysis.evidence.describing import Phrase
from nli_spark.analysis.evidence.rates import MIN_AUTHORS_FOR_RATES
from nli_spark.errors import join_with_and, plural
from nli_spark.report.heat_map import format_multiple
from nli_spark.report.table import Table, probability

EXAMPLE_COLUMNS = ["l1", "ngram", "id", "before", "match", "after"]
_TERMINAL_ROWS, _PAPER_ROWS = 3, 5
_CONFOUNDS = ("name", "title", "topic")
_ONE_TEST_ONLY = ("overall", "share")
_UNCONTROLLED_WARNINGS = {
    "prompt": "Topic was not controlled for, so any of these may be topic.",
    "level": "Level was not controlled for, so any may show proficiency.",
}


def summary(evidence: Evidence) -> str:
    n_passed = len(phrases_by_reason(evidence, ""))
    n_set_apart = len(phrases_by_reason(evidence, *_CONFOUNDS, *_ONE_TEST_ONLY, "controls"))
    controls = evidence.strata.controls
    controlled = f"controlled for {join_with_and(controls)}" if controls else "with no control"
    noun = "phrase" if evidence.block.is_running_text else "item"
    sentences = [
        f"Of {plural(evidence.n_tests, 'test')}, by author and {controlled}, "
        f"{plural(n_passed, noun) if n_passed else 'nothing'} passed at q ≤ {evidence.settings.q:g}"
        + (f", and {n_set_apart:,} more {'was' if n_set_apart == 1 else 'were'} set apart." if n_set_apart else ".")
    ]
    if not n_passed:
        sentences.append(_why_nothing_passed(evidence))
    elif empty_labels := labels_without_findings(evidence):
        sentences.append(f"Nothing passed for {join_with_and(empty_labels)}.")
    if evidence.is_truncated:
        sentences.append(f"Only each L1's {evidence.settings.most:,} strongest n-grams were looked at (evidence.most).")
    sentences += [
        warning for control, warning in _UNCONTROLLED_WARNINGS.items() if n_passed and control not in controls
    ]
    if evidence.n_duplicates:
        sentences.append(DUPLICATES_NOTE.format(plural(evidence.n_duplicates, "text")))
    return " ".join(filter(None, [*sentences, evidence.strata.note, evidence.strata.caveat]))


def _why_nothing_passed(evidence: Evidence) -> str:
    n_authors = evidence.strata.author.max() + 1
    if not evidence.n_tests:
        min_authors = evidence.settings.min_authors
        return f"No item is used by {min_authors} of the {plural(n_authors, 'author')} (evidence.min_authors)."
    if phrases_by_reason(evidence, "overall"):
        return "The L1s differ in how many errors they make, and are not shown to differ in which."
    if evidence.is_any_significant:
        return "All that differs looks like names, titles or topic."
    if any(phrase.figures["uncontrolled_q"] <= evidence.settings.q for phrase in evidence.phrases):
        controls = " or ".join(evidence.strata.controls)
        return f"The L1s do differ, but that cannot be told from {controls}."
    untested_note = (
        f" Rates are tested only from {MIN_AUTHORS_FOR_RATES} authors on." if n_authors < MIN_AUTHORS_FOR_RATES else ""
    )
    return (
        f"No difference is large enough for {plural(n_authors, 'author')} to show among so many tests, which does not "
        f"mean that there is none.{untested_note} Items that you name beforehand with --item need less."
    )


def phrases_by_reason(evidence: Evidence, *reasons: str, label: str | None = None) -> list[Phrase]:
    """Return the phrases that were set apart for one of these reasons. The empty reason selects those that pass."""
    phrases = (phrase for phrase in evidence.phrases if label in (None, phrase.figures["l1"]))
    return [phrase for phrase in phrases if phrase.figures["set_apart"] in reasons]


def labels_without_findings(evidence: Evidence) -> list[str]:
    return [label for label in evidence.labels if not phrases_by_reason(evidence, "", label=label)]


def passing_phrases(evidence: Evidence, label: str, use: str) -> list[Phrase]:
    return [phrase for phrase in phrases_by_reason(evidence, "", label=label) if phrase.figures["use"] == use]


def set_apart_phrases(evidence: Evidence, label: str) -> list[Phrase]:
    """Return the L1's phrases that were set apart: names, titles and topics, then those that fail the controls."""
    return [
        *_sort_by_uncontrolled_q(phrases_by_reason(evidence, *_CONFOUNDS, *_ONE_TEST_ONLY, label=label)),
        *_sort_by_uncontrolled_q(phrases_by_reason(evidence, "controls", label=label)),
    ]


def candidates(evidence: Evidence) -> list[Phrase]:
    """Return the user's listed items that did not pass, and the nearest to passing for each L1 with no finding."""
    listed = [phrase for phrase in phrases_by_reason(evidence, "candidate") if phrase.figures["family"] == "listed"]
    nearest = []
    for label in labels_without_findings(evidence):
        failed = [
            phrase
            for phrase in phrases_by_reason(evidence, "candidate", "controls", label=label)
            if phrase not in listed
        ]
        nearest += sorted(failed, key=lambda phrase: (phrase.figures["q"], phrase.figures["p"]))[:_TERMINAL_ROWS]
    return [*listed, *nearest]


def examples(evidence: Evidence) -> list[list[Any]]:
    return [
        [phrase.figures["l1"], phrase.figures["ngram"], text_id, line.before, line.match, line.after]
        for phrase in evidence.phrases
        for text_id, line in phrase.lines
    ]


def format_rate(per_1000_words: float) -> str:
    return f"{per_1000_words:,.{1 if per_1000_words >= 10 else 2}f}"


def format_ratio(figures: dict[str, Any]) -> str:
    if figures["rate_ratio"] is None:
        return "–"
    ratio, low, high = (format_multiple(figures[key]) for key in ("rate_ratio", "rate_ratio_low", "rate_ratio_high"))
    return f"{ratio} ({low} to {high})"


def prompt_agreement(figures: dict[str, Any]) -> str:
    """Format how many of the compared prompts agree with the direction of the finding."""
    return f"{figures['prompts_agreeing']} of {figures['prompts_compared']}" if figures["prompts_compared"] else "–"


def summary_tables(evidence: Evidence) -> list[Table]:
    """Return the short tables that summarize the evidence, leaving out empty ones."""

    def rows(phrases: list[Phrase]) -> list[list[str]]:
        return [
            [
                *_name_and_rate_cells(phrase),
                format_multiple(phrase.figures["rate_ratio"]),
                probability(phrase.figures["q"]),
            ]
            for phrase in phrases
        ]

    def example_rows(*reasons: str) -> list[list[str]]:
        by_label = {
            label: _sort_by_uncontrolled_q(phrases_by_reason(evidence, *reasons, label=label))
            for label in evidence.labels
        }
        return [
            [label, ", ".join(phrase.name for phrase in phrases[:_PAPER_ROWS])]
            for label, phrases in by_label.items()
            if phrases
        ]

    header = ["L1", "Item", "In L1", "In rest", _ratio_heading(evidence), "q"]
    tables = [
        error_rate_table(evidence),
        Table(
            "The strongest over-use and under-use (per 1,000 words)",
            header,
            rows(_top_phrases(evidence, _TERMINAL_ROWS)),
            2,
        ),
        Table("Candidates, which did not pass (per 1,000 words)", header, rows(candidates(evidence)), 2),
        Table("Set apart as names, titles or topic", ["L1", "Such as"], example_rows(*_CONFOUNDS), 2),
        Table("Explained by the overall rate of errors", ["L1", "Such as"], example_rows("overall"), 2),
        Table("Differ only as a share of the errors", ["L1", "Such as"], example_rows("share"), 2),
        Table("Would pass only without the controls", ["L1", "Such as"], example_rows("controls"), 2),
    ]
    return [table for table in tables if table.rows]


def error_rate_table(evidence: Evidence) -> Table:
    """Return each L1's overall rate of errors. The table has no rows unless the items are errors."""
    rows = [
        [
            row["l1"],
            format_rate(row["per_1000_words"]),
            format_rate(row["per_1000_words_in_rest"]),
            format_ratio(row),
            probability(row["q"]),
        ]
        for row in evidence.error_rates
    ]
    return Table(
        "All errors (per 1,000 words)", ["L1", "In L1", "In rest", f"{_ratio_heading(evidence)} (95%)", "q"], rows
    )


def paper_table(evidence: Evidence) -> Table:
    """Return the table of each L1's strongest findings, with intervals, for the LaTeX export."""
    rows = [
        [
            *_name_and_rate_cells(phrase),
            format_ratio(phrase.figures),
            probability(phrase.figures["q"]),
            prompt_agreement(phrase.figures),
        ]
        for phrase in _top_phrases(evidence, _PAPER_ROWS)
    ]
    header = ["L1", "Item", "In L1", "In rest", f"{_ratio_heading(evidence)} (95%)", "q", "Prompts"]
    return Table("Over-use and under-use (per 1,000 words), and the prompts in which each holds", header, rows, 2)


def _ratio_heading(evidence: Evidence) -> str:
    return "Adjusted ratio" if set(evidence.strata.controls) - {"length"} else "Ratio"


def _sort_by_uncontrolled_q(phrases: list[Phrase]) -> list[Phrase]:
    return sorted(phrases, key=lambda phrase: phrase.figures["uncontrolled_q"])


def _top_phrases(evidence: Evidence, limit: int) -> list[Phrase]:
    return [
        phrase
        for label in evidence.labels
        for use in ("over", "under")
        for phrase in passing_phrases(evidence, label, use)[:limit]
    ]


def _name_and_rate_cells(phrase: Phrase) -> list[str]:
    figures = phrase.figures
    return [
        figures["l1"],
        phrase.name,
        format_rate(figures["per_1000_words"]),
        format_rate(figures["per_1000_words_in_rest"]),
    ]
