"""`show` and `list`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from awm.cli import hints, views
from awm.cli.app import command, one_of, tag_option
from awm.cli.call import Call
from awm.cli.output import Line
from awm.cli.serializing import as_fields
from awm.records import Association, Engram, Order, SortKey, Stage, Status

_MAX_ASSOCIATIONS = 10


@command("show")
@click.argument("id")
def show(call: Call, id: str) -> None:
    """Show one memory in full, current or not.

    It says what has become of the code that the memory names. Its strongest associations follow,
    and `--json` has them all.
    """
    from awm import anchors

    engram = call.memory.get(id)
    states = anchors.states(Path.cwd(), engram.anchors)
    versions = call.memory.history(engram.id).versions
    replaced = [old for old in versions if engram.id in (old.superseded_by, old.retracted_by)]
    edges = sorted(call.memory.associations(engram.id), key=lambda edge: -edge.weight)
    lines = [*views.details(engram, replaced, states), *_associations(call, engram, edges)]
    call.reply(as_fields(engram) | {"anchor_states": states, "associations": edges}, lines)


def _associations(call: Call, engram: Engram, edges: Sequence[Association]) -> Iterator[Line]:
    shown = edges[:_MAX_ASSOCIATIONS]
    others = [call.memory.get(edge.target if edge.source == engram.id else edge.source) for edge in shown]
    if shown:
        yield Line()
        yield from views.associations(engram, zip(shown, others, strict=True))
    if weaker := len(edges) - len(shown):
        yield views.remark(f"and {weaker:,} more, which --json lists", "dim")


@command("list")
@click.argument("text", required=False)
@click.option("--concept", help="Only memories with exactly this concept.")
@tag_option("Only memories with this tag.")
@tag_option("Only memories with at least one of these tags.", "--any-tag", "any_tags")
@tag_option("Only memories without this tag.", "--no-tag", "no_tags")
@click.option("--stage", type=one_of(Stage), help="Only memories at this stage.")
@click.option("--status", "statuses", type=one_of(Status), multiple=True, help="These, not current ones. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="Memories of every status.")
@click.option("--sort", "sort_by", type=one_of(SortKey), default="created_at", help="What to sort by.")
@click.option("--order", type=one_of(Order), default="desc", help="Which way to sort.")
@click.option("--limit", metavar="N", default=50, help="The most memories.")
@click.option("--offset", metavar="N", default=0, help="How many to skip.")
def list_memories(
    call: Call, statuses: Sequence[Status], everything: bool, limit: int, offset: int, **filters: Any
) -> None:
    """List current memories by exact conditions, newest first.

    TEXT must occur in the concept or the content, in any letter case.
    """
    if everything and statuses:
        raise click.UsageError("Give --all or --status, not both.")
    statuses = get_args(Status) if everything else statuses or ("current",)
    found = call.memory.search(statuses=statuses, limit=limit, offset=offset, **filters)
    call.reply(found, views.rows(found))
    if not found:
        hints.explain_nothing(call, "Nothing found.")
    elif len(found) == limit and call.memory.search(statuses=statuses, limit=1, offset=offset + limit, **filters):
        call.output.note(f"There are more. Raise --limit, or go on with --offset {offset + limit}.")
