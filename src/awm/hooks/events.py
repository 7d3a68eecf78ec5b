"""Turns each client's input into the one form of event that `awm.hooks.context` reads."""

import json
import os
import time

from awm.client import files, server
from awm.errors import InvalidInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    Event = dict[str, Any]


MAX_TEXT_CHARS = 100_000
MAX_PATHS = 100
TRANSCRIPT_END_BYTES = 256 << 10

# Cursor spells the names that it shares with a small first letter. Its `stop` has no answer to learn from,
# and its `subagentStart` takes no context.
_KINDS = {
    "sessionstart": "start",
    "subagentstart": "start",
    "userpromptsubmit": "prompt",
    "beforesubmitprompt": "prompt",
    "pretooluse": "tool",
    "beforeshellexecution": "tool",
    "posttoolusefailure": "failure",
    # Codex has no event for a failure.
    "posttooluse": "failure",
    "stop": "answer",
    "afteragentresponse": "answer",
    "precompact": "compaction",
    "sessionend": "end",
}
_CURSOR_KINDS = _KINDS | {"posttooluse": "tool", "stop": "", "subagentstart": ""}
_FOLDERS = (("CLAUDE_CONFIG_DIR", "~/.claude"), ("CODEX_HOME", "~/.codex"))
_SHELLS = ("bash", "powershell", "shell", "shell_command", "exec_command", "local_shell")
_PATH_FIELDS = ("file_path", "notebook_path", "path", "target_file")
_PATCH_HEADINGS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")


def parse(given: bytes) -> "Event":
    try:
        raw = json.loads(given.decode(errors="replace").lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        raw = None
    if not isinstance(raw, dict) or not isinstance(raw.get("hook_event_name"), str):
        raise InvalidInput("Its input was not a JSON object with a hook_event_name. Run `awm setup` again.")
    return raw


def client_of(raw: "Event", arguments: "Sequence[str]") -> str:
    """The input counts for more than `--client`, since clients load each other's hooks."""
    if "cursor_version" in raw or "conversation_id" in raw:
        return "cursor"
    return "codex" if "turn_id" in raw else _named_client(arguments) or "claude-code"


def is_second_copy(raw: "Event", arguments: "Sequence[str]", environ: "Mapping[str, str]") -> bool:
    """Whether Cursor runs this as one of Claude Code's hooks, and has one of its own as well."""
    if client_of(raw, arguments) != "cursor" or _named_client(arguments) == "cursor":
        return False
    home = environ.get("HOME") or os.path.expanduser("~")
    return any(map(_has_cursor_hook, (home, *_roots(raw))))


def read(raw: "Event", client: str, environ: "Mapping[str, str]") -> "Event | None":
    """`None` if there is nothing to do."""
    name = raw["hook_event_name"].lower()
    if not (kind := (_CURSOR_KINDS if client == "cursor" else _KINDS).get(name)):
        return None
    if not (session := _text(raw.get("conversation_id") or raw.get("session_id"))):
        raise InvalidInput("Its input had no session_id.")
    details = {"source": _text(raw.get("source")), "transcript": _path(raw.get("transcript_path"))}
    event: Event = {"kind": kind, "session": session, "at": time.time(), **details}
    event["turn"] = _text(raw.get("turn_id") or raw.get("prompt_id"))
    if subagent := _text(raw.get("agent_id")):
        # A subagent has a context of its own, and none of its prompts is the user's.
        event |= {"session": f"{session}/{subagent}", "subagent": True}
    if kind == "start":
        event["client_folders"] = [_path(os.path.expanduser(environ.get(name) or usual)) for name, usual in _FOLDERS]
    elif kind == "prompt":
        event["text"] = _text(raw.get("prompt"))
    elif kind == "failure":
        event |= {"text": _tool(raw, name, client)["text"], "error": _error(raw, name, client)}
        if not (event["text"] and event["error"]):
            return None
    elif kind == "answer":
        event["text"] = _text(raw.get("last_assistant_message") or raw.get("text"))
    elif kind == "tool":
        event |= _tool(raw, name, client)
        if not (event["text"] or event["paths"]):
            return None
    return event | {"caller": server.describe_caller(environ, _folder(raw, client, environ))}


def _named_client(arguments: "Sequence[str]") -> str | None:
    """Other arguments are ignored: they may be a newer or an older version's."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return words[words.index("--client") + 1] if "--client" in words[:-1] else None


def _has_cursor_hook(folder: str) -> bool:
    try:
        text = files.read(os.path.join(folder, ".cursor", "hooks.json")) or b""
    except (OSError, ValueError):  # Cursor cannot read it either.
        return False
    return b"awm" in text and (b"--client cursor" in text or b"--client=cursor" in text)


def _roots(raw: "Event") -> list[str]:
    given = raw.get("workspace_roots")
    return [root for root in given if isinstance(root, str) and root] if isinstance(given, list) else []


def _folder(raw: "Event", client: str, environ: "Mapping[str, str]") -> str:
    """The project, even after the agent's shell has left it. Codex may have inherited another client's variable."""
    named = {
        "cursor": [*_roots(raw), environ.get("CURSOR_PROJECT_DIR")],
        "codex": [],
    }.get(client, [environ.get("CLAUDE_PROJECT_DIR")])
    return next((folder for folder in map(_path, [*named, raw.get("cwd")]) if folder), None) or os.getcwd()


def _tool(raw: "Event", name: str, client: str) -> "Event":
    tool, given = _text(raw.get("tool_name")).lower(), raw.get("tool_input")
    fields = given if isinstance(given, dict) else {"command": given}
    command, paths = "", [fields.get(field) for field in _PATH_FIELDS]
    if name == "beforeshellexecution":
        command = _command(raw.get("command"))
    elif tool in _SHELLS and (client, name) != ("cursor", "pretooluse"):
        command = _command(fields.get("command") or fields.get("cmd"))
    if tool == "apply_patch" or command.startswith("apply_patch"):
        patch = command or _command(fields.get("command") or fields.get("input") or fields.get("patch"))
        lines = (line.partition(": ") for line in patch.splitlines())
        command, paths = "", [path.strip() for heading, _, path in lines if heading in _PATCH_HEADINGS]
    cwd = _path(raw.get("cwd"))
    return {
        "text": command,
        "paths": [os.path.join(cwd, _text(path)) for path in paths if _text(path)][:MAX_PATHS],
        # Cursor takes context only after a tool, so the notes must not count as shown before it.
        "guards_only": client == "cursor" and name != "posttooluse",
    }


def _error(raw: "Event", name: str, client: str) -> str:
    """What a command that failed has printed."""
    if name == "posttoolusefailure":
        return "" if raw.get("is_interrupt") else _text(raw.get("error") or raw.get("error_message"))
    return _text(raw.get("tool_response")) if client == "codex" and not _succeeded(raw) else ""


def _succeeded(raw: "Event") -> bool:
    """Codex gives the exit code only in its transcript. Where that is silent, the output is compared all the same."""
    path, call = _path(raw.get("transcript_path")), _text(raw.get("tool_use_id"))
    if not (call and os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TRANSCRIPT_END_BYTES))
        rows = [row for row in file.read().split(b"\n") if f'"{call}"'.encode() in row]
    return any(b'"exit_code":0' in row.replace(b": ", b":") for row in rows)


def _command(value: object) -> str:
    if not isinstance(value, list):
        return _text(value)
    import shlex

    words = [_text(word) for word in value]
    return words[-1] if len(words) > 2 and words[-2] in ("-c", "-lc", "-Command") else shlex.join(words)


def _path(value: object) -> str:
    try:
        return os.path.abspath(value) if isinstance(value, str) and value and b"\0" not in os.fsencode(value) else ""
    except UnicodeEncodeError:  # No file has such a name.
        return ""


def _text(value: object) -> str:
    text = value.encode(errors="replace").decode().replace("\0", " ") if isinstance(value, str) else ""
    if len(text) <= MAX_TEXT_CHARS:
        return text
    from awm.text.redaction import redact

    # A cut could part a secret from what marks it as one.
    text, half = redact(text), MAX_TEXT_CHARS // 2
    return text if len(text) <= MAX_TEXT_CHARS else f"{text[:half]}\n{text[-half:]}"
