"""What the evidence and a concordance say in tables."""

from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.analysis.controls import NOT_BORROWED
from nli_spark.analysis.evidence import Evidence
from nli_spark.analysis.evidence.describing import Phrase
from nli_spark.errors import plural
from nli_spark.report.views import View, percent, probability

EXAMPLE_COLUMNS = ["l1", "ngram", "id", "before", "match", "after"]
_IN_A_TERMINAL, _IN_A_PAPER = 3, 5
_CONTEXT = 26  # characters, so that a line fits in 80 columns
_RISKS = {
    "prompt": "Topic was not controlled for, so any of these may be topic.",
    "level": "Level was not controlled for, so any may show proficiency.",
}


def summary(evidence: Evidence) -> str:
    passed = sum(not phrase.figures["set_apart"] for phrase in evidence.phrases)
    apart = len(evidence.phrases) - passed
    controls = evidence.strata.controls
    controlled = f"controlled for {' and '.join(controls)}" if controls else "with no control"
    sentences = [
        f"Of {plural(evidence.tests, 'test')}, by author and {controlled}, "
        f"{plural(passed, 'phrase') if passed else 'nothing'} passed at q ≤ {evidence.wanted.q:g}"
        + (f", and {apart:,} more {'was' if apart == 1 else 'were'} set apart." if apart else ".")
    ]
    if not passed:
        sentences.append("That shows too few authors or too small a difference, and not that there is none.")
    if evidence.is_cut_short:
        sentences.append(f"Only each L1's {evidence.wanted.most:,} strongest n-grams were looked at (evidence.most).")
    sentences += [risk for control, risk in _RISKS.items() if passed and control not in controls]
    if evidence.borrowed:
        sentences.append(NOT_BORROWED.format(plural(evidence.borrowed, "text")))
    return " ".join(filter(None, [*sentences, evidence.strata.note, evidence.strata.caveat]))


def examples(evidence: Evidence) -> list[list[Any]]:
    return [
        [phrase.figures["l1"], phrase.figures["ngram"], name, line.before, line.match, line.after]
        for phrase in evidence.phrases
        for name, line in phrase.lines
    ]


def passing(evidence: Evidence, label: str, use: str) -> list[Phrase]:
    passed = (phrase for phrase in _of(evidence, label) if not phrase.figures["set_apart"])
    return [phrase for phrase in passed if phrase.figures["use"] == use]


def set_apart(evidence: Evidence, label: str) -> list[Phrase]:
    """Names, titles and topics come before what merely fails the controls."""
    apart = [phrase for phrase in _of(evidence, label) if phrase.figures["set_apart"]]
    return sorted(
        apart, key=lambda phrase: (phrase.figures["set_apart"] == "controls", phrase.figures["uncontrolled_q"])
    )


def ratio(figures: dict[str, Any]) -> str:
    return f"{figures['log_odds_ratio']:+.2f} ({figures['low']:+.2f} to {figures['high']:+.2f})"


def spread(figures: dict[str, Any]) -> str:
    return f"{figures['prompts_agreeing']} of {figures['prompts_compared']}" if figures["prompts_compared"] else "–"


def briefly(evidence: Evidence) -> list[View]:
    rows = [
        [row["l1"], row["ngram"], *_shares(row), f"{row['log_odds_ratio']:+.2f}", probability(row["q"])]
        for row in _top(evidence, _IN_A_TERMINAL)
    ]
    header = ["L1", "Phrase", "In L1", "In rest", "Log OR", "q"]
    apart = [
        [label, ", ".join(phrase.figures["ngram"] for phrase in found[:_IN_A_PAPER])]
        for label in evidence.labels
        if (found := set_apart(evidence, label))
    ]
    shown = [
        View("The strongest over-use and under-use (% of authors)", header, rows, 2),
        View("Set apart as names, titles or topic", ["L1", "Such as"], apart, 2),
    ]
    return [view for view in shown if view.rows]


def for_a_paper(evidence: Evidence) -> View:
    rows = [
        [row["l1"], row["ngram"], *_shares(row), ratio(row), probability(row["q"]), spread(row)]
        for row in _top(evidence, _IN_A_PAPER)
    ]
    header = ["L1", "Phrase", "In L1", "In rest", "Log odds ratio (95%)", "q", "Prompts"]
    return View("Over-use and under-use (% of authors), and the prompts in which each holds", header, rows, 2)


def rates(by_l1: list[dict[str, Any]]) -> View:
    rows = [
        [
            rate["l1"],
            f"{rate['hits']:,}",
            f"{rate['per_10000_words']:,.1f}",
            f"{rate['texts']:,} of {rate['l1_texts']:,}",
            f"{rate['authors']:,} of {rate['l1_authors']:,}",
            percent(rate["authors"] / rate["l1_authors"]),
        ]
        for rate in by_l1
    ]
    return View("Rates", ["L1", "Hits", "Per 10,000 words", "Texts", "Authors", "%"], rows)


def in_context(lines: pa.Table, most: int) -> View:
    """Each L1 takes its turn, with lines from all over its texts."""
    labels = np.array(lines["l1"].to_pylist(), object)
    turn = np.zeros(len(labels))
    for label in set(labels):
        turn[labels == label] = np.random.RandomState(0).permutation((labels == label).sum())
    shown = lines.take(np.sort(np.argsort(turn, kind="stable")[:most])).sort_by("l1").to_pylist()
    rows = [
        [line["l1"], line["before"][-_CONTEXT:].rjust(_CONTEXT), f"[{line['match']}] {line['after']}"[: _CONTEXT + 10]]
        for line in shown
    ]
    return View(f"{len(rows):,} of {plural(len(lines), 'line')}", ["L1", "", "In context"], rows, 3)


def _of(evidence: Evidence, label: str) -> list[Phrase]:
    return [phrase for phrase in evidence.phrases if phrase.figures["l1"] == label]


def _top(evidence: Evidence, most: int) -> list[dict[str, Any]]:
    return [
        phrase.figures
        for label in evidence.labels
        for use in ("over", "under")
        for phrase in passing(evidence, label, use)[:most]
    ]


def _shares(figures: dict[str, Any]) -> list[str]:
    return [
        percent(figures["authors"] / figures["l1_authors"]),
        percent(figures["authors_in_rest"] / figures["rest_authors"]),
    ]
