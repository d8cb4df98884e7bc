"""One answer for each author, from the scores of their texts."""

import numpy as np

from nli_spark.models.calibration import softmax
from nli_spark.models.held_out_answers import likeness_of, pooled
from nli_spark.models.model import FEWEST_WORDS, Model, Scored

_OF_MOST_TEXTS = ("unknown", "unfamiliar", "typing", "foreign")


def pool(model: Model, scored: Scored, authors: np.ndarray) -> Scored:
    """`authors` number the texts' authors from 0. A text that could not be judged has no say, unless all are such."""
    count = authors.max() + 1
    is_judged = model.can_judge(scored.lengths, scored.raised)
    has_say = (scored.lengths > 0) & (is_judged | (np.bincount(authors, is_judged) == 0)[authors])
    present, numbers = np.unique(authors[has_say], return_inverse=True)
    held_out, shares = model.learned.held_out, model.learned.shares
    likeness = likeness_of(held_out, shares)
    scores = np.full((count, len(model.labels)), np.nan)
    lengths = np.bincount(authors, scored.lengths * has_say, count).astype(np.int64)
    if len(present) and model.recipe.gives_probabilities:
        log_prior = model.discount.log_prior
        evidence = np.log(scored.scores[has_say] + 1e-300) - log_prior(scored.lengths[has_say])
        scores[present] = softmax(pooled(evidence, numbers, likeness) + log_prior(lengths[present]))
    elif len(present):
        scores[present] = pooled(scored.scores[has_say], numbers, 1)
    texts = np.bincount(authors, has_say, count)
    raised = {flag: 2 * np.bincount(authors, scored.raised[flag] & has_say, count) > texts for flag in _OF_MOST_TEXTS}
    by_author = held_out.by_author(shares, likeness) if held_out else None
    return model.decide(scores, lengths, raised | {"short": lengths < FEWEST_WORDS}, by_author)
