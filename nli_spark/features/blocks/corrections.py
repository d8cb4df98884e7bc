"""Blocks of the errors that were corrected in a text. docs/corrections.md gives the method."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
from rapidfuzz.distance import Levenshtein

from nli_spark.annotation.annotating import AnnotationService
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.features.blocks.block import Attribution, WeightedBlock
from nli_spark.features.blocks.per_essay import CountedBlock, TokenPositions
from nli_spark.features.encoding import CountEncoder
from nli_spark.features.texts import Texts
from nli_spark.features.values import Occurrences
from nli_spark.feedback.journal import Journal
from nli_spark.ngrams.vocabulary import Vocabulary
from nli_spark.readers.columns import CORRECTIONS
from nli_spark.readers.corrected import CORRECTIONS_HINT
from nli_spark.text.edits import EDITS_COLUMN, deserialize_edits
from nli_spark.text.error_types import EMPTY_SYMBOL, WritingError, classify_errors, describe_error_code
from nli_spark.text.names import find_names, replace_names
from nli_spark.text.spans import chunks
from nli_spark.text.surface_tokens import chunk_tokens


def _edit_parts(error: WritingError) -> Iterator[str]:
    """Yield an edit and its component words and letters, which recur far more often than whole edits do."""
    yield error.normalised_edit
    for sign, side in (("-", error.original.lower()), ("+", error.correction.lower())):
        yield f"{error.type}: {sign}{side}"
        yield from (sign + token for chunk in side.split() for token in chunk_tokens(chunk))
    wrong, right = error.original.lower(), error.correction.lower()
    if wrong and right and Levenshtein.distance(wrong, right) <= 2 < len(right):
        for op in Levenshtein.opcodes(wrong, right):
            if op.tag != "equal":
                yield f"letters: {wrong[op.src_start : op.src_end]} → {right[op.dest_start : op.dest_end]}"


# For each family: its description in a methods section, and a function that returns the items of one error.
_FAMILIES: dict[str, tuple[str, Callable[[WritingError], Iterable[str]]]] = {
    "error": ("types of corrected error", lambda error: [error.type]),
    "edit": ("corrections", lambda error: [error.normalised_edit]),
    "edit-parts": ("corrections, with the words and letters that they put in or take out", _edit_parts),
}


class CorrectionBlock(CountedBlock, WeightedBlock):
    """A block that counts the error types or the edits in the corrections of each text."""

    families = _FAMILIES.keys()

    @property
    def source(self) -> str:
        return self.family

    @property
    def needed_columns(self) -> Sequence[str]:
        return [CORRECTIONS]

    def resolve_for_corpus(self, corpus: Corpus, annotation: AnnotationService, journal: Journal) -> Self:
        if corpus.catalog.has_values("second_key"):
            raise InputError(
                "Corrections cannot be used when texts are merged in pairs. Leave out the settings filter.merge_pairs "
                "and filter.merge_under."
            )
        journal.note(
            "This job uses each text's corrections, so its results apply only to texts that have been corrected in "
            "the same way."
        )
        return self

    def items(self, texts: Texts) -> Iterable[Iterable[str]]:
        return ([item for error in errors for item in self._error_items(error)] for errors in _errors_by_text(texts))

    def _error_items(self, error: WritingError) -> Iterable[str]:
        return _FAMILIES[self.family][1](error)

    def locate_tokens(self, text: Texts) -> TokenPositions:
        """Split the text into display pieces, with each error as one piece that shows its correction."""
        original = text.documents["text"][0].as_py()
        pieces: list[str] = []
        item_positions = []
        cursor = 0
        for error in next(_errors_by_text(text)):
            pieces += chunks(f"{original[cursor : error.start]} ")
            item_positions += [(item, len(pieces)) for item in self._error_items(error)]
            pieces.append(f"[{error.display_text}] ")
            cursor = max(cursor, error.end)
        piece_indices = np.array([piece_index for _, piece_index in item_positions], int)
        return TokenPositions(
            [*pieces, *chunks(original[cursor:])], [item for item, _ in item_positions], piece_indices
        )

    def gloss(self, item: str) -> str:
        return describe_error_code(item) if self.family == "error" else ""

    def query_aliases(self, item: str) -> Sequence[str]:
        wrong, _, right = item.partition(" → ")
        ascii_forms = [f"{wrong}>{right}", f"{wrong}->{right}", f"{wrong} > {right}", f"{wrong} -> {right}"]
        return [
            item,
            self.gloss(item),
            wrong,
            right,
            *ascii_forms,
            *(form.replace(EMPTY_SYMBOL, "").strip() for form in ascii_forms),
        ]

    def attribute(
        self,
        text: Texts,
        values: Occurrences,
        encoder: CountEncoder,
        weights: np.ndarray,
        vocabulary: Vocabulary | None,
    ) -> Attribution:
        """Divide each item's contribution evenly among the errors that produce it."""
        assert vocabulary is not None
        contributions = {
            vocabulary.spell(item): contribution
            for item, contribution in self.contributions_by_feature(values, encoder, weights).items()
        }
        chunk_ends = np.cumsum([len(chunk) for chunk in chunks(text.documents["text"][0].as_py())])
        chunks_by_item: dict[str, list[int]] = {item: [] for item in contributions}
        for error in next(_errors_by_text(text)):
            for item in self._error_items(error):
                chunks_by_item.get(item, []).append(
                    min(int(chunk_ends.searchsorted(error.start, "right")), len(chunk_ends) - 1)
                )
        by_chunk = np.zeros((len(chunk_ends), weights.shape[1]))
        for item, contribution in contributions.items():
            np.add.at(by_chunk, chunks_by_item[item], contribution / len(chunks_by_item[item]))
        return Attribution(by_chunk, by_ngram=contributions)

    @property
    def token_description(self) -> str:
        return _FAMILIES[self.family][0]

    def describe(self, name: str) -> str:
        return f"{self.token_description}, from the corrected version of each text"


def _errors_by_text(texts: Texts) -> Iterator[list[WritingError]]:
    for row in texts.documents.select(["id", "text", "extras"]).to_pylist():
        text, cell = row["text"] or "", json.loads(row["extras"] or "{}").get(EDITS_COLUMN)
        if text and cell is None:
            raise InputError(f"The text {row['id'] or text[:30]!r} has no corrections. {CORRECTIONS_HINT}")
        errors = list(classify_errors(text, deserialize_edits(cell, text))) if text else []
        if texts.preparation.masks_names:
            names = find_names(text) | find_names(" ".join(f"a {error.correction}" for error in errors))
            errors = [
                error._replace(
                    original=replace_names(error.original, names), correction=replace_names(error.correction, names)
                )
                for error in errors
            ]
        yield errors
