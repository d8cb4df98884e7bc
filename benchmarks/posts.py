"""Makes a synthetic corpus of short posts. Usage: python -m benchmarks.posts FILE.parquet [--posts N]

Its words, authors and L1s are made up. The vocabulary grows with the corpus as a real one does (Zipf's law), some
authors write far more than others, and some posts are repeated.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

POSTS_PER_AUTHOR = 100
_VOCABULARY_SIZE = 300_000
_ONSETS = [*"bcdfghlmnprstvwy", "th", "sh", "ch", "st", "tr", "pr"]
_VOWELS = [*"aeiou", "ea", "ou"]
_CODAS = ["", "", "", "n", "r", "s", "t", "l", "d", "ng"]
# These are the shares of tokens that continue a phrase, that the L1 prefers, and that the author prefers.
_PHRASE_SHARE, _L1_SHARE, _AUTHOR_SHARE = 0.3, 0.02, 0.03
_N_PREFERRED_WORDS, _N_COMMON_WORDS = 40, 2000
_DUPLICATE_SHARE = 0.03
_N_STOCK_POSTS = 200


def generate_posts(
    count: int, l1s: int = 20, words: int = 15, per_author: int = POSTS_PER_AUTHOR, seed: int = 0
) -> pa.Table:
    random = np.random.RandomState(seed)
    authors = max(count // per_author, l1s)
    activity = random.lognormal(0, 1, authors)
    author = np.append(np.arange(authors), random.choice(authors, count - authors, p=activity / activity.sum()))
    lengths = 1 + random.gamma(3, (words - 0.5) / 3, count).astype(np.int64)
    texts = _spell_texts(_draw_word_ranks(np.repeat(author, lengths), l1s, random), lengths, random)
    original = np.arange(count)
    duplicates = np.flatnonzero(random.random(count) < _DUPLICATE_SHARE)
    # Half of the duplicates copy one of a few stock posts, and the other half copy a random post.
    original[duplicates] = random.randint(np.where(duplicates % 2, min(_N_STOCK_POSTS, count), count))
    columns = {"id": _prefixed_ids("post-", np.arange(count)), "text": texts.take(original)}
    return pa.table(
        columns | {"l1": _prefixed_ids("synthetic-", author % l1s), "author": _prefixed_ids("user-", author)}
    )


def _draw_word_ranks(author: np.ndarray, l1s: int, random: np.random.RandomState) -> np.ndarray:
    """Draw a word for each token, given the token's author, and return the words' frequency ranks."""
    probabilities = 1 / (np.arange(_VOCABULARY_SIZE) + 2.7) ** 1.15
    ranks = random.choice(_VOCABULARY_SIZE, len(author), p=probabilities / probabilities.sum())
    successors = random.choice(_VOCABULARY_SIZE, (_VOCABULARY_SIZE, 3), p=probabilities / probabilities.sum())
    phrase_draws = random.random(len(author))
    for owner, share in ((author % l1s, _L1_SHARE), (author, _AUTHOR_SHARE)):
        preferred_words = random.randint(_N_COMMON_WORDS, size=(owner.max() + 1, _N_PREFERRED_WORDS))
        positions = np.flatnonzero(random.random(len(author)) < share)
        ranks[positions] = preferred_words[owner[positions], random.randint(_N_PREFERRED_WORDS, size=len(positions))]
    for step in range(1, 4):  # Phrases are up to four words long.
        positions = np.flatnonzero((phrase_draws < _PHRASE_SHARE * 4 / 3) & (np.arange(len(author)) % 4 == step))
        ranks[positions] = successors[ranks[positions - 1], random.randint(3, size=len(positions))]
    return ranks


def _spell_texts(ranks: np.ndarray, lengths: np.ndarray, random: np.random.RandomState) -> pa.Array:
    syllables = np.array([onset + vowel + coda for onset in _ONSETS for vowel in _VOWELS for coda in _CODAS])
    syllable_weights = 1 / (random.permutation(len(syllables)) + 10)
    word_syllables = random.choice(syllables, (_VOCABULARY_SIZE, 3), p=syllable_weights / syllable_weights.sum())
    sizes = 1 + np.digitize(np.arange(_VOCABULARY_SIZE), [300, 30_000])
    vocabulary = pa.array(["".join(parts[:size]) for parts, size in zip(word_syllables.tolist(), sizes, strict=True)])
    lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), vocabulary.take(ranks))
    punctuation = pa.array(random.choice([".", ".", "!", "?", ""], len(lengths)))
    return pc.binary_join_element_wise(pc.utf8_capitalize(pc.binary_join(lists, " ")), punctuation, "")


def _prefixed_ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_posts(table: pa.Table, file: Path) -> None:
    pq.write_table(table, file, row_group_size=50_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--posts", type=int, default=1_000_000)
    arguments = parser.parse_args()
    write_posts(generate_posts(arguments.posts), arguments.file)
