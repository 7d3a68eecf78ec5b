"""The verbs that need a model, run by the background server so that a command need not load its own."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

from awm.client import server
from awm.client.connection import Unreachable
from awm.errors import StoreError
from awm.settings import Settings

PATH = "/daemon/verb"
REPLY_SECONDS = 60

T = TypeVar("T")


def environment(settings: Settings) -> dict[str, str]:
    """Leads to the server of that store."""
    named = {"AWM_URL": "", "AWM_STORE_URL": "", "AWM_DB_PATH": settings.location}
    return {**os.environ, "AWM_HOME": str(settings.home), **named}


def fingerprint(settings: Settings) -> str:
    """Of the settings that a caller and the server must share, if the server is to give the caller's own result."""
    shared = replace(settings, store=None, agent=None, workspace=None, capture=True, incognito="off", port=0)
    return hashlib.sha256(ascii(shared).encode()).hexdigest()


def run(settings: Settings, verb: str, result: type[T], arguments: Mapping[str, Any]) -> T | None:
    """`None` if the server has not done it. The library then does, or says what is wrong with the call."""
    if settings.incognito != "off" or (running := server.find(environment(settings))) is None:
        return None
    caller = {"agent": settings.agent, "workspace": settings.workspace, "folder": os.getcwd()}
    body = json.dumps(
        {"verb": verb, "arguments": arguments, "settings": fingerprint(settings), **caller}, default=asdict
    )
    try:
        status, reply = running.request("POST", PATH, body.encode(), None, REPLY_SECONDS)
    except Unreachable as error:
        if error.sent and verb == "write":
            raise StoreError(f"{error} The memory may have been stored: see `awm list`.") from error
        return None
    if status != 200:
        return None
    from pydantic import TypeAdapter

    return TypeAdapter(result).validate_json(reply)
