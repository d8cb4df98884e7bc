"""Checks whether a model has learned the topic, by holding out prompts or finding those that two corpora share."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.evaluation.splits import SAME_CORPUS, Split
from nli_spark.feedback.journal import Journal

MAX_PROMPT_FOLDS = 10


def splits_by_prompt(catalog: Catalog, trained: np.ndarray, tested: np.ndarray, n_folds: int | None) -> list[Split]:
    """Return one fold per prompt of the `tested` rows, or group the prompts into folds of similar size.

    Each fold trains on the `trained` rows that have a different prompt and a different author.
    """
    sizes = catalog.take(np.unique(tested)).counts("prompt")
    fold_prompts: list[list[str]] = [[] for _ in range(min(len(sizes), n_folds or MAX_PROMPT_FOLDS))]
    for prompt in sorted(sizes, key=lambda prompt: -sizes[prompt]):
        min(fold_prompts, key=lambda prompts: sum(sizes[name] for name in prompts)).append(prompt)

    groups = independent_groups(catalog)
    # Two corpora may spell a prompt differently.
    spellings = catalog["prompt"].map_values(str.casefold) if catalog["is_test"].any() else catalog["prompt"]
    normalized = catalog.with_columns(prompt=spellings)
    splits = []
    for number, prompts in enumerate(sorted(fold_prompts), start=1):
        test = np.intersect1d(tested, np.flatnonzero(catalog.isin("prompt", prompts)))
        is_excluded = normalized.isin("prompt", ["", *spellings[test].counts()]) | np.isin(groups, groups[test])
        train = np.setdiff1d(trained, np.flatnonzero(is_excluded))
        if len(catalog["l1"][train].counts()) < 2:
            raise InputError(
                f"Too few essays are left to train on without the prompt {quote_list(prompts)} and its authors. "
                "If every author wrote on every prompt, ignore authors with --column author= (no name)."
            )
        splits.append(Split(prompts[0] if len(fold_prompts) == len(sizes) else str(number), train, {SAME_CORPUS: test}))
    return splits


def reason_not_to_hold_out_prompts(catalog: Catalog, trained: np.ndarray, tested: np.ndarray) -> str:
    """Return the reason that holding out prompts would be uninformative, or an empty string if there is none."""
    train_prompts, test_prompts = (
        {prompt.casefold() for prompt in catalog["prompt"][rows].counts()} for rows in (trained, tested)
    )
    if len(train_prompts) < 2:
        return "the training texts have fewer than two different prompts"
    if not test_prompts:
        return "the prompts of the test texts are not known"
    return (
        "" if train_prompts & test_prompts else "the test texts and the training texts already have no prompt in common"
    )


def note_shared_prompts(catalog: Catalog, journal: Journal) -> None:
    main, test = (catalog.take(catalog["is_test"] == side) for side in (False, True))
    if not (main.has_values("prompt") and test.has_values("prompt")):
        journal.note(
            "It is not known whether the two corpora share prompts, because at least one of them records no prompts."
        )
        return
    training_prompts = {prompt.casefold() for prompt in main.counts("prompt")}
    if common_prompts := {
        prompt: size for prompt, size in test.counts("prompt").items() if prompt.casefold() in training_prompts
    }:
        journal.warn(
            f"The two corpora share {plural(len(common_prompts), 'prompt')} ({quote_list(common_prompts, 3)}), "
            f"covering {sum(common_prompts.values()):,} of the {plural(len(test), 'test essay')}. The score may "
            "therefore partly reflect topic rather than the L1."
        )
    else:
        journal.note("The two corpora share no prompt.")
