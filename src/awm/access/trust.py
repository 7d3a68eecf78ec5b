"""A project's own settings count only once its user trusts it."""

import json
from pathlib import Path

from awm import preferences

MAX_BYTES = 1 << 20


def configured_agent(home: Path, folder: Path) -> str | None:
    """`AWM_AGENT_ID` in the nearest trusted `.mcp.json`."""
    for each in (folder, *folder.parents):
        file = each / ".mcp.json"
        if file.is_file() and preferences.trusts(str(home), str(each)) and (agent := _agent_in(file)):
            return agent
    return None


def _agent_in(file: Path) -> str | None:
    """The file belongs to the client, which will say so if it is broken."""
    try:
        with file.open("rb") as opened:
            servers = json.loads(opened.read(MAX_BYTES))["mcpServers"].values()
    except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    for server in servers:
        variables = server.get("env") if isinstance(server, dict) else None
        if isinstance(variables, dict) and isinstance(agent := variables.get("AWM_AGENT_ID"), str) and agent.strip():
            return agent
    return None
