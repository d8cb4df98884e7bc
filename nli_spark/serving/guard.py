"""Checks on every request: its Host and Origin headers, the token if one is set, and limits on size and time."""

import asyncio
import math
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address
from time import monotonic
from urllib.parse import SplitResult, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nli_spark.settings.study import Serve

IS_AUTHORISED = "nli_spark.is_authorised"  # a key of the request's scope
_PROXY_HINT = "Behind a reverse proxy, give its address with --public-url."
_PROBE_PATHS = ("/health", "/ready")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # the pages hold essays
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


@dataclass(frozen=True)
class Guard:
    """ASGI middleware that rejects requests that fail the checks, and adds security headers to responses."""

    app: ASGIApp
    token: str
    settings: Serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers, size, deadline = Headers(scope=scope), 0, monotonic() + self.settings.request_seconds
        # A proxy may strip its path prefix or pass it on. HEAD is routed as GET, and uvicorn drops the body.
        scope = {
            **scope,
            "root_path": urlsplit(self.settings.public_url or "").path.rstrip("/"),
            "method": "GET" if scope["method"] == "HEAD" else scope["method"],
            IS_AUTHORISED: not self.token
            or compare_digest(_parse_token(headers.get("authorization", "")), self.token.encode()),
        }

        async def receive_within_limits() -> Message:
            nonlocal size, deadline
            try:
                async with asyncio.timeout(None if deadline == math.inf else deadline - monotonic()):
                    message = await receive()
            except TimeoutError:
                limit = self.settings.request_seconds
                reason = f"The request took over {limit:g} seconds to arrive (serve.request_seconds)."
                raise HTTPException(408, reason, {"Connection": "close"}) from None
            deadline = deadline if message.get("more_body") else math.inf
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        try:
            self._check(headers, scope[IS_AUTHORISED] or scope["path"].removeprefix(scope["root_path"]) in _PROBE_PATHS)
        except HTTPException as error:
            await JSONResponse({"detail": error.detail}, error.status_code, error.headers)(
                scope, receive, send_with_headers
            )
        else:
            await self.app(scope, receive_within_limits, send_with_headers)

    def _check(self, headers: Headers, is_admitted: bool) -> None:
        host, public_url = headers.get("host", ""), urlsplit(self.settings.public_url or "")
        # With DNS rebinding, another site can point its host name at this machine, but it cannot know the token.
        if not (self.token or is_loopback(_hostname(host)) or _hostname(host) == public_url.hostname):
            raise HTTPException(
                403, f"The Host is foreign. Ask for 127.0.0.1 or localhost, or serve with a token. {_PROXY_HINT}"
            )
        allowed_origins = [f"http://{host}", f"https://{host}", *([_origin(public_url)] if public_url.hostname else [])]
        if headers.get("origin", allowed_origins[0]) not in allowed_origins:
            raise HTTPException(403, f"The Origin is foreign. No other site's page may call this server. {_PROXY_HINT}")
        if not is_admitted:
            raise HTTPException(
                401,
                "Give the token as `Authorization: Bearer TOKEN`, or in a browser as the password.",
                {"WWW-Authenticate": 'Basic realm="nli-spark"'},
            )
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))

    def _check_size(self, size: int) -> None:
        if size > self.settings.request_mb * 2**20:
            raise HTTPException(
                413,
                f"The request is over {self.settings.request_mb:g} MB. Send less at a time, or raise serve.request_mb.",
            )


def _origin(url: SplitResult) -> str:
    """Return the URL's origin as a browser sends it, without the scheme's default port."""
    return f"{url.scheme}://{url.netloc.lower().removesuffix(':443' if url.scheme == 'https' else ':80')}"


def _hostname(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _parse_token(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
