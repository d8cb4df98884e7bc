"""Scores the texts of all waiting requests together, which costs little more than scoring one."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from nli_spark.errors import InputError
from nli_spark.models.model import Model
from nli_spark.serving.answers import Answer
from nli_spark.serving.load import busy

_CHARACTERS_AT_ONCE = 200_000
_COST_OF_A_TEXT = 200  # in characters


class _Part(NamedTuple):
    model: Model
    texts: list[str]
    done: asyncio.Future[list[Answer]]


class Batcher:
    """A large request queues one part at a time, so that a single essay waits for one part of each, at most."""

    def __init__(self, score: Callable[[Model, list[str]], list[Answer]], most_characters: float) -> None:
        self._score, self._most_characters = score, most_characters
        self._queue: deque[_Part] = deque()
        self._has_work = asyncio.Event()
        self._characters = 0
        self._is_closed = False

    async def answer(self, model: Model, texts: list[str]) -> list[Answer]:
        """If the caller is cancelled, no more of its texts are scored."""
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
        """Refuse all that has not yet been started."""
        self._is_closed = True
        for part in self._queue:
            if not part.done.done():
                part.done.set_exception(busy("The server is shutting down."))

    async def work(self) -> None:
        while await self._has_work.wait():
            batch: list[_Part] = []
            size = 0
            while self._queue and size < _CHARACTERS_AT_ONCE and (not batch or self._queue[0].model is batch[0].model):
                if not (part := self._queue.popleft()).done.done():
                    batch.append(part)
                    size += _size(part.texts)
            if not self._queue:
                self._has_work.clear()
            if batch:
                await self._settle(batch)

    async def _settle(self, batch: list[_Part]) -> None:
        try:
            texts = [text for part in batch for text in part.texts]
            answers = await run_in_threadpool(self._score, batch[0].model, texts)
        except Exception as error:
            for part in batch:
                if len(batch) > 1:  # so that only the request at fault fails
                    await self._settle([part])
                elif not part.done.done():
                    part.done.set_exception(error)
            return
        for part in batch:
            if not part.done.done():
                part.done.set_result(answers[: len(part.texts)])
            del answers[: len(part.texts)]


def _size(texts: list[str]) -> int:
    return sum(map(len, texts)) + _COST_OF_A_TEXT * len(texts)


def _parts(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for place, text in enumerate(texts):
        size += _size([text])
        if size > _CHARACTERS_AT_ONCE and place > start:
            yield texts[start:place]
            start, size = place, _size([text])
    yield texts[start:]
