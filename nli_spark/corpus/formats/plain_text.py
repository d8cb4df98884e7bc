"""A file that is one text."""

from nli_spark.corpus.files import ReadOptions, Record


def parse(data: bytes, options: ReadOptions) -> list[Record]:
    return [(1, {"text": options.decode(data)})]
