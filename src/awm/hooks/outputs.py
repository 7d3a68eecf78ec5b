"""What each client reads on a hook's standard output. None of it ever approves a tool or blocks a prompt."""

import json

# The clients cut what is longer than 10,000 bytes.
MAX_TEXT_BYTES = 9000

_CANNOT_ASK = "The user has put a guard on this. Tell them why, and let them run it or lift the guard.\n"
_END = "\n</memories>"


def render(client: str, event: str, text: str, guarded: bool) -> bytes:
    if not (text or guarded):
        return b""
    text = _within_limit(text) or "The user has put a guard on this. `awm guard` lists the guards."
    output = _cursor(event, text, guarded) if client == "cursor" else _shared(client, event, text, guarded)
    return json.dumps(output, ensure_ascii=False).encode(errors="replace") + b"\n" if output else b""


def _shared(client: str, event: str, text: str, guarded: bool) -> dict[str, object]:
    if not guarded:
        fields = {"additionalContext": text}
    elif client == "codex":
        # Codex cannot ask, and would run the tool.
        fields = {"permissionDecision": "deny", "permissionDecisionReason": _CANNOT_ASK + text}
    else:
        # The user reads the reason, and the model the context.
        fields = {"permissionDecision": "ask", "permissionDecisionReason": text, "additionalContext": text}
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _cursor(event: str, text: str, guarded: bool) -> dict[str, object]:
    match event.lower():
        case "beforeshellexecution":
            return {"permission": "ask", "user_message": text, "agent_message": text} if guarded else {}
        case "pretooluse":
            return {"permission": "deny", "user_message": text, "agent_message": _CANNOT_ASK + text} if guarded else {}
        case "beforesubmitprompt" | "userpromptsubmit":
            return {"continue": True, "additional_context": text}
    return {"additional_context": text}


def _within_limit(text: str) -> str:
    """The token budgets keep far below it, but for text whose tokens are very long. The fence stays closed."""
    if len(encoded := text.encode(errors="replace")) <= MAX_TEXT_BYTES:
        return text
    return encoded[:MAX_TEXT_BYTES].decode(errors="ignore") + _END
