"""The document schema, and what is kept beside it while a corpus is read."""

import pyarrow as pa

METADATA = ["l1", "author", "prompt", "level", "split", "fold", "l2"]
FIELDS = ["id", "text", *METADATA, "conllu"]

# `file` and `row` say where a document stood, and `key` tells it from all others of its source.
# `excluded` is the reason why it is to be left out, if there is one. `remarks` are keys of remarks.py, with spaces.
# `extras` is a JSON object of any other columns that the job has asked for.
# `others` is one of the short cells that no field uses, where an author may be among them.
# `columns` is one of the names of the columns that the fields were read from.
DOCUMENTS = pa.schema(
    [
        ("file", pa.string()),
        ("row", pa.int64()),
        *((name, pa.string()) for name in ["key", *FIELDS, "excluded", "remarks", "extras", "others", "columns"]),
    ]
)
TOO_LONG = "too long"
UNCORRECTED = "no corrections"
FILE_ORDER = [("file", "ascending"), ("row", "ascending")]
# The column under which our own readers and stored corpora give `conllu`.
ANNOTATION = "annotation_conllu"
# The cell in which a parser leaves a remark.
REMARKS = "\0remarks"

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
