"""Runs an installation's two commands as its client would."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from awm import __version__
from awm.client import faults, server
from awm.setup import clients, shells
from awm.setup.doctor.findings import Finding
from awm.setup.receipts import Installation

SECONDS = 30
SESSION = "awm-doctor"

_ME = {"name": SESSION, "version": __version__}
_HANDSHAKE = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": _ME},
    },
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
)


class _Failed(Exception):
    pass


def handshake(installation: Installation, environ: Mapping[str, str], project: Path) -> Finding:
    entry, fix = clients.server_entry(installation), f"Run `{installation.command}`."
    requests = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in _HANDSHAKE)
    try:
        output = _run([entry["command"], *entry["args"]], requests, {**environ, **installation.variables}, project)
        results = {reply["id"]: reply["result"] for reply in map(json.loads, output.splitlines())}
        version, tools = results[1]["serverInfo"]["version"], results[2]["tools"]
    except _Failed as error:
        return Finding("failure", "MCP handshake", str(error), fix)
    except (ValueError, KeyError, TypeError):
        return Finding("failure", "MCP handshake", f"{entry['command']} does not answer as an MCP server.", fix)
    if version != __version__:
        return Finding("warning", "MCP handshake", f"{entry['command']} is version {version}, not {__version__}.", fix)
    return Finding("ok", "MCP handshake", f"{len(tools)} tools")


def hook(installation: Installation, environ: Mapping[str, str], project: Path) -> Finding:
    """A hook exits with 0 whatever happens, but only one that the server has answered clears the fault."""
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": SESSION, "cwd": str(project)})
    command = shells.invocation(clients.shell(installation.client), clients.hook_command(installation))
    own = {**environ, **installation.variables}
    if not server.find(own):
        return Finding("failure", "hook run", "There is no server to answer it.", "Mend the server first.")
    faults.record(own, unanswered := "The hook that `awm doctor` ran did not reach the server.")
    try:
        _run(command, event, {**environ, "AWM_CAPTURE": "0"}, project)
    except _Failed as error:
        return Finding("failure", "hook run", str(error), f"Run `{installation.command}`.")
    finally:
        if (fault := faults.last(own)) and fault.startswith(unanswered):
            faults.clear(own)
    if fault:
        return Finding("failure", "hook run", fault, f"Run `awm stop`, then `{installation.command}`.")
    return Finding("ok", "hook run", "the server answered")


def _run(command: Sequence[str], given: str, environ: Mapping[str, str], folder: Path) -> str:
    try:
        done = subprocess.run(
            command, input=given.encode(), capture_output=True, env=environ, cwd=folder, timeout=SECONDS, check=False
        )
    except OSError as error:
        raise _Failed(f"Cannot run {command[0]}: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise _Failed(f"It did not end within {SECONDS} s.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _Failed(f"It exited with {done.returncode}. {said}")
    return done.stdout.decode(errors="replace")
