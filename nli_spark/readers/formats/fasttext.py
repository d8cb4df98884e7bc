"""fastText's format: a text on each line, with its labels as words that start with __label__."""

import re
from collections.abc import Iterator

from nli_spark.readers.files import ReadOptions, Record

_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?:\s+,)?(?!\S)")


def recognises(head: str) -> bool:
    return bool(_LABEL.search(head.lstrip().partition("\n")[0]))


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    for line_number, line in enumerate(options.decode(data).split("\n"), start=1):
        if line.strip():
            yield line_number, {"l1": _LABEL.findall(line), "text": _LABEL.sub("", line)}
