"""`export`, `import` and `merge`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from awm import places
from awm.cli import reading, views
from awm.cli.app import command, stacked
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Imported
from awm.text.printable import one_line

_KINDS = {
    "export": "an awm export",
    "store": "an awm store",
    "original database": "a database of the original AWM",
    "original export": "an export of the original AWM",
    "mem0": "a mem0 listing",
    "notes": "notes",
}

_importing = stacked(
    click.option("--dedupe", is_flag=True, help="Also leave out memories whose title and text are stored already."),
    click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing."),
    click.option("--take-pins", is_flag=True, help="Also set the source's pins and guards, without asking."),
)


@command("export", data=False)
@click.option("--output", "-o", "file", metavar="FILE", help="Write this file, and not to standard output.")
@click.option("--active-only", is_flag=True, help="Leave out retracted memories.")
@click.option("--markdown", is_flag=True, help="Write a document to read, which cannot be imported.")
def export(call: Call, file: str | None, active_only: bool, markdown: bool) -> None:
    """Write out the whole store as JSON Lines.

    With --agent, only that agent's pool.
    """
    view = call.memory.unscoped() if call.agent is None else call.memory.scoped(call.agent)
    if call.agent is not None and not view.pools():
        call.output.warn(f"Nothing is stored for {call.agent}. See `awm pools`.")
    if file is None or file == "-":
        for line in view.transfer.lines(active_only=active_only, markdown=markdown):
            call.output.verbatim(line)
    else:
        view.transfer.export(file, active_only=active_only, markdown=markdown)
        call.output.show([Line(("Exported ", "green"), f"to {one_line(file)}.")])


@command("import")
@click.argument("file")
@click.option("--remap-agent", metavar="NAME", help="Give every agent's memories to this one.")
@click.option("--tie", metavar="NAME", help="Make this agent's pool the one of this folder's project.")
@_importing
@click.option("--include-retracted", is_flag=True, expose_value=False, help="Always so: they stay retracted.")
@reading.encoding_option
def import_(
    call: Call,
    encoding: str | None,
    file: str,
    remap_agent: str | None,
    tie: str | None,
    dedupe: bool,
    dry_run: bool,
    take_pins: bool,
) -> None:
    """Read an export, another tool's memories, or a table of notes.

    FILE is an awm export, the original AWM's database or export, a mem0 listing, or notes as CSV, JSON or JSON Lines.
    All of it is checked first, and nothing is imported twice. Notes that name no agent go to this project.
    """
    # A view that may write would give this folder a pool before the file's own aliases can.
    here = call.memory.read_only().agent
    with call.output.progress("Embedding") as progress:
        done = call.memory.unscoped().transfer.load(
            file,
            agent=here,
            remap_agent=remap_agent,
            encoding=encoding,
            dedupe=dedupe,
            dry_run=dry_run,
            take_pins=take_pins,
            progress=progress,
        )
    call.reply(done, _report(done))
    _offer_pins(call, [done])
    if not dry_run and (chosen := tie or _offer(call, done, here)):
        _tie(call, chosen, quietly=chosen == here)


@command("merge")
@click.option("--source", "sources", metavar="STORE", multiple=True, required=True, help="A store to read. Repeatable.")
@click.option("--target", metavar="STORE", help="The store to add to. The same as --db.")
@click.option("--remap", metavar="OLD=NEW", multiple=True, help="Rename an agent. Repeatable.")
@click.option("--remap-all-uuids", metavar="NAME", help="Rename every agent whose name is a UUID.")
@_importing
def merge(
    call: Call,
    sources: tuple[str, ...],
    target: str | None,
    remap: tuple[str, ...],
    remap_all_uuids: str | None,
    dedupe: bool,
    dry_run: bool,
    take_pins: bool,
) -> None:
    """Add other stores to this one.

    A source is a SQLite file, ours or the original AWM's, or a postgresql:// URL. All are checked first.
    """
    if target is not None and call.store not in (None, target):
        raise click.UsageError("Give --target or --db, not both.")
    if any("=" not in pair for pair in remap):
        raise click.UsageError("--remap takes OLD=NEW.")
    call.store = call.store if target is None else target
    renamed = dict(pair.split("=", 1) for pair in remap)
    with call.output.progress("Embedding") as progress:
        done = call.memory.unscoped().transfer.merge(
            sources,
            remap=renamed,
            remap_all_uuids=remap_all_uuids,
            dedupe=dedupe,
            dry_run=dry_run,
            take_pins=take_pins,
            progress=progress,
        )
    call.reply(done, (line for each in done for line in _report(each)))
    _offer_pins(call, done)


def _report(done: Imported) -> Iterator[Line]:
    yield Line(
        ("Would import " if done.dry_run else "Imported ", "green"),
        views.counted(done.added, "memory", "memories"),
        f" from {one_line(done.source)} ({_KINDS[done.kind]}).",
    )
    counts = {
        "Updated": done.updated,
        "Stored already": done.unchanged,
        "Duplicates": done.duplicates,
        "New edges": done.edges,
        "Checkpoints": done.checkpoints,
        "Turns": done.turns,
    }
    yield from (Line(f"{label}: {count:,}", indent=views.INDENT) for label, count in counts.items() if count)
    if done.agents:
        yield Line(f"Pools: {one_line(', '.join(done.agents))}", indent=views.INDENT)
    for remark in done.remarks:
        place = f"{one_line(remark.place)}: " if remark.place else ""
        yield Line((place, "dim"), (one_line(remark.message), "yellow"), indent=views.INDENT)
    for pin in done.pins:
        what = "Pin" if pin.kind == "pin" else f"Guard on the {pin.kind} {one_line(pin.pattern)}"
        state = "" if not pin.taken else ", would be set" if done.dry_run else ", set"
        text = one_line(f"{pin.concept}: {pin.content}")
        yield Line((f"{what}{state} ", "bold"), f"[{views.short(pin.memory_id)}] {text}", indent=views.INDENT)


def _offer_pins(call: Call, done: list[Imported]) -> None:
    offered = [pin for each in done if not each.dry_run for pin in each.pins if not pin.taken]
    if not offered:
        return
    if not reading.is_interactive() or call.as_json:
        call.output.note("The source's pins and guards were not set. To take them, run this again with --take-pins.")
    elif call.output.confirm("Set these pins and guards?"):
        store = call.memory.unscoped()
        for pin in offered:
            if pin.kind == "pin":
                store.pins.add(pin.memory_id)
            else:
                store.guards.add(pin.memory_id, **{f"{pin.kind}s": [pin.pattern]})
        call.output.note("They are set.")


def _offer(call: Call, done: Imported, here: str | None) -> str | None:
    """The imported pool that this project is to use, among those that no project leads to."""
    if places.is_server(call.settings.location) and (here in done.agents or call.memory.key):
        # A server's pools have the names that their projects give them, and only its administrator ties another.
        return None
    pools = call.memory.unscoped().pools()
    free = [pool.name for pool in pools if pool.kind == "agent" and pool.name in done.agents and not pool.aliases]
    if call.settings.agent or not free:
        return None
    if here in done.agents:
        return here if here in free else None
    if reading.is_interactive() and not call.as_json:
        if len(free) == 1:
            return free[0] if call.output.confirm(f"Use the pool {free[0]} for this project?") else None
        question = "Which of these pools is this project's? Press Enter for none"
        return click.prompt(question, "", type=click.Choice(["", *free]), show_choices=False, err=True) or None
    source = "URL" if "://" in done.source else shlex.quote(done.source)
    again = call.suggestion(f"import {source} --tie {shlex.quote(free[0])}")
    call.output.note(f"This project does not read these pools. To give it one, run in its folder: {again}")
    return None


def _tie(call: Call, agent: str, quietly: bool) -> None:
    store = call.memory.unscoped()
    previous = store.transfer.tie(agent, Path.cwd())
    if not quietly:
        call.output.note(f"This project now uses the pool {agent}.")
    if previous != agent and store.agents().get(previous):
        call.output.note(f"Its earlier memories stay in the pool {previous}.")
    if call.settings.agent not in (None, agent):
        call.output.warn(f"AWM_AGENT_ID or --agent still chooses {call.settings.agent} here.")
