"""Commands that look after the store: consolidation, statistics, indexes and health."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import click

from awm import validation
from awm.cli import app, views
from awm.cli.app import Call, command, topic
from awm.cli.output import Line
from awm.errors import AwmError, ModelError
from awm.records import Activity, Consolidation, Health, Metrics, Stats
from awm.text.dates import timestamp
from awm.text.printable import one_line

sleep = topic("sleep", "Run one step of `consolidate`, or try what time does.")

_MAX_NAMED_IDS = 3
_EVENT_WIDTH = 10
_HEALTH_SECONDS = 10
_MAX_HEALTH_BYTES = 1 << 16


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
    line = Line(("Backdated ", "green"), f"{views.memories(count)} by {span}.")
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
        app.explain_nothing(call, "No activity yet.")


def _held(agent: str, held: Stats, served: Metrics) -> Iterator[Line]:
    stages = {"active": held.active, "staging": held.staging, "fading": held.fading, "archived": held.archived}
    age = served.mean_edge_age_days
    yield Line((f"{one_line(agent)} holds {views.memories(held.total)}", "bold"))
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


@command("reindex")
@click.option("--missing", is_flag=True, help="Only make the missing vectors and checks. This resumes a reindex.")
def reindex(call: Call, missing: bool) -> None:
    """Rebuild the keyword and vector indexes from the text.

    It covers every agent's memories, unless `--agent` is given. The store stays in use meanwhile.
    """
    memory = call.memory.unscoped() if call.agent is None else call.memory
    with call.output.progress("Embedding") as progress:
        count = memory.catch_up(progress) if missing else memory.reindex(progress)
    call.reply({"indexed": count}, [Line(("Indexed ", "green"), views.memories(count), ".")])


@command("health")
@click.option("--port", metavar="N", type=int, help="Ask the server on this loopback port instead.")
def health(call: Call, port: int | None) -> None:
    """Check the store and the models, or a running server.

    Without its models the memory still works, on keywords: that is a warning, and the exit code is 0.
    """
    if port is None:
        state = call.memory.health()
        call.reply(state, _local_health(state))
        call.output.warn(state.degraded and f"Degraded, because {state.degraded}.")
    else:
        reply = _server_health(validation.integer("port", port, 1, 65535))
        call.reply(reply, [_verdict(reply["version"], reply["timestamp"])])
        call.output.warn(reply.get("degraded") and f"Degraded, because {reply['degraded']}.")


def _server_health(port: int) -> dict[str, Any]:
    """The reply of `/health`. Unlike `urllib`, `http.client` uses no proxy and follows no redirect."""
    from http.client import HTTPConnection, HTTPException

    not_ours = AwmError(f"What answers on port {port} is not an awm server. Check --port.")
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=_HEALTH_SECONDS)) as connection:
            connection.request("GET", "/health")
            response = connection.getresponse()
            reply = json.loads(response.read(_MAX_HEALTH_BYTES))
    except (HTTPException, ValueError) as error:
        raise not_ours from error
    except OSError as error:
        cause = error.strerror or error
        raise AwmError(f"No server answers on port {port} ({cause}). Start it: awm serve --port {port}") from error
    if not isinstance(reply, dict):
        raise not_ours
    if response.status != 200 and "error" in reply:
        raise AwmError(f"The server on port {port} answered {response.status}: {reply['error']}")
    if reply.get("status") != "ok" or not {"version", "timestamp"} <= reply.keys():
        raise not_ours
    return reply


def _local_health(state: Health) -> Iterator[Line]:
    yield _verdict(state.version, timestamp(datetime.now(UTC)))
    yield from views.fields(
        [
            ("store", state.store),
            ("format", state.format),
            ("embedder", state.embedder or "none"),
            ("no vector", _backlog(state.pending_embeddings)),
            ("unchecked", _backlog(state.pending_checks)),
        ]
    )


def _backlog(count: int) -> str | None:
    return f"{views.memories(count)}; run `awm reindex --missing`" if count else None


def _verdict(version: str, time: str) -> Line:
    return Line(("OK", "bold green"), f" — v{version} ({time})")
