"""The preprocessing that a recipe applies to a text before feature extraction, in both training and prediction."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.text.names import MASK, mask_names_in_batch, mask_names_in_text
from nli_spark.text.placeholders import replace_placeholders
from nli_spark.text.spans import chunks, locate_tokens
from nli_spark.text.streams import STREAMS
from nli_spark.text.typing_habits import normalise_case, normalise_chunks, normalise_typing


@dataclass(frozen=True)
class Preparation:
    """Optional typing normalisation and name masking. It is false if it does neither."""

    normalises_typing: bool = False
    masks_names: bool = False
    masks_placeholders: bool = True  # applies only with `masks_names`, and is off in models before format 3

    def __bool__(self) -> bool:
        return self.normalises_typing or self.masks_names

    @property
    def input_columns(self) -> list[str]:
        """Return the document columns that this preprocessing reads."""
        return ["text", "conllu"] if self.masks_names else ["text"]

    @property
    def for_word_stream(self) -> "Preparation":
        """Return the preprocessing needed for the stream `word`, which typing normalisation alone does not change."""
        return self if self.masks_names else NO_PREPARATION

    def prepare_for_annotation(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        """Mask placeholders and fix capitalisation only, as a tagger needs the real words and the line breaks.

        Unusual capitalisation would mislead it.
        """
        documents = self._mask_batch_placeholders(documents)
        return (
            _with_texts(documents, list(map(normalise_case, _texts(documents))))
            if self.normalises_typing
            else documents
        )

    def __call__(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        documents = self._mask_batch_placeholders(documents)
        if self.normalises_typing:
            documents = _with_texts(documents, list(map(normalise_typing, _texts(documents))))
        return mask_names_in_batch(documents) if self.masks_names else documents

    def locate_tokens(self, stream: str, text: str, conllu: str | None) -> tuple[list[str], np.ndarray]:
        """Return a stream's tokens in the prepared text, and the index of the original chunk that each comes from."""
        if STREAMS[stream].layers or not self.normalises_typing:
            if self.masks_names:
                text, conllu = mask_names_in_text(self._mask_placeholders(text), conllu)
            return locate_tokens(stream, text, conllu)
        prepared, origins = self.prepare_with_origins(text)
        tokens, chunk_indices = locate_tokens(stream, prepared, None)
        return tokens, origins[chunk_indices]

    def prepare_with_origins(self, text: str) -> tuple[str, np.ndarray]:
        """Return the prepared text, and for each of its chunks the index of the original chunk that it comes from."""
        text = self._mask_placeholders(text)
        origins = np.arange(len(chunks(text)))
        if self.normalises_typing:
            pieces = normalise_chunks(text)
            text = "".join(pieces)
            origins = np.repeat(origins, [piece.count(" ") for piece in pieces])
            if not text.startswith(" "):  # the text starts with punctuation
                origins = np.append(0, origins)
            text = text.lstrip()
        return mask_names_in_text(text, None)[0] if self.masks_names else text, origins

    def _mask_batch_placeholders(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        if not self.masks_names:
            return documents
        return _with_texts(documents, list(map(self._mask_placeholders, _texts(documents))))

    def _mask_placeholders(self, text: str) -> str:
        """Mask placeholders. This must precede typing normalisation, which would split them up."""
        return replace_placeholders(text, MASK) if self.masks_names and self.masks_placeholders else text


NO_PREPARATION = Preparation()


def _texts(documents: pa.RecordBatch) -> list[str]:
    return documents["text"].fill_null("").to_pylist()


def _with_texts(documents: pa.RecordBatch, texts: list[str]) -> pa.RecordBatch:
    return documents.set_column(documents.schema.get_field_index("text"), "text", pa.array(texts, pa.string()))
