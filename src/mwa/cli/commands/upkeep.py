"""`mwa egress`, `mwa forget` and `mwa consolidate`."""

import os

import click

from mwa.cli import output
from mwa.cli.shared import db_option, json_option, open_agent
from mwa.errors import InvalidInput


@click.command()
@click.argument("state", type=click.Choice(["off", "on"]), required=False)
def egress(state: str | None) -> None:
    """Cut its tools off from the network, or let them back on.

    It holds at once, for every run in every process. Requests to the model go on. It cannot hold a command that has
    no sandbox, or an MCP server's own traffic.
    """
    from mwa.config import Home
    from mwa.ledger import Ledger

    # The kill switch must work even while the settings are broken.
    with Ledger(Home.from_env(os.environ).ledger) as ledger:
        if state:
            ledger.egress.set_killed(state == "off")
        if ledger.egress.killed:
            output.show("Egress is off: the tools' requests are refused. `mwa egress on` allows it again.")
        else:
            output.show("Egress is on, for the hosts in tools.egress.allow. `mwa egress off` stops it.")


@click.command()
@click.argument("id", required=False)
@click.option("--text", metavar="WORDS", help="Delete the memories that have these words, and cut them from all else.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@db_option
@json_option
def forget(id: str | None, text: str | None, yes: bool, db: str | None, as_json: bool) -> None:
    """Delete a memory or some words for good, from its memory and from its record of runs."""
    if (id is None) == (text is None):
        raise click.UsageError("Give a memory's ID, or --text.")
    with open_agent(db) as agent:
        if not yes:
            for engram in agent.forget(id, text=text, dry_run=True).memories:
                output.note(f"{engram.id[:8]}  {engram.concept}: {engram.content[:200]}")
            click.confirm("Forget this for good, also in its turns, runs and logs?", abort=True, err=True)
        done = agent.forget(id, text=text)
    if as_json:
        output.document(done)
        return
    for engram in done.memories:
        output.show(f"Forgot {engram.id[:8]}: {engram.concept}")
    output.show(f"Removed from: {', '.join([*done.changed, *done.backups]) or 'nothing else'}.")
    output.show("\n  ".join(["Out of reach:", *done.unreached]))


@click.command()
@db_option
@json_option
def consolidate(db: str | None, as_json: bool) -> None:
    """Let its memory sleep. That links what is new, and lets what is unused sink."""
    with open_agent(db) as agent:
        if (memory := agent.memory) is None:
            raise InvalidInput("AWM_INCOGNITO is set, so the memory is closed. Unset it.")
        slept = memory.consolidate()
    if as_json:
        output.document(slept)
        return
    figures = {
        "looked at": slept.engrams_processed,
        "groups": slept.clusters_found,
        "new links": slept.edges_created + slept.bridges_created,
        "faded": slept.memories_faded,
        "archived": slept.memories_archived,
    }
    output.show(f"The memory has slept ({', '.join(f'{what}: {number:,}' for what, number in figures.items())}).")
