"""Asks a server on this machine how it is."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from awm.errors import AwmError

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 1 << 16


def server_health(port: int) -> dict[str, Any]:
    """The reply of `/health`. Unlike `urllib`, `http.client` uses no proxy and follows no redirect."""
    stranger = AwmError(f"What answers on port {port} is not an awm server. Check --port.")
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/health")
            response = connection.getresponse()
            reply = json.loads(response.read(MAX_REPLY_BYTES))
    except (HTTPException, ValueError) as error:
        raise stranger from error
    except OSError as error:
        cause = error.strerror or error
        raise AwmError(f"No server answers on port {port} ({cause}). Start it: awm serve --port {port}") from error
    if not isinstance(reply, dict):
        raise stranger
    if response.status != 200 and "error" in reply:
        raise AwmError(f"The server on port {port} answered {response.status}: {reply['error']}")
    if reply.get("status") != "ok" or not {"version", "timestamp"} <= reply.keys():
        raise stranger
    return reply
