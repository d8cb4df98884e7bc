"""Chooses a protocol, makes its splits, and keeps the test texts and their authors out of training."""

from dataclasses import replace

import numpy as np

from nli_spark.corpus.catalog import Catalog, as_mask
from nli_spark.corpus.filters import require_two_labels
from nli_spark.corpus.groups import independent_groups, warn_of_large_group
from nli_spark.corpus.sides import (
    checked_split_column,
    drop_leaking_texts,
    drop_test_rows,
    is_by_test_author,
    note_shared_authors,
)
from nli_spark.errors import InputError, percentage, plural, quote_list
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.prompts import note_shared_prompts, splits_by_prompt
from nli_spark.evaluation.splits import CROSS_CORPUS, SAME_CORPUS, Sampler, Split, TooFewEssays
from nli_spark.feedback.journal import Journal
from nli_spark.settings.effects import no_effect_warning
from nli_spark.settings.study import Protocol

# The keys of `[protocol]` that each protocol reads.
_KEYS_BY_PROTOCOL = {
    "random": ["splits", "train_size", "test_size"],
    "share": ["splits", "test_share"],
    "kfold": ["folds"],
    "prompt": ["folds"],
    "split": ["score"],
}


def plan_evaluation(
    catalog: Catalog, protocol: Protocol, seed: int, journal: Journal, *, include_test: bool = False
) -> Plan:
    name: str = protocol.name
    if catalog["is_test"].any():
        if name not in ("auto", "test"):
            raise InputError(f"--protocol {name} would not use the test corpus. Leave out either --protocol or --test.")
        name = "test"
    elif name == "auto":
        name = next((column for column in ("fold", "split") if catalog.has_values(column)), "kfold")
    return _make_plan(name, _usable_rows(name, catalog, include_test, journal), protocol, seed, journal)


def plan_sweep(
    catalog: Catalog, protocol: Protocol, seed: int, journal: Journal, *, include_test: bool = False
) -> Plan:
    catalog = _usable_rows(protocol.name, catalog, include_test, journal)
    if protocol.name != "auto":
        return _make_plan(protocol.name, catalog, protocol, seed, journal)
    try:
        # Do a dry run first, so that a failed attempt leaves nothing in the journal.
        _make_plan("random", catalog, protocol, seed, Journal())
    except TooFewEssays:
        if {"train_size", "test_size"} & protocol.model_fields_set:
            raise
        journal.note(
            f"Not every L1 has enough essays for the paper's {protocol.train_size} training and {protocol.test_size} "
            "test essays, so each split tests a fixed share of each L1's essays instead (--protocol share)."
        )
        return _make_plan("share", catalog, protocol, seed, journal)
    return _make_plan("random", catalog, protocol, seed, journal)


def _usable_rows(protocol: str, catalog: Catalog, include_test: bool, journal: Journal) -> Catalog:
    """Drop the rows whose `split` is test, unless the protocol is `split` or `include_test` is set."""
    note_ending = (
        "used. To test on them, pass --protocol split. To treat them like the other rows, pass --set "
        "train.include_test=true"
    )
    return drop_test_rows(catalog, journal, include_test=include_test or protocol == "split", note_ending=note_ending)


def _make_plan(name: str, catalog: Catalog, protocol: Protocol, seed: int, journal: Journal) -> Plan:
    if name in ("fold", "split", "prompt") and catalog.has_values(name):
        catalog = catalog.drop((catalog[name] == "") & ~catalog["is_test"], f"no {name}", journal)
    require_two_labels(catalog.take(~catalog["is_test"]))
    if catalog["is_test"].any():
        catalog = _reconcile_corpora(catalog, journal)
    description, splits = _make_splits(name, catalog, protocol, seed)
    if unused_keys := sorted(protocol.model_fields_set - {"name", *_KEYS_BY_PROTOCOL.get(name, [])}):
        journal.warn(no_effect_warning([f"protocol.{key}" for key in unused_keys], f"on the protocol {name!r}"))
    if name != "test" and catalog["is_test"].any():
        other_corpus = {CROSS_CORPUS: np.flatnonzero(catalog["is_test"])}
        splits = [replace(split, tests=split.tests | other_corpus) for split in splits]
        description += ", each also scored on the test corpus"
    if name in ("kfold", "share", "random"):
        share = 1 / protocol.folds if name == "kfold" else protocol.test_share
        warn_of_large_group(catalog.take(~catalog["is_test"]), share, journal)
    splits = _remove_leaks(splits, catalog, journal, are_predefined=name in ("fold", "split"))
    _check_split_labels(splits, catalog, journal)
    is_used = np.zeros(len(catalog), bool)
    for split in splits:
        is_used[split.train] = is_used[split.all_test_rows] = True
    catalog = catalog.drop(~is_used, "not drawn for any split", journal)
    new_rows = np.cumsum(is_used, dtype=np.int32) - 1
    renumbered = [
        Split(split.name, new_rows[split.train], {test_set: new_rows[rows] for test_set, rows in split.tests.items()})
        for split in splits
    ]
    if catalog["is_test"].any():
        note_shared_prompts(catalog, journal)
    return Plan(name, description, catalog, renumbered)


def _make_splits(name: str, catalog: Catalog, protocol: Protocol, seed: int) -> tuple[str, list[Split]]:
    if name == "test":
        return "trained on the corpus, scored on the test corpus", _splits_by_test_corpus(catalog)
    # The main corpus comes first in the catalog, so its rows keep their numbers.
    main = catalog.take(~catalog["is_test"])
    rows = np.arange(len(main), dtype=np.int32)
    if name == "fold":
        splits = _splits_by_fold_column(main)
        return f"the {len(splits)} folds (parts tested in turn) that the corpus gives in its column 'fold'", splits
    if name == "split":
        fitted_on = "train and dev" if protocol.score == "test" else "train"
        description = f"the column 'split': trained on the {fitted_on} rows, scored on the {protocol.score} rows"
        return description, _splits_by_split_column(main, protocol.score)
    if name == "prompt":
        if len(main.counts("prompt")) < 2:
            raise InputError(
                "The protocol 'prompt' needs two prompts or more. Name their column with --column prompt=NAME."
            )
        splits = splits_by_prompt(main, rows, rows, protocol.folds if "folds" in protocol.model_fields_set else None)
        return f"{len(splits)} folds, each tested on prompts and authors that it was not trained on", splits
    sampler = Sampler(rows, np.asarray(main["l1"]), independent_groups(main), seed)
    grouped = "grouped by author" if main.has_values("person") else "not grouped, as no author is known (see --column)"
    if name == "kfold":
        return f"{protocol.folds} stratified folds, {grouped}", sampler.folds(protocol.folds)
    # Section 7 of the paper holds both test sets fixed when it compares corpora.
    fixed_test = len(main) < len(catalog)
    if name == "random":
        description = (
            f"{plural(protocol.splits, 'random sample')} of {protocol.train_size} training and "
            f"{protocol.test_size} test essays per L1, {grouped}"
        )
        return description, sampler.fixed_size_splits(
            protocol.splits, protocol.train_size, protocol.test_size, fixed_test=fixed_test
        )
    description = (
        f"{plural(protocol.splits, 'random split')} with {percentage(protocol.test_share, 'about')} of each L1 held "
        f"out for testing, {grouped}"
    )
    return description, sampler.proportional_splits(protocol.splits, protocol.test_share, fixed_test=fixed_test)


def _reconcile_corpora(catalog: Catalog, journal: Journal) -> Catalog:
    is_test = catalog["is_test"]
    catalog = drop_leaking_texts(catalog, is_test, ~is_test, journal)
    is_test = catalog["is_test"]
    if is_test.all():
        raise InputError("Every training text is also in the test corpus. Test on other texts.")
    require_two_labels(catalog.take(~is_test))
    trained = set(catalog["l1"][~is_test].counts())
    tested = set(catalog["l1"][is_test].counts())
    if not trained & tested:
        raise InputError(
            f"The corpora share no L1: training has {quote_list(sorted(trained))}, and test has "
            f"{quote_list(sorted(tested))}. Give them the same labels."
        )
    if untrained := sorted(tested - trained):
        journal.warn(f"Only the test corpus has the L1 {quote_list(untrained, 20)}; those essays are not scored.")
    if untested := sorted(trained - tested):
        journal.warn(
            f"The test corpus lacks the L1 {quote_list(untested, 20)}, but the model was trained on such texts and can "
            "still give that answer."
        )
    return catalog.drop(catalog.isin("l1", untrained), "L1 only in the test corpus", journal)


def _remove_leaks(splits: list[Split], catalog: Catalog, journal: Journal, *, are_predefined: bool) -> list[Split]:
    """Remove copies of test texts, and texts by test authors, from each split's training rows.

    In generated splits, only a text that many authors share can be on both sides.
    """
    cleaned = []
    were_copies, were_by_authors = np.zeros((2, len(catalog)), bool)
    for split in splits:
        tested = split.all_test_rows
        is_copy = (catalog.is_copy_of(tested) if are_predefined else catalog.is_near_duplicate_of(tested))[split.train]
        were_copies[split.train[is_copy]] = True
        is_tested, is_trained = (as_mask(rows, len(catalog)) for rows in (tested, split.train[~is_copy]))
        is_by_author = is_by_test_author(catalog, is_tested, is_trained, journal)
        were_by_authors |= is_by_author
        cleaned.append(replace(split, train=np.flatnonzero(is_trained & ~is_by_author).astype(np.int32)))
    note_shared_authors(catalog, were_by_authors, journal)
    if n_copies := int(were_copies.sum()):
        journal.note(
            f"Kept {plural(n_copies, 'text')} out of training whenever a copy or near-duplicate was being tested, "
            "so that the score is not inflated."
        )
    return cleaned


def _check_split_labels(splits: list[Split], catalog: Catalog, journal: Journal) -> None:
    untrained: set[str] = set()
    for split in splits:
        require_two_labels(catalog.take(split.train))
        tested = catalog.take(split.all_test_rows)
        untrained |= tested.counts("l1").keys() - catalog["l1"][split.train].counts()
    if untrained:
        journal.warn(
            f"A split tests the L1 {quote_list(sorted(untrained))} without training on it; those essays count as "
            "errors."
        )


def _splits_by_fold_column(catalog: Catalog) -> list[Split]:
    names = sorted(catalog.counts("fold"), key=lambda name: (len(name), name))
    if len(names) < 2:
        raise InputError("The protocol 'fold' needs a column 'fold' with two values or more. Try --protocol kfold.")
    fold = catalog["fold"]
    return [Split(name, np.flatnonzero(fold != name), {SAME_CORPUS: np.flatnonzero(fold == name)}) for name in names]


def _splits_by_split_column(catalog: Catalog, scored_side: str) -> list[Split]:
    side = checked_split_column(catalog)
    train = (side == "train") | ((side == "dev") & (scored_side == "test"))
    for name, rows in (("train", train), (scored_side, side == scored_side)):
        if not rows.any():
            hint = (
                ", or score the dev rows with --set protocol.score=dev"
                if name == "test" and (side == "dev").any()
                else ""
            )
            raise InputError(f"No labelled document has {name!r} in a column 'split'. Try --protocol kfold{hint}.")
    return [Split(scored_side, np.flatnonzero(train), {SAME_CORPUS: np.flatnonzero(side == scored_side)})]


def _splits_by_test_corpus(catalog: Catalog) -> list[Split]:
    is_test = catalog["is_test"]
    if not is_test.any():
        raise InputError("The protocol 'test' needs a test corpus. Give one with --test.")
    return [Split("test", np.flatnonzero(~is_test), {CROSS_CORPUS: np.flatnonzero(is_test)})]
