"""`sync`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from awm.cli import failures, reading, views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import MemoryClass, Synced
from awm.text.printable import one_line


@command("sync")
@click.argument("folder", metavar="DIR")
@tag_option("Share the notes with this tag.")
@click.option("--class", "classes", type=one_of(MemoryClass), multiple=True, help="Share this class. Repeatable.")
@click.option("--keep-both", is_flag=True, help="Split each file with git's conflict markers in two, for review.")
@click.option("--restore", is_flag=True, help="Write missing files again, and do not retire their notes.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@reading.encoding_option
def sync(
    call: Call,
    encoding: str | None,
    folder: str,
    tags: Sequence[str],
    classes: Sequence[MemoryClass],
    keep_both: bool,
    restore: bool,
    dry_run: bool,
) -> None:
    """Share notes through a folder of Markdown files, both ways.

    Run it after a pull and before a commit: it never runs git. It shares the canonical notes, unless --tag or --class
    chooses others, and remembers that choice for the folder. Episodes and personal notes stay private.

    A damaged file is named and left alone. The rest are synced, and the exit code is 1.
    """
    synced = call.memory.sync(
        folder, tags=tags, classes=classes, keep_both=keep_both, restore=restore, encoding=encoding, dry_run=dry_run
    )
    call.reply(synced, _summary(synced))
    if not dry_run and any(change.action == "conflict" for change in synced.changes):
        call.output.note(f"Both versions of a conflict are kept. To settle it: {call.suggestion('review')}")
    if synced.problems:
        raise click.exceptions.Exit(failures.FAILED)
    if not synced.files and not synced.changes:
        call.output.note("No note is chosen. To share others, add --tag TAG or --class working.")


def _summary(synced: Synced) -> Iterator[Line]:
    for change in synced.changes:
        what = f"{'file' if change.side == 'folder' else 'note'} {change.action}"
        style = "bold yellow" if change.action == "conflict" else "cyan"
        yield Line((f"{what:<15}", style), one_line(change.file))
    for problem in synced.problems:
        place = views.nearby(str(Path(synced.folder, problem.file))) + (f":{problem.line}" if problem.line else "")
        yield Line(("Left alone ", "bold red"), one_line(f"{place}: {problem.cause}"))
    chosen = ", ".join([*(f"class {name}" for name in synced.classes), *(f"tag {tag}" for tag in synced.tags)])
    yield Line(
        (f"{'Would make' if synced.dry_run else 'Made'} {views.counted(len(synced.changes), 'change')}", "green"),
        one_line(f": {views.counted(synced.files, 'note')} in {views.nearby(synced.folder)}, sharing {chosen}."),
    )
