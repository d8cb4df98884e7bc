"""Proportions of coarse POS tags, for `profile`. Recipes use `coarse-pos-unigrams` and `root-pos` instead."""

from collections.abc import Iterable, Sequence

from nli_spark.features.families.family import PARSE_LAYERS, TAG_LAYERS, Measured, mean
from nli_spark.features.families.syntax import root_tags
from nli_spark.text.essay import Essay, is_word

_NAME_BY_TAG = {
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
_ROOT_TAGS = ["VERB", "NOUN", "ADJ"]


def _shares(tags: Iterable[str], counted_tags: Iterable[str]) -> Sequence[float]:
    all_tags = list(tags)
    return [mean([tag == counted_tag for tag in all_tags]) for counted_tag in counted_tags]


def _word_tag_shares(essay: Essay) -> Sequence[float]:
    return _shares((token.coarse for token in essay.tagged_tokens if is_word(token)), _NAME_BY_TAG)


MEASURES = {
    "coarse-pos": Measured(list(_NAME_BY_TAG.values()), _word_tag_shares, TAG_LAYERS),
    "roots": Measured(
        [f"{_NAME_BY_TAG[tag]}_as_root" for tag in _ROOT_TAGS],
        lambda essay: _shares(root_tags(essay), _ROOT_TAGS),
        PARSE_LAYERS,
    ),
}
