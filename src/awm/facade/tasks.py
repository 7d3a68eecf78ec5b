"""`memory.tasks`."""

from collections.abc import Sequence

from awm.facade.group import Group
from awm.records import Engram, Note, Origin, Priority, TaskStatus
from awm.tasks import tasks
from awm.upkeep import catch_up


class Tasks(Group):
    """A task is a memory with a status and a priority. It is recalled like any other."""

    def add(
        self,
        concept: str,
        content: str,
        *,
        priority: Priority = "medium",
        blocked_by: str | None = None,
        tags: Sequence[str] = (),
        workspace: str | None = None,
        origin: Origin = "agent",
    ) -> Engram:
        """Adds an open task, or one that waits for the task `blocked_by`."""
        note = Note(concept, content, tags=tags, workspace=workspace, origin=origin)
        task = tasks.add(self._engine, self._scope, note, priority, blocked_by)
        catch_up.after_write(self._engine, [task])
        return task

    def update(
        self,
        id: str,
        *,
        status: TaskStatus | None = None,
        priority: Priority | None = None,
        blocked_by: str | None = None,
        unblock: bool = False,
    ) -> Engram:
        """Changes what is given. A task that is `done` frees those that waited for it."""
        return tasks.update(self._engine, self._scope, id, status, priority, blocked_by, unblock)

    def next(self) -> Engram | None:
        """What to do now: a task in progress before an open one, then by priority, then the oldest."""
        return tasks.next_task(self._engine, self._scope)

    def list(self, status: TaskStatus | None = None, *, include_done: bool = False) -> list[Engram]:
        """By priority, then the newest."""
        return tasks.listed(self._engine, self._scope, status, include_done)
