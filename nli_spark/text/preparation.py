"""What a recipe does to a text before its features are taken, in training and prediction alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nli_spark.text.names import mask_names, masked
from nli_spark.text.spans import located
from nli_spark.text.streams import STREAMS
from nli_spark.text.typing_habits import evened, evened_chunks, recased


@dataclass(frozen=True)
class Preparation:
    evens_typing: bool = False
    masks_names: bool = False

    def __bool__(self) -> bool:
        return self.evens_typing or self.masks_names

    @property
    def inputs(self) -> list[str]:
        """The columns of the documents that it reads."""
        return ["text", "conllu"] if self.masks_names else ["text"]

    @property
    def of_words(self) -> "Preparation":
        """As much of it as can change the stream `word`, which is blind to typing."""
        return self if self.masks_names else AS_WRITTEN

    def before_annotation(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        """A tagger is misled by capitals, but needs the real words and the line breaks."""
        return _with_texts(documents, list(map(recased, _texts(documents)))) if self.evens_typing else documents

    def __call__(self, documents: pa.RecordBatch) -> pa.RecordBatch:
        if self.evens_typing:
            documents = _with_texts(documents, list(map(evened, _texts(documents))))
        return mask_names(documents) if self.masks_names else documents

    def located(self, stream: str, text: str, conllu: str | None) -> tuple[list[str], np.ndarray]:
        """A stream's tokens in the prepared text, and the chunk of the text as written that each comes from."""
        if STREAMS[stream].layers or not self.evens_typing:
            if self.masks_names:
                text, conllu = masked(text, conllu)
            return located(stream, text, conllu)
        prepared, origins = self.with_origins(text)
        tokens, chunk_of = located(stream, prepared, None)
        return tokens, origins[chunk_of]

    def with_origins(self, text: str) -> tuple[str, np.ndarray]:
        """The prepared text, and for each of its chunks the one that it comes from."""
        origins = np.arange(len(text.split()))
        if self.evens_typing:
            pieces = evened_chunks(text)
            text = "".join(pieces)
            origins = np.repeat(origins, [piece.count(" ") for piece in pieces])
            if not text.startswith(" "):  # a mark comes first
                origins = np.append(0, origins)
            text = text.lstrip()
        return masked(text, None)[0] if self.masks_names else text, origins


AS_WRITTEN = Preparation()


def _texts(documents: pa.RecordBatch) -> list[str]:
    return documents["text"].fill_null("").to_pylist()


def _with_texts(documents: pa.RecordBatch, texts: list[str]) -> pa.RecordBatch:
    return documents.set_column(documents.schema.get_field_index("text"), "text", pa.array(texts, pa.string()))
