"""Keeps out web pages, and callers without the key."""

import hmac
import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from awm.http.failures import failure

OPEN_PATHS = ("/health",)

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guards:
    def __init__(self, app: ASGIApp, *, api_key: str | None, hosts: Collection[str] | None) -> None:
        self._app = app
        self._key = api_key.encode(errors="surrogateescape") if api_key else None
        self._hosts = None if hosts is None else {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        if not self._answers_to(host):
            return failure(403, "The Host header names another machine. Call this server as 127.0.0.1 or localhost.")
        origin = headers.get("origin")
        # Behind a proxy that ends TLS, the server's own origin is the https one.
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return failure(403, "The Origin header names another site. Call this server from a program, not a page.")
        if headers.get("sec-fetch-site", "").lower() == "cross-site":
            return failure(403, "Sec-Fetch-Site is cross-site. Call this server from a program, not a page.")
        if self._key and path not in OPEN_PATHS and not _holds_key(headers, self._key):
            advice = "Unauthorized. Send the server's key as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
            return failure(401, advice, headers={"WWW-Authenticate": "Bearer"})
        return None

    def _answers_to(self, host: str) -> bool:
        """A page whose name was rebound to this machine has its own origin, but still sends that name as `Host`."""
        if self._hosts is None:
            return True
        parts = _HOST.fullmatch(host)
        name = (parts[1] or parts[2]) if parts else ""
        return name in self._hosts or is_loopback(name)


def _holds_key(headers: Headers, key: bytes) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = (token.lstrip(" ") if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    return any(hmac.compare_digest(each.encode("latin-1"), key) for each in offered)
