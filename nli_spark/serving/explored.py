"""A run's folder, and the corpus that it was made from."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from threading import Lock, Semaphore, Thread
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nli_spark.analysis.search.index import Index
from nli_spark.analysis.search.reading import Searched
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.text.essay import ESSAY_COLUMNS

Result = TypeVar("Result")
_PATIENCE = 0.3  # seconds, after which a page says that it is waiting
_AT_ONCE = 2
Figures = dict[str, Any]  # a row of evidence.csv
_MOST_PAIRS_PREPARED = 3


class NotYet(Exception):
    """Its message says what is being done."""


class Later:
    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock, self._turns = Lock(), Semaphore(_AT_ONCE)

    def start(self, key: Hashable, work: Callable[[], Result]) -> Future[Result]:
        with self._lock:
            if key not in self._futures:
                self._futures[key] = Future()
                # An executor's threads would keep the program from ending.
                Thread(target=self._do, args=[work, self._futures[key]], daemon=True).start()
            return self._futures[key]

    def _do(self, work: Callable[[], Result], future: Future[Result]) -> None:
        with self._turns:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


def if_ready(future: Future[Result], doing: str) -> Result:
    if not wait([future], _PATIENCE).done:
        raise NotYet(doing)
    return future.result()


class Reopened(NamedTuple):
    """The corpus, and the jobs' own work on it."""

    corpus: Corpus
    annotated: Callable[[frozenset[str]], Corpus]
    evidence: Callable[[tuple[str, ...]], list[Figures]]  # among these L1s
    stream: str  # of the evidence
    items: Searched  # that stream, as the evidence counts it
    searched_as: Callable[[str], Searched]  # by a stream's name


class Indexed(NamedTuple):
    documents: pa.RecordBatch  # in the catalog's order
    tokens: Index


@dataclass(frozen=True)
class Explored:
    record: dict[str, Any]
    predictions: list[dict[str, Any]]  # of `evaluate`
    stored_evidence: list[Figures] | None
    reopened: Reopened | None
    why_no_texts: str = ""
    _later: Later = field(default_factory=Later)

    @property
    def labels(self) -> list[str]:
        return list(self.record["data"].get("labels") or {})

    @property
    def texts(self) -> Reopened:
        if not self.reopened:
            raise InputError(self.why_no_texts)
        return self.reopened

    @cached_property
    def documents(self) -> pa.RecordBatch:
        return _in_order(self.texts.corpus)

    def indexed(self, searched: Searched) -> Future[Indexed]:
        def work() -> Indexed:
            documents = _in_order(self.texts.annotated(searched.layers)) if searched.layers else self.documents
            return Indexed(documents, searched.index(documents))

        return self._later.start(searched, work)

    def evidence(self, *labels: str) -> Future[list[Figures]]:
        """Among these L1s, or all."""
        among = tuple(sorted(labels or self.labels))
        if self.stored_evidence is not None and among == tuple(sorted(self.labels)):
            stored: Future[list[Figures]] = Future()
            stored.set_result(self.stored_evidence)
            return stored
        return self._later.start(among, partial(self.texts.evidence, among))

    def prepare(self) -> None:
        """What most visits need, one thing at a time, so that a visitor's own wish does not wait."""
        if not self.reopened:
            return
        for searched in (Searched(), self.reopened.items):
            wait([self.indexed(searched)])
        pairs = list(combinations(self.labels, 2))
        for labels in [(), *pairs] if len(pairs) <= _MOST_PAIRS_PREPARED else [()]:
            wait([self.evidence(*labels)])


def _in_order(corpus: Corpus) -> pa.RecordBatch:
    table = corpus.documents(*ESSAY_COLUMNS).collect()
    return pa.concat_batches(table.take(np.argsort(table["doc"].to_numpy())).to_batches())
