"""The list of things to do."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from awm.mcp import replies
from awm.mcp.toolbox import Call, tool
from awm.recall import rendering
from awm.records import Priority, TaskStatus

MAX_LISTED = 50


@tool("adds")
def memory_task_add(
    call: Call,
    concept: str,
    content: str,
    tags: Sequence[str] = (),
    priority: Priority = "medium",
    blocked_by: Annotated[str | None, Field(description="Task id")] = None,
) -> str:
    """Use to note a to-do that must outlast this conversation."""
    task = call.memory.tasks.add(
        concept, content, tags=tags, priority=priority, blocked_by=blocked_by or None, origin="agent"
    )
    return f"Task created {replies.dated(task)}: {replies.task_state(task)}.\nID: {task.id}"


@tool("overwrites")
def memory_task_update(
    call: Call,
    task_id: str,
    status: TaskStatus | None = None,
    priority: Priority | None = None,
    blocked_by: Annotated[str | None, Field(description="Task id; empty unblocks")] = None,
) -> str:
    """Use when a to-do is started, done, blocked or changes priority."""
    task = call.memory.tasks.update(
        task_id, status=status, priority=priority, blocked_by=blocked_by or None, unblock=blocked_by == ""
    )
    return f"Updated {replies.dated(task)}: {replies.task_state(task)}."


@tool("reads")
def memory_task_list(call: Call, status: TaskStatus | None = None, include_done: bool = False) -> str:
    """Use to review the to-dos, most urgent first."""
    tasks = call.memory.tasks.list(status, include_done=include_done)
    listed = rendering.fenced([replies.entry(task, replies.task_state(task)) for task in tasks[:MAX_LISTED]])
    more = f"And {len(tasks) - MAX_LISTED} more. Narrow the list by status." if len(tasks) > MAX_LISTED else None
    return replies.lines(listed or "No tasks.", more)


@tool("reads")
def memory_task_next(call: Call) -> str:
    """Use to pick what to do now: the top unblocked to-do, in full."""
    if (task := call.memory.tasks.next()) is None:
        return "No task is ready."
    return replies.lines(rendering.fenced([replies.entry(task, replies.task_state(task), None)]), f"ID: {task.id}")
