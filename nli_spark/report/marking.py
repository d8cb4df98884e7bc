"""Which passages of an explained text are marked, and how strongly."""

from itertools import groupby

import numpy as np

# A chunk is marked if it is among these top shares of the text, and adds at least a tenth of what the best one does.
_QUANTILES = (0.85, 0.95)
_LEAST_SHARE = 0.1


def passages(chunks: list[str], added: np.ndarray) -> list[tuple[str, int, float]]:
    """The whole text as runs of (text, strength from 0 to 2, what the run adds to the score)."""
    is_telling = added > max(0, _LEAST_SHARE * added.max())
    strengths = np.searchsorted(np.quantile(added, _QUANTILES), added, side="right") * is_telling
    runs = [list(run) for _, run in groupby(range(len(chunks)), lambda place: strengths[place] > 0)]
    return [("".join(chunks[run[0] : run[-1] + 1]), int(strengths[run].max()), float(added[run].sum())) for run in runs]
