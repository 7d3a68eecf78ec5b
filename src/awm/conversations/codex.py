"""The rows of a Codex transcript. Messages are read from its events: its response items hold generated ones too."""

import json
import re
import shlex
from collections.abc import Iterator

from awm.conversations.events import Call, Event, Place, Prompt, Reply, Result, Row, mapping, moment, string, text_of
from awm.conversations.wrappers import unwrapped

_SHELLS = ("shell", "shell_command", "exec_command", "local_shell")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})$", re.MULTILINE)


def events(row: Row) -> Iterator[Event]:
    payload = mapping(row.get("payload"))
    match row.get("type"):
        case "session_meta":
            session = string(payload.get("id")) or string(payload.get("session_id"))
            yield Place(
                session or None, string(payload.get("cwd")) or None, "subagent" in mapping(payload.get("source"))
            )
        case "turn_context":
            yield Place(cwd=string(payload.get("cwd")) or None)
        case "event_msg":
            yield from _event(mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload, row)
        case "response_item":
            yield from _tool_use(payload)


def _event(item: Row, row: Row) -> Iterator[Event]:
    call = string(item.get("call_id")) or string(item.get("id"))
    match item.get("type"):
        case "user_message" | "UserMessage":
            yield Prompt(unwrapped(text_of(item.get("message") or item.get("content"))), moment(row.get("timestamp")))
        case "agent_message" | "AgentMessage" if item.get("phase") != "commentary":
            yield Reply(text_of(item.get("message") or item.get("content")))
        case "task_complete":
            yield Reply(string(item.get("last_agent_message")))
            yield Prompt("")
        case "exec_command_end" | "CommandExecution" if isinstance(item.get("exit_code"), int):
            if item.get("status") != "declined":
                yield Call(call, _command(item.get("command")))
                yield Result(call, item["exit_code"] == 0, string(item.get("stderr") or item.get("aggregated_output")))
        case "patch_apply_end" | "FileChange":
            yield Call(call, files=tuple(map(string, mapping(item.get("changes")))))
            yield Result(call, item.get("success") is not False and item.get("status") not in ("failed", "declined"))


def _tool_use(item: Row) -> Iterator[Event]:
    call = string(item.get("call_id"))
    match item.get("type"):
        case "function_call" | "custom_tool_call":
            given = string(item.get("arguments") or item.get("input"))
            if item.get("name") in _SHELLS:
                arguments = _object(given)
                yield Call(call, _command(arguments.get("command") or arguments.get("cmd")))
            else:
                yield Call(call, files=tuple(_PATCHED.findall(given)) if item.get("name") == "apply_patch" else ())
        case "function_call_output" | "custom_tool_call_output":
            output = text_of(item.get("output"))
            wrapped = _object(output)
            if isinstance(code := mapping(wrapped.get("metadata")).get("exit_code"), int):
                yield Result(call, code == 0, string(wrapped.get("output")))
            elif stated := _EXIT_CODE.search(output[:500]):
                yield Result(call, int(stated[1]) == 0, output.partition("Output:\n")[2])
            elif output.startswith("Success."):
                yield Result(call, True)


def _command(value: object) -> str:
    if not isinstance(value, list):
        return string(value)
    words = [string(word) for word in value]
    return words[-1] if len(words) >= 3 and words[-2] in ("-c", "-lc", "-Command") else shlex.join(words)


def _object(text: str) -> Row:
    try:
        return mapping(json.loads(text))
    except (ValueError, RecursionError):
        return {}
