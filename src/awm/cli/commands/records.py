"""Commands that query memories as records, by their tags and references."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from awm.cli import app, views
from awm.cli.app import Call, command, one_of, tag_option
from awm.cli.output import Line
from awm.records import Engram, Order, Resolution, Status
from awm.text.printable import one_line

_limit_option = click.option("--limit", metavar="N", type=int, help="The most memories.")


@command("latest")
@click.argument("prefix")
@tag_option("Only memories with this tag.")
@click.option(
    "--sort",
    "sort_by",
    type=click.Choice(["created_at", "sequence"]),
    default="created_at",
    help="What makes one the latest. By sequence, those with none are left out.",
)
@app.status_option
@_limit_option
def latest(call: Call, prefix: str, statuses: Sequence[Status], **options: Any) -> None:
    """List the newest memory for each value of a tag.

    `awm latest service` gives one memory for `service=api`, one for `service=web`, and so on.
    """
    _reply(call, prefix, call.memory.records.latest_by_tag(prefix, statuses=statuses or ("current",), **options))


@command("top")
@click.argument("prefix")
@app.tag_filters
@click.option("--order", type=one_of(Order), default="desc", help="Which way to sort.")
@app.status_option
@_limit_option
def top(call: Call, prefix: str, statuses: Sequence[Status], **options: Any) -> None:
    """List memories by the number in a tag, highest first.

    `awm top weight` puts `weight=10` before `weight=7`. Values that are no number come last.
    """
    _reply(call, prefix, call.memory.records.top_by(prefix, statuses=statuses or ("current",), **options))


@command("resolve")
@click.argument("id", required=False)
@click.option("--concept", help="Instead of ID: the newest current memory with this concept.")
@tag_option("With `--concept`: it must have this tag.")
def resolve(call: Call, id: str | None, concept: str | None, tags: Sequence[str]) -> None:
    """Say what later memories have made of one.

    It is active or superseded, or else resolved, subverted or abandoned by the newest memory that was written with
    such a `--ref` to it.
    """
    if (id is None) == (concept is None) or (tags and id is not None):
        raise click.UsageError("Give either ID, or --concept with any --tag.")
    resolution = call.memory.records.resolve(id, concept=concept, tags=tags)
    call.reply(resolution, _resolution(call, resolution))


@command("sequence")
@click.option("--workspace", metavar="NAME", help="Count in this workspace, and not in the agent's own memories.")
def sequence(call: Call, workspace: str | None) -> None:
    """Reserve the next sequence number, and print it.

    No two calls get the same number. Give it to `awm write --sequence`.
    """
    number = call.memory.records.next_sequence(workspace=workspace)
    call.reply({"sequence": number}, [Line(str(number))])


def _reply(call: Call, prefix: str, found: Sequence[Engram]) -> None:
    start = prefix.strip().casefold()
    values = [one_line(" ".join(tag for tag in each.tags if tag.casefold().startswith(start))) for each in found]
    width = max(map(len, values), default=0)
    rows = (views.row(each, (value.ljust(width), "magenta")) for each, value in zip(found, values, strict=True))
    call.reply(found, rows)
    if not found:
        app.explain_nothing(call, "Nothing found.")


def _resolution(call: Call, resolution: Resolution) -> Iterator[Line]:
    yield Line(*views.heading(resolution.engram, (resolution.state, "magenta")))
    for event in resolution.events:
        yield views.row(call.memory.get(event.id), (f"{event.type} it", "yellow"), indent=views.INDENT)
