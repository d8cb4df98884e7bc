"""Checks a corpus for label leakage, which would inflate a score."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nli_spark.analysis.text_audit import TRAITS, Finding, detect_artefacts, text_findings
from nli_spark.corpus.catalog import Catalog, as_mask, factorize, first_indices
from nli_spark.corpus.groups import independent_groups
from nli_spark.corpus.levels import encode_bands
from nli_spark.corpus.loading import L1_COLUMN_HINT, Corpus
from nli_spark.corpus.overlap import PASSAGE_WORDS, Overlap, find_overlap
from nli_spark.errors import plural, quote_list
from nli_spark.evaluation.splits import Split, rows_in_any
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal

MIN_CLASS_SIZE = 10
N_LENGTH_BINS = 10
N_FOLDS = 5
# A shortcut must beat the baseline by this much and by two standard errors (three for the many formatting traits).
MIN_MARGIN = 0.03

_REMEDIES = {
    "prompt": "`evaluate --protocol prompt` tests only on prompts (essay tasks) that were not trained on",
    "level": (
        "To keep only one level, pass --where level=NAME. The report of `evaluate` also scores each level separately"
    ),
    "length": "To keep only texts of similar length, pass --set filter.min_words=N and --set filter.max_words=N",
    "format": "Bring all the texts into one format, or use a recipe of words alone, such as bykh2012",
}
_SEVERAL_L1S_REMEDY = (
    "If authors are numbered separately within each L1, pass --set read.author_ids=per-l1. If an id means that the "
    "author is unknown, pass --set read.no_author=NAME."
)
_LEFT_OUT_NOTE = "Whenever an author is tested, that author's other texts are left out of training."
Traits = dict[str, np.ndarray]
TrainAndTest = tuple[np.ndarray, np.ndarray]


def audit_corpus(corpus: Corpus, seed: int) -> tuple[list[Finding], dict[str, float]]:
    """Return the findings that `inspect` reports, and the accuracy of each shortcut classifier."""
    progress.detail("Auditing")
    catalog = corpus.catalog
    detections = detect_artefacts(corpus)
    is_labelled = (catalog["l1"] != "") & (catalog["length"] > 0)
    labelled = catalog.take(is_labelled)
    shortcuts, leaks = cross_validate_shortcuts(
        labelled, seed, {name: detections[name][is_labelled] for name in TRAITS}
    )
    overlap = find_overlap(corpus)
    findings = [*text_findings(corpus, detections, masks_names=False)]
    findings += [*_duplicate_findings(catalog, overlap, ""), *_author_findings(catalog)]
    no_labels = (
        [] if catalog.has_values("l1") else [Finding("no_labels", f"No L1 is known. {L1_COLUMN_HINT}", None, False)]
    )
    return [*findings, *_class_findings(labelled), *leaks, *no_labels], shortcuts


def audit_texts(corpus: Corpus, journal: Journal, *, masks_names: bool) -> None:
    """Audit texts that will all be used for training: refuse what reveals the L1, and warn about the rest."""
    progress.detail("Auditing")
    _report(text_findings(corpus, detect_artefacts(corpus), masks_names=masks_names), journal)


def _report(findings: Sequence[Finding], journal: Journal) -> None:
    for finding in findings:
        if finding.allowance:
            journal.refuse(finding.allowance, finding.message)
        else:
            journal.warn(finding.message)


def audit_splits(corpus: Corpus, planned_splits: Sequence[Split], journal: Journal, *, masks_names: bool) -> None:
    """Run the checks of `audit_texts`, and those for anything else that could distort a score on these splits."""
    progress.detail("Auditing")
    splits = [(split.train, split.all_test_rows) for split in planned_splits]
    catalog = corpus.catalog
    overlap = find_overlap(corpus)
    detections = detect_artefacts(corpus)

    def crossing_pairs(pairs: np.ndarray) -> np.ndarray:
        crosses = np.zeros(len(pairs), bool)
        for train, test in splits:
            crosses |= as_mask(train, len(catalog))[pairs].any(axis=1) & as_mask(test, len(catalog))[pairs].any(axis=1)
        return pairs[crosses]

    # Splitting already keeps duplicates and near-duplicates on one side, so only shared passages can cross.
    crossing = Overlap(overlap.identical[:0], overlap.near_duplicates[:0], crossing_pairs(overlap.passages))
    train_rows = rows_in_any([train for train, _ in splits], len(catalog))
    findings = [
        *text_findings(
            corpus.with_catalog(catalog.take(train_rows)), detections.take(train_rows), masks_names=masks_names
        ),
        *_duplicate_findings(catalog, crossing, ", one in training and one in testing,"),
        *(finding for finding in _author_findings(catalog) if finding.kind == "authors_with_several_labels"),
        *_class_findings(catalog.take(~catalog["is_test"])),
        *_score_shortcuts(catalog, splits, {name: detections[name] for name in TRAITS})[1],
    ]
    _report(findings, journal)


def shortcut_accuracies(catalog: Catalog, splits: Sequence[TrainAndTest], traits: Traits) -> dict[str, float]:
    """Return the pooled accuracy of each shortcut classifier.

    A shortcut predicts the most frequent training L1, either overall or among the texts with the same prompt, level,
    length bin or formatting trait.
    """
    n_correct: Counter[str] = Counter()
    labels, targets = catalog["l1"].unique_inverse()
    metadata_cues = {"prompt": catalog.codes("prompt")} if catalog.has_values("prompt") else {}
    metadata_cues |= {"level": encode_bands(catalog["level"])[1]} if catalog.has_values("level") else {}
    for train, test in splits:
        edges = np.quantile(catalog["length"][train], np.arange(1, N_LENGTH_BINS) / N_LENGTH_BINS)
        cues = {"majority": np.zeros(len(catalog), bool), "length": np.digitize(catalog["length"], edges)}
        for name, cue in (cues | metadata_cues | traits).items():
            cue = cue.astype(np.int32)
            votes = np.zeros((cue.max() + 1, len(labels)))
            np.add.at(votes, (cue[train], targets[train]), 1)
            # The overall class frequencies break ties, and decide for a value that was not seen in training.
            predictions = (votes + votes.sum(axis=0) / (len(train) + 1)).argmax(axis=1)
            n_correct[name] += int((predictions[cue[test]] == targets[test]).sum())
    return {name: count / sum(len(test) for _, test in splits) for name, count in n_correct.items()}


def cross_validate_shortcuts(catalog: Catalog, seed: int, traits: Traits) -> tuple[dict[str, float], list[Finding]]:
    """Cross-validate the shortcut classifiers, and return their accuracies and any findings of leakage."""
    return _score_shortcuts(catalog, _folds(catalog, seed), traits)


def _folds(catalog: Catalog, seed: int) -> list[TrainAndTest]:
    """Return the corpus's own folds, or else random group folds.

    Unlike the `kfold` protocol, these need no minimum number of authors for each L1.
    """
    if len(catalog.counts("l1")) < 2:
        return []
    fold = catalog.codes("fold")
    if len(catalog.counts("fold")) < 2:
        groups = independent_groups(catalog)
        fold = np.random.RandomState(seed).permutation(groups.max() + 1)[groups] % N_FOLDS
    rows, tests = np.arange(len(catalog), dtype=np.int32), [fold == value for value in np.unique(fold)]
    return [(rows[~test], rows[test]) for test in tests if not test.all()]


def _score_shortcuts(
    catalog: Catalog, splits: Sequence[TrainAndTest], traits: Traits
) -> tuple[dict[str, float], list[Finding]]:
    """Return the accuracies of the baseline, length, prompt and level, and a finding for each cue that leaks.

    With folds grouped by author, the training majority class can score below chance. A cue must therefore beat the best
    constant prediction, by more than the sampling error for this number of independent authors.
    """
    if not (accuracies := shortcut_accuracies(catalog, splits, traits)):
        return {}, []
    test_rows = np.concatenate([test for _, test in splits])
    baseline = max(accuracies["majority"], max(catalog.take(test_rows).counts("l1").values()) / len(test_rows))
    group_sizes = np.bincount(independent_groups(catalog)[as_mask(test_rows, len(catalog))])
    effective_authors = group_sizes.sum() ** 2 / (group_sizes @ group_sizes)  # Kish's effective sample size
    standard_error = math.sqrt(baseline * (1 - baseline) / effective_authors)
    findings = []
    for cue, accuracy in accuracies.items():
        if accuracy <= baseline + max(MIN_MARGIN, (3 if cue in TRAITS else 2) * standard_error):
            continue
        subject = f"format ({TRAITS[cue]})" if cue in TRAITS else cue
        remedy = _REMEDIES["format" if cue in TRAITS else cue]
        message = (
            f"Guessing the L1 from a text's {subject} alone, without reading it, is right {accuracy:.1%} of the time. "
            f"Always guessing the most common L1 gets {baseline:.1%}. So the L1 groups differ in this respect, and "
            f"part of any model's score may come from that. {remedy}."
        )
        findings.append(Finding(f"{cue}_leak", message, accuracy))
    return {cue: accuracy for cue, accuracy in accuracies.items() if cue not in TRAITS}, findings


def _duplicate_findings(catalog: Catalog, overlap: Overlap, where: str) -> list[Finding]:
    kinds = {
        "duplicates": (overlap.identical, "with the same words"),
        "near_duplicates": (overlap.near_duplicates, "that are near-duplicates"),
        "shared_passages": (overlap.passages, f"with a shared passage of at least {PASSAGE_WORDS} words"),
    }
    findings = []
    for kind, (pairs, description) in kinds.items():
        if len(pairs):
            ids = list(map(list, zip(*(catalog["id"][side] for side in pairs.T), strict=True)))
            conflicts = int((catalog["l1"][pairs[:, 0]] != catalog["l1"][pairs[:, 1]]).sum())
            message = f"Found {plural(len(ids), 'pair')} of texts{where} {description}, such as {quote_list(ids[0])}"
            findings.append(
                Finding(
                    kind,
                    message
                    + (f". In {plural(conflicts, 'pair')}, the two texts have different L1s." if conflicts else "."),
                    ids,
                )
            )
    return findings


def _author_findings(catalog: Catalog) -> list[Finding]:
    with_author = catalog.take(catalog["person"] != "")
    author = with_author.codes("person")
    texts_per_author = np.bincount(author)
    n_prolific = int((texts_per_author > 1).sum())
    findings = []
    if n_prolific:
        message = (
            f"Found {plural(n_prolific, 'author')} with several texts ({texts_per_author.max():,} at most). The splits "
            "that nli-spark makes never put the same author in both training and testing."
        )
        findings.append(Finding("authors_with_several_texts", message, n_prolific, is_warning=False))
    elif not len(with_author):
        message = (
            "No author is known, so one person's texts may end up in both training and testing, which inflates the "
            "score. Name the author column with --column author=NAME, or read authors from folder and file names with "
            "--path-pattern."
        )
        findings.append(Finding("no_authors", message, None, is_warning=False))
    problems = {
        "l1": ("authors_with_several_labels", "with more than one L1", _SEVERAL_L1S_REMEDY),
        "split": ("authors_across_split", "on both sides of the given split", _LEFT_OUT_NOTE),
        "fold": ("authors_across_folds", "in more than one of the given folds", _LEFT_OUT_NOTE),
    }
    for column, (kind, description, remedy) in problems.items():
        distinct_rows = first_indices(factorize(author, with_author[column]))
        has_several = np.bincount(author[distinct_rows], with_author[column][distinct_rows] != "") > 1
        if names := sorted(with_author["author_id"][first_indices(author)[has_several]]):
            message = f"Found {plural(len(names), 'author')} {description}: {quote_list(names, 3)}. {remedy}"
            findings.append(Finding(kind, message.strip(), names))
    return findings


def _class_findings(catalog: Catalog) -> list[Finding]:
    findings = []
    if small_classes := {label: size for label, size in catalog.counts("l1").items() if size < MIN_CLASS_SIZE}:
        message = (
            f"Found {plural(len(small_classes), 'L1')} with fewer than {MIN_CLASS_SIZE} essays, which is too few to "
            f"train on or to score reliably: {quote_list(small_classes)}. To leave such L1s out, pass --set "
            f"filter.min_per_l1={MIN_CLASS_SIZE}."
        )
        findings.append(Finding("small_classes", message, small_classes))
    source_counts = Counter(catalog.first_rows("l1", "source")["l1"])
    single_source_l1s = sorted(label for label in source_counts if source_counts[label] == 1)
    if single_source_l1s and len(catalog.counts("source")) > 1:
        message = (
            f"The L1 {quote_list(single_source_l1s)} comes from one corpus only, so a model could score well by "
            "recognising the corpus instead of the L1."
        )
        findings.append(Finding("label_is_source", message, single_source_l1s))
    languages = catalog.counts("l2")
    if len(languages) > 1:
        message = (
            f"The texts are in several languages ({quote_list(languages)}), which can give the L1 away. Keep one "
            "language with --where l2=NAME."
        )
        findings.append(Finding("several_languages", message, languages))
    return findings
