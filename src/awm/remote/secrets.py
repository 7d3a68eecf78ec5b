"""Keeps secrets and `<private>` spans on this machine."""

from collections.abc import Sequence
from typing import Any

from awm.conversations import triggers
from awm.records import Guard
from awm.remote import codec
from awm.store.pools import Scope
from awm.text.redaction import leaves_private_open, redact


def encoded(verb: str, name: str, value: object) -> Any:
    """A token is a secret that is meant for this server. What comes from a document was cleaned as it was read."""
    as_it_is = name.endswith("token") or (verb.startswith(("intake.", "desk.receive")) and verb != "intake.turns")
    return codec.encode(name, value, sparse=True, text=str if as_it_is else without_secrets)


def without_secrets(text: str) -> str:
    """An emptied or unclosed span leaves its tags, so that the server treats the text as a local memory would."""
    readable = text.encode(errors="replace").decode()
    if (redacted := redact(readable)) == readable:
        return text
    if leaves_private_open(readable):
        return f"{redacted}<private>"
    return redacted if redacted.strip() else "<private></private>"


def still_guarded(scope: Scope, guards: Sequence[Guard], command: str, paths: Sequence[str]) -> dict[str, Any]:
    """What is cut from a command may be what a guard is for. So each guard's own pattern is sent in its place."""
    met = [guard for guard in guards if triggers.meets(scope, guard.kind, guard.pattern, command, paths)]
    return {
        "command": "\n".join([*(guard.pattern for guard in met if guard.kind == "command"), command]),
        "paths": [*(guard.pattern for guard in met if guard.kind == "path"), *paths][: triggers.MAX_PATHS],
    }
