"""The `awm` command. It parses, calls the library and formats, and imports nothing heavy until a command runs."""

from collections.abc import Sequence

import click

from awm.cli import app
from awm.cli.commands import root
from awm.cli.output import Output


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit code."""
    with Output() as output:
        try:
            return int(root.main(arguments, prog_name="awm", obj=output, standalone_mode=False) or 0)
        except (click.Abort, KeyboardInterrupt):
            return app.INTERRUPTED
        except app.EXPECTED as error:
            output.error(app.describe(error))
            return error.exit_code if isinstance(error, click.ClickException) else app.FAILED
