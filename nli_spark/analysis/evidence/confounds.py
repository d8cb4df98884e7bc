"""Tells where an n-gram sets an L1 apart for some reason other than how its speakers write."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from nli_spark.analysis.concordance import Line
from nli_spark.text.names import MASK, is_listed, names_in
from nli_spark.text.typing_habits import recased
from nli_spark.text.words import words

REASONS = {
    "name": "a name of a person, place or language",
    "title": "a title or set opening, which may be copied",
    "topic": "tied to a few prompts",
    "controls": "not shown once like is compared with like",
}
_TITLE_WORDS = 12
_FEW_PROMPTS = 3
_SHARE_IN_FEW = 0.8
_TIMES_AS_OFTEN = 5
_names_in = lru_cache(maxsize=1000)(lambda text: {word for name in names_in(recased(text)) for word in words(name)})


def is_name(ngram: str, examples: Sequence[tuple[Line, str]]) -> bool:
    """Each example is a line, with its whole text."""
    its_words = set(words(ngram))
    if MASK in ngram.split(" ") or any(is_listed(word.capitalize()) for word in its_words):
        return True
    return _most([bool(its_words & _names_in(text)) for _, text in examples], 0.5)


def is_title(ngram: str, examples: Sequence[tuple[Line, str]], prompts: Sequence[str], *, is_topic: bool) -> bool:
    """It is in a prompt's own wording, on a short first line, or is a long or topical start of the text."""
    spelled = f" {' '.join(words(ngram))} "
    if is_topic and spelled.count(" ") > 2 and any(spelled in f" {' '.join(words(prompt))} " for prompt in prompts):
        return True

    def opens(line: Line, text: str) -> bool:
        first, _, more = text.strip().partition("\n")
        if more and len(first.split()) <= _TITLE_WORDS and not first.rstrip().endswith("."):
            return line.chunk < len(first.split())
        return line.chunk < _TITLE_WORDS and (is_topic or len(line.match.split()) > 2)

    return _most([opens(line, text) for line, text in examples], 0.75)


def is_tied_to_prompts(prompts: np.ndarray, uses: np.ndarray) -> bool:
    """Of the texts on the side that uses it more: whether a few prompts hold most uses, at a far higher rate."""
    sizes, used = Counter(prompts), Counter(prompts[uses])
    inside = among = 0
    for prompt in sorted(used, key=lambda prompt: (-used[prompt], prompt))[:_FEW_PROMPTS]:
        inside += used[prompt]
        among += sizes[prompt]
        if inside >= _SHARE_IN_FEW * used.total():
            # One use is granted to the other prompts, so that a handful of texts proves nothing.
            return inside * (len(prompts) - among) >= _TIMES_AS_OFTEN * among * max(used.total() - inside, 1)
    return False


def _most(holds: Sequence[bool], share: float) -> bool:
    return sum(holds) > share * len(holds)
