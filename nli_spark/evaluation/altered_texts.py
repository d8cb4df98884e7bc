"""Scores each split's model on altered test texts: cut short, or with their errors corrected."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from nli_spark.corpus.catalog import as_mask
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.evaluation.plan import Plan
from nli_spark.evaluation.results import CorrectedScores, HeadlineScores, TruncationScores
from nli_spark.feedback import progress
from nli_spark.feedback.journal import Journal
from nli_spark.models.prediction_table import predictions_from_table
from nli_spark.models.predictor import Predictor, pool_by_author
from nli_spark.models.training import FittedRecipe, Trainer
from nli_spark.readers.corrected import CORRECTIONS_HINT
from nli_spark.readers.reading import Input
from nli_spark.readers.schema import DOCUMENT_SCHEMA
from nli_spark.text.edits import EDITS_COLUMN, Edit, apply_edits, deserialize_edits, serialize_edits
from nli_spark.text.words import WORD

# Takes a text and its edits, if it has any, and returns the same for the altered text.
Alteration = Callable[[str, list[Edit] | None], tuple[str, list[Edit] | None]]
_DOC_SCHEMA = pa.schema([("doc", pa.int32())])


def truncated_text_scores(
    plan: Plan, fitted: FittedRecipe, trainer: Trainer, lengths: Sequence[int]
) -> list[TruncationScores]:
    """Score the test texts truncated to each of `lengths` words. Shorter texts are left unchanged."""
    lengths = sorted(set(lengths))
    by_length = _altered_scores(plan, fitted, trainer, [partial(_truncate, length) for length in lengths])
    full_lengths = plan.catalog["length"][plan.test_rows]
    return [
        TruncationScores(**scores.as_json(), words=length, texts_cut=int((full_lengths > length).sum()))
        for length, scores in zip(lengths, by_length, strict=True)
    ]


def plan_for_corrected_texts(plan: Plan, corpus: Corpus) -> Plan:
    """Return the plan with only those test texts that have corrections. `corpus` must match the plan's catalog."""
    if plan.catalog.has_values("second_key"):
        raise InputError(
            "A merged pair of texts has no corrections. Leave out either --corrected-texts or the setting that merges "
            "texts (filter.merge_pairs or filter.merge_under)."
        )
    docs = corpus.documents("extras").map(_docs_with_edits, _DOC_SCHEMA).collect()["doc"].to_numpy()
    has_edits = as_mask(docs, len(plan.catalog))
    if not has_edits[plan.test_rows].any():
        raise InputError(f"--corrected-texts needs corrections, and no test text has any. {CORRECTIONS_HINT}")
    return plan.testing_only(has_edits)


def corrected_text_scores(plan: Plan, fitted: FittedRecipe, trainer: Trainer) -> CorrectedScores:
    """Score the plan's test texts, which must all have corrections, as corrected and as written."""
    corrected, as_written = _altered_scores(plan, fitted, trainer, [_correct, _keep])
    return CorrectedScores(**corrected.as_json(), texts=len(plan.test_rows), as_written=as_written)


def _altered_scores(
    plan: Plan, fitted: FittedRecipe, trainer: Trainer, alterations: list[Alteration]
) -> list[HeadlineScores]:
    """Score each alteration of the test texts. The models are trained on unaltered texts, as for the main score."""
    corpus = fitted.extracted.corpus
    if corpus.annotator and corpus.annotator.kind == "conllu":
        raise InputError(
            "Shortened or corrected texts would have to be annotated again, which is not possible because this corpus "
            "comes with its own CoNLL-U annotation. Leave out --cut-texts and --corrected-texts."
        )
    predictions: list[list[int]] = [[] for _ in alterations]
    for split, problem in zip(plan.splits, plan.problems(), strict=True):
        progress.stage(f"Scoring the shortened or corrected texts of split {split.name}")
        model = trainer.train_on_split(fitted.extracted, fitted.recipe, replace(problem, tests={}))
        tested = corpus.with_catalog(plan.catalog.take(split.tests[plan.test_set]))
        rows = tested.documents_with_metadata("text", "extras").map(partial(_alter, alterations), DOCUMENT_SCHEMA)
        source = Input("altered", "the altered texts", rows, trainer.limits)
        table = Predictor(model, Journal(), trainer.annotation).predict(source).collect().sort_by("row")
        for index, predicted in enumerate(predictions):
            scored = predictions_from_table(table.take(np.arange(index, len(table), len(alterations))), model)
            if plan.unit == "author":
                scored = pool_by_author(model, scored, plan.case_ids(split))
            predicted += [plan.labels.index(model.labels[best]) for best in scored.scores.argmax(axis=1)]
    return [plan.labelled_predictions(np.array(predicted)).headline_scores() for predicted in predictions]


def _alter(alterations: list[Alteration], documents: pa.RecordBatch) -> pa.RecordBatch:
    rows = []
    for document in documents.to_pylist():
        extras: dict[str, Any] = json.loads(document["extras"] or "{}")
        edits = deserialize_edits(extras[EDITS_COLUMN], document["text"]) if extras.get(EDITS_COLUMN) else None
        for index, alteration in enumerate(alterations):
            text, new_edits = alteration(document["text"], edits)
            new_extras = extras if new_edits is None else extras | {EDITS_COLUMN: serialize_edits(new_edits, text)}
            row = document["doc"] * len(alterations) + index
            rows.append(document | {"text": text, "extras": json.dumps(new_extras), "file": "", "row": row, "key": row})
    return pa.RecordBatch.from_pylist(rows, DOCUMENT_SCHEMA)


def _truncate(n_words: int, text: str, edits: list[Edit] | None) -> tuple[str, list[Edit] | None]:
    next_word = next(islice(WORD.finditer(text.replace("’", "'")), n_words, None), None)
    text = text[: next_word.start()].rstrip() if next_word else text
    return text, edits and [edit for edit in edits if edit.end <= len(text)]


def _correct(text: str, edits: list[Edit] | None) -> tuple[str, list[Edit]]:
    return apply_edits(text, edits or []), []


def _keep(text: str, edits: list[Edit] | None) -> tuple[str, list[Edit] | None]:
    return text, edits


def _docs_with_edits(documents: pa.RecordBatch) -> pa.RecordBatch:
    has_edits = [bool(json.loads(extras or "{}").get(EDITS_COLUMN)) for extras in documents["extras"].to_pylist()]
    return documents.filter(has_edits).select(["doc"])
