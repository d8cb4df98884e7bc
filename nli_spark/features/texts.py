"""A batch of documents, with each representation that a block may read computed lazily."""

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from nli_spark.text.essay import Essay
from nli_spark.text.preparation import Preparation
from nli_spark.text.streams import STREAMS


@dataclass(frozen=True)
class Texts:
    """A batch of documents, and the preprocessing to apply before their features are extracted."""

    documents: pa.RecordBatch
    preparation: Preparation

    @cached_property
    def prepared(self) -> pa.RecordBatch:
        return self.preparation(self.documents)

    @cached_property
    def joined_words(self) -> pa.StringArray:
        return STREAMS["word"].joined_tokens(self.prepared)

    @cached_property
    def essays(self) -> list[Essay]:
        return list(Essay.from_batch(self.prepared))

    @cached_property
    def raw_essays(self) -> list[Essay]:
        """Return the essays without normalizing typing, since user functions may look at line breaks or capitals."""
        return list(Essay.from_batch(replace(self.preparation, normalises_typing=False)(self.documents)))
