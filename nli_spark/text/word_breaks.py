"""Makes white space mark the word boundaries in texts where it does not. All later steps rely on this.

Stored models depend on these rules. A change to them needs a new setting or model format version.
"""

import regex

# Thai, Lao, Khmer, Myanmar and similar scripts put spaces only between clauses, so segmenting needs a dictionary.
_UNSPACED_SCRIPT_RUN = regex.compile(r"\p{Line_Break=Complex_Context}{2,}")
_SOFT_HYPHEN_BREAK = regex.compile(r"(?<=[\p{L}\p{M}])-?\u00ad-?\s+(?=\p{L})")
_LINE_END_HYPHEN = regex.compile(
    r"(?<![\w-])([\w-]*[\p{Ll}\p{Lu}]\p{M}*)[-\u2010] *\n(?:[\n ]*\d{1,4}[\n ]*\f)?[\n\f ]*(?=([\p{Ll}\p{Lu}][\w-]*))"
)
# Typesetters never divide a word after one letter, and these words nearly always keep their hyphen.
_COMPOUND_START = regex.compile(r"\w|well|self|half|non|(?:twen|thir|for|fif|six|seven|eigh|nine)ty", regex.IGNORECASE)
_AFTER_SUSPENDED_HYPHEN = ("und", "oder", "bzw")  # as in "Vor- und Nachteile"


def has_unspaced_script(text: str) -> bool:
    """Return whether a text contains a script, such as Thai, that needs dictionary-based word segmentation."""
    return not text.isascii() and bool(_UNSPACED_SCRIPT_RUN.search(text))


def normalise_word_breaks(text: str) -> str:
    """Rejoin words split by a soft hyphen at a line end, and insert spaces between the words of unspaced scripts."""
    if "\u00ad" in text:
        text = _SOFT_HYPHEN_BREAK.sub("", text)
    return _UNSPACED_SCRIPT_RUN.sub(_segment_words, text) if has_unspaced_script(text) else text


def join_hyphenated_words(text: str) -> str:
    """Rejoin the words that a hyphen divides at the end of a line, as in text saved from a PDF.

    The hyphen stays if it seems to be a compound's own, or if the text has that word with a hyphen elsewhere.
    """
    if "\n" not in text or not regex.search(r"[-\u2010] *\n", text):
        return text
    compounds = set(regex.findall(r"\b\w++-\w++", text.lower()))

    def join(match: regex.Match) -> str:
        first, second = match.groups()
        if (
            second in _AFTER_SUSPENDED_HYPHEN
            or (first, second) in (("pre", "and"), ("pre", "or"))
            or (first[-1].islower() and second[0].isupper())
        ):
            return match[0]
        is_compound = (
            "-" in first + second or _COMPOUND_START.fullmatch(first) or f"{first}-{second}".lower() in compounds
        )
        return f"{first}-" if is_compound else first

    return _LINE_END_HYPHEN.sub(join, text)


def _segment_words(clause: regex.Match) -> str:
    from icu4py.breakers import WordBreaker

    return " ".join(WordBreaker(clause[0], "und"))
