"""The document schema, and what is kept beside it while a corpus is read."""

import pyarrow as pa

METADATA = ["l1", "author", "prompt", "level", "split", "fold"]
FIELDS = ["id", "text", *METADATA]

# `file` and `row` say where a document stood; `excluded` is the reason why it is to be left out, if any.
DOCUMENTS = pa.schema(
    [("file", pa.string()), ("row", pa.int64()), *((name, pa.string()) for name in [*FIELDS, "excluded"])]
)
