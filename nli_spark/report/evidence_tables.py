"""The summary and tables of an over-use and under-use analysis."""

from typing import Any

from nli_spark.analysis.controls import DUPLICATES_NOTE
from nli_spark.analysis.evidence import Evidence
from nli_spark.analysis.evidence.describing import Phrase
from nli_spark.analysis.evidence.rates import MIN_AUTHORS_FOR_RATES
from nli_spark.errors import join_with_and, plural
from nli_spark.report.heat_map import format_multiple
from nli_spark.report.table import Table, format_rate, probability

EXAMPLE_COLUMNS = ["l1", "ngram", "id", "before", "match", "after"]
_TERMINAL_ROWS, _PAPER_ROWS = 3, 5
_CONFOUNDS = ("name", "title", "topic")
_ONE_TEST_ONLY = ("overall", "share")
_UNCONTROLLED_WARNINGS = {
    "prompt": "The essays' prompts were not taken into account, so any finding may be due to topic.",
    "level": "The writers' levels were not taken into account, so any finding may be due to proficiency.",
}


def summary(evidence: Evidence) -> str:
    return " ".join([headline(evidence), *caveats(evidence)])


def headline(evidence: Evidence) -> str:
    """Say how many findings there are, and how many other differences were set apart."""
    n_findings = len(phrases_by_reason(evidence, ""))
    n_set_apart = len(phrases_by_reason(evidence, *_CONFOUNDS, *_ONE_TEST_ONLY, "controls"))
    noun = "word or phrase" if evidence.settings.stream in ("word", "token") else "item"
    sentence = (
        f"There {'is' if n_findings == 1 else 'are'} {plural(n_findings, 'finding') if n_findings else 'no findings'}. "
        f"A finding is {'an' if noun == 'item' else 'a'} {noun} that the writers with one first language (L1) use "
        "significantly more or less often than the others do."
    )
    if not n_set_apart:
        return sentence
    return (
        f"{sentence} {plural(n_set_apart, 'other difference' if n_findings else 'difference')} "
        f"{'was' if n_set_apart == 1 else 'were'} set apart and not counted, because something other than the L1, "
        "such as a name or the topic, could be the cause. That check is automatic, and misses some."
    )


def caveats(evidence: Evidence) -> list[str]:
    """Return the sentences on how the L1s were compared, and on what limits the comparison."""
    has_findings, controls = bool(phrases_by_reason(evidence, "")), evidence.strata.controls
    sentences = [] if has_findings else [_why_no_findings(evidence)]
    compared = f" Texts were compared only with others of the same {join_with_and(controls)}." if controls else ""
    if evidence.n_tests:
        sentences.append(
            f"There {'was' if evidence.n_tests == 1 else 'were'} {plural(evidence.n_tests, 'significance test')}. A "
            f"difference counts as significant if its q-value is {evidence.settings.q:g} or less.{compared}"
        )
    if has_findings and (empty_labels := labels_without_findings(evidence)):
        sentences.append(f"No single item is a finding for {join_with_and(empty_labels)}.")
    if evidence.is_truncated:
        sentences.append(
            f"The list is not complete: only the {evidence.settings.most:,} strongest items of each L1 were "
            "considered (the setting evidence.most)."
        )
    sentences += [text for control, text in _UNCONTROLLED_WARNINGS.items() if has_findings and control not in controls]
    if evidence.n_duplicates:
        sentences.append(DUPLICATES_NOTE.format(plural(evidence.n_duplicates, "text")))
    return list(filter(None, [*sentences, evidence.strata.note, evidence.strata.caveat]))


def record(evidence: Evidence) -> dict[str, Any]:
    """Return what `serve` needs, beside evidence.csv, to show the evidence as its report does."""
    return {"stream": evidence.settings.stream, "caveats": caveats(evidence)}


def _why_no_findings(evidence: Evidence) -> str:
    n_authors = evidence.strata.author.max() + 1
    if not evidence.n_tests:
        return (
            f"Nothing could be tested, because no item is used by at least {evidence.settings.min_authors} of the "
            f"{plural(n_authors, 'author')} (the setting evidence.min_authors)."
        )
    if any(row["q"] <= evidence.settings.q for row in evidence.error_rates):
        return "The L1s differ in how many errors they make, but are not shown to differ in the kinds of error."
    if evidence.is_any_significant:
        return "Every significant difference seems to be due to names, titles or topic."
    if any(phrase.figures["uncontrolled_q"] <= evidence.settings.q for phrase in evidence.phrases):
        return f"The L1s do differ, but {' or '.join(evidence.strata.controls)} could explain the differences."
    untested_note = (
        f" Rates of use are tested only if there are at least {MIN_AUTHORS_FOR_RATES} authors."
        if n_authors < MIN_AUTHORS_FOR_RATES
        else ""
    )
    return (
        f"No difference is large enough to be significant with {plural(n_authors, 'author')} and so many tests, which "
        f"does not mean that there is none.{untested_note} Smaller differences can be detected if you name a few items "
        "in advance, with --item."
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

    header = ["L1", "Item", "This L1", "Others", _ratio_heading(evidence), "q"]
    tables = [
        error_rate_table(evidence),
        Table(
            "The strongest over-use and under-use (per 1,000 words)",
            header,
            rows(_top_phrases(evidence, _TERMINAL_ROWS)),
            2,
        ),
        Table(
            "Not significant: the nearest to it, and any given with --item (per 1,000 words)",
            header,
            rows(candidates(evidence)),
            2,
        ),
        Table("Set apart as names, titles or topic", ["L1", "Such as"], example_rows(*_CONFOUNDS), 2),
        Table(
            "Differ per 1,000 words, but not as a share of the group's errors",
            ["L1", "Such as"],
            example_rows("overall"),
            2,
        ),
        Table(
            "Differ as a share of the group's errors, but not per 1,000 words",
            ["L1", "Such as"],
            example_rows("share"),
            2,
        ),
        Table(
            "Significant over all texts, but not among comparable ones", ["L1", "Such as"], example_rows("controls"), 2
        ),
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
        "All errors (per 1,000 words)",
        ["L1", "This L1", "Others", f"{_ratio_heading(evidence)} (95%)", "q"],
        rows,
        note="How many errors of any kind each L1 has. A group with fewer errors overall will "
        "seem to under-use most kinds, so each kind was also tested as a share of the errors.",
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
    header = ["L1", "Item", "This L1", "Others", f"{_ratio_heading(evidence)} (95%)", "q", "Prompts"]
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
