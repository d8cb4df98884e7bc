"""Spells mined n-grams out, by looking each one up where it first occurs."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

# Two copies of an L-word text share L²/2 n-grams, whose spellings would hold L³/6 words.
LONGEST_SPELLED = 30


def spell(ngrams: DataFrame, documents: DataFrame) -> DataFrame:
    """Add `ngram`, given (doc, tokens). It is null above LONGEST_SPELLED tokens."""
    spelling = F.array_join(F.slice("tokens", F.col("position") + 1, F.col("n")), " ")
    lists = documents.select("doc", F.split("tokens", " ").alias("tokens"))
    joined = ngrams.join(lists.hint("shuffle_hash"), "doc", "inner")
    return joined.withColumn("ngram", F.when(F.col("n") <= LONGEST_SPELLED, spelling)).drop("tokens")
