"""What differs between the clients of one server. It goes with each request, and `awm.hooks.context` reads it."""

import os

from awm import paths, preferences
from awm.errors import InvalidInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


def describe(environ: "Mapping[str, str]", folder: "str | os.PathLike[str]") -> "dict[str, Any]":
    """`capture` says whether this client's prompts and answers may be kept, all things considered."""
    folder, incognito = os.path.abspath(folder), paths.incognito(environ)
    return {
        "folder": folder,
        "agent": environ.get("AWM_AGENT_ID", "").strip() or None,
        "workspace": environ.get("AWM_WORKSPACE", "").strip() or None,
        "incognito": incognito,
        "capture": incognito == "off" and _captures(environ, folder),
    }


def _captures(environ: "Mapping[str, str]", folder: str) -> bool:
    """A choice that cannot be read may have been a no."""
    if environ.get("AWM_CAPTURE", "").strip().lower() not in ("", "1", "true", "yes", "on"):
        return False
    try:
        return preferences.captures(paths.home(environ), folder)
    except InvalidInput:
        return False
