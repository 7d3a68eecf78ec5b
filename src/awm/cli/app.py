"""The root of the command tree, and the decorator that gives each command what all of them share."""

from collections.abc import Callable
from contextlib import closing
from functools import wraps
from typing import Any, TypeVar, get_args

import click

from awm import __version__
from awm.cli import failures
from awm.cli.call import Call
from awm.errors import InvalidInput

Action = Callable[..., None]
Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of their definition, which keeps a topic together."""
        return list(self.commands)


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    # All of a call's contexts share `meta`, so an option may stand before or after the command's name.
    if value is not None:
        context.meta[f"awm.{option.name}"] = value


def _shared_options() -> list[click.Parameter]:
    return [
        click.Option(declarations, metavar=metavar, help=help, expose_value=False, callback=_remember)
        for declarations, metavar, help in [
            (["--db", "store"], "STORE", "A SQLite file or a postgresql:// URL."),
            (["--agent"], "NAME", "Whose memories. By default, those of this folder's project."),
        ]
    ]


@click.group(
    "awm",
    cls=Group,
    params=_shared_options(),
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(__version__, message="awm %(version)s")
@click.pass_context
def root(context: click.Context) -> None:
    """Local memory for AI agents: write what you learn, and recall what is still true.

    Wherever an ID is asked for, its first four or more characters will do.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def command(name: str, *, data: bool = True, group: click.Group = root) -> Callable[[Action], click.Command]:
    """Adds a command with `--db`, `--agent` and, if it prints data, `--json`. Its first argument is the `Call`."""

    def add(action: Action) -> click.Command:
        @click.pass_context
        @wraps(action)
        def run(context: click.Context, /, as_json: bool = False, **values: object) -> None:
            call = Call(context.obj, context.meta.get("awm.store"), context.meta.get("awm.agent"), as_json)
            try:
                with closing(call):
                    action(call, **values)
            except InvalidInput as error:
                raise InvalidInput(failures.respelled(str(error), context.command)) from error
            except BrokenPipeError:
                context.exit(failures.PIPE_CLOSED)

        added = group.command(name)(run)
        if data:
            added.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."))
        added.params += _shared_options()
        return added

    return add


def one_of(literal: object) -> click.Choice[str]:
    return click.Choice(get_args(literal))


def tag_option(help: str, flag: str = "--tag", name: str = "tags") -> Callable[[Decorated], Decorated]:
    return click.option(flag, name, metavar="TAG", multiple=True, help=f"{help} Repeatable.")
