"""The English names of well-known languages, by their other names and their ISO 639 codes."""

import re
from functools import cache

# Nearly every short string is the code of some language, so only these count as well known.
_WELL_KNOWN = """
af am ar az be bg bn bs ca cs cy da de el en es et eu fa ff fi fr ga gl gu ha he hi hr hu hy id ig is it ja jv ka kk km
kn ko ku ky lo lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl so sq sr sv sw ta te tg th ti tk
tl tn tr ug uk ur uz vi wo xh yo zh zu cmn yue fil
"""
# Where ISO's own name is not the one that people use.
_USUAL_NAMES = {
    "el": "Greek", "cmn": "Mandarin", "yue": "Cantonese", "pa": "Punjabi", "ps": "Pashto", "ky": "Kyrgyz",
    "ug": "Uyghur", "ff": "Fulani",
}  # fmt: skip
_MORE_NAMES = {"farsi": "Persian", "slovene": "Slovenian", "setswana": "Tswana"}
_MORE_NAMES |= dict.fromkeys(["fula", "fulfulde"], "Fulani")
_MORE_NAMES |= {f"chinese-{name.lower()}": name for name in ("Cantonese", "Mandarin")}  # as in ICLE
# Usual labels that ISO 639 lacks.
_ALSO_L1S = ["native", "flemish", "taiwanese", "hokkien", "shanghainese", "berber", "creole"]
_NOT_ONE_LANGUAGE = {"and", "or", "not", "non", "no", "other", "more", "both", "bilingual"}


def language_named(label: str) -> str | None:
    return _tables()[0].get(label.casefold())


def language_coded(label: str) -> str | None:
    return _tables()[1].get(label.casefold())


def language_of(label: str) -> str | None:
    return language_named(label) or language_coded(label)


def may_be_language(label: str) -> bool:
    """Tell whether a label can name one language: a lesser-known one, a variety such as `Swiss German`, or a code."""
    name = re.sub(r"\s*\(.*\)", "", label).casefold()
    if re.fullmatch("[A-Z]{2,3}", label) or language_coded(label) or name in _all_names():
        return True
    parts = re.split(r"[\s_-]+", name)
    if len(parts) < 2 or not all(map(str.isalpha, parts)) or _NOT_ONE_LANGUAGE.intersection(parts):
        return False
    return sum(bool(language_named(part)) for part in parts) == 1 or bool(language_coded(parts[0]) and len(parts) == 2)


@cache
def _all_names() -> set[str]:
    from iso639 import iter_langs

    return {
        re.sub(r" \(.*\)", "", language.name).casefold() for language in iter_langs() if language.type() == "Living"
    } | {*_tables()[0], *_ALSO_L1S}


@cache
def _tables() -> tuple[dict[str, str], dict[str, str]]:
    from iso639 import Lang, iter_langs

    # A name is not as easily taken for something else as a code is.
    names = {language.name.casefold(): language.name for language in iter_langs() if language.pt1} | _MORE_NAMES
    codes: dict[str, str] = {}
    for code in _WELL_KNOWN.split():
        language = Lang(code)
        iso_name = re.sub(r" \(.*\)", "", language.name)
        name = _USUAL_NAMES.get(code, iso_name)
        names |= {spelling.casefold(): name for spelling in (name, iso_name, language.name)}
        codes |= {spelling: name for spelling in (language.pt1, language.pt2b, language.pt3) if spelling}
    return names, codes
