"""Micro-batching of requests. Scoring all waiting texts together costs little more than scoring one."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from nli_spark.errors import InputError
from nli_spark.models.model import Model
from nli_spark.serving.load import busy_error
from nli_spark.serving.predictions import Answer

_MAX_BATCH_CHARACTERS = 200_000
_OVERHEAD_PER_TEXT = 200  # in characters


class _Part(NamedTuple):
    """A slice of one request's texts, with the future that receives their predictions."""

    model: Model
    texts: list[str]
    future: asyncio.Future[list[Answer]]


class Batcher:
    """A queue that scores the texts of concurrent requests in batches.

    A large request queues one part at a time, so a single essay waits for at most one part of each other request.
    """

    def __init__(self, score: Callable[[Model, list[str]], list[Answer]], max_characters: float) -> None:
        self._score, self._max_characters = score, max_characters
        self._queue: deque[_Part] = deque()
        self._has_work = asyncio.Event()
        self._pending_characters = 0
        self._is_closed = False

    async def predict(self, model: Model, texts: list[str]) -> list[Answer]:
        """Queue the texts and return their predictions. If the caller is cancelled, the rest are not scored."""
        size = _size(texts)
        if self._pending_characters and self._pending_characters + size > self._max_characters:
            raise busy_error("Too many texts are waiting to be scored.")
        self._pending_characters += size
        predictions: list[Answer] = []
        try:
            for part in _split_into_parts(texts):
                if self._is_closed:
                    raise busy_error("The server is shutting down.")
                self._queue.append(_Part(model, part, future := asyncio.get_running_loop().create_future()))
                self._has_work.set()
                predictions += await future
        except InputError as error:
            raise InputError(
                f"Counting from text {len(predictions) + 1}: {error}" if predictions else str(error)
            ) from None
        finally:
            self._pending_characters -= size
        return predictions

    def close(self) -> None:
        """Reject all work that has not started yet."""
        self._is_closed = True
        for part in self._queue:
            if not part.future.done():
                part.future.set_exception(busy_error("The server is shutting down."))

    async def run(self) -> None:
        """Score queued parts in batches, one model per batch, until cancelled."""
        while await self._has_work.wait():
            batch: list[_Part] = []
            size = 0
            while (
                self._queue and size < _MAX_BATCH_CHARACTERS and (not batch or self._queue[0].model is batch[0].model)
            ):
                if not (part := self._queue.popleft()).future.done():
                    batch.append(part)
                    size += _size(part.texts)
            if not self._queue:
                self._has_work.clear()
            if batch:
                await self._score_batch(batch)

    async def _score_batch(self, batch: list[_Part]) -> None:
        try:
            texts = [text for part in batch for text in part.texts]
            predictions = await run_in_threadpool(self._score, batch[0].model, texts)
        except Exception as error:
            for part in batch:
                if len(batch) > 1:  # retry separately, so that only the faulty request fails
                    await self._score_batch([part])
                elif not part.future.done():
                    part.future.set_exception(error)
            return
        for part in batch:
            if not part.future.done():
                part.future.set_result(predictions[: len(part.texts)])
            del predictions[: len(part.texts)]


def _size(texts: list[str]) -> int:
    return sum(map(len, texts)) + _OVERHEAD_PER_TEXT * len(texts)


def _split_into_parts(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for index, text in enumerate(texts):
        size += _size([text])
        if size > _MAX_BATCH_CHARACTERS and index > start:
            yield texts[start:index]
            start, size = index, _size([text])
    yield texts[start:]
