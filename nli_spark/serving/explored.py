"""The data behind the exploration pages: a run's output folder and the corpus that it was made from."""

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
from nli_spark.analysis.search.reading import SearchTarget
from nli_spark.corpus.loading import Corpus
from nli_spark.errors import InputError
from nli_spark.models.model import Model
from nli_spark.text.essay import ESSAY_COLUMNS

Result = TypeVar("Result")
_WAIT_SECONDS = 0.3  # before the waiting page is shown
_MAX_CONCURRENT_TASKS = 2
EvidenceRow = dict[str, Any]  # a row of evidence.csv
_MAX_PRECOMPUTED_PAIRS = 3


class StillComputingError(Exception):
    """Raised while a background task is still running. The message describes the task."""


class BackgroundTasks:
    """Background tasks that each run once per key, a few at a time, and keep their results."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock, self._slots = Lock(), Semaphore(_MAX_CONCURRENT_TASKS)

    def start(self, key: Hashable, work: Callable[[], Result]) -> Future[Result]:
        with self._lock:
            if key not in self._futures:
                self._futures[key] = Future()
                # A ThreadPoolExecutor's threads would block the process from exiting.
                Thread(target=self._run, args=[work, self._futures[key]], daemon=True).start()
            return self._futures[key]

    def _run(self, work: Callable[[], Result], future: Future[Result]) -> None:
        with self._slots:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


def require_result(future: Future[Result], description: str) -> Result:
    """Return the future's result after a brief wait, or raise `StillComputingError` with this description."""
    if not wait([future], _WAIT_SECONDS).done:
        raise StillComputingError(description)
    return future.result()


class EvidenceTable(NamedTuple):
    """The rows of evidence.csv, with the sentences that say how far they can be trusted."""

    rows: list[EvidenceRow]
    caveats: list[str]


class HeldOutFit(NamedTuple):
    """The model of one split, trained again, with the documents that it was tested on."""

    model: Model
    documents: dict[int, pa.RecordBatch]  # by catalog row


class ReopenedCorpus(NamedTuple):
    """A run's corpus, read again, with functions that annotate and analyse it as the jobs do."""

    corpus: Corpus
    annotate: Callable[[frozenset[str]], Corpus]
    is_in_evidence: np.ndarray  # a mask of the texts that the evidence counts
    compute_evidence: Callable[[tuple[str, ...]], EvidenceTable]  # compares the given L1s
    stream: str  # the stream that the evidence counts
    item_search: SearchTarget  # how to search that stream for the evidence's items
    refit: Callable[[str], HeldOutFit]  # takes a split's name


class IndexedCorpus(NamedTuple):
    """A corpus's documents, with the search index of their tokens."""

    documents: pa.RecordBatch  # in the catalog's order
    tokens: Index


@dataclass(frozen=True)
class ExploredRun:
    """A saved run and, if available, its corpus. Indexes, evidence and models are computed in the background."""

    record: dict[str, Any]
    predictions: list[dict[str, Any]]  # the rows of predictions.csv, if `evaluate` wrote the run
    stored_evidence: EvidenceTable | None
    reopened_corpus: ReopenedCorpus | None
    why_no_texts: str = ""
    _tasks: BackgroundTasks = field(default_factory=BackgroundTasks)

    @property
    def labels(self) -> list[str]:
        """Return the L1s that can be compared, which excludes any that only a test corpus has."""
        data = self.record["data"]
        return list(data.get("corpora", {}).get("training", data).get("labels") or {})

    @property
    def is_adapted(self) -> bool:
        return bool(self.record["study"]["evaluate"].get("adapt"))

    @property
    def texts(self) -> ReopenedCorpus:
        if not self.reopened_corpus:
            raise InputError(self.why_no_texts)
        return self.reopened_corpus

    @cached_property
    def documents(self) -> pa.RecordBatch:
        return documents_in_catalog_order(self.texts.corpus)

    def search_index(self, searched: SearchTarget) -> Future[IndexedCorpus]:
        def work() -> IndexedCorpus:
            documents = (
                documents_in_catalog_order(self.texts.annotate(searched.layers)) if searched.layers else self.documents
            )
            return IndexedCorpus(documents, searched.build_index(documents))

        return self._tasks.start(searched, work)

    def held_out_fit(self, split: str) -> Future[HeldOutFit]:
        return self._tasks.start(split, partial(self.texts.refit, split))

    def evidence(self, *labels: str) -> Future[EvidenceTable]:
        """Return a future of the evidence that compares these L1s, or all L1s if none is given."""
        compared_labels = tuple(sorted(labels or self.labels))
        if self.stored_evidence is not None and compared_labels == tuple(sorted(self.labels)):
            stored: Future[EvidenceTable] = Future()
            stored.set_result(self.stored_evidence)
            return stored
        return self._tasks.start(compared_labels, partial(self.texts.compute_evidence, compared_labels))

    def precompute(self) -> None:
        """Precompute what most visits need, one task at a time, so that a slot stays free for a visitor's request."""
        if not self.reopened_corpus:
            return
        for searched in (SearchTarget(), self.reopened_corpus.item_search):
            wait([self.search_index(searched)])
        pairs = list(combinations(self.labels, 2))
        for labels in [(), *pairs] if len(pairs) <= _MAX_PRECOMPUTED_PAIRS else [()]:
            wait([self.evidence(*labels)])


def documents_in_catalog_order(corpus: Corpus) -> pa.RecordBatch:
    table = corpus.documents(*ESSAY_COLUMNS).collect()
    return pa.concat_batches(table.take(np.argsort(table["doc"].to_numpy())).to_batches())
