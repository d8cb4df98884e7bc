"""Raw and lexical measures (section 2.1). Character bigrams and word n-grams are left to the miner."""

import math

from nli_spark.features.families.family import Measured, mean
from nli_spark.text.essay import Essay, is_word

TYPE_TOKEN_SAMPLE_SIZE = 50


def sentence_length(essay: Essay) -> list[float]:
    lengths = [sum(map(is_word, sentence)) for sentence in essay.sentences]
    return [mean([length for length in lengths if length])]


def type_token_ratio(essay: Essay) -> list[float]:
    sample = essay.words[:TYPE_TOKEN_SAMPLE_SIZE]
    return [len(set(sample)) / len(sample) if len(sample) == TYPE_TOKEN_SAMPLE_SIZE else math.nan]


FAMILIES = {
    # spaCy's sentences come from its parser.
    "sentence-length": Measured(["sentence_length"], sentence_length, frozenset({"heads"})),
    "word-length": Measured(["word_length"], lambda essay: [mean([len(word) for word in essay.words])]),
    "document-length": Measured(["document_length"], lambda essay: [len(essay.words)]),
    "type-token-ratio": Measured(["type_token_ratio"], type_token_ratio),
}
