"""`task`, with `add`, `update`, `done`, `list` and `next`."""

from collections.abc import Iterator
from typing import Any

import click

from awm.cli import hints, reading, views
from awm.cli.app import command, one_of, tag_option, topic
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Engram, Priority, TaskStatus

task = topic("task", "Keep tasks, with priorities and blockers.\n\nA task is a memory, and is recalled like any other.")


@command("add", group=task)
@click.argument("concept", metavar="TITLE")
@click.argument("content", metavar="[DETAILS]", required=False)
@click.option("--priority", type=one_of(Priority), default="medium", help="How soon it is due.")
@click.option("--blocked-by", metavar="ID", help="The task that must be done first.")
@tag_option("A tag, such as topic=uploads.")
@click.option("--workspace", metavar="NAME", help="Share it with the agents that set AWM_WORKSPACE to this.")
@reading.encoding_option
def add(call: Call, encoding: str | None, concept: str, content: str | None, **details: Any) -> None:
    """Add a task.

    DETAILS are read from standard input if they are `-`.
    """
    content = concept if content is None else reading.content(content, encoding)
    added = call.memory.tasks.add(concept, content, origin="user", **details)
    call.reply(added, [_changed("Added", added)])


@command("update", group=task)
@click.argument("id")
@click.option("--status", type=one_of(TaskStatus), help="Where it stands.")
@click.option("--priority", type=one_of(Priority), help="How soon it is due.")
@click.option("--blocked-by", metavar="ID", help="The task that must be done first.")
@click.option("--unblock", is_flag=True, help="It no longer waits for another task.")
def update(call: Call, id: str, **changes: Any) -> None:
    """Change a task's status, priority or blocker."""
    if all(value in (None, False) for value in changes.values()):
        raise click.UsageError("Give --status, --priority, --blocked-by or --unblock.")
    if changes["unblock"] and changes["blocked_by"] is not None:
        raise click.UsageError("Give --blocked-by or --unblock, not both.")
    _update(call, "Updated", id, **changes)


@command("done", group=task)
@click.argument("id")
def done(call: Call, id: str) -> None:
    """Finish a task, and free those that waited for it."""
    _update(call, "Finished", id, status="done")


@command("list", group=task)
@click.option("--status", type=one_of(TaskStatus), help="Only tasks with this status.")
@click.option("--all", "include_done", is_flag=True, help="Finished tasks too.")
def list_tasks(call: Call, status: TaskStatus | None, include_done: bool) -> None:
    """List unfinished tasks, by priority."""
    if include_done and status:
        raise click.UsageError("Give --all or --status, not both.")
    found = call.memory.tasks.list(status, include_done=include_done)
    width = max((len(_state(each)) for each in found), default=0)
    call.reply(found, (views.row(each, (_state(each).ljust(width), "magenta")) for each in found))
    if not found:
        hints.explain_nothing(call, "No tasks found.")


@command("next", group=task)
def next_task(call: Call) -> None:
    """Show what to do now.

    A task in progress comes before an open one, then the higher priority, then the older task.
    """
    found = call.memory.tasks.next()
    call.reply(found, _in_full(found) if found else [])
    if found is None:
        hints.explain_nothing(call, "No task is open or in progress.")


def _update(call: Call, verb: str, id: str, **changes: Any) -> None:
    waiting = call.memory.tasks.list("blocked")
    changed = call.memory.tasks.update(id, **changes)
    freed = [each for each in waiting if each.blocked_by == changed.id and changed.task_status == "done"]
    call.reply(changed, [_changed(verb, changed), *(views.done("Freed", each) for each in freed)])


def _changed(verb: str, engram: Engram) -> Line:
    return views.done(verb, engram, (f" ({_state(engram)})", "magenta"))


def _in_full(engram: Engram) -> Iterator[Line]:
    yield Line(*views.heading(engram, (_state(engram), "magenta")))
    if engram.content != engram.concept:
        yield views.body(engram.content)


def _state(engram: Engram) -> str:
    return views.task_state(engram) or ""
