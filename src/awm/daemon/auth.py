"""What stands before the API's guards: the proof of who we are, the second key, and the idle timer."""

import hmac
import time

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from awm.client.server import PROOF_PATH, proof
from awm.http.auth import OPEN_PATHS


class IdleTimer:
    def __init__(self) -> None:
        self.running = 0
        self.touch()

    def touch(self) -> None:
        self._last = time.monotonic()

    @property
    def seconds(self) -> float:
        return 0 if self.running else time.monotonic() - self._last


class AuthMiddleware:
    def __init__(self, app: ASGIApp, *, token: str, secret: str | None, idle: IdleTimer) -> None:
        self._app, self._token, self._idle = app, token, idle
        self._secret = secret.encode(errors="surrogateescape") if secret else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            await self._app(scope, receive, send)
        elif scope["path"].startswith(PROOF_PATH):
            await Response(proof(self._token, scope["path"].removeprefix(PROOF_PATH)))(scope, receive, send)
        elif scope["method"] == "OPTIONS":
            # As the original's sidecar does, but with no header that would let a page in.
            await Response(status_code=204)(scope, receive, send)
        else:
            await self._call_api(
                {**scope, "headers": [self._with_token(*each) for each in scope["headers"]]}, receive, send
            )

    async def _call_api(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A GET may be a stream that stays open with nothing on it.
        holds = scope["method"] != "GET"
        self._idle.touch()
        self._idle.running += holds
        try:
            await self._app(scope, receive, send)
        finally:
            self._idle.touch()
            self._idle.running -= holds

    def _with_token(self, name: bytes, value: bytes) -> tuple[bytes, bytes]:
        if self._secret and name == b"authorization":
            scheme, _, offered = value.partition(b" ")
            if scheme.lower() == b"bearer" and hmac.compare_digest(offered.lstrip(), self._secret):
                return name, f"Bearer {self._token}".encode()
        return name, value
