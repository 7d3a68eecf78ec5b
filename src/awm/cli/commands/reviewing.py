"""`review`, with `confirm` and `dismiss`."""

from collections.abc import Iterator

import click

from awm.cli import hints, views
from awm.cli.app import command, parent_command
from awm.cli.call import Call
from awm.cli.output import Beside, Block, Line, Span
from awm.records import Engram, OpenConflict

_SHOWN_CHARS = 600


@parent_command("review")
@click.option("--limit", metavar="N", default=50, help="The most conflicts.")
@click.option("--offset", metavar="N", default=0, help="How many to skip.")
def review(call: Call, limit: int, offset: int) -> None:
    """List the facts that seem to have changed, and settle them.

    Where a newer memory seems to outdate an older one, both stay current until someone decides. Meanwhile recall
    puts the newer first and marks the older.
    """
    found = call.memory.conflicts.list(limit=limit, offset=offset)
    call.reply(found, views.spaced(map(_conflict, found)))
    if not found:
        hints.explain_nothing(call, "No open conflicts.")
        return
    if call.output.is_terminal and not call.as_json:
        call.output.show([Line()])
        call.output.note(f"If the fact has changed: {call.suggestion('review confirm OLDER')}")
        call.output.note(f"If both are true: {call.suggestion('review dismiss OLDER')}")
    if len(found) == limit and call.memory.conflicts.list(limit=1, offset=offset + limit):
        call.output.note(f"There are more. Raise --limit, or go on with --offset {offset + limit}.")


@command("confirm", group=review)
@click.argument("older")
@click.argument("newer", required=False)
@click.option("--reason", help="Why it changed.")
def confirm(call: Call, older: str, newer: str | None, reason: str | None) -> None:
    """The fact has changed: supersede the older memory.

    Without NEWER, its successor is the newest memory that seems to outdate it.
    """
    older = call.memory.get(older).id
    successor = call.memory.conflicts.confirm(older, newer, reason=reason)
    call.reply(successor, [views.done(f"Superseded {views.short(older)} with", successor)])


@command("dismiss", group=review)
@click.argument("older")
@click.argument("newer", required=False)
def dismiss(call: Call, older: str, newer: str | None) -> None:
    """Both are true: keep both, and close the conflict.

    Without NEWER, it closes every conflict in which OLDER is the older.
    """
    engram = call.memory.get(older)
    count = call.memory.conflicts.dismiss(engram.id, newer)
    call.reply({"dismissed": count}, [views.done(f"Dismissed {views.counted(count, 'conflict')} of", engram)])


def _conflict(conflict: OpenConflict) -> Iterator[Block]:
    older, newer = conflict.older, conflict.newer
    yield Line(
        (views.short(older.id), "cyan"),
        " may be outdated by ",
        (views.short(newer.id), "cyan"),
        (f"  chance {conflict.chance:.2f}", "magenta"),
    )
    yield Beside(_side("older", older, newer), _side("newer", newer, older))


def _side(label: str, engram: Engram, other: Engram) -> Iterator[Line]:
    """The words that the other side lacks stand out."""
    shared = {_bare(word) for word in other.content.split()}
    words = views.preview(engram.content, _SHOWN_CHARS).split(" ")
    spans: list[Span] = [part for word in words for part in (" ", (word, "" if _bare(word) in shared else "yellow"))]
    title = (views.preview(engram.concept), "bold")
    yield Line((f"{label}  {engram.created_at.date()}  ", "dim"), title, indent=views.INDENT)
    yield Line(*spans[1:], indent=2 * views.INDENT)


def _bare(word: str) -> str:
    return word.strip(".,;:!?").casefold()
