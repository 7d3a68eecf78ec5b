"""`mwa schedule` and `mwa watch`: work that starts with nobody at the terminal."""

from typing import TYPE_CHECKING, Any

import click

from mwa import formatting
from mwa.cli import terminal
from mwa.cli.runs import announce_approval
from mwa.cli.terminal import db_option, interrupt, json_option, on_signals, open_agent, until_signalled
from mwa.records import TERMINAL, Limits, Run

if TYPE_CHECKING:
    from mwa.agent import Agent
    from mwa.channels.mailbox import Mailbox


@click.group(invoke_without_command=True)
@click.pass_context
def schedule(context: click.Context) -> None:
    """List, add, cancel and run scheduled jobs."""
    if context.invoked_subcommand is None:
        context.invoke(list_jobs)


@schedule.command("list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the jobs, and show the results that no terminal has shown yet."""
    from mwa.runs.jobs import describe

    with open_agent() as agent:
        jobs = agent.jobs.list()
        if as_json:
            terminal.document(jobs)
            return
        _report(agent)
        if not jobs:
            terminal.note("Nothing is scheduled.")
            return
        rows = [(job.id, job.channel, describe(job), formatting.one_line(job.instruction, 50)) for job in jobs]
        terminal.table([("JOB", "CHANNEL", "WHEN", "INSTRUCTION"), *rows])
        _warn_if_idle(agent)


@schedule.command()
@click.argument("instruction")
@click.option("--at", metavar="TIME", help='Once: HH:MM, or "YYYY-MM-DD HH:MM".')
@click.option("--in", "in_minutes", type=int, metavar="MINUTES", help="Once, after so many minutes.")
@click.option("--every", "every_minutes", type=int, metavar="MINUTES", help="Again and again.")
@click.option("--daily", "daily_at", metavar="HH:MM", help="Every day.")
@click.option("--cron", metavar="EXPRESSION", help='Five fields, such as "15 7 * * mon-fri".')
@click.option("--dir", "folder", metavar="FOLDER", help="Where it works. By default, a folder of its own.")
@db_option
def add(instruction: str, folder: str | None, db: str | None, **when: Any) -> None:
    """Schedule an instruction. Times are in your time zone."""
    from mwa.runs.jobs import describe

    if sum(value is not None for value in when.values()) != 1:
        raise click.UsageError("Say when, with exactly one of --at, --in, --every, --daily and --cron.")
    with open_agent(db) as agent:
        job = agent.jobs.add(instruction, channel=TERMINAL, folder=folder, **when)
        terminal.show(f"Job {job.id} runs {describe(job)}.")
        _warn_if_idle(agent)


@schedule.command()
@click.argument("id", metavar="JOB")
def cancel(id: str) -> None:
    """Cancel a job."""
    with open_agent() as agent:
        terminal.show(f"Cancelled: {formatting.one_line(agent.jobs.cancel(id).instruction, 100)}")


@schedule.command("run")
@db_option
def run_jobs(db: str | None) -> None:
    """Run jobs as they come due, until Ctrl-C. `mwa serve` does so too."""
    from mwa.agent import Runner
    from mwa.channels.scheduler import Scheduler

    with open_agent(db) as agent:
        agent.engine.models(agent.engine.config())
        approvals = ApprovalNotices(agent, TERMINAL)

        def look() -> None:
            approvals.announce()
            _report(agent)

        with Runner(agent), Scheduler(agent):
            terminal.note(
                f"Keeping the schedule, with {formatting.counted(len(agent.jobs.list()), 'job')}. Ctrl-C ends."
            )
            until_signalled(do=look)


def _report(agent: "Agent") -> None:
    runs = agent.engine.ledger.runs
    for ended in runs.unreported(TERMINAL):
        if runs.mark_reported(ended.id) and ended.job:
            terminal.show(f"Job {ended.job}: {formatting.one_line(ended.instruction, 100)}", bold=True)
            terminal.show(ended.summary)
            terminal.show(f"{formatting.closing_line(ended)}\n", dim=True)


def _warn_if_idle(agent: "Agent") -> None:
    from mwa.runs.jobs import NO_SCHEDULER, scheduler_is_running

    if not scheduler_is_running(agent.engine.ledger):
        terminal.note(NO_SCHEDULER, fg="yellow")


@click.command()
@click.option("--root", metavar="FOLDER", help="Holds inbox, outputs, outbox and done.  [usually the workspace]")
@click.option("--once", is_flag=True, help="Work what is there, and exit with 1 unless all of it is done.")
@click.option("--interval", type=click.FloatRange(0.05, 86_400), default=5, metavar="SECONDS", help="Between looks.")
@click.option("--encoding", metavar="NAME", help="Of files that are not UTF-8, such as cp1252.")
@terminal.max_steps
@terminal.max_min
@db_option
def watch(root: str | None, once: bool, interval: float, encoding: str | None, db: str | None, **limits: Any) -> None:
    """Work each .md or .txt file that is put in an inbox folder."""
    from mwa.agent import Runner
    from mwa.channels.mailbox import CHANNEL, Mailbox
    from mwa.channels.scheduler import Scheduler

    with open_agent(db) as agent:
        agent.engine.models(agent.engine.config())
        mailbox = Mailbox(agent, root, limits=Limits(**limits), encoding=encoding)
        approvals, ended = ApprovalNotices(agent, CHANNEL), list[Run]()

        def look() -> None:
            ended[:] = [*(ended if once else ()), *_look(mailbox)]
            approvals.announce()

        if not once:
            with Runner(agent), Scheduler(agent):
                terminal.note(f"Watching {mailbox.inbox}. Ctrl-C ends.")
                until_signalled(interval, look)
            return
        with Runner(agent, channels=[CHANNEL]), on_signals(interrupt):
            look()
            while mailbox.busy:
                agent.engine.ledger.wait(agent.engine.ledger.version)
                look()
        if not ended and not mailbox.waiting:
            terminal.note(f"No task is in {mailbox.inbox}.")
        click.get_current_context().exit(int(mailbox.waiting or any(run.reason != "done" for run in ended)))


def _look(mailbox: "Mailbox") -> list[Run]:
    delivered = mailbox.tick()
    for run, report in delivered:
        terminal.show(f"{report}: {formatting.closing_line(run)}")
    return [run for run, _ in delivered]


class ApprovalNotices:
    """Tells of each approval that a channel's runs wait for, once."""

    def __init__(self, agent: "Agent", channel: str) -> None:
        self._agent, self._channel, self._told = agent, channel, set[str]()

    def announce(self) -> None:
        waiting = self._agent.approvals()
        for approval in waiting:
            if approval.id not in self._told and self._agent.get(approval.run).channel == self._channel:
                announce_approval(approval)
        self._told = {approval.id for approval in waiting}
