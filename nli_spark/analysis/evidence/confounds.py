"""Detects n-grams that distinguish an L1 because of a confound: a name, a title or a topic."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from nli_spark.analysis.evidence.odds import fisher
from nli_spark.analysis.search.lines import Line
from nli_spark.text.names import MASK, is_listed, names_in
from nli_spark.text.spans import chunks
from nli_spark.text.typing_habits import recased
from nli_spark.text.words import words

REASONS = {
    "name": "a name of a person, place or language",
    "title": "a title or set opening, which may be copied",
    "topic": "tied to a few prompts",
    "controls": "not shown once like is compared with like",
    "candidate": "the nearest to passing, which may well be chance",
}
_TITLE_WORDS = 12
_FEW_PROMPTS = 3
_SHARE_IN_FEW = 0.8
_TIMES_AS_OFTEN = 5
_TIMES_THE_OTHERS, _ALPHA = 2, 0.001
_names_in = lru_cache(maxsize=1000)(lambda text: {word for name in names_in(recased(text)) for word in words(name)})


def is_name(ngram: str, examples: Sequence[tuple[Line, str]]) -> bool:
    """Return whether the n-gram contains a name. Each example pairs a concordance line with its whole text."""
    its_words = set(words(ngram))
    if MASK in ngram.split(" ") or any(is_listed(word.capitalize()) for word in its_words):
        return True
    return _share_exceeds([bool(its_words & _names_in(text)) for _, text in examples], 0.5)


def is_title(ngram: str, examples: Sequence[tuple[Line, str]], prompts: Sequence[str], *, is_topic: bool) -> bool:
    """Return whether the n-gram looks like part of a title or a set opening.

    It does if it is a topical phrase from a prompt's wording. It also does if most examples are on a short first line,
    or are near the start of the text and either long or topical.
    """
    spelled = f" {' '.join(words(ngram))} "
    if is_topic and spelled.count(" ") > 2 and any(spelled in f" {' '.join(words(prompt))} " for prompt in prompts):
        return True

    def opens(line: Line, text: str) -> bool:
        first, _, more = text.strip().partition("\n")
        if more and len(chunks(first)) <= _TITLE_WORDS and not first.rstrip().endswith((".", "。")):
            return line.chunk < len(chunks(first))
        return line.chunk < _TITLE_WORDS and (is_topic or len(chunks(line.match)) > 2)

    return _share_exceeds([opens(line, text) for line, text in examples], 0.75)


def is_topic(sizes: np.ndarray, used: np.ndarray) -> bool:
    """Return whether the prompts could explain the difference in use.

    They could if the group that uses the item more does so mainly in a few prompts, and the other group is not shown to
    use it much less in those prompts. `sizes` counts the texts and `used` the texts with the item. Both are 2 ×
    prompts, with the group that uses it more in the first row.
    """
    few = _dominant_prompts(sizes[0], used[0])
    if not few:
        return False
    (size, others), (uses, uses_of_others) = sizes[:, few].sum(axis=1), used[:, few].sum(axis=1)
    p = fisher(np.array([uses]), np.array([uses + uses_of_others]), size, size + others)[0]
    others_did_without = p <= _ALPHA and uses * others > _TIMES_THE_OTHERS * uses_of_others * size
    return not others_did_without


def _dominant_prompts(sizes: np.ndarray, used: np.ndarray) -> list[int]:
    """Return the few prompts that hold most uses at a far higher rate than the rest, or an empty list."""
    leading = np.argsort(-used, kind="stable")[:_FEW_PROMPTS]
    enough = np.flatnonzero(np.cumsum(used[leading]) >= max(_SHARE_IN_FEW * used.sum(), 1))
    if not len(enough):
        return []
    few = leading[: enough[0] + 1]
    inside, among = used[few].sum(), sizes[few].sum()
    # The other prompts count as having at least one use, so that a handful of texts proves nothing.
    is_far_higher = inside * (sizes.sum() - among) >= _TIMES_AS_OFTEN * among * max(used.sum() - inside, 1)
    return few.tolist() if is_far_higher else []


def _share_exceeds(holds: Sequence[bool], share: float) -> bool:
    return sum(holds) > share * len(holds)
