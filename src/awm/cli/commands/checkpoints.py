"""`checkpoint`, with `save`, `show`, `list` and `delete`."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import click

from awm.cli import views
from awm.cli.app import command, topic
from awm.cli.call import Call
from awm.cli.output import Line
from awm.errors import NotFound
from awm.records import Checkpoint, Restored
from awm.text.printable import one_line

checkpoint = topic(
    "checkpoint",
    "Save where work stands, and take it up again.\n\nEach conversation has its own checkpoint, named by `--session`.",
)


@command("save", group=checkpoint)
@click.argument("current_task", metavar="TASK")
@click.option("--session", "session_id", metavar="NAME", help="The conversation that it belongs to.")
@click.option("--decision", "decisions", metavar="TEXT", multiple=True, help="What was decided. Repeatable.")
@click.option("--file", "active_files", metavar="PATH", multiple=True, help="A file in work. Repeatable.")
@click.option("--next", "next_steps", metavar="TEXT", multiple=True, help="A next step. Repeatable.")
@click.option("--memory", "related_memory_ids", metavar="ID", multiple=True, help="A related memory. Repeatable.")
@click.option("--notes", help="Anything else.")
def save(call: Call, current_task: str, related_memory_ids: Sequence[str], notes: str | None, **state: Any) -> None:
    """Replace a conversation's checkpoint.

    TASK is what is being worked on.
    """
    related = [call.memory.get(id).id for id in related_memory_ids]
    saved = call.memory.checkpoints.save(current_task, related_memory_ids=related, notes=notes or "", **state)
    task = (views.preview(saved.current_task), "bold")
    call.reply(saved, [Line(("Saved", "green"), f" {_named(saved.session_id)}: ", task)])


@command("show", group=checkpoint)
@click.option("--session", "session_id", metavar="NAME", help="The conversation. By default, the newest checkpoint's.")
def show(call: Call, session_id: str | None) -> None:
    """Show a checkpoint, and the memories that bear on it.

    With no checkpoint, it shows what bears on the last query.
    """
    restored = call.memory.checkpoints.restore(session_id)
    call.reply(restored, views.spaced(_restored(restored)))
    if restored.checkpoint is None:
        call.output.note("No checkpoint is saved" + (" for that session." if session_id else "."))


@command("list", group=checkpoint)
@click.option("--limit", metavar="N", default=50, help="The most checkpoints.")
def list_checkpoints(call: Call, limit: int) -> None:
    """List every conversation's checkpoint, newest first."""
    found = call.memory.checkpoints.list(limit=limit)
    call.reply(found, (_heading(each, clipped=True) for each in found))
    if not found and call.output.is_terminal:
        call.output.note("No checkpoint is saved.")


@command("delete", group=checkpoint)
@click.option("--session", "session_id", metavar="NAME", help="The conversation. By default, the one with no name.")
def delete(call: Call, session_id: str | None) -> None:
    """Delete a conversation's checkpoint."""
    if not call.memory.checkpoints.delete(session_id):
        which = f"for the session {session_id}" if session_id else "without a session"
        raise NotFound(f"No checkpoint is saved {which}. See `{call.suggestion('checkpoint list')}`.")
    call.reply({"session_id": session_id}, [Line(("Deleted", "green"), f" {_named(session_id)}.")])


def _named(session_id: str | None) -> str:
    return f"the checkpoint of {one_line(session_id)}" if session_id else "the checkpoint"


def _heading(saved: Checkpoint, *, clipped: bool = False) -> Line:
    session = (one_line(saved.session_id), "cyan") if saved.session_id else ("(no session)", "dim")
    task = (one_line(saved.current_task), "bold")
    return Line((views.moment(saved.saved_at), "dim"), "  ", session, "  ", task, clipped=clipped)


def _restored(restored: Restored) -> Iterator[list[Line]]:
    if saved := restored.checkpoint:
        state = [
            *(("decided", each) for each in saved.decisions),
            *(("next", each) for each in saved.next_steps),
            ("files", ", ".join(saved.active_files)),
            ("memories", ", ".join(map(views.short, saved.related_memory_ids))),
            ("notes", saved.notes),
            ("idle", timedelta(seconds=restored.idle_ms // 1000)),
        ]
        yield [_heading(saved), *views.fields(state)]
    if restored.last_write:
        yield [Line(("Last written:", "bold")), views.row(restored.last_write, indent=views.INDENT)]
    if restored.recalled:
        yield [Line(("Recalled:", "bold")), *views.hits(restored.recalled)]
