"""`keys`."""

from collections.abc import Iterator, Sequence

import click

from awm.cli import views
from awm.cli.app import command, topic
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import DEFAULT_RATE_LIMIT, Key

keys = topic("keys", "Give a server's callers keys to some agents and workspaces.")


@command("create", group=keys)
@click.argument("name")
@click.option("--for-agent", "agents", metavar="NAME", multiple=True, help="An agent that it may act as. Repeatable.")
@click.option("--workspace", "workspaces", metavar="NAME", multiple=True, help="One that it may use. Repeatable.")
@click.option(
    "--read-workspace",
    "read_only_workspaces",
    metavar="NAME",
    multiple=True,
    help="One that it may only read. Repeatable.",
)
@click.option("--read-only", is_flag=True, help="It may recall, and change nothing.")
@click.option(
    "--rate-limit", type=click.IntRange(0), default=DEFAULT_RATE_LIMIT, help="Requests a minute; 0 lifts the limit."
)
def create(
    call: Call,
    name: str,
    agents: Sequence[str],
    workspaces: Sequence[str],
    read_only_workspaces: Sequence[str],
    read_only: bool,
    rate_limit: int,
) -> None:
    """Make a key, and print its token this once.

    It is for the agents named by `--for-agent` or `--agent`, and else for the agent NAME. A name that ends in `*`
    stands for all that begin so.
    """
    agents = [*agents, *filter(None, [call.agent])] or [name]
    made = call.memory.unscoped().keys.create(
        name,
        agents=agents,
        workspaces=workspaces,
        read_only_workspaces=read_only_workspaces,
        read_only=read_only,
        rate_limit=rate_limit or None,
    )
    call.reply(made, [Line(made.token)])
    call.output.note(f"Made the key {made.key.name}: {_allows(made.key)}. Its token cannot be shown again.")


@command("list", group=keys)
def list_keys(call: Call) -> None:
    """List the keys, revoked ones too."""
    found = call.memory.unscoped().keys.list()
    call.reply(found, _listed(found))
    if not found:
        call.output.note(f"There are no keys. Make one with `{call.suggestion('keys create NAME')}`.")


@command("revoke", group=keys)
@click.argument("key")
def revoke(call: Call, key: str) -> None:
    """End a key, by its id or name, at once and on every server."""
    revoked = call.memory.unscoped().keys.revoke(key)
    call.reply(revoked, [Line(f"Revoked {revoked.id}  {revoked.name}")])


@command("audit", group=keys)
@click.argument("key", required=False)
@click.option("-n", "--limit", default=50, help="How many requests.")
def audit(call: Call, key: str | None, limit: int) -> None:
    """Show the requests made with a key, or with any, newest first."""
    group = call.memory.unscoped().keys
    uses, names = group.audit(key, limit=limit), {each.id: each.name for each in group.list()}
    call.reply(uses, [Line(f"{views.moment(use.at)}  {use.status}  {names[use.key_id]}  {use.action}") for use in uses])
    if not uses:
        call.output.note("No request was made with " + ("that key." if key else "a scoped key."))


def _listed(found: Sequence[Key]) -> Iterator[Line]:
    for key in found:
        revoked = f"  (revoked {views.moment(key.revoked_at)})" if key.revoked_at else ""
        yield Line((key.id, "cyan"), "  ", (key.name, "bold"), f"  {_allows(key)}{revoked}")


def _allows(key: Key) -> str:
    return "; ".join(
        [
            f"{'reads' if key.read_only else 'reads and writes'} as {', '.join(key.agents)}",
            *([f"in {', '.join(key.workspaces)}"] if key.workspaces else []),
            *([f"only reads {', '.join(key.read_only_workspaces)}"] if key.read_only_workspaces else []),
            f"{key.rate_limit:,} requests a minute" if key.rate_limit else "no rate limit",
        ]
    )
