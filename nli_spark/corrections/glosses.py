"""The error codes of the Cambridge Learner Corpus (as in FCE) and of ERRANT (as in M2), in plain words."""

_CAMBRIDGE_WHOLE = {
    "AS": "argument structure", "CE": "compound error", "CL": "collocation", "ID": "idiom", "L": "register",
    "M": "missing words", "R": "replaced words", "S": "spelling", "SA": "American spelling", "SX": "confused spelling",
    "TV": "verb tense", "U": "unnecessary words", "W": "word order", "X": "negation",
}  # fmt: skip
_CAMBRIDGE_KINDS = {
    "M": "missing {}", "U": "unnecessary {}", "R": "replaced {}", "F": "{} form", "D": "{} derivation",
    "I": "{} inflection", "AG": "{} agreement", "C": "{} countability",
}  # fmt: skip
_CAMBRIDGE_CLASSES = {
    "A": "pronoun", "C": "conjunction", "D": "determiner", "J": "adjective", "N": "noun", "P": "punctuation",
    "Q": "quantifier", "T": "preposition", "V": "verb", "Y": "adverb",
}  # fmt: skip
_ERRANT_KINDS = {"M": "missing", "U": "unnecessary", "R": "replaced"}
_ERRANT_PARTS = {
    "ADJ": "adjective", "ADV": "adverb", "CONJ": "conjunction", "CONTR": "contraction", "DET": "determiner",
    "FORM": "form", "INFL": "inflection", "MORPH": "derivation", "NOUN": "noun", "NUM": "number", "ORTH": "orthography",
    "OTHER": "words", "PART": "particle", "POSS": "possessive", "PREP": "preposition", "PRON": "pronoun",
    "PUNCT": "punctuation", "SPELL": "spelling", "SVA": "agreement", "TENSE": "tense", "VERB": "verb",
    "WO": "word order",
}  # fmt: skip


def gloss(code: str) -> str:
    """It is empty for a code of neither scheme."""
    kind, *parts = code.split(":")
    if parts and kind in _ERRANT_KINDS and set(parts) <= _ERRANT_PARTS.keys():
        return " ".join([_ERRANT_KINDS[kind], *map(_ERRANT_PARTS.__getitem__, parts)])
    if code not in _CAMBRIDGE_WHOLE and code[:-1] in _CAMBRIDGE_KINDS and code[-1] in _CAMBRIDGE_CLASSES:
        return _CAMBRIDGE_KINDS[code[:-1]].format(_CAMBRIDGE_CLASSES[code[-1]])
    return _CAMBRIDGE_WHOLE.get(code, "")
