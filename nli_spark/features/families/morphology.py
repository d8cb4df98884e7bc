"""Morpho-syntactic features (section 2.2).

None of them uses sentence boundaries, which a tagger alone does not provide. Punctuation serves instead.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

from nli_spark.features.families.family import TAG_LAYERS, Counted, Family, Measured, mean
from nli_spark.text.conllu import NONE, Token
from nli_spark.text.essay import Essay, is_word

_VERB_TAGS = {"VERB", "AUX"}
_CONTENT_TAGS = {"NOUN", "PROPN", "VERB", "ADJ", "ADV"}


def coarse_tags(essay: Essay) -> list[str]:
    return [token.coarse for token in essay.tagged_tokens]


def fine_tags(essay: Essay) -> list[str]:
    return list(map(_fine_tag, essay.tagged_tokens))


def verbal_chunks(essay: Essay) -> Iterator[str]:
    # "not" is a particle among the coarse tags, and an adverb among Penn's.
    for _, run in groupby(
        essay.tagged_tokens, lambda token: token.coarse in (*_VERB_TAGS, "ADV") or token.fine == "RB"
    ):
        tokens = list(run)
        if any(token.coarse in _VERB_TAGS for token in tokens):
            yield " ".join(map(_fine_tag, tokens))


def lexical_density(essay: Essay) -> list[float]:
    return [mean([token.coarse in _CONTENT_TAGS for token in essay.tagged_tokens if is_word(token)])]


def _fine_tag(token: Token) -> str:
    return token.coarse if token.fine == NONE else token.fine


FAMILIES: dict[str, Family] = {
    "coarse-pos-unigrams": Counted(coarse_tags, TAG_LAYERS),
    "coarse-pos-bigrams": Counted(lambda essay: map(" ".join, pairwise(coarse_tags(essay))), TAG_LAYERS),
    "fine-pos-unigrams": Counted(fine_tags, TAG_LAYERS),
    "fine-pos-bigrams": Counted(lambda essay: map(" ".join, pairwise(fine_tags(essay))), TAG_LAYERS),
    "verbal-chunks": Counted(verbal_chunks, TAG_LAYERS),
    "lexical-density": Measured(["lexical_density"], lexical_density, TAG_LAYERS),
}
