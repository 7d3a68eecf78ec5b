"""The events at which each client runs `awm-hook`."""

from typing import Any

from awm.hooks import DEADLINE_SECONDS

# The hook gives up by itself before a client would end it.
SECONDS = DEADLINE_SECONDS + 2
# The most that Codex allows.
END_SECONDS = 3

_TOOLS = "Bash|PowerShell|Read|Edit|MultiEdit|Write|NotebookEdit|apply_patch"
_SHELLS = "Bash|PowerShell"
_CURSOR_EVENTS = (
    "sessionStart", "beforeSubmitPrompt", "beforeShellExecution", "preToolUse", "postToolUse", "postToolUseFailure",
    "afterAgentResponse", "preCompact", "sessionEnd",
)  # fmt: skip
# Codex has no event for a command that fails, so it reports every one.
_FAILURE_EVENTS = {"claude-code": "PostToolUseFailure", "codex": "PostToolUse"}

# An earlier release's set-up works without these, and `awm doctor` adds them.
ADDED_LATER = frozenset({"SubagentStart", "postToolUseFailure", *_FAILURE_EVENTS.values()})


def nested(command: str, *clients: str) -> dict[str, dict[str, Any]]:
    """Claude Code's form, which Codex reads too."""

    def group(seconds: int = SECONDS) -> dict[str, Any]:
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    return {
        "SessionStart": group(),
        "SubagentStart": group(),
        "UserPromptSubmit": group(),
        "PreToolUse": {"matcher": _TOOLS} | group(),
        **{_FAILURE_EVENTS[client]: {"matcher": _SHELLS} | group() for client in clients},
        "Stop": group(),
        "PreCompact": group(),
        "SessionEnd": group(END_SECONDS),
    }


def flat(command: str) -> dict[str, dict[str, Any]]:
    """Cursor's form."""
    return {event: {"command": command, "timeout": SECONDS} for event in _CURSOR_EVENTS}
