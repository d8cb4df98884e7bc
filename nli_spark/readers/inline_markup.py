"""Strips HTML and similar tags from a text, keeping only the learner's words.

An HTML parser takes any `<` before a letter for the start of a tag, and how it recovers differs between releases of
Python. A learner may write `cost<benefit and time>money`, so here only a well-formed tag is markup.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

# Elements whose contents a teacher, an editor or a program wrote.
NON_LEARNER_TAGS = {"c", "corr", "correct", "correction", "ins", "reg", "tag", "note", "comment", "script", "style"}
NON_LEARNER_TAGS |= {"teiheader", "header", "meta", "metadata", "expan", "supplied", "rt", "rp"}
BLOCK_TAGS = {"p", "br", "div", "li", "tr", "td", "title", "head", "lb", "l", "doc", "text", "body", "blockquote"}
BLOCK_TAGS |= {"th", "dt", "dd", "hr", "pre", "section", "article", "caption", "figcaption"}
BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}

_CLEAR_MARKUP = re.compile(r"</[A-Za-z][\w.:-]*\s*>|<br\s*/?>", re.IGNORECASE)
_TAG = re.compile(
    r"""<(?P<slash>/?)(?P<name>[A-Za-z][\w.:-]*+)(?P<attributes>[\s/=](?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^<>])*+)?>"""
    r"|<!--|<!\[CDATA\[|\]\]>|<(?:!\[|!doctype\b|\?[a-z])[^<>]*+>",
    re.IGNORECASE,
)
# Unless its element is closed later, a tag's attributes need values, apart from a few that are no ordinary words.
_FLAG = r"nowrap|hidden|noshade|compact|contenteditable|(?:data|aria)-\S+"
_WELL_FORMED_ATTRIBUTES = re.compile(
    rf"""(?:\s++(?:[\w.:-]++\s*+=\s*+\S++|{_FLAG}))*+\s*+/?|.*=\s*+["'].*""", re.IGNORECASE | re.DOTALL
)
_STRUCK_STYLE = re.compile(r"text-decoration(?:-line)?\s*:[^;}]*line-through", re.IGNORECASE)
# How Word, Google Docs and LibreOffice mark these in the pages that they save.
_GENERATED = {
    "contents": re.compile(r"""MsoToc|(?:id|class)=["']?(?:toc\b|Table of Contents|Inhaltsverzeichnis)""", re.I),
    "comments": re.compile(r"mso-element:\s*comment|msocomanchor|MsoCommentReference", re.IGNORECASE),
}
_LINK_TO_HEADING = re.compile(r"""href=["']?#(?:_Toc|h\.|__RefHeading)""")
# Stands where struck words with a space were removed, until it is known whether their neighbours need one.
_GAP = "\ufdd0"
_LINK_START, _LINK_END = "\ufdd1", "\ufdd2"  # like _GAP, these are not characters that a text can have


class _Tag(NamedTuple):
    """A tag at `text[start:end]`. A comment or a declaration has no name."""

    start: int
    end: int
    name: str = ""
    is_closing: bool = False
    attributes: str = ""


def has_clear_markup(text: str) -> bool:
    """Tell whether a text has a closing tag or a <br>. A lone <name> may be a placeholder or the learner's own."""
    return bool(_CLEAR_MARKUP.search(text))


def strip_markup(text: str, *, strip_loose_tags: bool = False) -> tuple[str, set[str]]:
    """Return the learner's words, and remarks that name what was left out.

    With `strip_loose_tags`, anything in angle brackets that starts a word is a tag too, as in `<name of a town>`.
    """
    tags = list(_find_tags(text, strip_loose_tags))
    closing_indices = _match_tags(tags)
    rules = _ElementRules(text, tags, closing_indices)
    pieces, remarks = [], set()
    link_ends = set()
    position = index = 0
    while index < len(tags):
        tag = tags[index]
        pieces += [html.unescape(text[position : tag.start]), _separator(tag)]
        # Dropping an element that is never closed would drop the rest of the essay too.
        if index in closing_indices and (remark := rules.reason_to_drop(tag)):
            index = closing_indices[index]
            dropped = _TAG.sub("", text[tag.end : tags[index].start])
            pieces.append(gap_left_by(dropped) if remark == "struck" else "")
            remarks |= {remark} if dropped.strip() else set()
        elif index in closing_indices and _LINK_TO_HEADING.search(tag.attributes):
            pieces.append(_LINK_START)
            link_ends.add(closing_indices[index])
        elif index in link_ends:
            pieces.append(_LINK_END)
        position = tags[index].end
        index += 1
    stripped = close_gaps("".join([*pieces, html.unescape(text[position:])]))
    if link_ends:  # a line with nothing but links to headings is a line of a table of contents
        lines = [line for line in stripped.split("\n") if not _is_contents_line(line)]
        remarks |= {"contents"} if len(lines) <= stripped.count("\n") else set()
        stripped = "\n".join(lines).replace(_LINK_START, "").replace(_LINK_END, "")
    return tidy_lines(stripped), remarks


def _is_contents_line(line: str) -> bool:
    outside_links = re.sub(f"{_LINK_START}[^{_LINK_START}{_LINK_END}]*{_LINK_END}", "", line)
    return outside_links != line and not any(map(str.isalpha, outside_links))


def gap_left_by(removed: str) -> str:
    """Return what should stand in place of struck words, for `close_gaps` to finish."""
    if "\n" in removed:
        return "\n"
    return _GAP if removed != removed.strip() else ""


def close_gaps(text: str) -> str:
    """Put a space wherever struck words held the only one between their neighbours."""
    return re.sub(rf"(?<=[^\s{_GAP}]){_GAP}+(?=\w)", " ", text).replace(_GAP, "") if _GAP in text else text


def tidy_lines(text: str) -> str:
    """Collapse the white space within each line, and drop empty lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _find_tags(text: str, strip_loose_tags: bool) -> Iterator[_Tag]:
    last_comment_end = text.rfind("-->")
    # One letter, as in a<b and c>d, is too often both a variable and an element.
    closed_names = {name.lower() for name in re.findall(r"</([\w.:-]{2,})", text)}
    position = 0
    while match := _TAG.search(text, position):
        start, position = match.span()
        name, attributes = (match["name"] or "").lower(), match["attributes"] or ""
        if match[0] == "<!--":
            if position <= last_comment_end:
                position = text.index("-->", position) + len("-->")
                yield _Tag(start, position)
        elif (
            name in closed_names
            or _WELL_FORMED_ATTRIBUTES.fullmatch(attributes)
            or (strip_loose_tags and not text[start - 1 : start].isalnum())
        ):
            yield _Tag(start, position, name, bool(match["slash"]), attributes)


def _match_tags(tags: list[_Tag]) -> dict[int, int]:
    """Map the index of each opening tag to that of its closing tag, if it has one."""
    open_indices: dict[str, list[int]] = defaultdict(list)
    closing_indices = {}
    for index, tag in enumerate(tags):
        if tag.is_closing and open_indices[tag.name]:
            closing_indices[open_indices[tag.name].pop()] = index
        elif not (tag.is_closing or tag.attributes.endswith("/")):
            open_indices[tag.name].append(index)
    return closing_indices


def _separator(tag: _Tag) -> str:
    if tag.name in BLOCK_TAGS:
        return "\n"
    return " " if tag.is_closing and tag.name in ("s", "w") else ""


class _ElementRules:
    """Decides which elements of one text are not the learner's words."""

    def __init__(self, text: str, tags: list[_Tag], closing_indices: dict[int, int]) -> None:
        names = {tag.name for tag in tags}
        contents = defaultdict(list)
        for opening, closing in closing_indices.items():
            if tags[opening].name in ("s", "style"):
                contents[tags[opening].name].append(slice(tags[opening].end, tags[closing].start))
        self._non_learner_tags = NON_LEARNER_TAGS | ({"head"} if "html" in names else set())
        self._struck_tags = {"strike"}
        # In a corpus, <s> is a sentence, and then such elements hold most of the text.
        n_chars = len(text) - sum(tag.end - tag.start for tag in tags)
        if 2 * sum(span.stop - span.start for span in contents["s"]) < n_chars:
            self._struck_tags.add("s")
        # Beside <ins>, <del> is a tracked correction, and holds what the learner wrote.
        if "ins" not in names:
            self._struck_tags.add("del")
        css_rules = (rule.partition("{") for span in contents["style"] for rule in text[span].split("}"))
        self._struck_classes = {
            name
            for selectors, _, declarations in css_rules
            if _STRUCK_STYLE.search(declarations)
            for name in re.findall(r"\.([\w-]+)\s*(?:,|$)", selectors)  # not the class of an ancestor
        } - {"msoDel"}  # which Word gives to a tracked deletion

    def reason_to_drop(self, tag: _Tag) -> str | None:
        """Return the remark under which this element is dropped, or None if it is kept."""
        if tag.name in self._non_learner_tags:
            return "markup"
        class_list = re.search(r"""\bclass\s*=\s*("[^"]*|'[^']*|\S*)""", tag.attributes)
        is_tracked = tag.name == "del" and "datetime" in tag.attributes
        if not is_tracked and (
            tag.name in self._struck_tags
            or _STRUCK_STYLE.search(tag.attributes)
            or (class_list and self._struck_classes.intersection(class_list[1].lstrip("\"'").split()))
        ):
            return "struck"
        return next((remark for remark, pattern in _GENERATED.items() if pattern.search(tag.attributes)), None)
