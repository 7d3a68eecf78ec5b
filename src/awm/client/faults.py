"""Why a hook or the server last failed. Neither may complain aloud, so `awm doctor` and `awm status` do."""

import time

from awm import places
from awm.client import files
from awm.errors import AwmError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

MAX_CHARS = 1000

_FILE = "fault"


def last(environ: "Mapping[str, str]") -> str | None:
    try:
        return (files.read(files.path(environ, _FILE)) or b"").decode(errors="replace") or None
    except OSError as error:
        return f"The server's folder cannot be read: {error}."


def record(environ: "Mapping[str, str]", reason: str) -> None:
    if places.incognito(environ) != "off":
        return
    from awm.text.redaction import redact

    reason = redact(reason.encode(errors="replace").decode())[:MAX_CHARS]
    try:
        files.write(files.path(environ, _FILE), f"{reason} ({time.strftime('%Y-%m-%d %H:%M:%S')})".encode())
    except OSError:
        # There is nowhere left to say it. `awm doctor` finds a folder that cannot be written by itself.
        return


def clear(environ: "Mapping[str, str]") -> None:
    if places.incognito(environ) == "off":
        files.remove(files.path(environ, _FILE))


def describe(error: BaseException) -> str:
    """Only our own messages and the system's are known to hold none of the user's text."""
    if isinstance(error, AwmError | OSError | ImportError):
        return str(error)
    trace, where = error.__traceback__, ""
    while trace:
        where = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return f"awm has a bug: {type(error).__name__}{where}. Please report it."
