"""The memory's own page and API. They are mounted behind the guards, so the login stands in for their key."""

import secrets

from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from awm.http.kit import create_app
from mwa.agent import Agent
from mwa.config import Config
from mwa.errors import NotFound

_MOUNTED = "memory/ui/"
_REPLACED = (b"authorization", b"x-api-key", b"sec-fetch-site")


def address_of(config: Config) -> str:
    """A team's server has a page of its own, which asks each person for their key."""
    location = config.memory.location
    return f"{location.rstrip('/')}/ui/" if location.lower().startswith(("http://", "https://")) else _MOUNTED


class MemoryPage:
    """It is built when first asked for, since that takes a second."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._key = secrets.token_urlsafe(32)
        self._built: tuple[str, ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await run_in_threadpool(self._app)
        headers = [(name, value) for name, value in scope["headers"] if name not in _REPLACED]
        await app({**scope, "headers": [*headers, (b"x-api-key", self._key.encode())]}, receive, send)

    def _app(self) -> ASGIApp:
        if (memory := self._agent.memory) is None:
            raise NotFound("The agent is running without a memory.")
        config = self._agent._engine.config()
        if address_of(config) != _MOUNTED:
            raise NotFound("The memory is on a team's server. Open its page there.")
        location = config.memory.location
        if self._built is None or self._built[0] != location:
            clean_up = self._agent._engine.clean_up_after
            app = create_app(memory, api_key=self._key, hosts=None, scoped_keys=False, after_forget=clean_up)
            self._built = location, app
        return self._built[1]
