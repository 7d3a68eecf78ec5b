"""`memory.checkpoints`."""

from collections.abc import Sequence

from awm.facade.group import Group
from awm.recall.pipeline import recall
from awm.recall.request import checked_request
from awm.records import Checkpoint, Recall, Restored
from awm.tasks import checkpoints
from awm.upkeep import catch_up

# A checkpoint's task brings back what bears on it, and nothing if nothing does.
_LEAST_CONFIDENCE = 0.1


class Checkpoints(Group):
    """Each conversation has its own checkpoint, under its `session_id`."""

    def save(
        self,
        current_task: str,
        *,
        session_id: str | None = None,
        decisions: Sequence[str] = (),
        active_files: Sequence[str] = (),
        next_steps: Sequence[str] = (),
        related_memory_ids: Sequence[str] = (),
        notes: str = "",
        episode_id: str | None = None,
    ) -> Checkpoint:
        """Replaces that conversation's checkpoint."""
        lists = {
            "decisions": decisions,
            "active_files": active_files,
            "next_steps": next_steps,
            "related_memory_ids": related_memory_ids,
        }
        return checkpoints.save(self._engine, self._scope, current_task, lists, notes, session_id, episode_id)

    def get(self, session_id: str | None = None) -> Checkpoint | None:
        """That conversation's checkpoint, or with none named, the newest of all."""
        return next(iter(checkpoints.latest(self._engine, self._scope, session_id, 1)), None)

    def restore(self, session_id: str | None = None) -> Restored:
        """The checkpoint, the memories that bear on its task, and the last write."""
        return checkpoints.restore(self._engine, self._scope, session_id, self._recall)

    def delete(self, session_id: str | None = None) -> bool:
        """Deletes that conversation's checkpoint, or the one saved with none. Returns whether there was one."""
        return checkpoints.delete(self._engine, self._scope, session_id)

    def list(self, *, limit: int = 50) -> list[Checkpoint]:
        """Newest first."""
        return checkpoints.latest(self._engine, self._scope, None, limit)

    def _recall(self, cue: str) -> Recall:
        options = {"limit": checkpoints.RECALLED, "require_confidence": _LEAST_CONFIDENCE}
        catch_up.before_recall(self._engine, self._scope)
        return recall(self._engine, self._scope, checked_request(cue, options))
