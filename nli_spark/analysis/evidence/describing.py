"""Turns n-grams that pass into phrases that a reader can judge."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from nli_spark.analysis.concordance import Line, lines_of
from nli_spark.analysis.controls import firsts, numbered
from nli_spark.analysis.evidence import confounds
from nli_spark.models.training import Extracted

COLUMNS = [
    "l1", "stream", "ngram", "g2", "rate", "rate_in_rest", "essays", "authors", "prompts", "use", "set_apart",
    "l1_authors", "authors_in_rest", "rest_authors", "log_odds_ratio", "low", "high", "p", "q",
    "uncontrolled_log_odds_ratio", "uncontrolled_q", "prompts_agreeing", "prompts_compared", "pieces",
]  # fmt: skip
_EXAMPLES = 5
_FEWEST_IN_A_PROMPT = 3


@dataclass(frozen=True)
class Phrase:
    figures: dict[str, Any]  # by the names of COLUMNS
    lines: list[tuple[str, Line]]  # each with its document's id


class Describer:
    """Adds what takes the texts: rates, the spread over prompts, examples, and any reason to set a phrase apart."""

    def __init__(
        self, extracted: Extracted, stream: str, rows: np.ndarray, present: sparse.csc_array, author: np.ndarray
    ) -> None:
        self.extracted, self.stream, self.rows, self.present, self.author = extracted, stream, rows, present, author
        self.catalog = extracted.corpus.catalog.take(rows)
        self.prompts = list(self.catalog.counts("prompt"))
        self.prompt = numbered(self.catalog["prompt"])
        self.is_own = cache(lambda label: self.catalog["l1"] == label)
        self.has_prompt = self.catalog["prompt"] != ""

    def __call__(self, found: list[tuple[dict[str, Any], int, np.ndarray]], most_q: float) -> list[Phrase]:
        """Each comes with its column, and the texts of the side that uses it more."""
        examples = [self._examples(self._uses(column) & side) for _, column, side in found]
        docs = sorted({int(self.rows[row]) for rows in examples for row in rows})
        texts = self.extracted.corpus.texts(docs) if docs else {}
        located = cache(lambda row: self.extracted.preparation.located(self.stream, *texts[self.rows[row]]))
        phrases = []
        for (figures, column, side), rows in zip(found, examples, strict=True):
            ngram, uses = figures["ngram"], self._uses(column)
            written = {row: texts[self.rows[row]][0] for row in rows}
            lines = [next(lines_of(ngram.split(" "), text, *located(row))) for row, text in written.items()]
            reason = self._reason(ngram, list(zip(lines, written.values(), strict=True)), uses, side)
            reason = reason or ("controls" if figures["q"] > most_q else "")
            figures |= self._spread(uses, self.is_own(figures["l1"]), figures["use"]) | {"set_apart": reason}
            phrases.append(
                Phrase({key: figures[key] for key in COLUMNS}, list(zip(self.catalog["id"][rows], lines, strict=True)))
            )
        return sorted(phrases, key=lambda phrase: (phrase.figures["l1"], bool(phrase.figures["set_apart"])))

    def _uses(self, column: int) -> np.ndarray:
        uses = np.zeros(len(self.rows), bool)
        uses[self.present.indices[self.present.indptr[column] : self.present.indptr[column + 1]]] = True
        return uses

    def _examples(self, uses: np.ndarray) -> np.ndarray:
        """By different authors, spread over the corpus."""
        rows = np.flatnonzero(uses)
        rows = rows[firsts(self.author[rows])]
        return rows[np.unique(np.linspace(0, len(rows) - 1, _EXAMPLES).astype(int))]

    def _reason(self, ngram: str, examples: list[tuple[Line, str]], uses: np.ndarray, side: np.ndarray) -> str:
        side = side & self.has_prompt
        is_topic = confounds.is_tied_to_prompts(self.prompt[side], uses[side])
        if confounds.is_title(ngram, examples, self.prompts, is_topic=is_topic):
            return "title"
        if confounds.is_name(ngram, examples):
            return "name"
        return "topic" if is_topic else ""

    def _spread(self, uses: np.ndarray, is_own: np.ndarray, use: str) -> dict[str, Any]:
        in_l1, rest, used, used_in_rest = (
            np.bincount(self.prompt, rows & self.has_prompt)
            for rows in (is_own, ~is_own, uses & is_own, uses & ~is_own)
        )
        compared = np.minimum(in_l1, rest) >= _FEWEST_IN_A_PROMPT
        leans = (used * rest - used_in_rest * in_l1) * (1 if use == "over" else -1) > 0
        return {
            "rate": float(uses[is_own].mean()),
            "rate_in_rest": float(uses[~is_own].mean()),
            "essays": int((uses & is_own).sum()),
            "prompts": int((used > 0).sum()) if self.prompts else None,
            "prompts_agreeing": int((leans & compared).sum()) if self.prompts else None,
            "prompts_compared": int(compared.sum()) if self.prompts else None,
        }
