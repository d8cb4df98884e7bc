"""Removes everything that the learner did not write from a text: header lines, markup and marked-up corrections."""

import re
from html.parser import HTMLParser

from nli_spark.readers.columns import field_for_column
from nli_spark.settings.study import FileOptions
from nli_spark.text.word_breaks import has_unspaced_script, normalise_word_breaks

# Elements whose contents a teacher, an editor or a program wrote.
NON_LEARNER_TAGS = {"c", "corr", "correct", "correction", "ins", "reg", "tag", "note", "comment", "script", "style"}
NON_LEARNER_TAGS |= {"teiheader", "header", "meta", "metadata", "expan", "supplied", "rt", "rp"}
BLOCK_TAGS = {"p", "br", "div", "li", "tr", "td", "title", "head", "lb", "l", "doc", "text", "body", "blockquote"}
BLOCK_TAGS |= {"th", "dt", "dd", "hr", "pre", "section", "article", "caption", "figcaption"}
BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}
_CLEAR_MARKUP = re.compile(r"</[A-Za-z][\w.:-]*\s*>|<br\s*/?>", re.IGNORECASE)
_KEY_AND_VALUE = r"([^\W\d][\w .()/'-]{0,40}?)\s*[:=\t]\s*(.{0,200}?)"
_BRACKETED_FIELD = re.compile(rf"<{_KEY_AND_VALUE}>|\[{_KEY_AND_VALUE}\]|<(\w+)>([^<>]{{0,200}})</\5>")
_PLAIN_FIELD = re.compile(rf"[#@%*]*\s*{_KEY_AND_VALUE}")
_HEADER_DELIMITER = re.compile(
    r"[-=*_]{3,}|<\s*(?:end|begin|start)[ _]?(?:of )?header\s*>|</?(?:header|meta|metadata)>", re.IGNORECASE
)
_MAX_HEADER_LINES = 60
_MAX_NAME_WORDS = 3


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
    text, had_markup = _strip_markup(text, options)
    remarks = ["markup"] if had_markup else []
    if not options.word_breaks:
        return text, remarks
    return normalise_word_breaks(text), [*remarks, "segmented"] if has_unspaced_script(text) else remarks


def _strip_markup(text: str, options: FileOptions) -> tuple[str, bool]:
    """Apply the `remove` patterns and strip markup. Return the text and whether markup was stripped.

    In auto mode a lone <name> does not count as markup, since it may be a placeholder or the learner's own writing.
    """
    for pattern in options.remove:
        text = re.sub(pattern, _replacement, text).strip()
    has_markup = options.markup == "strip" or (options.markup == "auto" and _CLEAR_MARKUP.search(text))
    if not has_markup or not ("<" in text or "&" in text):
        return text, False
    stripper = _MarkupStripper(NON_LEARNER_TAGS | ({"head"} if "<html" in text.lower() else set()), text.lower())
    stripper.feed(text)
    stripper.close()
    return tidy_lines("".join(stripper.pieces)), True


def _replacement(match: re.Match[str]) -> str:
    """Return the replacement for a removed match: a space if two words would otherwise be joined, or else nothing."""
    adjacent = match.string[max(0, match.start() - 1) : match.start()] + match.string[match.end() : match.end() + 1]
    return (
        " " if match[0] and len(adjacent) == 2 and not any(map(str.isspace, adjacent)) and adjacent[1].isalnum() else ""
    )


def tidy_lines(text: str) -> str:
    """Collapse the white space within each line, and drop empty lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


class _MarkupStripper(HTMLParser):
    """Collects the text of a document, without its tags or the contents of the dropped elements."""

    def __init__(self, dropped_tags: set[str], text: str) -> None:
        super().__init__()
        # Dropping an element that is never closed would drop the rest of the essay too.
        self.dropped_tags = {tag for tag in dropped_tags if re.search(rf"</{re.escape(tag)}\s*>", text, re.IGNORECASE)}
        self.pieces: list[str] = []
        self.open_tags: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self.dropped_tags:
            self.open_tags.append(tag)
        if tag in BLOCK_TAGS:
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in self.open_tags:
            self.open_tags.remove(tag)
        if tag in BLOCK_TAGS:
            self.pieces.append("\n")
        elif tag in ("s", "w"):
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if not self.open_tags:
            self.pieces.append(data)
