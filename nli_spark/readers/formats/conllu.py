"""CoNLL-U files. The comments on a document's first sentence are read as its columns.

`# newdoc` starts a document. In a file with none, sentences are grouped by a document id in their comments, or by the
prefix of their sentence ids, or else into runs with the same L1 and author.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from nli_spark.errors import InputError
from nli_spark.readers.columns import field_for_column, normalise_column_name
from nli_spark.readers.files import ReadOptions, Record
from nli_spark.readers.schema import ANNOTATION_COLUMN, REMARKS_COLUMN
from nli_spark.text.conllu import sentence_text

_COMMENT = re.compile(r"#\s*(?:meta::)?([^=:]*?)\s*(?:[=:]\s*(.*?))?\s*")
_SENTENCE_LEVEL_KEY = re.compile(r"text|sent_id|newpar|text_(?!id).*|newpar id")
_TOKEN_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_SENTENCE_ID = re.compile(r"(.+?)(?:[-_.:]p\d+)?(?:[-_.:#/]s?|s)\d+")
_DOCUMENT_IDS = ("docid", "documentid", "essayid", "textid")
_TOKEN_L1 = re.compile(r"[\t|]L1=([^|\t]+)[^\t]*$")
Line = tuple[int, str]


@dataclass
class _Sentence:
    """One block of a CoNLL-U file, with the metadata in its comments."""

    row: int  # the number of its first line
    starts_document: bool = False
    cells: dict[str, str] = field(default_factory=dict)
    sent_id: str = ""
    lines: list[tuple[str, bool]] = field(default_factory=list)  # (line, whether it is a metadata comment)

    def field_value(self, field_name: str) -> str:
        return next((value for key, value in self.cells.items() if field_for_column(key) == field_name), "")


def parse(data: bytes, options: ReadOptions) -> Iterator[Record]:
    sentences = list(_parse_sentences(options.decode(data)))
    file_cells: dict[str, str] = {}
    # Comments above the first `# newdoc` are about the file.
    has_newdoc = any(sentence.starts_document for sentence in sentences)
    while has_newdoc and not (sentences[0].starts_document or _has_tokens(sentences[0])):
        file_cells |= {
            key: value for key, value in sentences.pop(0).cells.items() if field_for_column(key) in ("l1", "l2")
        }
    keys, remark = _document_keys(sentences)
    documents: dict[str | int, list[_Sentence]] = {}
    for key, sentence in zip(keys, sentences, strict=True):
        documents.setdefault(key, []).append(sentence)
    for key, document in documents.items():
        labels = {sentence.field_value("l1") for sentence in document} - {""}
        if len(labels) > 1:
            raise InputError(
                f"the document at line {document[0].row} has the L1s {' and '.join(sorted(labels))}. Put `# newdoc` "
                "before each document."
            )
        first_index = next((index for index, sentence in enumerate(document) if _has_tokens(sentence)), len(document))
        cells = {name: value for sentence in document[: first_index + 1] for name, value in sentence.cells.items()}
        if labels and "l1" not in map(field_for_column, cells):
            cells["l1"] = labels.pop()
        own_fields = set(map(field_for_column, cells))
        cells = {name: value for name, value in file_cells.items() if field_for_column(name) not in own_fields} | cells
        blocks = [
            "\n".join(line for line, is_metadata in sentence.lines if not (is_metadata and index == first_index))
            for index, sentence in enumerate(document)
            if _has_tokens(sentence)
        ]
        if isinstance(key, str):
            cells["id"] = key
        if remark:
            cells[REMARKS_COLUMN] = remark
        yield (
            document[0].row,
            cells | {"text": "\n".join(map(sentence_text, blocks)), ANNOTATION_COLUMN: "\n\n".join(blocks)},
        )


def _has_tokens(sentence: _Sentence) -> bool:
    return any(not line.startswith("#") for line, _ in sentence.lines)


def _document_keys(sentences: list[_Sentence]) -> tuple[Sequence[str | int], str]:
    """Return each sentence's document id or number, and a remark if the grouping had to be inferred."""
    if any(sentence.starts_document for sentence in sentences):
        return list(accumulate(int(sentence.starts_document) for sentence in sentences)), ""
    for get_id in (_explicit_id, _id_prefix):
        ids = _forward_fill(map(get_id, sentences))
        if len(set(ids) - {""}) > 1:
            return [name or next(filter(None, ids)) for name in ids], "by-sentence-id"
    writers = _forward_fill(sentence.field_value("l1") + sentence.field_value("author") for sentence in sentences)
    runs = list(accumulate((int(before not in ("", after)) for before, after in pairwise(writers)), initial=0))
    return runs[: len(sentences)], "by-metadata" if runs[-1] else ""


def _explicit_id(sentence: _Sentence) -> str:
    return next((value for key, value in sentence.cells.items() if normalise_column_name(key) in _DOCUMENT_IDS), "")


def _id_prefix(sentence: _Sentence) -> str:
    match = _SENTENCE_ID.fullmatch(sentence.sent_id)
    return match[1] if match else ""


def _forward_fill(values: Iterable[str]) -> list[str]:
    """Replace each empty value with the last non-empty one before it."""
    return list(accumulate(values, lambda before, value: value or before, initial=""))[1:]


def _parse_sentences(text: str) -> Iterator[_Sentence]:
    """Yield the sentences of a file. A block of comments with no tokens counts as a sentence too."""
    for lines in _blocks(text):
        _check_tokens([line for line in lines if not line[1].startswith("#")])
        sentence = _Sentence(lines[0][0])
        for line_number, line in lines:
            comment = _COMMENT.fullmatch(line)
            key, value = comment.groups() if comment else ("", None)
            if key.startswith("newdoc"):
                if line_number > sentence.row and (sentence.starts_document or sentence.cells):
                    yield sentence
                    sentence = _Sentence(line_number)
                sentence.starts_document = True
                if value:
                    sentence.cells["id"] = value
                continue
            is_metadata = bool(key and value is not None and not _SENTENCE_LEVEL_KEY.fullmatch(key))
            if is_metadata:
                sentence.cells[key] = value or ""
            elif key == "sent_id":
                sentence.sent_id = value or ""
            elif not comment and "L1=" in line:
                label = _TOKEN_L1.search(line)
                if label and not sentence.field_value("l1"):
                    sentence.cells["l1"] = label[1]
            sentence.lines.append((line, is_metadata))
        yield sentence


def _blocks(text: str) -> Iterator[list[Line]]:
    block: list[Line] = []
    for line_number, line in enumerate([*text.split("\n"), ""], start=1):
        if line.strip():
            block.append((line_number, line.strip()))
        elif block:
            yield block
            block = []


def _check_tokens(tokens: list[Line]) -> None:
    words = []
    for line_number, line in tokens:
        cells = line.split("\t")
        if len(cells) != 10 or not _TOKEN_ID.fullmatch(cells[0]):
            raise InputError(
                f"line {line_number} is not a CoNLL-U word line, which has a number and nine more cells, separated by "
                "tabs. Correct it."
            )
        if cells[0].isdigit():
            words.append((line_number, cells))
    for position, (line_number, cells) in enumerate(words, start=1):
        if int(cells[0]) != position:
            raise InputError(
                f"line {line_number} should be word {position} of its sentence. Is an empty line missing above it?"
            )
        if cells[6] != "_" and not (cells[6].isdecimal() and int(cells[6]) <= len(words)):
            raise InputError(
                f"line {line_number} has the head {cells[6]!r}, which is not the number of a word in its sentence. "
                "Correct it."
            )
