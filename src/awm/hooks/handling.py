"""One event's way: into the spool if it must not be lost, to the server, and back as the client's output."""

import json

from awm.client import faults, server, spool
from awm.errors import AwmError
from awm.hooks import clients, events, outputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from awm.hooks.events import Event

PATH = "/hooks/event"

# In seconds, by kind of event: how long to wait for a server that is starting, and for one that runs to answer.
_WAITS = {"start": (3.0, 3.0), "prompt": (0.4, 2.0), "tool": (0.0, 1.0)}
_OTHER_WAITS = (0.0, 0.4)
# These have nothing to say to the model, and the server works on them from the spool.
_ALWAYS_SPOOLED = ("answer", "compaction", "end")


def handle(given: bytes, arguments: "Sequence[str]", environ: "Mapping[str, str]") -> bytes:
    raw = events.parse(given)
    client = clients.calling(raw, arguments)
    if clients.is_second_copy(raw, arguments, environ) or (event := events.read(raw, client, environ)) is None:
        return b""
    kind, keeps = event["kind"], event["caller"]["capture"]
    try:
        if keeps and kind in _ALWAYS_SPOOLED:
            spool.put(environ, "hook", event)
    finally:
        reply = _ask(event, environ)
    if reply is not None:
        return outputs.render(client, raw["hook_event_name"], reply["text"], reply["guarded"])
    if keeps and kind in ("start", "prompt"):
        spool.put(environ, "hook", event)
    return b""


def _ask(event: "Event", environ: "Mapping[str, str]") -> "dict[str, Any] | None":
    body = json.dumps(event).encode()
    try:
        if (replied := _send(body, *_WAITS.get(event["kind"], _OTHER_WAITS), environ)) is None:
            return None
        reply: dict[str, Any] = json.loads(replied[1])
        if replied[0] != 200:
            raise AwmError(reply["error"])
    except AwmError as error:
        faults.record(environ, f"A hook failed. {error}")
        return None
    faults.clear(environ)
    return reply


def _send(body: bytes, starting: float, answering: float, environ: "Mapping[str, str]") -> tuple[int, bytes] | None:
    """`None` while the server is starting, or if it could not, which it has put on record itself."""
    if (running := server.recorded(environ)) and not running.outdated and server.is_alive(environ):
        return running.request("POST", PATH, body, None, answering)
    if started := server.ensure(environ, starting):
        return started.request("POST", PATH, body, None, answering)
    return None
