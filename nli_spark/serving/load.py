"""Keeps one client from stalling the server: abandoned work is dropped, and pages take turns."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

Result = TypeVar("Result")
_MOST_PAGES_WAITING = 64
_CLIENT_HAS_LEFT = 499


def busy(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason} Try again shortly.", {"Retry-After": "5"})


async def unless_abandoned(request: Request, work: Awaitable[Result]) -> Result:
    """Cancel the work if the client disconnects. The request's body must have been read."""
    task, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HTTPException(_CLIENT_HAS_LEFT, "The client has disconnected.")
        return task.result()
    finally:
        task.cancel()
        leaving.cancel()


class OneAtATime:
    """A dependency for routes that compute. One of them runs at a time, which leaves a core for predictions."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def __call__(self, request: Request) -> AsyncIterator[None]:
        await request.body()
        if self._waiting >= _MOST_PAGES_WAITING:
            raise busy("Too many pages are waiting.")
        self._waiting += 1
        try:
            async with self._turn:
                if await request.is_disconnected():
                    raise HTTPException(_CLIENT_HAS_LEFT, "The client has disconnected.")
                yield
        finally:
            self._waiting -= 1
