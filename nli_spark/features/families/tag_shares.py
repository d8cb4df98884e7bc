"""Proportions of coarse POS tags, for `profile`. Recipes use `coarse-pos-unigrams` and `root-pos` instead."""

from collections.abc import Iterable, Sequence

from nli_spark.features.families.family import PARSED, TAGGED, Measured, mean
from nli_spark.features.families.syntax import root_tags
from nli_spark.text.essay import Essay, is_word

_NAMES = {
    "NOUN": "nouns",
    "PROPN": "proper_nouns",
    "PRON": "pronouns",
    "DET": "determiners",
    "ADJ": "adjectives",
    "NUM": "numerals",
    "VERB": "verbs",
    "AUX": "auxiliaries",
    "ADV": "adverbs",
    "ADP": "adpositions",
    "PART": "particles",
    "CCONJ": "coordinators",
    "SCONJ": "subordinators",
}
_ROOTS = ["VERB", "NOUN", "ADJ"]


def _shares(tags: Iterable[str], wanted: Iterable[str]) -> Sequence[float]:
    found = list(tags)
    return [mean([tag == counted for tag in found]) for counted in wanted]


def _of_words(essay: Essay) -> Sequence[float]:
    return _shares((token.coarse for token in essay.tagged if is_word(token)), _NAMES)


MEASURES = {
    "coarse-pos": Measured(list(_NAMES.values()), _of_words, TAGGED),
    "roots": Measured(
        [f"{_NAMES[tag]}_as_root" for tag in _ROOTS], lambda essay: _shares(root_tags(essay), _ROOTS), PARSED
    ),
}
