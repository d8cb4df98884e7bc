"""Detects n-grams that distinguish an L1 because of a confound: a name, a title or a topic."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from nli_spark.analysis.evidence.odds import fisher_exact_p
from nli_spark.analysis.search.lines import Line
from nli_spark.text.names import MASK, find_names, is_in_gazetteer, words_for_world
from nli_spark.text.placeholders import replace_placeholders
from nli_spark.text.spans import chunks
from nli_spark.text.typing_habits import normalise_case
from nli_spark.text.words import words

REASONS = {
    "name": "it is capitalised like a name, or is on a list of places and languages",
    "title": "it is part of a title or standard opening, which may have been copied",
    "topic": "it is used mainly for a few prompts, so it may reflect the topic",
    "controls": "it is significant over all texts, but not when only comparable texts are compared",
    "overall": "it differs per word, but not as a share of all errors, so the overall rate may explain it",
    "share": "its share of all errors differs significantly, but its rate per word does not",
    "candidate": "it is not significant, so the difference may be due to chance",
}
_PROPER_NOUN_TAGS = {"NNP", "NNPS", "PROPN", "NE"}
# Such as *STATE*. The placeholders that models mask are a fixed list, which lacks some.
_MARKED_CAPITALS = re.compile(r"[*<\[{][A-Z_]{2,}[*>\]}]")
_MAX_TITLE_WORDS = 12
_MAX_DOMINANT_PROMPTS = 3
_MIN_DOMINANT_SHARE = 0.8
_MIN_PROMPT_RATIO = 5
_MIN_EXPECTED_ELSEWHERE = 3  # texts
_MIN_GROUP_RATIO, _ALPHA = 2, 0.001


@lru_cache(maxsize=1000)
def _name_words(text: str) -> set[str]:
    """Return the words of a text's names, and of the placeholders that an anonymiser put in place of names."""
    placeholders = set(words(text)) - set(words(replace_placeholders(_MARKED_CAPITALS.sub(" ", text), " ")))
    return placeholders | {word for name in find_names(normalise_case(text)) for word in words(name)}


def is_name(ngram: str, examples: Sequence[tuple[Line, str]], *, is_wording: bool) -> bool:
    """Return whether the n-gram or item is about a name. Each example pairs a concordance line with its whole text.

    Unless it spells out words, as tags, characters and edits do not, the words that it matches in the examples count.
    """
    if MASK in ngram.split(" ") or not (is_wording or _PROPER_NOUN_TAGS.isdisjoint(ngram.split(" "))):
        return True
    matched = [set(words(ngram if is_wording else line.match)) - words_for_world() for line, _ in examples]
    has_name = [
        bool(found & _name_words(text)) or any(is_in_gazetteer(word.capitalize()) for word in found)
        for found, (_, text) in zip(matched, examples, strict=True)
    ]
    return _share_exceeds(has_name, 0.5)


def is_title(ngram: str, examples: Sequence[tuple[Line, str]], prompts: Sequence[str], *, is_topic: bool) -> bool:
    """Return whether the n-gram looks like part of a title or a set opening.

    It does if it is a topical phrase from a prompt's wording. It also does if most examples are on a short first line,
    or are near the start of the text and either long or topical.
    """
    padded = f" {' '.join(words(ngram))} "
    if is_topic and padded.count(" ") > 2 and any(padded in f" {' '.join(words(prompt))} " for prompt in prompts):
        return True

    def is_in_opening(line: Line, text: str) -> bool:
        first_line, _, body = text.strip().partition("\n")
        if body and len(chunks(first_line)) <= _MAX_TITLE_WORDS and not first_line.rstrip().endswith((".", "。")):
            return line.chunk < len(chunks(first_line))
        return line.chunk < _MAX_TITLE_WORDS and (is_topic or len(chunks(line.match)) > 2)

    return _share_exceeds([is_in_opening(line, text) for line, text in examples], 0.75)


def is_topic(n_texts: np.ndarray, n_with_item: np.ndarray) -> bool:
    """Return whether the prompts could explain the difference in use.

    They could if it occurs under one prompt only, though it would be expected under the others. They also could if
    the group that uses the item more does so mainly in a few prompts, and the other group is not shown to
    use it much less in those prompts. `n_texts` counts the texts and `n_with_item` the texts with the item. Both are
    2 × prompts, with the group that uses it more in the first row.
    """
    used_prompts = np.flatnonzero(n_with_item.sum(axis=0))
    if len(used_prompts) == 1:
        n_inside = n_texts[0, used_prompts[0]]
        if n_with_item[0].sum() * (n_texts[0].sum() - n_inside) >= _MIN_EXPECTED_ELSEWHERE * max(n_inside, 1):
            return True
    top_prompts = _dominant_prompts(n_texts[0], n_with_item[0])
    if not top_prompts:
        return False
    (group_texts, other_texts), (group_uses, other_uses) = (
        n_texts[:, top_prompts].sum(axis=1),
        n_with_item[:, top_prompts].sum(axis=1),
    )
    p = fisher_exact_p(
        np.array([group_uses]), np.array([group_uses + other_uses]), group_texts, group_texts + other_texts
    )[0]
    differs_within_prompts = p <= _ALPHA and group_uses * other_texts > _MIN_GROUP_RATIO * other_uses * group_texts
    return not differs_within_prompts


def _dominant_prompts(n_texts: np.ndarray, n_with_item: np.ndarray) -> list[int]:
    """Return the few prompts that hold most uses at a far higher rate than the rest, or an empty list."""
    leading = np.argsort(-n_with_item, kind="stable")[:_MAX_DOMINANT_PROMPTS]
    cutoffs = np.flatnonzero(np.cumsum(n_with_item[leading]) >= max(_MIN_DOMINANT_SHARE * n_with_item.sum(), 1))
    if not len(cutoffs):
        return []
    top_prompts = leading[: cutoffs[0] + 1]
    top_uses, top_texts = n_with_item[top_prompts].sum(), n_texts[top_prompts].sum()
    # The other prompts count as having at least one use, so that a handful of texts proves nothing.
    is_far_higher = top_uses * (n_texts.sum() - top_texts) >= _MIN_PROMPT_RATIO * top_texts * max(
        n_with_item.sum() - top_uses, 1
    )
    return top_prompts.tolist() if is_far_higher else []


def _share_exceeds(flags: Sequence[bool], share: float) -> bool:
    return sum(flags) > share * len(flags)
