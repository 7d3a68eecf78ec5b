"""A message without what its client, its hooks and we ourselves put around it."""

import re

from awm.text.redaction import redact

_TAG = re.compile(r"<(/?)([a-z][\w-]{1,40}(?: instructions)?)(?:\s[^<>]{0,300})?>", re.IGNORECASE)
_KNOWN = re.compile(
    r"memories|system[-_]reminder|(?:local-)?command-\w+|bash-\w+|environment_context|ide_\w+|[\w-]*hook[\w-]*"
    r"|task-notification|teammate-message|turn_aborted|user_shell_command|(?:\w+[_ ])?instructions|tool_\w+"
)
# These are wrappers only where they open a line: inside a sentence, people write them about their own markup.
_LIKELY = re.compile(r"\w+[-_][\w-]+|thinking|summary|analysis|skill|context|document|file|output|logs?|rules")
_OWN_WORDS = re.compile(r"</?user_query>")
_EDITOR_REQUEST = "## My request for Codex:"
_GENERATED = re.compile(
    r"This session is being continued from a previous|Another language model started to solve"
    r"|Caveat: The messages below were generated|\[Request interrupted|# AGENTS\.md instructions"
    r"|Base directory for this skill|Your task is to create a detailed summary|You are performing a CONTEXT CHECKPOINT"
    r"|(?:Stop|SubagentStop|SessionStart|UserPromptSubmit|P(?:re|ost)(?:ToolUse|Compact))\S{0,60} (?:hook|says)\b"
    r"|Summary:\s+1\. Primary Request|The user wants to clarify these questions"
)
# The clients' own openings for a plan that was approved, and for a run that was scheduled.
_INJECTED = re.compile(
    r"Implement the following plan:|PLEASE IMPLEMENT THIS PLAN:|A previous agent produced the plan below"
    r"|Automation: .*\nAutomation ID:"
)
# What Claude Code puts in the place of an answer that never came.
NO_ANSWER = "No response requested."
_KEY_CHARS = 100


def unwrapped(message: str) -> str:
    """Empty if nobody wrote any of it."""
    text = _OWN_WORDS.sub("", message.rpartition(_EDITOR_REQUEST)[2]).replace("\r\n", "\n").lstrip("\ufeff")
    text = _without_wrappers(text).strip()
    return "" if _GENERATED.match(text) else text


def is_generated(prompt: str) -> bool:
    """Whether the client sent this in the user's name. It asks for work, but none of it is the user's word."""
    return bool(_INJECTED.match(prompt))


def prompt_key(prompt: str) -> str:
    """Enough to know a prompt again in the log, which keeps only its start."""
    return "".join(redact(prompt).split())[:_KEY_CHARS]


def _without_wrappers(text: str) -> str:
    last_closing = {tag[2].lower(): tag.start() for tag in _TAG.finditer(text) if tag[1]}
    kept: list[str] = []
    start, inside = 0, None
    for tag in _TAG.finditer(text):
        name = tag[2].lower()
        if inside:
            if tag[1] and name == inside:
                start, inside = tag.end(), None
        elif not tag[1]:
            known, closed = _KNOWN.fullmatch(name), last_closing.get(name, -1) > tag.start()
            before = text[max(start, tag.start() - 20) : tag.start()].rstrip(" \t")
            opens_line = not before or before.endswith("\n")
            # A client that cuts a long hook output also cuts its closing tag.
            if (known and (closed or opens_line)) or (closed and opens_line and _LIKELY.fullmatch(name)):
                kept.append(text[start : tag.start()])
                inside = name
    return "\n".join(kept if inside else [*kept, text[start:]])
