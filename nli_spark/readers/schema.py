"""The document schema, including the bookkeeping columns that are used while a corpus is read."""

import pyarrow as pa

METADATA_FIELDS = ["l1", "author", "prompt", "level", "split", "fold", "l2"]
FIELDS = ["id", "text", *METADATA_FIELDS, "conllu"]

# `file` and `row` say where a document came from, and `key` identifies it uniquely within its source.
# `excluded` is the reason why it is to be left out, if there is one.
# `remarks` are space-separated names of what the reader did to it, which corpus/survey.py turns into notes.
# `extras` is a JSON object of any other columns that the job has asked for.
# `others` is a JSON object of the short cells that no field uses, kept in case one of them identifies the author.
# `columns` is a JSON object that maps each field to the column that it was read from.
DOCUMENT_SCHEMA = pa.schema(
    [
        ("file", pa.string()),
        ("row", pa.int64()),
        ("key", pa.int64()),
        *((name, pa.string()) for name in [*FIELDS, "excluded", "remarks", "extras", "others", "columns"]),
    ]
)
TOO_LONG = "too long"
UNCORRECTED = "no corrections"
FILE_ORDER = [("file", "ascending"), ("row", "ascending")]
# The column under which our own readers and stored corpora give `conllu`.
ANNOTATION_COLUMN = "annotation_conllu"
# The cell in which a parser leaves a remark.
REMARKS_COLUMN = "\0remarks"
# What stands in a workbook's cell for a formula with no stored result, like an error value such as #NAME?.
NOT_COMPUTED = "#NOT COMPUTED"

SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
