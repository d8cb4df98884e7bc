"""A regular expression, in Java's syntax, that splits a sentence into tokens like those of an English treebank."""

_ALONE = r"""[;!?()\[\]{}"“”„«»…$£€%/–—]"""
_PREFIX = r"\b(?i:e|re|co|non|pre|anti|mis|semi|multi)"
_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|ll|re|ve))\b"

BETWEEN_TOKENS = "|".join(
    [
        r"[\s\p{Z}]+",
        rf"(?={_ALONE})|(?<={_ALONE})",
        r"(?<!\d)(?=[,:])|(?=[,:](?!\d))|(?<=[,:])(?!\d)|(?<=\D[,:])",  # but not in 1,000 or 9:30
        r"""(?<!\.)(?=\.{2,}|\.["”'’)\]\s]*$)|(?<=\.\.)(?!\.)""",  # a full stop inside a sentence ends an abbreviation
        rf"(?<=\p{{L}})(?<!{_PREFIX})(?=-)|(?<=\p{{L}}-)(?<!{_PREFIX}-)(?!-)|(?<=--)(?!-)",
        rf"(?<=\p{{L}})(?={_CLITIC})|(?<=\b(?i:can))(?=(?i:not)\b)",
        r"(?=['’](?!\p{L}))|(?<=(?<!\p{L})['‘])(?=\p{L})",
    ]
)
