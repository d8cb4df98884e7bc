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
_SOME_TAG, _SOME_CELL = r"[\t ][A-Z][A-Z0-9$]", r"[A-Z0-9\t]"
_SOME_SEPARATOR = r"[,;|]\S"
# Only such a file can be a list that was mistaken for a text.
_PLAIN_FILE = r"\.te?xt$|(?:^|/)[^./]+$"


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
        "Keep only the learner's turns. If these are CHAT transcripts, give the files the suffix .cha, and that will "
        "be done for you",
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
        "If it is not an essay, move it out of the folder. If it is a table of essays, pass --format table",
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
    """Append the matching key of `NON_PROSE_KINDS` to the remarks of each document that does not look like prose."""
    prefixes = pc.utf8_slice_codeunits(documents["text"].fill_null(""), 0, _PREFIX_CHARS)
    is_candidate = pc.match_substring_regex(prefixes, _ANY_KIND)
    if not is_candidate.true_count:
        return documents
    candidates = prefixes.filter(is_candidate)
    matches = {name: pc.match_substring_regex(candidates, kind.pattern) for name, kind in NON_PROSE_KINDS.items()}
    # A transcript with a short turn on each line has the shape of both of these.
    matches["columns"] = pc.and_(matches["columns"], pc.match_substring_regex(candidates, _SOME_TAG))
    is_plain_file = pc.match_substring_regex(documents["file"].filter(is_candidate), _PLAIN_FILE, ignore_case=True)
    may_be_list = pc.and_(is_plain_file, pc.match_substring_regex(candidates, _SOME_CELL))
    has_separators = pc.match_substring_regex(candidates, _SOME_SEPARATOR)
    matches["rows"] = pc.and_(matches["rows"], pc.or_(may_be_list, has_separators))
    remarks = documents["remarks"].cast(pa.string())
    kinds = pc.case_when(pc.make_struct(*matches.values()), *matches)
    new_remarks = pc.binary_join_element_wise(remarks.filter(is_candidate), kinds, " ", null_handling="replace")
    column_index = documents.schema.get_field_index("remarks")
    return documents.set_column(column_index, "remarks", pc.replace_with_mask(remarks, is_candidate, new_remarks))
