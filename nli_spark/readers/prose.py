"""Detects texts that are not prose, such as LaTeX source or tagger output, from their first characters."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nli_spark.readers.other_formats import CONLLU_REMEDY

_PREFIX_CHARS = 800
# The patterns are compiled for each batch, and Unicode's classes or long counts would make that slow.
_CHINESE = r"\x{3000}-\x{9fff}"  # where a line with no space is a sentence
_CELL = rf"[^\s{_CHINESE}]+"
_TAG = r"[A-Z][A-Za-z0-9$.:+-]*"
_TAG_IN_CAPITALS = "(?:[A-Z][A-Z0-9$.:+-]*|[[:punct:]]+)"
_MORE_CELLS = r"(?:\t\S+)*(?: \S+){0,2}"  # with more after spaces, all-capitals prose would match
_PUNCT_OR_SPACE = "[[:punct:][:space:]]"
_LAST_LINE = r"[^\n]*\z"


class NonProseKind(NamedTuple):
    """A kind of content that is not prose, with a pattern that detects it and advice for the user."""

    description: str
    pattern: str  # for RE2
    remedy: str


def _repeated_line_pattern(line: str, min_lines: int) -> str:
    """Return a regex for a text of at least `min_lines` lines that match `line`, with tag or comment lines allowed."""
    return rf"\A(?:(?:[<#][^\n]*\n+)*(?:{line})\n+){{{min_lines},}}(?:[<#][^\n]*\n+)*{_LAST_LINE}"


# A text gets the first kind whose pattern matches. The last kind catches texts that have almost no words.
NON_PROSE_KINDS = {
    "rtf": NonProseKind(
        "RTF codes", r"\{\\rtf\d|\\pard?\\[a-z]+\d", "Open them in a word processor, and save them as text"
    ),
    "latex": NonProseKind(
        "LaTeX source", r"\\documentclass|\\begin\{document\}", "Convert them to text, as with pandoc"
    ),
    "tiers": NonProseKind(
        "a transcript with several speakers or tiers",
        r"(?m)^[*%][A-Za-z0-9]{3}:\t|(?:^\*[A-Z0-9]{3}: (?s:.*)){2}|(?:^(?i:interviewer|examiner|inv|int): (?s:.*)){2}",
        "Keep only the learner's turns. CHAT is read as such from .cha files",
    ),
    "timed": NonProseKind(
        "subtitles or a timed transcript",
        r"\d\d:\d\d[.,]\d{3} --> |ooTextFile",
        "Save the learner's words as plain text",
    ),
    "tagged": NonProseKind(
        "words with a tagger's tags",
        rf"(?:[^\s_/|]+[_/|](?:{_TAG}|[[:punct:]]+)(?:[_/|]\S+)?\s+){{6}}|(?:\([A-Z]{{1,5}} [^()]*){{3}}\)",
        r"Give the untagged texts. For word_TAG or word/TAG, pass --set 'read.remove=[_/|]\S+'",
    ),
    "columns": NonProseKind(
        "a tagger's columns, with one token on each line",
        _repeated_line_pattern(rf"(?:\d+[\t ])?{_CELL}(?:[\t ]{_CELL})?[\t ]{_TAG_IN_CAPITALS}{_MORE_CELLS}", 8),
        CONLLU_REMEDY,
    ),
    "rows": NonProseKind(
        "a table or a list, such as one of labels",
        _repeated_line_pattern(rf"[^\s.!?{_CHINESE}]+|{_CELL}(?:[\t,;|][^\s,;|.!?]+(?: [^\s,;|.!?]+)?)+", 5),
        "If it is no essay, move it away. If it is a table of essays, pass --format table",
    ),
    "code": NonProseKind(
        "a list or an object, as a program prints it",
        r"""\A(?:[\[{(]|c\()[\s\[{(]*(?:"[^"\n]*"|'[^'\n]*')\s*[,:]\s*(?:["'\[{(]|\d)""",
        "Export each essay as one string, with its tokens joined by spaces",
    ),
    "file-name": NonProseKind(
        "the name of a file",
        r"\A[\w./\\ -]*\w\.(?:txt|docx?|pdf|rtf|xml|cha|wav|mp3)\z",
        "Name the essays' column with --column text=NAME, or give the folder that holds this table and those files",
    ),
    "no-words": NonProseKind(
        "numbers or codes",
        rf"\A{_PUNCT_OR_SPACE}*(?:\d+{_PUNCT_OR_SPACE}+){{15}}(?:\d|{_PUNCT_OR_SPACE})*\z|\A[A-Za-z0-9+/=]{{100}}",
        "Check that --column text=NAME names the essays",
    ),
}
_ANY_KIND = "|".join(f"(?:{kind.pattern})" for kind in NON_PROSE_KINDS.values())


def flag_non_prose(documents: pa.RecordBatch) -> pa.RecordBatch:
    """Append the matching key of KINDS to the remarks of each document that does not look like prose."""
    prefixes = pc.utf8_slice_codeunits(documents["text"].fill_null(""), 0, _PREFIX_CHARS)
    is_flagged = pc.match_substring_regex(prefixes, _ANY_KIND)
    if not is_flagged.true_count:
        return documents
    flagged = prefixes.filter(is_flagged)
    matches = pc.make_struct(*(pc.match_substring_regex(flagged, kind.pattern) for kind in NON_PROSE_KINDS.values()))
    remarks = documents["remarks"].cast(pa.string())
    new_remarks = pc.binary_join_element_wise(
        remarks.filter(is_flagged).fill_null(""), pc.case_when(matches, *NON_PROSE_KINDS), " "
    )
    column_index = documents.schema.get_field_index("remarks")
    return documents.set_column(column_index, "remarks", pc.replace_with_mask(remarks, is_flagged, new_remarks))
