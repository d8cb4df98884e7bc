"""Folds the spelling variants of a word into one form. Only searches use it, so no model depends on it."""

import unicodedata
from functools import lru_cache

import regex

_OPTIONAL_MARKS = regex.compile(
    r"[\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed]"  # Arabic vowels, but not hamza
    r"|\u0640"  # tatweel, which stretches an Arabic word
    r"|(?<=[\p{Hebrew}\p{Syriac}]\p{M}*)\p{M}"
    r"|(?<=[аеиоуыэюяієі]\u0308?|\p{Greek}\p{M}*)[\u0300\u0301]"  # stress. In ѓ and ќ the same mark makes a letter
    r"|(?<=е)\u0308"  # ё
)
# Arabic and Persian keyboards give different codes for kaf, and for yeh.
_SAME_LETTERS = str.maketrans("کیٱ", "كيا")
_TURKISH_LETTERS = regex.compile("[ıİğĞşŞ]")
# These letters make up about 8% of Turkish text. A Turkish keyboard or name adds far fewer to another language.
_LEAST_TURKISH = 0.025


def is_turkish(text: str) -> bool:
    """Return whether a text seems to be in Turkish, or in another language where the capital of ı is I."""
    return not text.isascii() and len(_TURKISH_LETTERS.findall(text)) > _LEAST_TURKISH * len(text)


def with_dotless_i(text: str) -> str:
    """Replace I with ı, as a Turkish text needs before it is lower-cased."""
    return unicodedata.normalize("NFC", text).replace("I", "ı")


@lru_cache(maxsize=200_000)
def folded(word: str, *, keeps_dotless: bool) -> str:
    """Remove the optional diacritics from a lower-case word, and unify its variant letters."""
    if word.isascii():
        return word
    letters = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    plain = unicodedata.normalize("NFC", letters).translate(_SAME_LETTERS)
    return plain if keeps_dotless else plain.replace("ı", "i")
