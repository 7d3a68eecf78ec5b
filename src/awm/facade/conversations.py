"""`memory.conversations`."""

from collections.abc import Sequence

from awm import checks
from awm.conversations import learning, opening, saving, triggers
from awm.conversations.conversation import Conversation
from awm.facade.group import Group
from awm.records import Checkpoint, Primed, Priming
from awm.store import primings


class Conversations(Group):
    """What a host calls besides `prime` and `learn`. A conversation is known by its `session`."""

    def start(self, session: str, *, max_tokens: int = 600) -> Primed:
        """What opens a conversation: the pinned notes, the next task and the checkpoint."""
        return opening.start(self._one(session), max_tokens)

    def before_tool(
        self, session: str, *, command: str | None = None, paths: Sequence[str] = (), max_tokens: int = 300
    ) -> Primed:
        """The memories that name this command or these paths. If the result is `guarded`, ask the user first."""
        return triggers.before_tool(self._one(session), command, paths, max_tokens)

    def compacted(self, session: str) -> None:
        """Says that the model has lost its context, so that what it was shown may be shown again."""
        self._engine.primings.add(self._one(session).new_priming("compaction"))

    def awaiting(self, session: str) -> Primed | None:
        """The last prompt, if it has not been learned from. It is for hosts that prime and learn in two processes."""
        return learning.awaiting(self._one(session))

    def checkpoint(self, session: str, *, task: str | None = None, files: Sequence[str] = ()) -> Checkpoint | None:
        """Saves the last request and the changed files. It never overwrites a checkpoint that was saved on purpose."""
        return saving.checkpoint(self._one(session), task, files)

    def checkpoint_active(self, minutes: float = 15) -> int:
        """Checkpoints each conversation in scope that had a prompt in the last `minutes`. Returns how many."""
        return saving.checkpoint_active(self._engine, self._scope, minutes)

    def log(self, session: str | None = None, *, limit: int = 50) -> list[Priming]:
        """What was put in front of the model, why, at what cost, and whether it was used. Newest first."""
        limit = checks.integer("limit", limit, 1, checks.MAX_RESULTS)
        which, values = ("", []) if session is None else ("and session_id = ?", [checks.name("session", session)])
        self._engine.primings.try_flush()
        with self._engine.database.read() as tx:
            return primings.latest(tx, self._scope, limit, which, values)

    def _one(self, session: str) -> Conversation:
        return Conversation(self._engine, self._scope, session)
