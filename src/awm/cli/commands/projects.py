"""Commands for what differs between projects: their pools, trust and capture."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from awm import preferences
from awm.cli import views
from awm.cli.app import Call, command
from awm.cli.output import Line, as_fields
from awm.errors import InvalidInput, NotFound, ReadOnly
from awm.records import Pool
from awm.text.printable import one_line


@command("pools")
def pools(call: Call) -> None:
    """List every pool, with its size and the projects that lead to it.

    A `*` marks the pool that this folder writes to, and a `+` the workspaces that it reads too.
    """
    # A view that may write would give this folder a pool just for asking.
    here = call.memory.read_only()
    read = {(pool.kind, pool.name) for pool in here.pools()}
    found = here.unscoped().pools()
    marks = [("*" if pool.kind == "agent" else "+") if (pool.kind, pool.name) in read else " " for pool in found]
    data = [as_fields(pool) | {"here": mark != " "} for pool, mark in zip(found, marks, strict=True)]
    call.reply(data, _pools(found, marks))
    if "*" not in marks:
        call.output.note(f"Nothing is stored for this folder yet. Its pool will be {here.agent}.")


def _pools(found: Sequence[Pool], marks: Sequence[str]) -> Iterator[Line]:
    names = [one_line(pool.name) for pool in found]
    width = max(map(len, names), default=0)
    for pool, name, mark in zip(found, names, marks, strict=True):
        size = views.memories(pool.memories) + (" (workspace)" if pool.kind == "workspace" else "")
        yield Line((f"{mark} ", "green"), (name.ljust(width), "bold"), f"  {size}")
        for alias in pool.aliases:
            yield Line((one_line(alias.replace(":", " ", 1)), "dim"), indent=2 * views.INDENT)


@command("trust")
@click.argument("folder", required=False, type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--remove", is_flag=True, help="Stop trusting it.")
@click.option("--list", "listing", is_flag=True, help="List the trusted folders instead.")
def trust(call: Call, folder: Path | None, remove: bool, listing: bool) -> None:
    """Let a project's own settings count.

    Until then, an `AWM_AGENT_ID` in its `.mcp.json` is ignored, so that a cloned repository cannot pick another
    project's pool. FOLDER is the one that holds the file: by default this one if it does, else the checkout's root.
    Trust does not extend to the folders in it.
    """
    home = str(call.settings.home)
    if listing:
        if folder or remove:
            raise click.UsageError("--list takes no FOLDER and no --remove.")
        trusted = sorted(path for path, chosen in preferences.choices(home, "trusted").items() if chosen)
        call.reply(trusted, (Line(one_line(path)) for path in trusted))
        return
    folder = folder or (Path.cwd() if Path(".mcp.json").is_file() else _project_root())
    _require_writable(call)
    if remove and not preferences.trusts(home, str(folder)):
        raise NotFound(f"{folder} is not trusted. See `awm trust --list`.")
    if not remove and not folder.is_dir():
        raise InvalidInput(f"There is no folder {folder}.")
    preferences.choose(home, "trusted", str(folder), not remove)
    line = Line(("No longer trusting " if remove else "Trusting ", "green"), one_line(str(folder)))
    call.reply({"folder": str(folder), "trusted": not remove}, [line])


@command("capture")
@click.argument("state", required=False, type=click.Choice(["on", "off"]))
@click.option("--global", "everywhere", is_flag=True, help="For all projects. Off for all wins over a project's on.")
def capture(call: Call, state: str | None, everywhere: bool) -> None:
    """Switch capture on or off, or say whether it is on here, and why.

    Capture keeps the decisions, corrections and fixes of a conversation without being asked. The choice is for this
    checkout. With capture off, recall and notes written on purpose work as before, and what was captured stays.
    """
    if state is not None:
        _require_writable(call)
        folder = preferences.EVERYWHERE if everywhere else str(_project_root())
        preferences.choose(str(call.settings.home), "capture", folder, state == "on")
    elif everywhere:
        raise click.UsageError("Give on or off with --global.")
    is_on, reason = _capture_here(call)
    line = Line("Capture is ", ("on", "green") if is_on else ("off", "yellow"), f" here: {one_line(reason)}.")
    call.reply({"capture": is_on, "reason": reason}, [line])


def _capture_here(call: Call) -> tuple[bool, str]:
    if call.settings.incognito != "off":
        return False, "AWM_INCOGNITO is set"
    if not call.settings.capture:
        return False, "AWM_CAPTURE switches it off"
    home, here = str(call.settings.home), Path.cwd()
    is_on, chosen = preferences.captures(home, str(here)), preferences.choices(home, "capture")
    if chosen.get(preferences.EVERYWHERE) is False:
        return is_on, "it is off for all projects, until `awm capture on --global`"
    nearest = next((folder for folder in (here, *here.parents) if str(folder) in chosen), None)
    return is_on, f"it was switched {'on' if is_on else 'off'} for {nearest}" if nearest else "that is the default"


def _project_root() -> Path:
    from awm.git import root_of

    return root_of(Path.cwd())


def _require_writable(call: Call) -> None:
    if call.settings.incognito != "off":
        raise ReadOnly("AWM_INCOGNITO is set, so nothing is written. Unset it to change this choice.")
