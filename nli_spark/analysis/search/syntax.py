"""Parses a query into phrases. Unknown syntax is an error, since a rate of 0 would look like a finding."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache
from typing import NamedTuple

import regex

from nli_spark.errors import InputError, quote_list
from nli_spark.text.spans import locate_tokens
from nli_spark.text.streams import CHARACTER_STREAMS, TAGS
from nli_spark.text.surface_tokens import SPACE_SYMBOL, chunk_tokens
from nli_spark.text.word_breaks import normalise_word_breaks
from nli_spark.text.words import words

# Placeholders for the wildcards, which the tokeniser would otherwise treat as punctuation.
_PLACEHOLDERS = {"*": "qxstarxq", "?": "qxmarkxq"}
_PHRASE_SEPARATOR = re.compile(r"\|\||\s\|\s")
_SLOT = re.compile(r"\[[^\[\]()]*\](?!\S)|\([^\[\]()]*\|[^\[\]()]*\)(?!\S)|\S+")
_GROUP = re.compile(r"(.*?)(?:\[([^\[\]]*,[^\[\]]*)\]|\(([^()]*\|[^()]*)\))([^\[\]()]*)")
_TAGGED = re.compile(r"([^_]*)_([A-Z*?][A-Z\d$*?]*)")
_UNSUPPORTED_SYNTAX = re.compile(r"[\\^$+=~&%@#<>{}\[\]()|]|\.[*?](?![.*?])")
_WILDCARD_MARK = re.compile(r"\?(?=\?*[\w*])")
PUNCTUATION_HINT = "To search for punctuation or symbols, pass --stream token."
SYNTAX = "* stands for any letters or any word, ? for one letter, @ for one word or none, and [a,b] for a or b"


class Term(NamedTuple):
    """A pattern for one token. Both parts may contain the wildcards * and ?, and `[?]` is a literal `?`."""

    word: str = "*"
    tag: str = ""

    def __str__(self) -> str:
        word = re.sub(r"\[([*?\[])\]", r"\1", self.word)
        if not self.tag:
            return word
        return self.tag if word == "*" and _is_tag(self.tag) else f"{word}_{self.tag}"


Option = tuple[Term, ...]  # consecutive tokens; an empty option makes the slot optional
Slot = list[Option]
Phrase = list[Slot]


def parse_phrases(text: str, stream: str | None, *, is_sequence: bool) -> list[Phrase]:
    """Parse a query into its alternative phrases.

    With no stream, it may contain words and tags. Unless `is_sequence` is set, the stream's items are matched singly
    and may contain spaces.
    """
    phrases: list[Phrase]
    if stream in CHARACTER_STREAMS:
        phrases = [literal_phrase(locate_tokens(stream, re.sub(r"\s+", SPACE_SYMBOL, text), None)[0][:-1])]
    elif not is_sequence:
        items = [" ".join(item.split()) for item in [text, *text.split("|")]]
        phrases = [[[(_star_only_term(item),) for item in dict.fromkeys(items) if item]]] if text.strip() else []
    elif stream in (None, "word"):
        phrases = [_parse_word_phrase(phrase, takes_tags=stream is None) for phrase in _PHRASE_SEPARATOR.split(text)]
    else:
        phrases = [_parse_token_phrase(phrase, stream) for phrase in text.split("||")]
    if not phrases or not all(any(map(all, phrase)) for phrase in phrases):
        raise InputError(f"The query has no word or tag to search for. {PUNCTUATION_HINT}")
    return phrases


def literal_phrase(tokens: list[str]) -> Phrase:
    """Return a phrase that matches exactly these tokens, with any wildcards escaped."""
    return [[(Term(re.sub(r"[*?\[]", r"[\g<0>]", token)),)] for token in tokens]


def format_slot(slot: Slot) -> str:
    """Format a slot in query syntax."""
    if slot == [(Term(),), ()]:
        return "@"
    options = [" ".join(map(str, option)) for option in slot]
    return f"[{','.join(options)}]" if len(options) > 1 else options[0]


def ignored_marks(text: str) -> list[str]:
    """Return the punctuation marks in `text` that a word query ignores."""
    bare = regex.sub(r"\[[^\[\]]*\]|(?<=\w)['’](?=\w)|[*?@#|()_$]", "", text)
    return list(dict.fromkeys(regex.findall(r"[\p{P}\p{S}]", bare)))


def has_matchable_punctuation(text: str) -> bool:
    """Return whether a query has sentence punctuation, and none of the syntax that only a word query has."""
    parts = text.split()
    if any(part in ("@", "#") or _is_tag(part) or _TAGGED.fullmatch(part) for part in parts):
        return False
    has_mark = any(regex.match(r"(?![-\\{}\[\]&%])\p{P}", mark) for mark in ignored_marks(text))
    return bool(has_mark or re.search(r"(?<!\?)\?(?!\S)", text)) and not re.search(r"\w\.[*?]", text)


def unknown_tags(text: str) -> list[str]:
    """Return the parts of a query that are written like tags, but are not Penn or universal tags."""
    return [part for part in dict.fromkeys(re.findall(r"(?<![^\W_])[A-Z]{2,}\b[$*?]*", text)) if not _is_tag(part)]


@lru_cache(maxsize=4096)
def compile_wildcards(pattern: str) -> Callable[[str], object]:
    """Compile a wildcard pattern. `fnmatch` never backtracks over a star, so many stars cost no more than one."""
    return re.compile(translate(pattern)).match if re.search(r"[*?\[]", pattern) else pattern.__eq__


def _parse_word_phrase(phrase: str, *, takes_tags: bool) -> Phrase:
    parts = _SLOT.findall(phrase)
    for part in parts[1:-1]:
        if "|" in part and not _GROUP.fullmatch(part):
            raise InputError(
                f"The bar in {quote_list([part])} is not understood, because it could offer a choice of words or of "
                f"phrases. For words, write [{part.replace('|', ',')}]. Between phrases, put ||."
            )
    slots = []
    for part in parts:
        if part == "@":
            slots.append([(Term(),), ()])
            continue
        options = [_parse_terms(option, takes_tags) for option in _split_options(part)]
        if any(options):
            slots.append(list(dict.fromkeys(options)))
    return slots


def _split_options(part: str) -> list[str]:
    if group := _GROUP.fullmatch(part):
        before, with_commas, with_bars, after = group.groups()
        options = with_commas.split(",") if with_commas else with_bars.split("|")
        return [before + option.strip() + after for option in options]
    return part.split("|") if all(part.split("|")) else [part]


def _parse_terms(option: str, takes_tags: bool) -> Option:
    terms: list[Term] = []
    for part in option.split():
        tagged = _TAGGED.fullmatch(part) if takes_tags else None
        if takes_tags and _is_tag(part):
            terms.append(Term(tag=part))
        elif tagged and re.search("[A-Z]", tagged[2]):
            *before, last = _split_words(tagged[1] or "*") or ["*"]
            terms += [*map(Term, before), Term(last, tagged[2])]
        else:
            terms += map(Term, _split_words("*" if part == "#" else part.removesuffix("_*")))
    return tuple(terms)


def _is_tag(part: str) -> bool:
    """Return whether `part` is a tag or a tag pattern. One capital and a star more likely start a word."""
    is_pattern = bool(re.fullmatch(r"[A-Z]{2}[A-Z]*[*?]+", part))
    return part in TAGS or (is_pattern and any(map(compile_wildcards(part), TAGS)))


def _split_words(part: str) -> list[str]:
    """Split `part` into lower-case words, but keep a capital I, whose lower case depends on the text's language."""
    if sign := _UNSUPPORTED_SYNTAX.search(part):
        raise InputError(
            f"The sign {quote_list([sign[0]])} in the query is not understood. A query is not a regular expression: "
            f"{SYNTAX}. {PUNCTUATION_HINT}"
        )
    if "?" in part and not regex.search(r"[\w*]|^\?\?+$", part):
        raise InputError(f"In the query, {quote_list([part])} is not a word. {PUNCTUATION_HINT}")
    masked = _mask_wildcards(normalise_word_breaks(part))
    pairs = zip(words(masked), words(masked.replace("I", "ı")), strict=False)
    return [_restore_wildcards(_with_capital_i(plain, dotless)) for plain, dotless in pairs]


def _with_capital_i(plain: str, dotless: str) -> str:
    if len(plain) != len(dotless):  # a combining accent was composed with the letter
        return plain
    return "".join(letter if letter == other else "I" for letter, other in zip(plain, dotless, strict=True))


def _parse_token_phrase(phrase: str, stream: str | None) -> Phrase:
    """Parse a phrase of a stream's tokens. A symbol is literal, unless it stands where only a wildcard would."""

    def terms(option: str) -> Option:
        marked = _WILDCARD_MARK.sub(_PLACEHOLDERS["?"], normalise_word_breaks(option)).replace("*", _PLACEHOLDERS["*"])
        tokens = [token for part in marked.split() for token in (chunk_tokens(part) if stream == "token" else [part])]
        return tuple(Term(_restore_wildcards(_star_only_term(token).word)) for token in tokens)

    slots = ([terms(option) for option in _split_options(part)] for part in phrase.split())
    return [slot for slot in slots if any(slot)]


def _star_only_term(item: str) -> Term:
    """Return a term for the item in which only `*` is a wildcard."""
    return Term(re.sub(r"[?\[]", r"[\g<0>]", item))


def _mask_wildcards(text: str) -> str:
    return text.translate(str.maketrans(_PLACEHOLDERS))


def _restore_wildcards(token: str) -> str:
    for wildcard, placeholder in _PLACEHOLDERS.items():
        token = token.replace(placeholder, wildcard)
    return token
