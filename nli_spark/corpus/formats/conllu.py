"""CoNLL-U files. `# newdoc` starts a document, and the comments that come with it are its columns."""

import re
from collections.abc import Iterator
from typing import Any

from nli_spark.corpus.files import ReadOptions, Record
from nli_spark.corpus.schema import ANNOTATION
from nli_spark.errors import InputError
from nli_spark.text.conllu import surface

_COMMENT = re.compile(r"#\s*(?:meta::)?([^=]*?)\s*(?:=\s*(.*?))?\s*")
_OF_A_SENTENCE = re.compile(r"text|sent_id|newpar|text_.*|newpar id")
_NUMBER = re.compile(r"[0-9]+([-.][0-9]+)?")

Line = tuple[int, str]


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    documents: list[tuple[int, dict[str, Any], list[str]]] = []
    for lines in _blocks(options.decode(data)):
        kept, tokens = [], [line for line in lines if not line[1].startswith("#")]
        for number, line in lines:
            key, value = comment.groups() if (comment := _COMMENT.fullmatch(line)) else ("", None)
            if not documents or key in ("newdoc", "newdoc id", "newdoc_id"):
                documents.append((number, {}, []))
            if key.startswith("newdoc"):
                documents[-1][1].update({"id": value} if value else {})
            elif key and value is not None and not documents[-1][2] and not _OF_A_SENTENCE.fullmatch(key):
                documents[-1][1][key] = value
            else:
                kept.append(line)
        if tokens:
            _check(tokens)
            documents[-1][2].append("\n".join(kept))
    # Comments above the first `# newdoc` are about the file.
    for row, cells, blocks in (
        documents[1:] if len(documents) > 1 and not documents[0][2] and "id" not in documents[0][1] else documents
    ):
        yield row, cells | {"text": "\n".join(map(surface, blocks)), ANNOTATION: "\n\n".join(blocks)}


def _blocks(text: str) -> Iterator[list[Line]]:
    block: list[Line] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.strip():
            block.append((number, line.strip()))
        elif block:
            yield block
            block = []


def _check(tokens: list[Line]) -> None:
    words = []
    for number, line in tokens:
        cells = line.split("\t")
        if len(cells) != 10 or not _NUMBER.fullmatch(cells[0]):
            raise InputError(f"line {number} is not a number and nine more cells, with tabs between. Correct it.")
        if cells[0].isdigit():
            words.append((number, cells))
    for place, (number, cells) in enumerate(words, start=1):
        if int(cells[0]) != place:
            raise InputError(
                f"line {number} should be word {place} of its sentence. Is an empty line missing above it?"
            )
        if cells[6] != "_" and not (cells[6].isdecimal() and int(cells[6]) <= len(words)):
            raise InputError(f"line {number} has the head {cells[6]!r}, which is no word of its sentence. Correct it.")
