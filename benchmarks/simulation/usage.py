"""The figures of `evidence`. The authors are those of one L1."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, ndtri

from benchmarks.simulation.tally import Tally, authors_of_texts, catalog_of, strata_of
from nli_spark.analysis.controls import q_values, stratify
from nli_spark.analysis.evidence.odds import Usage
from nli_spark.inference.means import summing
from nli_spark.settings.study import Evidence

_SHARES = np.geomspace(0.01, 0.7, 150)  # of the texts that have each item
_LOG_ODDS_RATIO = 1.0


@dataclass(frozen=True)
class Presence:
    others: int = 0  # how many more authors the other L1 has
    mean_texts: float = 1

    def trial(self, authors: int, random: np.random.Generator, tally: Tally) -> None:
        everyone = 2 * authors + self.others
        author = authors_of_texts(everyone, self.mean_texts, random)
        is_own = author < authors
        # An odds ratio of authors has a plain true value only where each has one text.
        planted = _LOG_ODDS_RATIO if self.mean_texts == 1 else 0
        habits = random.normal(size=(everyone, len(_SHARES)))[author] * (self.mean_texts > 1)
        for kind, prompt in ({"no control": 0 * author} | strata_of(is_own, random)).items():
            strata = stratify(catalog_of(~is_own, author, prompt), ["prompt"])
            topics = np.outer(np.linspace(0, 1.5, prompt.max() + 1)[prompt], random.normal(size=len(_SHARES)))
            for effect in {0, planted}:
                chances = expit(logit(_SHARES) + habits + topics + effect * is_own[:, None])
                present = sparse.csr_array(random.random(chances.shape) < chances, dtype=np.float32)
                users = (summing(strata.author) @ present > 0).sum(axis=0)
                if not (users >= Evidence().min_authors).any():
                    continue
                odds = Usage(present[:, users >= Evidence().min_authors], strata).odds(is_own)
                reach = ndtri(0.975) * odds.error
                low, high = odds.log_odds_ratio - reach, odds.log_odds_ratio + reach
                tally.interval(f"Log odds ratio, {kind}/{effect}", low, high, effect)
                if not effect:
                    tally.test(f"An n-gram's use, {kind}", odds.p)
                    tally.test(f"Any n-gram's use, {kind}", q_values(odds.p).min())


WORLDS = [Presence(), Presence(others=100), Presence(others=30, mean_texts=3)]
