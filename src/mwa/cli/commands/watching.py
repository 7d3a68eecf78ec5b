"""`mwa watch`."""

from typing import TYPE_CHECKING

import click

from mwa import wording
from mwa.cli import output
from mwa.cli.attending import Approvals
from mwa.cli.shared import db_option, interrupt, limit_options, on_signals, open_agent, until_signalled
from mwa.records import Limits, Run

if TYPE_CHECKING:
    from mwa.channels.mailbox import Mailbox


@click.command()
@click.option("--root", metavar="FOLDER", help="Holds inbox, outputs, outbox and done.  [usually the workspace]")
@click.option("--once", is_flag=True, help="Work what is there, and exit with 1 unless all of it is done.")
@click.option("--interval", type=click.FloatRange(0.05, 86_400), default=5, metavar="SECONDS", help="Between looks.")
@click.option("--encoding", metavar="NAME", help="Of files that are not UTF-8, such as cp1252.")
@limit_options
@db_option
def watch(
    root: str | None,
    once: bool,
    interval: float,
    encoding: str | None,
    max_steps: int | None,
    max_min: float | None,
    db: str | None,
) -> None:
    """Work each .md or .txt file that is put in an inbox folder."""
    from mwa.channels.mailbox import CHANNEL, Mailbox
    from mwa.channels.scheduler import Scheduler
    from mwa.models import Models
    from mwa.runner import Runner

    with open_agent(db) as agent:
        Models.of(agent._engine.config())
        mailbox = Mailbox(agent, root, limits=Limits(steps=max_steps, minutes=max_min), encoding=encoding)
        approvals, ended = Approvals(agent, CHANNEL), list[Run]()

        def look() -> None:
            ended[:] = [*(ended if once else ()), *_look(mailbox)]
            approvals.announce()

        if not once:
            with Runner(agent), Scheduler(agent):
                output.note(f"Watching {mailbox.inbox}. Ctrl-C ends.")
                until_signalled(interval, look)
            return
        with Runner(agent, channels=[CHANNEL]), on_signals(interrupt):
            look()
            while mailbox.busy:
                agent._engine.ledger.wait(agent._engine.ledger.version)
                look()
        if not ended and not mailbox.waiting:
            output.note(f"No task is in {mailbox.inbox}.")
        click.get_current_context().exit(int(mailbox.waiting or any(run.reason != "done" for run in ended)))


def _look(mailbox: "Mailbox") -> list[Run]:
    delivered = mailbox.tick()
    for run, report in delivered:
        output.show(f"{report}: {wording.closing_line(run)}")
    return [run for run, _ in delivered]
