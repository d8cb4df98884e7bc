"""Matches an external system's predictions to the texts or authors that a plan tests."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nli_spark.corpus.catalog import factorize, first_indices
from nli_spark.corpus.strings import Strings
from nli_spark.errors import InputError, plural, quote_list
from nli_spark.evaluation.plan import Plan
from nli_spark.feedback.journal import Journal

# `l1` and `label` are excluded, since they are just as likely to hold the true label.
PREDICTION_COLUMN_NAMES = ("predicted", "prediction", "pred", "predicted_l1", "predicted_label", "y_pred", "l1_pred")
Row = Mapping[str, Any]  # has `id`, `text` (the prediction), and `fold` and `l1`, which may be None


def match_predictions(
    plan: Plan, origin: str, rows: Sequence[Row], resolve: Callable[[str], str | None], journal: Journal
) -> np.ndarray:
    """Return each case's predicted label as an index into `plan.labels`, or `len(plan.labels)` if it is not one."""
    matched = _matching_rows(plan, origin, rows, journal)
    truth = plan.case_catalog["l1"]
    resolved_true_labels = {row["l1"]: resolve(row["l1"]) for row in matched if row["l1"]}
    if mismatched_ids := [
        row["id"]
        for row, l1 in zip(matched, truth, strict=True)
        if resolved_true_labels.get(row["l1"]) not in (None, l1)
    ]:
        raise InputError(
            f"{origin} gives {plural(len(mismatched_ids), 'text')} a different true L1 from the one in the corpus: "
            f"{quote_list(mismatched_ids, 3)}. Check that its ids stand for the same texts."
        )
    resolved_predictions = {
        prediction: resolve(prediction) if prediction else None for prediction in {row["text"] for row in matched}
    }
    if not any(resolved_predictions.values()):
        raise InputError(
            f"No answer in {origin} is an L1 of the corpus: it has {quote_list(sorted(resolved_predictions))}, and the "
            f"corpus has {quote_list(plan.labels)}. Give the L1s by name."
        )
    if invalid_predictions := [row["text"] for row in matched if not resolved_predictions[row["text"]]]:
        journal.warn(
            f"In {origin}, the answer for {plural(len(invalid_predictions), 'text')} is empty or is not an L1 of the "
            f"corpus, and counts as an error: {quote_list(sorted(set(invalid_predictions)))}."
        )
    indices = {label: index for index, label in enumerate([*plan.labels, None])}
    return np.array([indices[resolved_predictions[row["text"]]] for row in matched])


def _matching_rows(plan: Plan, origin: str, rows: Sequence[Row], journal: Journal) -> list[Row]:
    tested = plan.case_catalog.take(first_indices(plan.unit_ids[plan.case_rows]))
    tested_ids = set(tested["id"])
    if len(tested_ids) < len(tested):
        raise InputError(f"The corpora share ids, so {origin} cannot be matched to them. Give each text its own id.")
    rows_by_id: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if not row["id"]:
            raise InputError(f"A row of {origin} has no id. Give it the column 'id', as in our predictions.csv.")
        rows_by_id[row["id"] if row["id"] in tested_ids else row["id"].removeprefix("'")].append(
            row
        )  # undo our CSV escaping
    if missing := [case_id for case_id in tested["id"] if case_id not in rows_by_id]:
        expected_count = plural(len(tested), f"tested {plan.unit}")
        raise InputError(
            f"{origin} lacks {len(missing):,} of the {expected_count}: {quote_list(missing, 3)}. "
            f"Scores on different {plan.unit}s cannot be compared, so give an answer for each."
        )
    if untested := [case_id for case_id in rows_by_id if case_id not in tested_ids]:
        journal.note(
            f"{origin} also has {plural(len(untested), plan.unit)} that this protocol does not test, and that the "
            f"scores therefore ignore: {quote_list(untested, 3)}."
        )
    folds = plan.case_catalog["split"].tolist()
    matched = [
        _row_for_fold(rows_by_id[case_id], fold, origin)
        for case_id, fold in zip(plan.case_catalog["id"], folds, strict=True)
    ]
    fold_pairs = {(fold, row["fold"]) for fold, row in zip(folds, matched, strict=True) if row["fold"]}
    if len(fold_pairs) > min(
        len({plan_fold for plan_fold, _ in fold_pairs}), len({external_fold for _, external_fold in fold_pairs})
    ):
        external_folds = Strings.from_values([row["fold"] for row in matched])
        groups = plan.groups[plan.case_rows]
        if len(first_indices(factorize(groups, external_folds))) > len(
            first_indices(factorize(groups, plan.split_of_case))
        ):
            journal.refuse(
                "other-folds",
                f"The folds in {origin} put an author, or copies of a text, in both training and testing, so its "
                "score is too high. Run that system on the folds in our splits.csv.",
            )
        else:
            journal.note(
                f"The folds in {origin} differ from this run's, but they also keep each author's texts in one fold."
            )
    return matched


def _row_for_fold(rows: list[Row], fold: str, origin: str) -> Row:
    matching = [row for row in rows if row["fold"] == fold or len(rows) == 1]
    if len(matching) != 1:
        raise InputError(
            f"{origin} has {len(rows):,} rows for {rows[0]['id']!r}. Keep one, or name each one's split in a column "
            "'fold', as in our predictions.csv."
        )
    return matching[0]
