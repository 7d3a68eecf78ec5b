"""What each of our FastAPI apps switches off.

Reads a request's body: JSON, in UTF-8, within the limit.

Lets a client that is still sending read an early refusal.

What every route uses: its router, the caller's view of the store, and the reply.
"""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from awm.errors import InvalidInput
from awm.http.errors import DOCUMENTED, UNKNOWN, Unreadable
from awm.memory import Memory

APP_OPTIONS: Mapping[str, Any] = {
    # FastAPI's documentation pages load their scripts from a CDN.
    "docs_url": None,
    "redoc_url": None,
    "redirect_slashes": False,
    "telemetry": {"tracing": False, "metrics": False, "logs": False, "operation_spans": False, "auto_configure": False},
}

MAX_BODY_BYTES = 16 << 20

T = TypeVar("T")

# Without fail_fast, a million mistyped items would make a million complaints.
Items = Annotated[list[T], Field(fail_fast=True)]

DRAIN_SECONDS = 10
# A route declares it as {agentId:path}, because a name that comes from a git remote holds slashes.
AgentPath = Annotated[str, Path(alias="agentId")]
AgentQuery = Annotated[str | None, Query(alias="agentId", description="Finds only what this agent may see.")]
WorkspaceQuery = Annotated[str | None, Query(description="With agentId: look in this workspace too.")]
EmbeddingQuery = Annotated[bool, Query(alias="includeEmbedding")]


class Body(BaseModel):
    """Checks types only. Ranges, lengths and defaults are the library's, so an optional field is `None` until set."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, alias_generator=to_camel, extra="forbid")

    # Any other unknown field is refused: it may be a filter, and its sender would get more than they asked for.
    ignored: ClassVar[tuple[str, ...]] = ()
    """What the original's clients send, and what makes no difference here."""

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, given: Any) -> Any:
        if not (cls.ignored and isinstance(given, dict)):
            return given
        return {name: value for name, value in given.items() if name not in cls.ignored}

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the fields that the caller set, as keyword arguments."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        parameters = _query_parameters(self.dependant)

        async def handle_json(request: Request) -> Response:
            request = _JsonRequest(request.scope, request.receive)
            _refuse(request.query_params.keys() - parameters, "query parameter")
            for name in request.query_params:
                if len(request.query_params.getlist(name)) > 1 and not parameters[name]:
                    raise InvalidInput(f"The query parameter {name} is given more than once. Give it once.")
            if self.body_field is None and request.headers.get("content-length", "0") != "0":
                given = await request.json()
                _refuse(given if isinstance(given, dict) else (), "field")
            return await handle(request)

        return handle_json


def _query_parameters(dependant: Dependant) -> dict[str, bool]:
    """Each one's name, and whether it may be repeated."""
    found = {each.alias: "list[" in str(each.field_info.annotation) for each in dependant.query_params}
    for each in dependant.dependencies:
        found |= _query_parameters(each)
    return found


def _refuse(unknown: Iterable[str], kind: str) -> None:
    if name := min(unknown, default=None):
        raise InvalidInput(f"The {kind} {name[:100]} {UNKNOWN}.")


class _JsonRequest(Request):
    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._check_headers()
            received = bytearray()
            async for chunk in self.stream():
                received += chunk
                if len(received) > MAX_BODY_BYTES:
                    raise _too_large()
            self._body = bytes(received)
        return self._body

    async def json(self) -> Any:
        try:
            return json.loads((await self.body()).decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise _not_json(f"is not UTF-8 at byte {error.start}. Encode it as UTF-8") from error
        except json.JSONDecodeError as error:
            raise _not_json(f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from error
        except RecursionError as error:
            raise _not_json("is nested too deeply. Send only the documented fields") from error
        except ValueError as error:
            raise _not_json("holds a number with thousands of digits. Send a smaller one") from error

    def _check_headers(self) -> None:
        length = self.headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            raise _too_large()
        if self.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise _unsupported("Content-Type must be application/json.")
        if self.headers.get("content-encoding", "identity").lower() != "identity":
            raise _unsupported("Content-Encoding is not supported. Send the body uncompressed.")


def _too_large() -> Unreadable:
    message = f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Split it into several requests."
    return Unreadable(413, "FST_ERR_CTP_BODY_TOO_LARGE", message)


def _not_json(cause: str) -> Unreadable:
    return Unreadable(400, "FST_ERR_CTP_INVALID_JSON_BODY", f"The body {cause}.")


def _unsupported(message: str) -> Unreadable:
    return Unreadable(415, "FST_ERR_CTP_INVALID_MEDIA_TYPE", message)


class Draining:
    """Sends the whole reply at once, but ends the exchange only when the rest of the request has been discarded.

    Closing a socket with unread data resets it, and a client such as urllib then reports a broken pipe, not the reply.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        unread = any(name in (b"content-length", b"transfer-encoding") for name, _ in scope["headers"])

        async def read() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def write(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(DRAIN_SECONDS):
                        while unread:
                            await read()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, read, write)


def topic(name: str) -> APIRouter:
    return APIRouter(
        tags=[name], route_class=JsonRoute, responses=DOCUMENTED, generate_unique_id_function=lambda route: route.name
    )


@dataclass(frozen=True)
class _Caller:
    _memory: Memory

    def view(self, agent_id: str | None, workspace: str | None = None) -> Memory:
        """The one place where a request gets its scope. An empty `agent_id` is refused, and never means everyone."""
        return self._memory.unscoped() if agent_id is None else self._memory.scoped(agent_id, workspace=workspace)


# It is async because FastAPI would give a plain function a trip to a worker thread.
async def _caller(request: Request) -> _Caller:
    return _Caller(request.state.memory)


Caller = Annotated[_Caller, Depends(_caller)]


def reply(content: object, status: int = 200) -> Response:
    """FastAPI passes a `Response` through unvalidated. Its shape is a `TypedDict`, which mypy has checked."""
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")
