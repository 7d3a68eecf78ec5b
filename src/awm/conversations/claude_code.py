"""The rows of a Claude Code transcript."""

import re
from collections.abc import Iterator

from awm.conversations.events import (
    Call,
    Event,
    Place,
    Prompt,
    Reply,
    Result,
    Row,
    blocks,
    mapping,
    moment,
    string,
    text_of,
)
from awm.conversations.wrappers import unwrapped

_NOT_CONVERSATION = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MACHINE_ORIGIN = re.compile(r"task|agent|peer|coordinator|hook|system|cron|channel|auto")
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)</command-")


def events(row: Row) -> Iterator[Event]:
    if any(row.get(flag) is True for flag in _NOT_CONVERSATION):
        return
    if row.get("type") == "user":
        yield from _user(row)
    elif row.get("type") == "assistant":
        yield from _assistant(row)


def _user(row: Row) -> Iterator[Event]:
    content = blocks(mapping(row.get("message")).get("content"))
    results = [block for block in content if block.get("type") == "tool_result"]
    for result in results:
        # A call that the user refused did not run, so it neither failed nor worked.
        if not row.get("toolDenialKind"):
            yield Result(string(result.get("tool_use_id")), not result.get("is_error"), text_of(result.get("content")))
    if results or not content:
        return
    if _MACHINE_ORIGIN.search(string(mapping(row.get("origin")).get("kind"))):
        yield Prompt("")
        return
    text = text_of(content)
    typed = unwrapped(text) or " ".join(_COMMAND.findall(text)).strip()
    # A reminder or a hook's output arrives in the middle of a turn, and does not end it.
    if typed or not text.lstrip().startswith(("<system-reminder", "<memories", "Stop hook", "This session is being")):
        yield Place(string(row.get("sessionId")) or None, string(row.get("cwd")) or None)
        yield Prompt(typed, moment(row.get("timestamp")))


def _assistant(row: Row) -> Iterator[Event]:
    message = mapping(row.get("message"))
    if message.get("model") == "<synthetic>" or row.get("isAbortedMidStream") is True:
        return
    for block in blocks(message.get("content")):
        if block.get("type") == "text":
            yield Reply(string(block.get("text")), string(message.get("id")) or string(row.get("uuid")))
        elif block.get("type") == "tool_use":
            name, given = string(block.get("name")), mapping(block.get("input"))
            runs = name.lower() in ("bash", "powershell") and not given.get("run_in_background")
            path = string(given.get("file_path") or given.get("notebook_path")) if name in _EDITORS else ""
            yield Call(string(block.get("id")), string(given.get("command")) if runs else "", (path,) if path else ())
