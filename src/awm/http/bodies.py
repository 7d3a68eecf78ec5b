"""Reads a request's body: JSON, in UTF-8, within the limit."""

import json
from collections.abc import Callable, Coroutine, Iterable
from typing import Annotated, Any, ClassVar, TypeVar

from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from starlette.requests import Request
from starlette.responses import Response

from awm.errors import InvalidInput
from awm.http.failures import UNKNOWN, Unreadable

MAX_BODY_BYTES = 16 << 20

T = TypeVar("T")

# Without fail_fast, a million mistyped items would make a million complaints.
Items = Annotated[list[T], Field(fail_fast=True)]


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
