"""`stats` and `activity`."""

from collections.abc import Iterator

import click

from awm.cli import hints, views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Activity, Metrics, Stats
from awm.text.printable import one_line

_MAX_NAMED_IDS = 3
_EVENT_WIDTH = 10


@command("stats")
@click.option("--hours", metavar="N", default=24, type=float, help="How far back the metrics look.")
def stats(call: Call, hours: float) -> None:
    """Show what is held, and how well it has served.

    A figure with nothing to count is left out, and is `null` in the JSON.
    """
    held, served = call.memory.stats(), call.memory.metrics(hours)
    blocks = [_held(call.memory.agent or "", held, served), _served(served)]
    call.reply({"stats": held, "metrics": served}, views.spaced(blocks))


@command("activity")
@click.option("--limit", metavar="N", default=50, help="The most lines.")
def activity(call: Call, limit: int) -> None:
    """List what was written, recalled and learned, newest first."""
    found = call.memory.activity(limit)
    call.reply(found, map(_event, found))
    if not found:
        hints.explain_nothing(call, "No activity yet.")


def _held(agent: str, held: Stats, served: Metrics) -> Iterator[Line]:
    stages = {"active": held.active, "staging": held.staging, "fading": held.fading, "archived": held.archived}
    age = served.mean_edge_age_days
    yield Line((f"{one_line(agent)} holds {views.counted(held.total, 'memory', 'memories')}", "bold"))
    yield from views.fields(
        [
            ("current", ", ".join(f"{count:,} {stage}" for stage, count in stages.items())),
            ("retired", f"{held.superseded:,} superseded, {held.retracted:,} retracted"),
            ("retraction rate", _percent(served.retraction_rate)),
            ("mean confidence", f"{held.mean_confidence:.2f}" if any(stages.values()) else None),
            ("associations", f"{held.associations:,}" + ("" if age is None else f", {age:,.1f} days old on average")),
            ("syntheses", f"{served.syntheses:,}"),
            ("open conflicts", f"{held.open_conflicts:,}"),
        ]
    )


def _served(served: Metrics) -> Iterator[Line]:
    p50, p95 = served.p50_latency_ms, served.p95_latency_ms
    yield Line(("In the last " + ("hour" if served.hours == 1 else f"{served.hours:g} hours"), "bold"))
    yield from views.fields(
        [
            ("writes", f"{served.writes:,}, and {served.reinforced:,} reinforced"),
            ("recalls", f"{served.recalls:,}"),
            ("latency", None if p50 is None else f"p50 {p50:,.1f} ms, p95 {p95:,.1f} ms"),
            ("outdated hits", f"{served.stale_hits:,}"),
            ("precision", _percent(served.precision, f" useful, of {views.counted(served.feedback, 'verdict')}")),
            ("edge utility", _percent(served.edge_utility, " of associations were used")),
            ("staged", f"{served.staged:,}; {served.promoted:,} promoted, {served.discarded:,} archived"),
            ("staging precision", _percent(served.staging_precision, " of those settled were promoted")),
            ("revived", f"{served.discard_regret:,}"),
        ]
    )


def _percent(share: float | None, of: str = "") -> str | None:
    return None if share is None else f"{share:.0%}{of}"


def _event(line: Activity) -> Line:
    more = len(line.memory_ids) - _MAX_NAMED_IDS
    ids = " ".join(map(views.short, line.memory_ids[:_MAX_NAMED_IDS])) + (f" +{more:,}" if more > 0 else "")
    query = f'"{views.preview(line.query)}"' if line.query else ""
    event = line.event.ljust(_EVENT_WIDTH) if ids or query else line.event
    spans = [(event, "bold"), (query, ""), (ids, "cyan")]
    return Line(
        (views.moment(line.at), "dim"), *(part for span in spans if span[0] for part in ("  ", span)), clipped=True
    )
