"""Gives each client of the server its own view of the store."""

from collections.abc import Mapping
from typing import Any

from awm.errors import InvalidInput
from awm.memory import Memory


def view(memory: Memory, described: Mapping[str, Any]) -> Memory:
    """`described` is what `awm.client.caller.describe` gave."""
    folder, incognito = described.get("folder"), described.get("incognito", "off")
    if not isinstance(folder, str):
        raise InvalidInput("folder must be the path of the caller's working folder.")
    if incognito not in ("off", "read"):
        raise InvalidInput("AWM_INCOGNITO is set, so the memory is closed. Unset it, or set it to `read`.")
    seen = memory.in_folder(folder, agent=described.get("agent"), workspace=described.get("workspace"))
    return seen.read_only() if incognito == "read" else seen
