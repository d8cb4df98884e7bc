"""Spells mined n-grams out, by looking each one up where it first occurs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Two copies of an L-word text share L²/2 n-grams, whose spellings would hold L³/6 words.
LONGEST_SPELLED = 30


def spell(tokens: pa.Array, starts: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """These runs of tokens, joined by spaces. One of more than LONGEST_SPELLED is null."""
    is_long = lengths > LONGEST_SPELLED
    lengths = np.where(is_long, 0, lengths)
    ends = np.append(0, np.cumsum(lengths))
    taken = tokens.take(np.arange(ends[-1]) + np.repeat(starts - ends[:-1], lengths)).cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays(ends.astype(np.int32), taken, mask=pa.array(is_long)), " ")
