"""The uvicorn server that runs the application, with its logging and timeouts."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from time import monotonic
from typing import Any

import uvicorn
from fastapi import FastAPI

from nli_spark.errors import InputError
from nli_spark.serving.explored import ExploredRun
from nli_spark.settings.study import Serve

# At shutdown, texts still queued after the first delay get a 503, and all work is cancelled after the second.
_DRAIN_SECONDS, _SHUTDOWN_SECONDS = 3, 10


def bind_server(app: FastAPI, explored: ExploredRun | None, settings: Serve) -> tuple[str, Callable[[], None]]:
    """Bind the socket, and return its URL and a function that serves requests until a signal arrives.

    Connections made before that function is called wait in the socket's backlog.
    """
    is_v6 = ":" in settings.host
    try:
        listener = socket.create_server(
            (settings.host, settings.port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port} ({error.strerror}). Choose another with --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def serve() -> None:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
        logging.getLogger("nli_spark").setLevel(settings.log_level.upper())
        logging.getLogger("nli_spark.progress").setLevel(
            logging.DEBUG if settings.log_level == "debug" else logging.ERROR
        )
        # The access log is off because a URL may contain a search query, which is user text.
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level=settings.log_level,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        if explored:
            Thread(target=explored.precompute, daemon=True).start()
        with listener, suppress(KeyboardInterrupt):
            _Server(config, settings.request_seconds, app.state.reject_queued).run([listener])

    host = f"[{settings.host}]" if is_v6 else settings.host
    return f"http://{host}:{listener.getsockname()[1]}/", serve


class _Server(uvicorn.Server):
    """A uvicorn server that also closes stalled connections, and rejects queued texts at shutdown."""

    def __init__(self, config: uvicorn.Config, request_seconds: float, reject_queued: Callable[[], None]) -> None:
        super().__init__(config)
        self._request_seconds, self._refuse_waiting = request_seconds, reject_queued
        self._idle_since: dict[tuple[Any, Any], float] = {}

    async def on_tick(self, counter: int) -> bool:
        """Close connections that never finish sending their headers, for which uvicorn has no timeout."""
        now = monotonic()
        cycles = [(connection, getattr(connection, "cycle", None)) for connection in self.server_state.connections]
        idle = [(connection, cycle) for connection, cycle in cycles if not cycle or cycle.response_complete]
        self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        for (connection, _), since in self._idle_since.items():
            if now - since > self._request_seconds:
                connection.shutdown()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._refuse_waiting)
        await super().shutdown(sockets)
