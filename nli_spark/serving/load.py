"""Overload protection: work for disconnected clients is cancelled, and pages are computed one at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

Result = TypeVar("Result")
_MAX_PAGES_WAITING = 64
_CLIENT_CLOSED_REQUEST = 499


def busy_error(reason: str) -> HTTPException:
    """Return a 503 error that asks the client to retry."""
    return HTTPException(503, f"{reason} Try again shortly.", {"Retry-After": "5"})


async def cancel_on_disconnect(request: Request, work: Awaitable[Result]) -> Result:
    """Cancel the work if the client disconnects. The request's body must have been read."""
    task, disconnect = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HTTPException(_CLIENT_CLOSED_REQUEST, "The client has disconnected.")
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


class OneAtATime:
    """A FastAPI dependency that runs CPU-heavy routes one at a time, which leaves a core for predictions."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0

    async def __call__(self, request: Request) -> AsyncIterator[None]:
        await request.body()
        if self._waiting >= _MAX_PAGES_WAITING:
            raise busy_error("Too many pages are waiting.")
        self._waiting += 1
        try:
            async with self._lock:
                if await request.is_disconnected():
                    raise HTTPException(_CLIENT_CLOSED_REQUEST, "The client has disconnected.")
                yield
        finally:
            self._waiting -= 1
