"""`consolidate`, and `sleep` with its single steps."""

from collections.abc import Iterator

import click

from awm.cli import views
from awm.cli.app import command, topic
from awm.cli.call import Call
from awm.cli.output import Line
from awm.errors import ModelError
from awm.records import Consolidation


@command("consolidate")
@click.option("--dry-run", is_flag=True, help="Only say what it would do.")
def consolidate(call: Call, dry_run: bool) -> None:
    """Sleep: link what is new, and let what is unused sink.

    It first makes the vectors and the checks for changed facts that are still due, except in a dry run. No text is
    changed or deleted, and it may be interrupted.
    """
    if not dry_run:
        _catch_up(call)
    done = call.memory.consolidate(dry_run=dry_run)
    call.reply(done, _report("Would consolidate" if dry_run else "Consolidated", done))
    if waiting := call.memory.stats().open_conflicts:
        call.output.note(f"{views.counted(waiting, 'open conflict')} to settle: {call.suggestion('review')}")


sleep = topic("sleep", "Run one step of `consolidate`, or try what time does.")


@command("evict", group=sleep)
@click.option("--max-active", metavar="N", type=int, help="The cap. By default, AWM_MAX_ACTIVE.")
def evict(call: Call, max_active: int | None) -> None:
    """Archive what is over the cap, and trim hubs' associations.

    An archived memory keeps its text, and returns on a strong match.
    """
    done = call.memory.sleep.evict(max_active)
    call.reply(done, _report("Ran eviction", done))
    if max_active is None and call.settings.max_active is None:
        call.output.note("No cap is set, so no memory was archived. Give --max-active, or set AWM_MAX_ACTIVE.")


@command("decay", group=sleep)
@click.option(
    "--half-life", "half_life_days", metavar="DAYS", type=float, help="By default, that of `awm consolidate`."
)
def decay(call: Call, half_life_days: float | None) -> None:
    """Weaken learned associations by the time since their last use."""
    steps = call.memory.sleep
    done = steps.decay_edges() if half_life_days is None else steps.decay_edges(half_life_days)
    call.reply(done, _report("Ran decay", done))


@command("time-warp", group=sleep)
@click.argument("days", type=float)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def time_warp(call: Call, days: float, yes: bool) -> None:
    """Backdate every memory for good, as an experiment.

    It cannot be undone, so try it on a copy of the store. At a terminal, it asks first.
    """
    span = f"{days:g} {'day' if days == 1 else 'days'}"
    if not yes:
        call.confirm(f"Backdate all that {call.memory.agent} remembers by {span}, for good?", "Nothing was backdated.")
    count = call.memory.sleep.time_warp(days)
    line = Line(("Backdated ", "green"), f"{views.counted(count, 'memory', 'memories')} by {span}.")
    call.reply({"backdated": count}, [line])


def _catch_up(call: Call) -> None:
    try:
        with call.output.progress("Catching up") as progress:
            call.memory.catch_up(progress)
    except ModelError as error:
        # Most of sleep needs no model.
        call.output.warn(str(error))


def _report(verb: str, done: Consolidation) -> Iterator[Line]:
    counts = [
        ("memories examined", done.engrams_processed),
        ("clusters found", done.clusters_found),
        ("syntheses written", done.syntheses_created),
        ("associations made", done.edges_created),
        ("associations strengthened", done.edges_strengthened),
        ("bridges made", done.bridges_created),
        ("associations weakened", done.edges_decayed),
        ("associations dropped", done.edges_pruned),
        ("hubs' associations scaled", done.edges_normalized),
        ("confidences adjusted", done.confidence_adjusted),
        ("memories faded", done.memories_faded),
        ("unused memories archived", done.memories_archived),
        ("near-copies archived", done.redundancy_pruned),
        ("staged memories promoted", done.staging_promoted),
        ("staged memories archived", done.staging_discarded),
        ("archived over the cap", done.evicted),
    ]
    changes = [(name, f"{count:,}") for name, count in counts if count]
    yield Line((verb, "green"), ":" if changes else ": nothing to change.")
    yield from views.fields(changes)
