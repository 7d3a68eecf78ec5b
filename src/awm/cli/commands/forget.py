"""`forget`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from awm.cli import failures, reading, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Forgotten
from awm.settings import user_path
from awm.text.printable import one_line

_PLACES = {
    "turns": ("turn", "turns"),
    "memories": ("other memory", "other memories"),
    "revisions": ("revision", "revisions"),
    "checkpoints": ("checkpoint", "checkpoints"),
    "activity": ("line of the activity log", "lines of the activity log"),
    "primings": ("line of the priming log", "lines of the priming log"),
    "spool": ("write that waits for the server", "writes that wait for the server"),
    "pool_aliases": ("tie to a project", "ties to projects"),
    "pools": ("pool", "pools"),
}


@command("forget")
@click.argument("id", required=False)
@click.option("--text", metavar="WORDS", help="Delete the memories that have these words, and cut them from all else.")
@click.option("--tag", help="Delete the memories and turns with this tag.")
@click.option("--source", metavar="PATH", help="Delete the memories that were read from this file or folder.")
@click.option("--pool", metavar="NAME", help="Delete all that an agent, or `workspace:NAME`, holds.")
@click.option("--dry-run", is_flag=True, help="Show the matches, and delete nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def forget(
    call: Call,
    id: str | None,
    text: str | None,
    tag: str | None,
    source: str | None,
    pool: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Delete for good, from the store, its logs and its backups.

    An ID takes a memory with its earlier versions, or a turn. `--text` looks in every project, unless an agent is
    named. It shows the matches and asks first. Only an ID is forgotten unasked where there is no terminal.
    """
    if sum(each is not None for each in (id, text, tag, source, pool)) != 1:
        raise click.UsageError("Give an ID, or one of --text, --tag, --source and --pool.")
    everywhere = pool is not None or (text is not None and call.settings.agent is None)
    memory = call.memory.unscoped() if everywhere else call.memory
    path = source and str(Path.cwd() / user_path(source))
    if dry_run or not (yes or (id is not None and not reading.is_interactive())):
        found = memory.forget(id, text=text, tag=tag, source=path, pool=pool, dry_run=True)
        if dry_run:
            call.reply(found, _lines(found, "Would forget"))
            return
        call.output.tell(_matches(found, "Will forget"))
        if not _agrees(call):
            call.output.note("Nothing was forgotten. To forget without being asked, add --yes.")
            raise click.exceptions.Exit(failures.FAILED)
    done = memory.forget(id, text=text, tag=tag, source=path, pool=pool)
    ids = [*(engram.id for engram in done.memories), *(turn.id or "" for turn in done.turns)]
    named = next((each for each in ids if id and each.startswith(id.lower())), None)
    call.reply({"id": named, **asdict(done)}, _lines(done, "Forgot"))


def _agrees(call: Call) -> bool:
    try:
        return call.output.confirm("Forget this for good?")
    except click.Abort:
        return False


def _lines(done: Forgotten, verb: str) -> Iterator[Line]:
    yield from _matches(done, verb)
    if done.backups:
        yield Line(f"Cleaned {views.counted(len(done.backups), 'backup')}.")
    for engram in done.kept:
        yield views.done("Still said by", engram)
    yield Line(("Out of reach:", "yellow"))
    yield from (Line(one_line(place), indent=2) for place in done.unreached)


def _matches(done: Forgotten, verb: str) -> Iterator[Line]:
    is_spread = len({(engram.agent, engram.workspace) for engram in done.memories}) > 1
    for engram in done.memories:
        pool = f" in {engram.workspace or engram.agent}" * is_spread
        yield views.done(verb, engram, pool, " (an earlier version)" * bool(engram.superseded_by))
        if done.dry_run:
            yield Line(views.preview(engram.content), indent=2)
    for turn in done.turns:
        yield Line(
            (verb, "green"), " the turn ", (views.short(turn.id or ""), "cyan"), f": {views.preview(turn.prompt)}"
        )
    places = [
        views.counted(count, *_PLACES.get(table, (f"row of {table}", f"rows of {table}")))
        for table, count in done.changed.items()
    ]
    if places:
        yield Line(f"{'It also stands in' if done.dry_run else 'Removed from'}: {', '.join(places)}.")
        yield from (Line(one_line(excerpt), indent=2) for excerpt in done.excerpts)
    elif not (done.memories or done.turns):
        yield Line("Nothing in the store matches. The backups and the spool are searched too.")
