"""`mwa run`, `mwa chat` and `mwa resume`."""

import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import awm
from mwa.cli import output
from mwa.cli.attending import attend
from mwa.cli.shared import Command, db_option, json_option, limit_options, open_agent
from mwa.errors import InvalidInput, NotFound
from mwa.records import TERMINAL, Limits, Run

if TYPE_CHECKING:
    from mwa.agent import Agent

_RESUMABLE = (None, "budget", "stuck", "error", "stopped")

folder_option = click.option("--dir", "folder", default=".", metavar="FOLDER", help="Where it works.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")


def all_limit_options(command: Command) -> Command:
    dollars, tokens = click.FloatRange(min=0, min_open=True), click.IntRange(min=1)
    click.option("--max-usd", type=dollars, metavar="N", help="A run's most US dollars.  [usually 2]")(command)
    click.option("--max-tokens", type=tokens, metavar="N", help="A run's most tokens.  [usually 400000]")(command)
    return limit_options(command)


def limits_of(max_steps: int | None, max_min: float | None, max_tokens: int | None, max_usd: float | None) -> Limits:
    return Limits(steps=max_steps, minutes=max_min, tokens=max_tokens, usd=max_usd)


@click.command()
@click.argument("instruction")
@folder_option
@click.option("--check", metavar="COMMAND", help="It is done only if this command succeeds.")
@click.option("--encoding", metavar="NAME", help="Of standard input that is not UTF-8, such as cp1252.")
@all_limit_options
@db_option
@quiet_option
@json_option
def run(
    instruction: str,
    folder: str,
    check: str | None,
    encoding: str | None,
    db: str | None,
    quiet: bool,
    as_json: bool,
    **limits: Any,
) -> None:
    """Carry out one instruction.

    It works until it is done, stuck or out of budget. The exit code is 0 only if it is done.
    Ctrl-C keeps the run, for `mwa resume`. With - as the INSTRUCTION, it is read from standard input.
    """
    if instruction == "-":
        instruction = awm.decode(sys.stdin.buffer.read(), encoding)
    with open_agent(db) as agent:
        start = _starter(agent, folder, limits_of(**limits), attended=output.is_interactive(), check=check)
        ended = attend(agent, partial(start, instruction), as_json=as_json, quiet=quiet)
        while ended.reason == "asked" and output.is_interactive() and not as_json and (answer := _read("Your answer")):
            ended = attend(agent, partial(start, answer, conversation=ended.conversation), quiet=quiet)
    exit_unless_done(ended)


@click.command()
@folder_option
@click.option("--continue", "-c", "continued", is_flag=True, help="Go on with the last conversation in this folder.")
@all_limit_options
@db_option
@quiet_option
def chat(folder: str, continued: bool, db: str | None, quiet: bool, **limits: Any) -> None:
    """Talk with it. Each message is a run that sees the earlier ones.

    Ctrl-C stops a run. /new starts a new conversation, and /exit or Ctrl-D ends the chat.
    """
    from mwa.models import Models

    with open_agent(db) as agent:
        start = _starter(agent, folder, limits_of(**limits), attended=True)
        place = Path(folder).expanduser().resolve()
        model = Models.of(agent._engine.config(place)).cheap.name
        earlier = (each for each in agent.runs(channel=TERMINAL, limit=500) if each.folder == place and not each.job)
        conversation = next((each.conversation for each in earlier), _new_name()) if continued else _new_name()
        output.note(f"Working in {place}, with {model}. /new starts afresh, and /exit ends.", dim=True)
        while (message := _read("You")) not in (None, "/exit", "/quit"):
            if message == "/new":
                conversation = _new_name()
            elif message:
                _turn(agent, partial(start, message, conversation=conversation), quiet)


@click.command()
@click.argument("id", metavar="[RUN]", required=False)
@all_limit_options
@quiet_option
@json_option
def resume(id: str | None, quiet: bool, as_json: bool, **limits: Any) -> None:
    """Go on with a run that did not finish.

    By default, that is the last one from a terminal. Its limits count afresh.
    """
    with open_agent() as agent:
        id = id or _last_unfinished(agent)
        ended = attend(agent, partial(agent.resume, id, limits=limits_of(**limits)), as_json=as_json, quiet=quiet)
    exit_unless_done(ended)


def exit_unless_done(run: Run) -> None:
    click.get_current_context().exit(0 if run.reason == "done" else 1)


def _starter(
    agent: "Agent", folder: str, limits: Limits, *, attended: bool, check: str | None = None
) -> Callable[..., Run]:
    from mwa.running.folders import checked_folder

    place = checked_folder(folder)
    if passed_over := agent._engine.config(place).untrusted:
        output.note(f"{passed_over} is ignored. If you wrote or have read it, run `awm trust` there.", fg="yellow")
    return partial(agent.run, folder=place, check=check, limits=limits, channel=TERMINAL, attended=attended)


def _turn(agent: "Agent", work: Callable[..., Run], quiet: bool) -> None:
    """Neither Ctrl-C nor a refused message ends the chat."""
    try:
        with suppress(KeyboardInterrupt, click.Abort):
            attend(agent, work, quiet=quiet)
    except InvalidInput as error:
        output.error(str(error))


def _last_unfinished(agent: "Agent") -> str:
    for each in agent.runs(channel=TERMINAL):
        if each.reason in _RESUMABLE and each.status != "running" and not each.job:
            return each.id
    raise NotFound("No run from the terminal is unfinished. `mwa runs` lists those of all channels.")


def _new_name() -> str:
    return secrets.token_hex(6)


def _read(prompt: str) -> str | None:
    """A line, or `None` at the end of the input."""
    with suppress(ImportError):
        if output.is_interactive():
            import readline  # noqa: F401 (gives `input` its line editing)
    try:
        return input(f"{prompt}> " if output.is_interactive() else "").strip()
    except EOFError:
        if output.is_interactive():
            output.note()
        return None
