"""Puts the routes, the guards and the error replies together."""

from collections.abc import Callable, Collection
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from awm import __version__
from awm.errors import InvalidInput
from awm.http import errors, page
from awm.http.auth import OPEN_PATHS, KeyGuard, SiteGuard
from awm.http.requests import APP_OPTIONS, Draining
from awm.http.routes import ROUTERS, admin, hive
from awm.memory import Memory
from awm.records import Forgotten

_KEY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def create_app(
    memory: Memory,
    *,
    api_key: str | None = None,
    hosts: Collection[str] | None = (),
    scoped_keys: bool = True,
    after_forget: Callable[[Forgotten], Forgotten] | None = None,
) -> FastAPI:
    """The API over `memory`'s whole store, which the caller closes.

    `hosts` are the names that a `Host` header may carry besides the loopback ones. `None` allows any, and needs a key.
    `api_key` is the administrator's. Without `scoped_keys`, the store's own keys are not accepted.
    `after_forget` lets a host clean its own records too. It is given each forget's report, and may add to it.
    """
    if hosts is None and not api_key:
        raise InvalidInput("A server that answers to any host name needs a key. Set AWM_API_KEY.")
    app = _Api(
        title="Agent Working Memory",
        version=__version__,
        description="An unknown field or query parameter is refused, and null in an optional field leaves it unset.",
        **APP_OPTIONS,
    )
    app.state.after_forget = after_forget or (lambda forgotten: forgotten)
    app.state.has_key = bool(api_key)
    # `include_router` would build every route a second time, and keep the first request waiting for it.
    for router in (admin.key_router, *ROUTERS, *(hive.ROUTERS if memory.unscoped().hive.enabled else ())):
        app.routes.extend(router.routes)
    page.mount(app)
    errors.install(app)
    # The last one added is the outermost: the guards' refusals need draining too.
    app.add_middleware(KeyGuard, memory=memory, api_key=api_key, scoped_keys=scoped_keys)
    app.add_middleware(SiteGuard, hosts=hosts)
    app.add_middleware(Draining)
    return app


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the shape of failures, and the key, which FastAPI cannot see because middleware checks it."""
        document = super().openapi()
        document["components"]["schemas"]["Failure"] = TypeAdapter(errors.Failure).json_schema()
        if self.state.has_key:
            document["components"]["securitySchemes"] = _KEY_SCHEMES
            document["security"] = [{name: []} for name in _KEY_SCHEMES]
            for path in OPEN_PATHS:
                document["paths"][path]["get"]["security"] = []
        return document
