"""Makes white space mark the word boundaries in texts where it does not. All later steps rely on this.

Stored models depend on these rules. A change to them needs a new setting or model format version.
"""

import regex

# Thai, Lao, Khmer, Myanmar and similar scripts put spaces only between clauses, so segmenting needs a dictionary.
_UNSPACED_SCRIPT_RUN = regex.compile(r"\p{Line_Break=Complex_Context}{2,}")
_SOFT_HYPHEN_BREAK = regex.compile(r"(?<=[\p{L}\p{M}])-?\u00ad-?\s+(?=\p{L})")


def has_unspaced_script(text: str) -> bool:
    """Return whether a text contains a script, such as Thai, that needs dictionary-based word segmentation."""
    return not text.isascii() and bool(_UNSPACED_SCRIPT_RUN.search(text))


def normalise_word_breaks(text: str) -> str:
    """Rejoin words split by a soft hyphen at a line end, and insert spaces between the words of unspaced scripts."""
    if "\u00ad" in text:
        text = _SOFT_HYPHEN_BREAK.sub("", text)
    return _UNSPACED_SCRIPT_RUN.sub(_segment_words, text) if has_unspaced_script(text) else text


def _segment_words(clause: regex.Match) -> str:
    from icu4py.breakers import WordBreaker

    return " ".join(WordBreaker(clause[0], "und"))
