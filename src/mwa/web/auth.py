"""The password and its sessions, and the guards that keep out other sites and the agent's own tools."""

import hashlib
import hmac
import math
import re
import secrets
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from awm import Unauthorized
from awm.http.kit import is_loopback
from mwa.records import Clock
from mwa.web.errors import TooSoon, error_reply

COOKIE = "mwa_session"
SESSION = timedelta(days=30)

_MOST_SESSIONS = 200
_FREE_GUESSES = 3
_LONGEST_WAIT_SECONDS = 300
# Many addresses together get more guesses than one does, but not many more.
_FREE_GUESSES_OF_ALL = 30
_LONGEST_WAIT_OF_ALL = 10
_FORGIVEN_AFTER = timedelta(hours=1)
_EVERYONE = "*"

# These prove nothing by a cookie, and are called under other names than the app's own.
_FOR_OUTSIDERS = re.compile(r"/api/live|/hooks/[^/]+")
_BEFORE_LOGIN = re.compile(r"/|/static/.+|/api/login")
_MEMORY_PAGE = "/memory/ui/"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d+)?")
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class _Misses:
    count: int
    until: datetime


class Auth:
    """Sessions are kept in this process alone, so a restart ends them all."""

    def __init__(self, password: str | None, clock: Clock) -> None:
        self._password = _digest(password) if password else None
        self._clock = clock
        self._sessions: dict[bytes, datetime] = {}
        self._misses: dict[str, _Misses] = {}
        self._turn = threading.Lock()

    @property
    def has_password(self) -> bool:
        return self._password is not None

    def admits(self, token: str | None) -> bool:
        if not self.has_password:
            return True
        ends = self._sessions.get(_digest(token or ""))
        return ends is not None and self._clock() < ends

    def open(self, password: str, address: str) -> str:
        """A new session's token. During a wait no guess is looked at, so guessing in parallel gains nothing."""
        with self._turn:
            now = self._clock()
            self._misses = {who: each for who, each in self._misses.items() if now < each.until + _FORGIVEN_AFTER}
            until = max((self._misses[who].until for who in (address, _EVERYONE) if who in self._misses), default=now)
            if now < until:
                raise TooSoon(math.ceil((until - now).total_seconds()))
            if self._password and not hmac.compare_digest(_digest(password.strip()), self._password):
                self._miss(address, now, _FREE_GUESSES, _LONGEST_WAIT_SECONDS)
                self._miss(_EVERYONE, now, _FREE_GUESSES_OF_ALL, _LONGEST_WAIT_OF_ALL)
                raise Unauthorized("That is not the password.")
            self._misses.pop(address, None)
            if len(self._sessions) >= _MOST_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            token = secrets.token_urlsafe(32)
            self._sessions[_digest(token)] = now + SESSION
            return token

    def close(self, token: str | None) -> None:
        with self._turn:
            self._sessions.pop(_digest(token or ""), None)

    def _miss(self, who: str, now: datetime, free: int, longest: int) -> None:
        count = self._misses[who].count + 1 if who in self._misses else 1
        seconds = min(2 ** min(count - free, 20), longest) if count >= free else 0
        self._misses[who] = _Misses(count, now + timedelta(seconds=seconds))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


class Guards:
    def __init__(self, app: ASGIApp, *, auth: Auth) -> None:
        self._app, self._auth = app, auth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._refusal(Request(scope), scope["path"]) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request, path: str) -> Response | None:
        headers = request.headers
        if headers.get("user-agent", "").startswith("mwa-tool"):
            return error_reply(403, "The agent's tools may not call its own web app. Ask the owner.")
        if _FOR_OUTSIDERS.fullmatch(path):
            return None
        if not self._auth.has_password and not _is_local(headers):
            return error_reply(403, "Without a password, mwa answers only at 127.0.0.1. Set MWA_ACCESS_PASSWORD.")
        if _is_from_another_site(request, path):
            return error_reply(403, "This request comes from another site. Open mwa's own page.")
        if path == "/api/chat" and not _is_deliberate(headers):
            return error_reply(403, "A link cannot start a run. Use mwa's own page, or POST /api/runs.")
        if _BEFORE_LOGIN.fullmatch(path) or self._auth.admits(request.cookies.get(COOKIE)):
            return None
        if path == _MEMORY_PAGE:
            return RedirectResponse("../../")
        return error_reply(401, "Sign in first, with the password.", error="locked")


def _is_local(headers: Headers) -> bool:
    """A page whose name was rebound to this machine still sends that name. A tunnel may rewrite it, but says so."""
    host = _HOST.fullmatch(headers.get("host", "").lower())
    return bool(host and is_loopback(host[1] or host[2])) and not any(name in headers for name in _FORWARDING)


def _own_origins(headers: Headers) -> tuple[str, str]:
    host = headers.get("host", "").lower()
    return f"http://{host}", f"https://{host}"


def _is_from_another_site(request: Request, path: str) -> bool:
    """Another port of this machine counts as `same-site`, and may be anyone's program."""
    headers = request.headers
    if "origin" in headers and headers["origin"].lower() not in _own_origins(headers):
        return True
    if request.method == "GET" and path in ("/", _MEMORY_PAGE) and headers.get("sec-fetch-mode") == "navigate":
        return False
    return headers.get("sec-fetch-site", "none").lower() not in ("none", "same-origin")


def _is_deliberate(headers: Headers) -> bool:
    """For the one GET that acts. A script may send it, and no link: not even one in an answer, on the page itself."""
    if "sec-fetch-site" in headers:
        return (headers["sec-fetch-site"], headers.get("sec-fetch-mode")) == ("same-origin", "cors")
    # Over plain HTTP, a browser does not say which it was.
    return not headers.get("user-agent", "").startswith("Mozilla/")
