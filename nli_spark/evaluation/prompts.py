"""Asks whether a model has learned the topic: within one corpus, or between two."""

import numpy as np

from nli_spark.corpus.catalog import Catalog
from nli_spark.corpus.groups import independent_groups
from nli_spark.errors import InputError, listing, plural
from nli_spark.evaluation.splits import SAME_CORPUS, Split
from nli_spark.feedback.journal import Journal

MOST_FOLDS = 10


def by_prompt(catalog: Catalog, folds: int | None) -> list[Split]:
    """A fold for each prompt, or prompts dealt into folds of like size. A tested author is not trained on."""
    sizes = catalog.counts("prompt")
    if len(sizes) < 2:
        raise InputError(
            "The protocol 'prompt' needs two prompts or more. Name their column with --column prompt=NAME."
        )
    dealt: list[list[str]] = [[] for _ in range(min(len(sizes), folds or MOST_FOLDS))]
    for prompt in sorted(sizes, key=lambda prompt: -sizes[prompt]):
        min(dealt, key=lambda prompts: sum(map(sizes.__getitem__, prompts))).append(prompt)
    groups, splits = independent_groups(catalog), []
    for number, prompts in enumerate(sorted(dealt), start=1):
        tested = catalog.among("prompt", prompts)
        train = np.flatnonzero(~np.isin(groups, groups[tested]))
        if len(set(catalog["l1"][train])) < 2:
            raise InputError(
                f"Too few essays are left to train on without the prompt {listing(prompts)} and its authors. "
                "If every author wrote on every prompt, ignore authors with --column author= (no name)."
            )
        name = prompts[0] if len(dealt) == len(sizes) else str(number)
        splits.append(Split(name, train, {SAME_CORPUS: np.flatnonzero(tested)}))
    return splits


def note_shared_prompts(catalog: Catalog, journal: Journal) -> None:
    main, test = (catalog.take(catalog["is_test"] == side) for side in (False, True))
    if not (main.has("prompt") and test.has("prompt")):
        journal.note("Whether the two corpora share prompts is not known, as one of them names none.")
        return
    known = {prompt.casefold() for prompt in main.counts("prompt")}
    if shared := {prompt: size for prompt, size in test.counts("prompt").items() if prompt.casefold() in known}:
        journal.warn(
            f"The two corpora share {plural(len(shared), 'prompt')} ({listing(shared, 3)}), with "
            f"{sum(shared.values()):,} of the {len(test):,} test essays, so topic can still help across them."
        )
    else:
        journal.note("The two corpora share no prompt.")
