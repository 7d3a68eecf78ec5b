"""`backup`, `restore` and `check`. They open no `Memory`, because they must work on a store that does not open."""

from collections.abc import Iterator

import click

from awm.cli import failures, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Backup, Checked


@command("backup")
@click.argument("file", required=False)
@click.option("--list", "listing", is_flag=True, help="Show this store's backups instead, newest first.")
def backup(call: Call, file: str | None, listing: bool) -> None:
    """Copy the whole store to one verified file.

    Others may write meanwhile. Without FILE, it goes among the automatic backups, and is never rotated away.
    What you forget later is removed from it, as long as it stays where it was made.
    """
    from awm.backups import making, shelf
    from awm.settings import checked_path

    if listing and file is not None:
        raise click.UsageError("Give FILE or --list, not both.")
    if listing:
        found = shelf.listed(call.own_store)
        call.reply(found, map(_listed, found))
        if not found:
            call.output.note(f"No backups yet. `{call.suggestion('backup')}` makes one.")
    else:
        made = making.back_up(call.own_store, None if file is None else checked_path("file", file))
        call.reply(made, [Line(("Backed up ", "green"), f"to {made.path} ({_size(made)}).")])


@command("restore")
@click.argument("file")
def restore(call: Call, file: str) -> None:
    """Replace the whole store with a backup.

    The backup is checked first, and what it replaces is kept. Agents and servers may stay running.
    """
    from awm.backups import restoring
    from awm.settings import checked_path

    done = restoring.restore(call.own_store, checked_path("file", file))
    lines = [Line(("Restored ", "green"), views.counted(done.memories, "memory", "memories"), f" to {done.store}.")]
    call.reply(done, [*lines, Line(f"What it held before is kept in {done.kept}")] if done.kept else lines)


@command("check")
def check(call: Call) -> None:
    """Verify the database, the links and the indexes.

    It changes nothing. Each fault comes with its fix, and makes the exit code 1.
    """
    from awm.backups import checking

    with call.output.progress("Checking") as progress:
        checked = checking.check(call.own_store, progress)
    call.reply(checked, _findings(checked))
    if checked.faults:
        raise click.exceptions.Exit(failures.FAILED)


def _findings(checked: Checked) -> Iterator[Line]:
    if not checked.faults:
        yield Line(
            ("OK", "bold green"), f" — {views.counted(checked.memories, 'memory', 'memories')} in {checked.store}"
        )
    for fix in dict.fromkeys(fault.fix for fault in checked.faults):
        for fault in checked.faults:
            if fault.fix == fix:
                yield Line(("fault: ", "bold red"), fault.problem, f" ({fault.count:,})" if fault.count > 1 else "")
        yield Line(fix, indent=2)


def _listed(backup: Backup) -> Line:
    return Line(f"{backup.made_at.astimezone():%Y-%m-%d %H:%M}  {backup.kind:<9} {_size(backup):>10}  ", backup.path)


def _size(backup: Backup) -> str:
    return f"{backup.bytes / 1e6:,.1f} MB"
