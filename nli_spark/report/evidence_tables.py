"""The summary and tables of an over-use and under-use analysis."""

from typing import Any

import numpy as np

from nli_spark.analysis.controls import NOT_BORROWED
from nli_spark.analysis.evidence import Evidence
from nli_spark.analysis.evidence.describing import Phrase
from nli_spark.analysis.evidence.rates import FEWEST_AUTHORS
from nli_spark.errors import in_words, plural
from nli_spark.report.heat_map import times
from nli_spark.report.table import Table, probability

EXAMPLE_COLUMNS = ["l1", "ngram", "id", "before", "match", "after"]
_TERMINAL_ROWS, _PAPER_ROWS = 3, 5
_CONFOUNDS = ("name", "title", "topic")
_RISKS = {
    "prompt": "Topic was not controlled for, so any of these may be topic.",
    "level": "Level was not controlled for, so any may show proficiency.",
}


def summary(evidence: Evidence) -> str:
    passed, apart = len(of(evidence, "")), len(of(evidence, *_CONFOUNDS, "controls"))
    controls = evidence.strata.controls
    controlled = f"controlled for {in_words(controls)}" if controls else "with no control"
    noun = "phrase" if evidence.block.is_running_text else "item"
    sentences = [
        f"Of {plural(evidence.tests, 'test')}, by author and {controlled}, "
        f"{plural(passed, noun) if passed else 'nothing'} passed at q ≤ {evidence.wanted.q:g}"
        + (f", and {apart:,} more {'was' if apart == 1 else 'were'} set apart." if apart else ".")
    ]
    if not passed:
        sentences.append(_why_nothing_passed(evidence))
    elif without := without_findings(evidence):
        sentences.append(f"Nothing passed for {in_words(without)}.")
    if evidence.is_cut_short:
        sentences.append(f"Only each L1's {evidence.wanted.most:,} strongest n-grams were looked at (evidence.most).")
    sentences += [risk for control, risk in _RISKS.items() if passed and control not in controls]
    if evidence.borrowed:
        sentences.append(NOT_BORROWED.format(plural(evidence.borrowed, "text")))
    return " ".join(filter(None, [*sentences, evidence.strata.note, evidence.strata.caveat]))


def _why_nothing_passed(evidence: Evidence) -> str:
    authors = evidence.strata.author.max() + 1
    if not evidence.tests:
        needed = evidence.wanted.min_authors
        return f"No item is used by {needed} of the {plural(authors, 'author')} (evidence.min_authors)."
    if np.min(evidence.every_test.tests.controlled.q) <= evidence.wanted.q:
        return "All that differs looks like names, titles or topic."
    if any(phrase.figures["uncontrolled_q"] <= evidence.wanted.q for phrase in evidence.phrases):
        controls = " or ".join(evidence.strata.controls)
        return f"The L1s do differ, but that cannot be told from {controls}."
    untested = f" Rates are tested only from {FEWEST_AUTHORS} authors on." if authors < FEWEST_AUTHORS else ""
    return (
        f"No difference is large enough for {plural(authors, 'author')} to show among so many tests, which does not "
        f"mean that there is none.{untested} Items that you name beforehand with --item need less."
    )


def of(evidence: Evidence, *reasons: str, label: str | None = None) -> list[Phrase]:
    """Return the phrases that were set apart for one of these reasons. The empty reason selects those that pass."""
    phrases = (phrase for phrase in evidence.phrases if label in (None, phrase.figures["l1"]))
    return [phrase for phrase in phrases if phrase.figures["set_apart"] in reasons]


def without_findings(evidence: Evidence) -> list[str]:
    return [label for label in evidence.labels if not of(evidence, "", label=label)]


def passing(evidence: Evidence, label: str, use: str) -> list[Phrase]:
    return [phrase for phrase in of(evidence, "", label=label) if phrase.figures["use"] == use]


def set_apart(evidence: Evidence, label: str) -> list[Phrase]:
    """Return the L1's phrases that were set apart: names, titles and topics, then those that fail the controls."""
    return [
        *_by_uncontrolled_q(of(evidence, *_CONFOUNDS, label=label)),
        *_by_uncontrolled_q(of(evidence, "controls", label=label)),
    ]


def candidates(evidence: Evidence) -> list[Phrase]:
    """Return the user's listed items that did not pass, and the nearest to passing for each L1 with no finding."""
    listed = [phrase for phrase in of(evidence, "candidate") if phrase.figures["family"] == "listed"]
    nearest = []
    for label in without_findings(evidence):
        failed = [phrase for phrase in of(evidence, "candidate", "controls", label=label) if phrase not in listed]
        nearest += sorted(failed, key=lambda phrase: (phrase.figures["q"], phrase.figures["p"]))[:_TERMINAL_ROWS]
    return [*listed, *nearest]


def examples(evidence: Evidence) -> list[list[Any]]:
    return [
        [phrase.figures["l1"], phrase.figures["ngram"], name, line.before, line.match, line.after]
        for phrase in evidence.phrases
        for name, line in phrase.lines
    ]


def rate(per_1000_words: float) -> str:
    return f"{per_1000_words:,.{1 if per_1000_words >= 10 else 2}f}"


def ratio(figures: dict[str, Any]) -> str:
    if figures["rate_ratio"] is None:
        return "–"
    return f"{times(figures['rate_ratio'])} ({times(figures['rate_ratio_low'])} to {times(figures['rate_ratio_high'])})"


def spread(figures: dict[str, Any]) -> str:
    """Format how many of the compared prompts agree with the direction of the finding."""
    return f"{figures['prompts_agreeing']} of {figures['prompts_compared']}" if figures["prompts_compared"] else "–"


def summary_tables(evidence: Evidence) -> list[Table]:
    """Return the short tables that summarize the evidence, leaving out empty ones."""

    def rows(phrases: list[Phrase]) -> list[list[str]]:
        return [
            [*_named_rates(each), times(each.figures["rate_ratio"]), probability(each.figures["q"])] for each in phrases
        ]

    def such_as(*reasons: str) -> list[list[str]]:
        by_label = {label: _by_uncontrolled_q(of(evidence, *reasons, label=label)) for label in evidence.labels}
        return [
            [label, ", ".join(each.name for each in found[:_PAPER_ROWS])] for label, found in by_label.items() if found
        ]

    header = ["L1", "Item", "In L1", "In rest", _ratio_heading(evidence), "q"]
    shown = [
        Table(
            "The strongest over-use and under-use (per 1,000 words)", header, rows(_top(evidence, _TERMINAL_ROWS)), 2
        ),
        Table("Candidates, which did not pass (per 1,000 words)", header, rows(candidates(evidence)), 2),
        Table("Set apart as names, titles or topic", ["L1", "Such as"], such_as(*_CONFOUNDS), 2),
        Table("Would pass only without the controls", ["L1", "Such as"], such_as("controls"), 2),
    ]
    return [table for table in shown if table.rows]


def paper_table(evidence: Evidence) -> Table:
    """Return the table of each L1's strongest findings, with intervals, for the LaTeX export."""
    rows = [
        [*_named_rates(phrase), ratio(phrase.figures), probability(phrase.figures["q"]), spread(phrase.figures)]
        for phrase in _top(evidence, _PAPER_ROWS)
    ]
    header = ["L1", "Item", "In L1", "In rest", f"{_ratio_heading(evidence)} (95%)", "q", "Prompts"]
    return Table("Over-use and under-use (per 1,000 words), and the prompts in which each holds", header, rows, 2)


def _ratio_heading(evidence: Evidence) -> str:
    return "Adjusted ratio" if set(evidence.strata.controls) - {"length"} else "Ratio"


def _by_uncontrolled_q(phrases: list[Phrase]) -> list[Phrase]:
    return sorted(phrases, key=lambda phrase: phrase.figures["uncontrolled_q"])


def _top(evidence: Evidence, most: int) -> list[Phrase]:
    return [
        phrase
        for label in evidence.labels
        for use in ("over", "under")
        for phrase in passing(evidence, label, use)[:most]
    ]


def _named_rates(phrase: Phrase) -> list[str]:
    figures = phrase.figures
    return [figures["l1"], phrase.name, rate(figures["per_1000_words"]), rate(figures["per_1000_words_in_rest"])]
