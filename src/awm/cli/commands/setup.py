"""Commands that connect an agent's client to the memory, and check the connection."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

import awm
from awm.cli import app
from awm.cli.app import Call, command
from awm.cli.output import Line
from awm.errors import AwmError, InvalidInput

if TYPE_CHECKING:
    from awm.setup.doctor import Sections
    from awm.setup.install import Outcome

_CLIENTS = click.Choice(["claude-code", "codex", "cursor", "http"])
_MARKS = {"ok": ("[+]", "green"), "warning": ("[~]", "yellow"), "failure": ("[x]", "bold red")}


@command("setup")
@click.argument("client", type=_CLIENTS, default="claude-code")
@click.option("--global", "everywhere", is_flag=True, help="For all of your projects, not only this folder.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--uninstall", is_flag=True, help="Take out what set-up added. The memories stay.")
@click.option("--agent-id", "agent", metavar="NAME", help="The same as --agent.")
@click.option("--db-path", "store", metavar="STORE", help="The same as --db.")
@click.option("--no-instructions", "--no-claude-md", is_flag=True, help="Add no lines on when to write a note.")
@click.option("--no-hooks", is_flag=True, help="Only the tools: nothing is recalled or captured unasked.")
@click.option("--no-models", is_flag=True, help="Leave fetching the models to the first conversation.")
@click.option("--hook-port", metavar="N", type=int, help="The background server's port, if it is free.")
def setup(
    call: Call,
    client: str,
    everywhere: bool,
    dry_run: bool,
    uninstall: bool,
    agent: str | None,
    store: str | None,
    no_instructions: bool,
    no_hooks: bool,
    no_models: bool,
    hook_port: int | None,
) -> None:
    """Connect Claude Code, Codex or Cursor to the memory.

    It adds the MCP server, the hooks and a few lines of instructions, and keeps all else in the client's files.
    The default is `claude-code`. `http` only writes instructions for an agent that calls `awm serve`.
    """
    from awm.setup import clients, install, receipts

    place = clients.located(client, everywhere, Path.cwd(), os.environ)
    if uninstall:
        outcome = install.uninstall(place, os.environ, dry_run=dry_run)
    else:
        store, agent = (
            _either(store, call.store, "--db-path and --db"),
            _either(agent, call.agent, "--agent-id and --agent"),
        )
        wanted = replace(
            place,
            program=clients.find_program("awm"),
            hook_program=clients.find_program("awm-hook"),
            variables=receipts.variables(os.environ, store, agent, hook_port),
            hooks=not no_hooks,
            instructions=not no_instructions,
        )
        outcome = install.install(wanted, os.environ, dry_run=dry_run)
        if not (dry_run or no_models):
            if not wanted.variables.get("AWM_URL"):
                call.output.note("Checking the store and the models. Fetching those takes a while the first time.")
            outcome.warnings += _prepare(awm.Settings.from_env(os.environ | wanted.variables))
    call.reply(outcome, _changes(outcome, dry_run))
    for warning in outcome.warnings:
        call.output.warn(warning)


@command("doctor")
@click.argument("targets", metavar="[CLIENT]...", type=_CLIENTS, nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every client that is set up. This is the default.")
def doctor(call: Call, targets: tuple[str, ...], every: bool) -> None:
    """Try the whole path from each client to the store, and name each fix.

    `[+]` is well, `[~]` is a warning, and `[x]` is a failure, which makes the exit code 1.
    """
    from awm.setup import receipts
    from awm.setup.doctor import examine

    flagged = receipts.variables(os.environ, call.store, call.agent, None) if call.store or call.agent else {}
    sections = examine(() if every else targets, Path.cwd(), os.environ | flagged)
    well = all(finding.status != "failure" for findings in sections.values() for finding in findings)
    call.reply({"ok": well, "checks": sections}, _findings(sections))
    if not well:
        raise click.exceptions.Exit(app.FAILED)


def _either(one: str | None, other: str | None, flags: str) -> str | None:
    if None not in (one, other) and one != other:
        raise InvalidInput(f"{flags} mean the same, and differ. Give one of them.")
    return other if one is None else one


def _prepare(settings: "awm.Settings") -> list[str]:
    """The client's files are written by now, so a fault here is a warning."""
    try:
        with awm.Memory(settings=settings) as memory:
            degraded = memory.health().degraded
    except AwmError as error:
        return [f"The memory cannot be opened yet. {error}"]
    return [f"Recall works on keywords only, because {degraded}."] if degraded else []


def _changes(outcome: "Outcome", dry_run: bool) -> Iterator[Line]:
    for each in outcome.changed:
        action = f"Would have {each.action}" if dry_run else each.action.capitalize()
        yield Line((f"{action} ", "green"), each.path, (f" ({', '.join(each.what)})", "dim"))
    if not outcome.changed:
        yield Line("Nothing to change.")
    if outcome.steps and not dry_run:
        yield Line(("\nNext:", "bold"))
        yield from (Line(step, indent=2) for step in [*outcome.steps, "`awm doctor` checks the whole path."])


def _findings(sections: "Sections") -> Iterator[Line]:
    for heading, findings in sections.items():
        yield Line((heading, "bold"))
        for finding in findings:
            yield Line(_MARKS[finding.status], f" {finding.subject}: {finding.detail}", indent=2)
            if finding.fix:
                yield Line(("Fix: ", "bold"), finding.fix, indent=6)
