"""`pin` and `guard`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from awm.cli import hints, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line
from awm.errors import NotFound
from awm.records import Guard


@command("pin")
@click.argument("id", required=False)
@click.option("--remove", is_flag=True, help="Unpin it. The memory stays.")
def pin(call: Call, id: str | None, remove: bool) -> None:
    """Make a note open every conversation, or list those that do.

    Pinned notes share the opening's token budget in the order in which they were pinned.
    """
    if id is None:
        if remove:
            raise click.UsageError("Give the ID of the note to unpin.")
        pinned = call.memory.pins.list()
        call.reply(pinned, views.rows(pinned))
        if not pinned:
            hints.explain_nothing(call, "Nothing is pinned.")
    elif remove:
        engram = call.memory.get(id)
        if not call.memory.pins.remove(engram.id):
            raise NotFound(f"{views.short(engram.id)} is not pinned. See `{call.suggestion('pin')}`.")
        call.reply(engram, [views.done("Unpinned", engram)])
    else:
        engram = call.memory.pins.add(id)
        call.reply(engram, [views.done("Pinned", engram)])


@command("guard")
@click.argument("id", required=False)
@click.option("--command", "commands", metavar="COMMAND", multiple=True, help="Such as `git push`. Repeatable.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="From the checkout's root. Repeatable.")
@click.option("--remove", is_flag=True, help="Remove all of its guards. The memory stays.")
def guard(call: Call, id: str | None, commands: Sequence[str], paths: Sequence[str], remove: bool) -> None:
    """Make the client ask before a command or a path, or list the guards.

    The note ID is shown as the reason. Without `--command` or `--path`, the commands that the note names are guarded,
    or failing those, its paths.

    A guard only makes the client ask. It is no sandbox: an agent with a shell can run any command that its user can,
    in a spelling that no guard matches, and `awm guard --remove` too.
    """
    if remove and (commands or paths):
        raise click.UsageError("--remove takes all of a note's guards. Leave out --command and --path.")
    if id is None:
        if remove or commands or paths:
            raise click.UsageError("Give the ID of the note that says why.")
        guards = call.memory.guards.list()
        call.reply(guards, _listed(guards))
        if not guards:
            hints.explain_nothing(call, "Nothing is guarded.")
    elif remove:
        engram = call.memory.get(id)
        if not call.memory.guards.remove(engram.id):
            raise NotFound(f"{views.short(engram.id)} has no guards. See `{call.suggestion('guard')}`.")
        call.reply(engram, [views.done("Removed the guards of", engram)])
    else:
        guards = call.memory.guards.add(id, commands=commands, paths=paths)
        call.reply(guards, [views.done("The client will ask because of", guards[0].engram), *_patterns(guards)])


def _listed(guards: Sequence[Guard]) -> Iterator[Line]:
    by_note = sorted(guards, key=lambda each: (each.engram.created_at, each.engram.id))
    for engram, its_guards in groupby(by_note, lambda each: each.engram):
        yield views.row(engram)
        yield from _patterns(list(its_guards))


def _patterns(guards: Sequence[Guard]) -> Iterator[Line]:
    return views.fields((each.kind, each.pattern) for each in guards)
