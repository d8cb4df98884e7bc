"""Micro-batching of requests. Scoring all waiting texts together costs little more than scoring one."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from nli_spark.errors import InputError
from nli_spark.models.model import Model
from nli_spark.serving.load import busy
from nli_spark.serving.predictions import Answer

_BATCH_CHARACTERS = 200_000
_OVERHEAD_PER_TEXT = 200  # in characters


class _Part(NamedTuple):
    model: Model
    texts: list[str]
    done: asyncio.Future[list[Answer]]


class Batcher:
    """A queue that scores the texts of concurrent requests in batches.

    A large request queues one part at a time, so a single essay waits for at most one part of each other request.
    """

    def __init__(self, score: Callable[[Model, list[str]], list[Answer]], most_characters: float) -> None:
        self._score, self._most_characters = score, most_characters
        self._queue: deque[_Part] = deque()
        self._has_work = asyncio.Event()
        self._characters = 0
        self._is_closed = False

    async def answer(self, model: Model, texts: list[str]) -> list[Answer]:
        """Queue the texts and return their predictions. If the caller is cancelled, the rest are not scored."""
        size = _size(texts)
        if self._characters and self._characters + size > self._most_characters:
            raise busy("Too many texts are waiting to be scored.")
        self._characters += size
        answers: list[Answer] = []
        try:
            for part in _parts(texts):
                if self._is_closed:
                    raise busy("The server is shutting down.")
                self._queue.append(_Part(model, part, done := asyncio.get_running_loop().create_future()))
                self._has_work.set()
                answers += await done
        except InputError as error:
            raise InputError(f"Counting from text {len(answers) + 1}: {error}" if answers else str(error)) from None
        finally:
            self._characters -= size
        return answers

    def close(self) -> None:
        """Reject all work that has not started yet."""
        self._is_closed = True
        for part in self._queue:
            if not part.done.done():
                part.done.set_exception(busy("The server is shutting down."))

    async def work(self) -> None:
        """Score queued parts in batches, one model per batch, until cancelled."""
        while await self._has_work.wait():
            batch: list[_Part] = []
            size = 0
            while self._queue and size < _BATCH_CHARACTERS and (not batch or self._queue[0].model is batch[0].model):
                if not (part := self._queue.popleft()).done.done():
                    batch.append(part)
                    size += _size(part.texts)
            if not self._queue:
                self._has_work.clear()
            if batch:
                await self._score_batch(batch)

    async def _score_batch(self, batch: list[_Part]) -> None:
        try:
            texts = [text for part in batch for text in part.texts]
            answers = await run_in_threadpool(self._score, batch[0].model, texts)
        except Exception as error:
            for part in batch:
                if len(batch) > 1:  # retry separately, so that only the faulty request fails
                    await self._score_batch([part])
                elif not part.done.done():
                    part.done.set_exception(error)
            return
        for part in batch:
            if not part.done.done():
                part.done.set_result(answers[: len(part.texts)])
            del answers[: len(part.texts)]


def _size(texts: list[str]) -> int:
    return sum(map(len, texts)) + _OVERHEAD_PER_TEXT * len(texts)


def _parts(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for place, text in enumerate(texts):
        size += _size([text])
        if size > _BATCH_CHARACTERS and place > start:
            yield texts[start:place]
            start, size = place, _size([text])
    yield texts[start:]
