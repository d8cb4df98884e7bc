"""Looks for the ways in which a label can leak, and so inflate a score."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.loading import Corpus
from nli_spark.corpus.overlap import NEAR, PASSAGE, Overlap, find_overlap
from nli_spark.errors import listing, plural
from nli_spark.evaluation.splits import Split
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal

SMALL_CLASS = 10
LENGTH_BINS = 10
FOLDS = 5
# A shortcut is reported when it beats the majority baseline by this much, and by two standard errors.
MARGIN = 0.03

TrainAndTest = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    details: Any
    is_warning: bool = True


def audit_corpus(corpus: Corpus, seed: int) -> tuple[list[Finding], dict[str, float]]:
    """Everything that `inspect` reports, and the accuracies of the shortcuts."""
    progress.detail("Auditing")
    catalog = corpus.catalog
    labelled = catalog.take((catalog["l1"] != "") & (catalog["length"] > 0))
    shortcuts = shortcut_accuracies(labelled, _folds(labelled, seed))
    findings = [*_copies(catalog, find_overlap(corpus), ""), *_authors(catalog), *_classes(labelled)]
    return findings + _shortcuts(shortcuts, len(labelled)), shortcuts


def warn_of_leaks(corpus: Corpus, planned: Sequence[Split], journal: Journal) -> None:
    """Of what bears on a score over these splits."""
    progress.detail("Auditing")
    splits = [(split.train, np.concatenate(list(split.tests.values()))) for split in planned]
    catalog, overlap = corpus.catalog, find_overlap(corpus)

    def across(pairs: np.ndarray) -> np.ndarray:
        crosses = np.zeros(len(pairs), bool)
        for train, test in splits:
            crosses |= np.isin(pairs, train).any(axis=1) & np.isin(pairs, test).any(axis=1)
        return pairs[crosses]

    crossing = Overlap(overlap.identical[:0], across(overlap.near), across(overlap.passages))
    tested = len(np.unique(np.concatenate([test for _, test in splits])))
    findings = [
        *_copies(catalog, crossing, " across a split"),
        *(finding for finding in _authors(catalog) if finding.kind == "authors_with_several_labels"),
        *_classes(catalog.take(~catalog["is_test"])),
        *_shortcuts(shortcut_accuracies(catalog, splits), tested),
    ]
    for finding in findings:
        journal.warn(finding.message)


def shortcut_accuracies(catalog: Catalog, splits: Sequence[TrainAndTest]) -> dict[str, float]:
    """Pooled accuracy of answering the commonest training L1: overall, for the prompt, and for the length's decile."""
    right: Counter[str] = Counter()
    labels, targets = np.unique(catalog["l1"], return_inverse=True)
    prompts = np.unique(catalog["prompt"], return_inverse=True)[1]
    for train, test in splits:
        edges = np.quantile(catalog["length"][train], np.arange(1, LENGTH_BINS) / LENGTH_BINS)
        cues = {"majority": np.zeros(len(catalog), int), "length": np.digitize(catalog["length"], edges)}
        for name, cue in (cues | ({"prompt": prompts} if catalog.has("prompt") else {})).items():
            votes = np.zeros((cue.max() + 1, len(labels)))
            np.add.at(votes, (cue[train], targets[train]), 1)
            # Overall shares break ties, and answer for a value that training never saw.
            answers = (votes + votes.sum(axis=0) / (len(train) + 1)).argmax(axis=1)
            right[name] += int((answers[cue[test]] == targets[test]).sum())
    return {name: count / sum(len(test) for _, test in splits) for name, count in right.items()}


def _folds(catalog: Catalog, seed: int) -> list[TrainAndTest]:
    """Unlike the protocol `kfold`, these need no least number of authors for each L1."""
    if len(catalog.counts("l1")) < 2:
        return []
    fold = catalog["fold"]
    if len(catalog.counts("fold")) < 2:
        groups = independent_groups(catalog)
        fold = np.random.RandomState(seed).permutation(groups.max() + 1)[groups] % FOLDS
    tests = [fold == value for value in np.unique(fold)]
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if not test.all()]


def _shortcuts(accuracies: dict[str, float], tested: int) -> list[Finding]:
    majority = accuracies.get("majority", 0)
    margin = max(MARGIN, 2 * math.sqrt(majority * (1 - majority) / max(tested, 1)))
    return [
        Finding(
            f"{cue}_leak",
            f"The {cue} alone reaches {accuracy:.1%} accuracy, against {majority:.1%} for the majority baseline, "
            f"so a model can score by learning the {cue} and not the L1.",
            accuracy,
        )
        for cue, accuracy in accuracies.items()
        if accuracy > majority + margin
    ]


def _copies(catalog: Catalog, overlap: Overlap, where: str) -> list[Finding]:
    kinds = {
        "duplicates": (overlap.identical, "with the same words"),
        "near_duplicates": (overlap.near, f"that are near copies (at least {NEAR:.0%} shared)"),
        "shared_passages": (overlap.passages, f"that share a passage of {PASSAGE} words or more"),
    }
    findings = []
    for kind, (pairs, what) in kinds.items():
        if len(pairs):
            ids = catalog["id"][pairs].tolist()
            conflicts = int((catalog["l1"][pairs[:, 0]] != catalog["l1"][pairs[:, 1]]).sum())
            message = f"Found {plural(len(ids), 'pair')} of texts{where} {what}, such as {listing(ids[0])}"
            findings.append(Finding(kind, message + (f"; in {conflicts:,} the L1s differ." if conflicts else "."), ids))
    return findings


def _authors(catalog: Catalog) -> list[Finding]:
    works = defaultdict(list)
    for row in np.flatnonzero(catalog["author"] != ""):
        works[catalog["source"][row], catalog["author"][row]].append(row)
    prolific = {author: rows for author, rows in works.items() if len(rows) > 1}
    findings = []
    if prolific:
        message = (
            f"Found {plural(len(prolific), 'author')} with several texts ({max(map(len, prolific.values())):,} at "
            "most). The splits that nli-spark makes keep each author on one side."
        )
        findings.append(Finding("authors_with_several_texts", message, len(prolific), is_warning=False))
    elif not works:
        message = (
            "No author is known, so one person's texts can fall on both sides of a split. See --column author=NAME."
        )
        findings.append(Finding("no_authors", message, None, is_warning=False))
    problems = {
        "l1": ("authors_with_several_labels", "with more than one L1"),
        "split": ("authors_across_split", "on both sides of the given split"),
        "fold": ("authors_across_folds", "in more than one of the given folds"),
    }
    for column, (kind, what) in problems.items():
        if names := sorted(name for (_, name), rows in prolific.items() if len(set(catalog[column][rows]) - {""}) > 1):
            findings.append(Finding(kind, f"Found {plural(len(names), 'author')} {what}: {listing(names, 3)}.", names))
    return findings


def _classes(catalog: Catalog) -> list[Finding]:
    findings = []
    if small := {label: size for label, size in catalog.counts("l1").items() if size < SMALL_CLASS}:
        message = (
            f"Some L1s have under {SMALL_CLASS} essays, too few to learn or to score: {listing(small)}. "
            f"Leave them out with --set filter.min_per_l1={SMALL_CLASS}."
        )
        findings.append(Finding("small_classes", message, small))
    homes = Counter(label for label, _ in set(zip(catalog["l1"], catalog["source"], strict=True)))
    if len(catalog.counts("source")) > 1 and (confined := sorted(label for label in homes if homes[label] == 1)):
        message = f"The L1 {listing(confined)} comes from one corpus only, so a model can score by learning the corpus."
        findings.append(Finding("label_is_source", message, confined))
    if len(languages := catalog.counts("l2")) > 1:
        message = (
            f"The texts are in several languages ({listing(languages)}), which can give the L1 away. "
            "Choose with --where l2=NAME."
        )
        findings.append(Finding("several_languages", message, languages))
    return findings
