"""Handles one event: spools it if it must not be lost, asks the server, and words the reply for the client."""

import json
import time

from awm import paths
from awm.client import files, server, spool
from awm.client.connection import Unreachable
from awm.errors import AwmError
from awm.hooks import DEADLINE_SECONDS, events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from awm.hooks.events import Event

    Reply = dict[str, Any]


PATH = "/hooks/event"

# In seconds, by kind of event: how long to wait for a server that is starting, and for one that runs to answer.
_WAITS = {"start": (3.0, 3.0), "prompt": (0.0, 2.0), "tool": (0.0, 1.0), "failure": (0.0, 1.0)}
_OTHER_WAITS = (0.0, 0.4)
# And how long for the store, when the hook reads it itself.
STORE_SECONDS = 4.0
# These have nothing to say to the model, and the server works on them from the spool.
_ALWAYS_SPOOLED = ("answer", "compaction", "end")

# The clients cut what is longer than 10,000 bytes.
MAX_TEXT_BYTES = 9000
_CANNOT_ASK = "The user has put a guard on this. Tell them why, and let them run it or lift the guard.\n"
_FENCE_END = "\n</memories>"


def handle(given: bytes, arguments: "Sequence[str]", environ: "Mapping[str, str]") -> bytes:
    raw = events.parse(given)
    client = events.client_of(raw, arguments)
    if events.is_second_copy(raw, arguments, environ) or (event := events.read(raw, client, environ)) is None:
        return b""
    kind, captures = event["kind"], event["caller"]["capture"]
    if not captures and kind in ("prompt", "answer"):
        _mark_private(event, environ)
    if event["caller"]["incognito"] == "on":
        return b""
    try:
        if captures and kind in _ALWAYS_SPOOLED:
            spool.put(environ, "hook", event)
    finally:
        reply = _ask(event, environ)
    if captures and kind in ("start", "prompt") and not (reply and reply.get("logged", True)):
        _spool(event | {"answered": reply is not None}, environ)
        server.start(environ)
    return render(client, raw["hook_event_name"], reply["text"], reply["guarded"]) if reply else b""


def _spool(event: "Event", environ: "Mapping[str, str]") -> None:
    """A full disk must not keep the reply from the model."""
    try:
        spool.put(environ, "hook", event)
    except AwmError as error:
        files.record_fault(environ, f"A hook failed. {error}")


def _mark_private(event: "Event", environ: "Mapping[str, str]") -> None:
    """If any part of a turn was private, none of it is read from the transcript later, also in a fork."""
    from awm import privacy

    prompt = event["text"] if event["kind"] == "prompt" else ""
    privacy.mark(paths.home(environ), event["session"], event["at"], event["turn"], prompt)


def _ask(event: "Event", environ: "Mapping[str, str]") -> "Reply | None":
    body = json.dumps(event).encode()
    try:
        if (replied := _send(body, *_WAITS.get(event["kind"], _OTHER_WAITS), environ)) is None:
            return _ask_the_store(event, environ, logs=True)
        reply: Reply = json.loads(replied[1])
        if replied[0] != 200:
            raise AwmError(reply["error"])
    except Unreachable as error:
        files.record_fault(environ, f"A hook failed. {error}")
        # A server that is only slow will yet log what it was sent.
        return _ask_the_store(event, environ, logs=not error.sent)
    except AwmError as error:
        files.record_fault(environ, f"A hook failed. {error}")
        return None
    files.clear_fault(environ)
    return reply


def _ask_the_store(event: "Event", environ: "Mapping[str, str]", *, logs: bool) -> "Reply | None":
    """The first prompt after a break finds no server, and a guard must hold all the same."""
    if event["kind"] not in _WAITS:
        return None
    import gc
    import logging
    import threading

    # Nearly all of the time goes to imports, whose objects last as long as the hook does.
    gc.disable()
    replies: list[Reply] = []
    reasons = ["The store did not answer in time."]

    def read() -> None:
        from awm.hooks import context

        replies.append(context.from_store(context.Event(**event), environ, logs=logs))

    # A hook must keep silent, and neither a lock nor a team's server may hold up the prompt.
    logging.disable()
    threading.excepthook = lambda failure: reasons.append(files.describe_fault(failure.exc_value or AwmError()))
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(min(STORE_SECONDS, event["at"] + DEADLINE_SECONDS - 1 - time.time()))
    if not replies:
        files.record_fault(environ, f"A hook failed. {reasons[-1]}")
        return None
    # A start asks more of the server than its reply.
    return replies[0] | {"logged": logs and replies[0]["logged"] and event["kind"] != "start"}


def _send(body: bytes, starting: float, answering: float, environ: "Mapping[str, str]") -> tuple[int, bytes] | None:
    """`None` while the server is starting, or if it could not, which it has put on record itself."""
    if (running := server.recorded(environ)) and not running.outdated and server.is_alive(environ):
        return running.request("POST", PATH, body, None, answering)
    if started := server.ensure(environ, starting):
        return started.request("POST", PATH, body, None, answering)
    return None


def render(client: str, event: str, text: str, guarded: bool) -> bytes:
    """What the client reads on standard output. It never approves a tool or blocks a prompt."""
    if not (text or guarded):
        return b""
    text = _within_limit(text) or "The user has put a guard on this. `awm guard` lists the guards."
    output = (
        _cursor_output(event, text, guarded)
        if client == "cursor"
        else _claude_or_codex_output(client, event, text, guarded)
    )
    return json.dumps(output, ensure_ascii=False).encode(errors="replace") + b"\n" if output else b""


def _claude_or_codex_output(client: str, event: str, text: str, guarded: bool) -> dict[str, object]:
    if not guarded:
        fields = {"additionalContext": text}
    elif client == "codex":
        # Codex cannot ask, and would run the tool.
        fields = {"permissionDecision": "deny", "permissionDecisionReason": _CANNOT_ASK + text}
    else:
        # The user reads the reason, and the model the context.
        fields = {"permissionDecision": "ask", "permissionDecisionReason": text, "additionalContext": text}
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _cursor_output(event: str, text: str, guarded: bool) -> dict[str, object]:
    match event.lower():
        case "beforeshellexecution":
            return {"permission": "ask", "user_message": text, "agent_message": text} if guarded else {}
        case "pretooluse":
            return {"permission": "deny", "user_message": text, "agent_message": _CANNOT_ASK + text} if guarded else {}
        case "beforesubmitprompt" | "userpromptsubmit":
            return {"continue": True, "additional_context": text}
    return {"additional_context": text}


def _within_limit(text: str) -> str:
    """The token budgets keep far below it, but for text whose tokens are very long. The fence stays closed."""
    if len(encoded := text.encode(errors="replace")) <= MAX_TEXT_BYTES:
        return text
    return encoded[:MAX_TEXT_BYTES].decode(errors="ignore") + _FENCE_END
