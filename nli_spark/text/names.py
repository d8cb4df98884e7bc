"""Masks names of people, places and languages, with no annotator. docs/confidence.md gives the rules and limits.

Stored models depend on these rules. A change to them needs a new setting or model format version.
"""

import json
import unicodedata
from functools import cache, lru_cache
from hashlib import sha256

import pyarrow as pa
import regex

MASK = "Name"

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_CAPITALISED_MID_SENTENCE = regex.compile(r"(?<=[\p{L}\p{N},] +)\p{Lu}\p{Ll}[\p{L}\p{M}]*")
_CAPITALISED_AFTER_TITLE = regex.compile(
    r"(?<=\b(?:(?:Mr|Mrs|Ms|Dr|Prof|Sra?|Sig|Mme)\.|Herrn?|Frau|Liebe[r]?|Hallo|heiße|heißt|Name ist) +)\p{Lu}\p{Ll}+"
)
# German capitalises every noun, so in German a capital does not indicate a name.
_GERMAN_STOP_WORDS = {"der", "das", "und", "ich", "ist", "nicht", "ein", "eine", "sie", "zu", "mit", "für", "wir"}
_MIN_GERMAN_SHARE = 0.05
_LOCALES = "en de es it fr pt nl cs pl sv nb da fi ro ca tr ru"
_INFLECTION_SUFFIXES = ("", "a", "e", "i", "o", "as", "es", "os", "en", "er", "em", "s")


def mask_names_in_batch(documents: pa.RecordBatch) -> pa.RecordBatch:
    """Mask the names in the column `text`, and the same names in `conllu`."""
    pairs = list(map(mask_names_in_text, documents["text"].to_pylist(), documents["conllu"].to_pylist()))
    columns = {"text": [text for text, _ in pairs], "conllu": [conllu for _, conllu in pairs]}
    for name, values in columns.items():
        documents = documents.set_column(documents.schema.get_field_index(name), name, pa.array(values, pa.string()))
    return documents


def mask_names_in_text(text: str, conllu: str | None) -> tuple[str, str | None]:
    """Return one text and its CoNLL-U with the names masked."""
    names = find_names(text)
    return replace_names(text, names), _mask_conllu(conllu, names)


def find_names(text: str) -> set[str]:
    words = _WORD.findall(text)
    distinct = set(words)
    names = set(filter(is_in_gazetteer, distinct))
    is_german = sum(word.lower() in _GERMAN_STOP_WORDS for word in words) > _MIN_GERMAN_SHARE * len(words)
    capitalised = _CAPITALISED_AFTER_TITLE.findall(text) + (
        [] if is_german else _CAPITALISED_MID_SENTENCE.findall(text)
    )
    return names | {word for word in capitalised if word.lower() not in distinct}


def replace_names(text: str, names: set[str], replacement: str = MASK) -> str:
    return _WORD.sub(lambda word: replacement if word[0] in names else word[0], text) if names else text


def _mask_conllu(conllu: str | None, names: set[str]) -> str | None:
    if not conllu:
        return conllu
    rows = (line.split("\t") for line in conllu.split("\n"))
    return "\n".join("\t".join([row[0], *(replace_names(cell, names) for cell in row[1:3]), *row[3:]]) for row in rows)


@lru_cache(maxsize=200_000)
def is_in_gazetteer(word: str) -> bool:
    """Return whether a word is a language or a capitalised place name in the gazetteer."""
    languages, places = _gazetteer()
    return _without_case_or_accents(word) in languages or (
        word[0].isupper() and _without_case_or_accents(word) in places
    )


@cache
def words_for_world() -> set[str]:
    """Return the word "world" in each language of the gazetteer, which lists it among the places."""
    from babel import Locale

    return {Locale(code).territories["001"].lower() for code in _LOCALES.split()}


def gazetteer_version() -> dict[str, str]:
    """Return the Babel version and a checksum of the gazetteer, which comes from Babel and can change with it."""
    import babel

    serialized = json.dumps(list(map(sorted, _gazetteer()))).encode()
    return {"babel": babel.__version__, "sha256": sha256(serialized).hexdigest()}


@cache
def _gazetteer() -> tuple[set[str], set[str]]:
    """Return the inflected names of official languages, and those of countries and main cities, from Unicode CLDR."""
    from babel import Locale
    from babel.core import get_global
    from babel.languages import get_official_languages

    countries = map(str, Locale("en").territories)
    language_codes = {
        code.partition("_")[0] for country in countries for code in get_official_languages(country, de_facto=True)
    }
    languages: set[str] = set()
    places = {_without_case_or_accents(zone.rpartition("/")[2]) for zone in get_global("zone_territories")}
    for locale in map(Locale, _LOCALES.split()):
        # Many short names, such as "ewe" and "como", are also everyday words.
        for name in (_without_case_or_accents(locale.languages.get(code, "")) for code in language_codes):
            if len(name) > 5:
                languages |= {name.rstrip("aeio") + suffix for suffix in _INFLECTION_SUFFIXES}
            places.add(name)
        places |= set(map(_without_case_or_accents, locale.territories.values()))
        places |= {_without_case_or_accents(zone.get("city", "")) for zone in locale.time_zones.values()}
    return languages, {place for place in places if len(place) > 3}


def _without_case_or_accents(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFD", word.lower()) if not unicodedata.combining(char))
