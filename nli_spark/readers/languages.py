"""Looks up the English names of well-known languages by their alternative names and ISO 639 codes."""

import re
from functools import cache

# Nearly every short string is the code of some language, so only these count as well known.
_WELL_KNOWN_CODES = """
af am ar az be bg bn bs ca cs cy da de el en es et eu fa ff fi fr ga gl gu ha he hi hr hu hy id ig is it ja jv ka kk km
kn ko ku ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl so sq sr sv sw ta te tg th ti tk
tl tn tr ug uk ur uz vi wo xh yo zh zu cmn yue fil
"""
# Where ISO's own name is not the one that people use.
_USUAL_NAMES = {
    "el": "Greek", "cmn": "Mandarin", "yue": "Cantonese", "pa": "Punjabi", "ps": "Pashto", "ky": "Kyrgyz",
    "ug": "Uyghur", "ff": "Fulani",
}  # fmt: skip
_ALIASES = {"farsi": "Persian", "slovene": "Slovenian", "setswana": "Tswana"}
_ALIASES |= dict.fromkeys(["fula", "fulfulde"], "Fulani")
_ALIASES |= {f"chinese-{name.lower()}": name for name in ("Cantonese", "Mandarin")}  # as in ICLE
_NOT_ONE_LANGUAGE = re.compile(
    r"\b(?:others?|more|both|bilingual|multilingual|multiple|mixed|various|misc|several|unknown|unspecified|none|not|non"
    r"|andere|sonstige|autres?|otr[oa]s?|altr[oa])\b"
)


def language_from_name(label: str) -> str | None:
    """Return the standard English name for a language name, or None if it is not recognised."""
    return _lookup_tables()[0].get(label.casefold())


def language_from_code(label: str) -> str | None:
    """Return the English name for the ISO 639 code of a well-known language, or None."""
    return _lookup_tables()[1].get(label.casefold())


def lookup_language(label: str) -> str | None:
    """Return the standard English name for a language name or code, or None if it is not recognised."""
    return language_from_name(label) or language_from_code(label)


def is_no_single_language(label: str) -> bool:
    """Tell whether a label is a catch-all, like `Other`, or lists several languages, like `Spanish and English`."""
    name = re.sub(r"\s*\(.*\)", "", label).casefold()
    languages = {language_from_name(part.strip()) for part in re.split(r"[/,;&+]|\b(?:and|or)\b", name)}
    return bool(_NOT_ONE_LANGUAGE.search(name)) or len(languages - {None}) > 1


@cache
def _lookup_tables() -> tuple[dict[str, str], dict[str, str]]:
    from iso639 import Lang, iter_langs

    # Names are less ambiguous than codes, so every language with an ISO 639-1 code is recognised by name.
    names = {language.name.casefold(): language.name for language in iter_langs() if language.pt1} | _ALIASES
    codes: dict[str, str] = {}
    for code in _WELL_KNOWN_CODES.split():
        language = Lang(code)
        iso_name = re.sub(r" \(.*\)", "", language.name)
        name = _USUAL_NAMES.get(code, iso_name)
        names |= {spelling.casefold(): name for spelling in (name, iso_name, language.name)}
        codes |= {spelling: name for spelling in (language.pt1, language.pt2b, language.pt3) if spelling}
    return names, codes
