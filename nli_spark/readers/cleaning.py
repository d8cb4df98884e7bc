"""Removes what is not the learner's own writing from a text: header lines, markup, comments and references."""

import re

import regex

from nli_spark.readers.columns import field_for_column
from nli_spark.readers.inline_markup import BLOCK_TAGS, has_clear_markup, strip_markup
from nli_spark.settings.study import FileOptions
from nli_spark.text.word_breaks import has_unspaced_script, join_hyphenated_words, normalise_word_breaks

_KEY_AND_VALUE = r"([^\W\d][\w .()/'-]{0,40}?)\s*[:=\t]\s*(.{0,200}?)"
_BRACKETED_FIELD = re.compile(rf"<{_KEY_AND_VALUE}>|\[{_KEY_AND_VALUE}\]|<(\w+)>([^<>]{{0,200}})</\5>")
_PLAIN_FIELD = re.compile(rf"[#@%*]*\s*{_KEY_AND_VALUE}")
_HEADER_DELIMITER = re.compile(
    r"[-=*_]{3,}|<\s*(?:end|begin|start)[ _]?(?:of )?header\s*>|</?(?:header|meta|metadata)>", re.IGNORECASE
)
_MAX_HEADER_LINES = 60
_MAX_NAME_WORDS = 3
_REFERENCES_HEADING = re.compile(
    r"^[ \t\f#*_]*(?:[\dIVX]+\.?[ \t]+)?(?:(?:list of )?references?(?: list| cited)?|(?:works|literature|sources) "
    r"(?:cited|consulted)|literature|sources|bibliogra(?:phy|phie|fie|f[ií]a)|literatu(?:ra|ur|r)(?:verzeichnis|liste)?"
    r"|quellen(?:verzeichnis|angaben)?|r[ée]f[eéê]r[eê]nc(?:es|ias)(?: bibliogr\w+)?|obras citadas|riferimenti"
    r"(?: bibliografici)?|kaynakça|(?:список )?литератур[аы]|参考文献|參考文獻|참고 ?문헌|المراجع)[ \t:：.*_]*$",
    re.IGNORECASE | re.MULTILINE,
)
_DATE_OR_LINK = re.compile(r"(?<!\d)(?:1[5-9]|20)\d\d(?!\d)|\bn\.d\.|https?://|www\.")
# What marks a line as part of a reference, and not as prose that cites a work.
_REFERENCE_LINE = regex.compile(
    r"^\W*\d{1,3}[.\])]\s*\D"  # [1] or 1.
    r"|^\W*(?:[^\s,]+ ){0,2}[^\s,]+(?:,? \p{Lu}\.|, \p{Lu}[\w-]+(?: \p{Lu}[\w-]*)?[.:])"  # Lee, A. or Lee, Ann.
    r"|[(（](?:\d{4}|n\.d\.)[^()]{0,20}[)）](?:[.,:，。]|\s*[^\s\p{Ll}])"  # (2001).
    r"|[.,，。] ?\d{4}[a-z]?(?:[.,:，。]|$)"  # , 2001.
    r"|https?://|www\."
)
_MAX_WRAPPED_LINES, _MAX_REFERENCE_WORDS, _MAX_REFERENCE_LISTS = 2, 70, 5


def split_header(text: str) -> tuple[dict[str, str], str]:
    """Split a text into its leading `key: value` lines, as a dict, and the remaining text.

    A letter may open with "Subject: ...", so lines with no brackets are a header only if one names the L1 or author.
    """
    lines = text.lstrip().split("\n", _MAX_HEADER_LINES)
    end = 0
    is_header = False
    cells: dict[str, str] = {}
    for line_number, line in enumerate(map(str.strip, lines[:-1]), start=1):
        if bracketed := _BRACKETED_FIELD.fullmatch(line):
            key, value = [group for group in bracketed.groups() if group is not None]
            if bracketed[5] and key.lower() in BLOCK_TAGS:
                break
            is_header |= bool(field_for_column(key)) or line.startswith(f"<{key}:")
        elif _HEADER_DELIMITER.fullmatch(line):
            end = line_number
            if cells:
                break
            continue
        elif plain := _PLAIN_FIELD.fullmatch(line):
            key, value = plain.groups()
            is_header |= field_for_column(key) in ("l1", "author") and len(value.split()) <= _MAX_NAME_WORDS
        elif line or cells:
            break
        else:
            continue
        if field_for_column(key) == "text":  # "Text: Dear Sir" starts the essay
            return (cells, "\n".join([value, *lines[line_number:]])) if is_header else ({}, text)
        cells[key] = value.strip("\"' ")
        end = line_number
    return (cells, "\n".join(lines[end:])) if is_header else ({}, text)


def clean_text(text: str, options: FileOptions) -> tuple[str, list[str]]:
    """Return the cleaned text, and remarks that record what was done to it."""
    remarks = []
    for pattern in options.remove:
        text = re.sub(pattern, _replacement, text).strip()
    has_markup = options.markup == "strip" or (options.markup == "auto" and has_clear_markup(text))
    if has_markup and ("<" in text or "&" in text):
        text, left_out = strip_markup(text, strip_loose_tags=options.markup == "strip")
        remarks += sorted({"markup", *left_out})
    steps = {} if options.markup == "keep" else {"comments": _without_comments, "references": _without_references}
    if options.word_breaks:
        steps["hyphens"] = join_hyphenated_words
    for remark, step in steps.items():
        if (changed := step(text)) != text:
            text = changed
            remarks.append(remark)
    if not options.word_breaks:
        return text, remarks
    return normalise_word_breaks(text), [*remarks, "segmented"] if has_unspaced_script(text) else remarks


def _without_comments(text: str) -> str:
    """Remove the comments of a Google Docs download, which has anchors such as [a] and the comments at the end."""
    body, first_label, comments = text.rpartition("\n[a]")
    if "[a]" not in body:
        return text
    anchor = "|".join(map(re.escape, re.findall(r"^\[[a-z]{1,2}\]", first_label + comments, re.MULTILINE)))
    # An anchor touches the words that the comment is about, unlike a label in the learner's own list.
    return re.sub(anchor, "", body).strip() if re.search(rf"\S(?:{anchor})| (?:{anchor})\w", body) else text


def _without_references(text: str) -> str:
    """Remove reference lists, whose titles are other people's words, and are often in the writer's L1."""
    for heading in reversed(
        list(_REFERENCES_HEADING.finditer(text, 1))[-_MAX_REFERENCE_LISTS:] if "\n" in text else []
    ):
        lines = text[heading.end() :].split("\n")
        n_lines = _count_reference_lines(lines)
        if _DATE_OR_LINK.search("\n".join(lines[:n_lines])):
            text = "\n\n".join([text[: heading.start()].strip(), "\n".join(lines[n_lines:]).strip()]).strip()
    return text


def _count_reference_lines(lines: list[str]) -> int:
    """Return how many of the lines below a heading are references, each of which may be wrapped over a few lines."""
    n_lines = n_unmarked = 0
    is_unfinished = False
    for index, line in enumerate(map(str.strip, lines)):
        if not line:
            continue
        is_marked = bool(_REFERENCE_LINE.search(line))
        n_unmarked = 0 if is_marked else n_unmarked + 1
        if len(line.split()) > _MAX_REFERENCE_WORDS or n_unmarked > (_MAX_WRAPPED_LINES if n_lines else 0):
            break
        is_continuation = is_unfinished and n_lines == index
        if is_marked or is_continuation:
            n_lines = index + 1
            is_unfinished = not re.search(r"[.。)\d]$|(?:https?://|www\.)\S+$", line)
    return n_lines


def _replacement(match: re.Match[str]) -> str:
    """Return the replacement for a removed match: a space if two words would otherwise be joined, or else nothing."""
    adjacent = match.string[max(0, match.start() - 1) : match.start()] + match.string[match.end() : match.end() + 1]
    return (
        " " if match[0] and len(adjacent) == 2 and not any(map(str.isspace, adjacent)) and adjacent[1].isalnum() else ""
    )
