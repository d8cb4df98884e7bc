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
_LETTER_VARIANTS = str.maketrans("کیٱ", "كيا")
_TURKISH_LETTERS = regex.compile("[ıİğĞşŞ]")
# These letters make up about 8% of Turkish text. A Turkish keyboard or name adds far fewer to another language.
_MIN_TURKISH_SHARE = 0.025


def is_turkish(text: str) -> bool:
    """Return whether a text seems to be in Turkish, or in another language where the capital of ı is I."""
    return not text.isascii() and len(_TURKISH_LETTERS.findall(text)) > _MIN_TURKISH_SHARE * len(text)


def with_dotless_i(text: str) -> str:
    """Replace I with ı, as a Turkish text needs before it is lower-cased."""
    return unicodedata.normalize("NFC", text).replace("I", "ı")


@lru_cache(maxsize=200_000)
def fold_spelling(word: str, *, keeps_dotless: bool) -> str:
    """Remove the optional diacritics from a lower-case word, and unify its variant letters."""
    if word.isascii():
        return word
    letters = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    unified = unicodedata.normalize("NFC", letters).translate(_LETTER_VARIANTS)
    return unified if keeps_dotless else unified.replace("ı", "i")
