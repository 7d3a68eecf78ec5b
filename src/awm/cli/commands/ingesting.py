"""`ingest`."""

from collections.abc import Iterator, Sequence

import click

from awm.cli import failures, views
from awm.cli.app import command, tag_option
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Ingested
from awm.text.printable import one_line


@command("ingest")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@tag_option("A tag for every section. Other tags than last time count as a change.")
@click.option("--workspace", metavar="NAME", help="Share them with the agents that set AWM_WORKSPACE to this.")
def ingest(call: Call, paths: Sequence[str], tags: Sequence[str], workspace: str | None) -> None:
    """Read Markdown and text files, or folders of them.

    Each section becomes a memory. Within a folder, what git ignores is left out. Run again, it adds nothing twice,
    supersedes the sections that changed, and retires those that are gone.

    A file that cannot be read is skipped and named. The rest are stored, and the exit code is 1.
    """
    with call.output.progress("Reading files") as progress:
        ingested = call.memory.ingest(paths, tags=tags, workspace=workspace, progress=progress)
    call.reply(ingested, _summary(ingested))
    if ingested.skipped:
        raise click.exceptions.Exit(failures.FAILED)
    if not ingested.files:
        call.output.warn("Found no Markdown or text files. To read another kind, or one that git ignores, name it.")


def _summary(ingested: Ingested) -> Iterator[Line]:
    yield Line(
        (f"Read {views.counted(ingested.files, 'file')}", "green"),
        f": {views.counted(ingested.added, 'section')} added, {ingested.changed:,} changed, "
        f"{ingested.removed:,} removed, {ingested.unchanged:,} unchanged.",
    )
    for skipped in ingested.skipped:
        yield Line(("Skipped ", "bold red"), one_line(f"{views.nearby(skipped.path)}: {skipped.reason}"))
