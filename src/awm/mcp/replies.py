"""Records as the text of a reply. Stored text goes out inside the fence, and only ids and dates outside it."""

from collections.abc import Iterable

from awm.recall import rendering
from awm.records import SHORT_ID_CHARS, Checkpoint, Engram, Hit, Written
from awm.text.excerpts import excerpt
from awm.text.printable import one_line

BRIEF_CHARS = 200
RESTORED_CHARS = 600


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def short(id: str) -> str:
    return id[:SHORT_ID_CHARS]


def dated(engram: Engram) -> str:
    return f"[{short(engram.id)} {engram.created_at.date()}]"


def entry(engram: Engram, label: str | None = None, chars: int | None = BRIEF_CHARS) -> str:
    summary = None if chars is None else excerpt(engram.content, set(), chars)
    return rendering.entry(Hit(engram=engram, score=1, confidence=1, summary=summary, label=label))


def task_state(task: Engram) -> str:
    waits = f", waits for {short(task.blocked_by)}" if task.blocked_by else ""
    return f"{task.task_status}, {task.task_priority}{waits}"


def checkpoint_entry(saved: Checkpoint, label: str) -> str:
    parts = {
        "Task": [saved.current_task],
        "Decided": saved.decisions,
        "Files": saved.active_files,
        "Next": saved.next_steps,
        "Related": saved.related_memory_ids,
        "Notes": [saved.notes] if saved.notes else [],
    }
    body = "\n ".join(f"{name}: {'; '.join(map(one_line, items))}" for name, items in parts.items() if items)
    return rendering.escaped(f"[{moment(saved)}, {label}] {body}")


def moment(saved: Checkpoint) -> str:
    return f"{saved.saved_at:%Y-%m-%d %H:%M} UTC"


def stored(written: Written, outdated: Iterable[Engram]) -> str:
    if written.disposition == "reinforced":
        outcome = f"Reinforced existing memory {dated(written)}, which says the same."
    else:
        replaces = f", superseding {short(written.supersedes)}" if written.supersedes else ""
        outcome = f"Stored {dated(written)}{replaces}."
    older = rendering.fenced([entry(each) for each in outdated])
    advice = (
        f"It seems to outdate:\n{older}\nFor each that no longer holds, call memory_supersede with its id as"
        f" old_engram_id and new_engram_id={short(written.id)}. If both are true, do nothing."
    )
    return lines(outcome, older and advice, f"ID: {written.id}")
