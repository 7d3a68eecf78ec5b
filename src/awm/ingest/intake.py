"""The store's half of an ingest. It opens no file, and takes only plain records, so it may run on a server."""

from collections.abc import Sequence
from pathlib import Path

from awm import validation
from awm.conversations import log
from awm.conversations.transcripts import upgrade
from awm.conversations.transcripts.upgrade import Reason
from awm.engine import Engine
from awm.ingest import commits, update
from awm.ingest.commits import Commit
from awm.ingest.sections import Section
from awm.records import Turn
from awm.store import pools, sources
from awm.store.database import Transaction, scalar
from awm.store.pools import Scope
from awm.write import notes
from awm.write.pipeline import author


class Intake:
    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine, self._scope = engine, scope

    def documents(self, workspace: str | None) -> list[str]:
        """The paths of the files that this pool follows."""
        pool = self._pool(workspace)
        with self._engine.database.read() as tx:
            state = pools.state(tx, pool)
            return sources.documents(tx, state[0]) if state else []

    def texts(self, paths: Sequence[str], workspace: str | None) -> list[set[str]]:
        """What the caller's own sections of each said. Another member's file has not moved: it is on their machine."""
        pool, paths = self._pool(workspace), [validation.text("paths", path) for path in paths]
        with self._engine.database.read() as tx:
            key = state[0] if (state := pools.state(tx, pool)) else -1
            held = [sources.of_document(tx, key, path) for path in paths]
        return [{row.engram.content for row in rows if row.engram.agent == self._scope.agent} for rows in held]

    def follow(
        self, path: str, found: Sequence[Section], former: str | None, tags: Sequence[str], workspace: str | None
    ) -> dict[str, int]:
        """Brings a file's memories up to date. `former` is the path that it may have had before."""
        pool, path, tags = self._pool(workspace), validation.text("path", path), notes.clean_tags("tags", tags)
        engrams = update.to_engrams(Path(path), found, author(self._scope), workspace, tags, self._engine.now())
        return update.update(self._engine, pool, path, engrams, former and validation.text("former", former))

    def relink(self, workspace: str | None) -> int:
        return update.relink(self._engine, self._pool(workspace))

    def commits(self, found: Sequence[Commit], tags: Sequence[str], workspace: str | None) -> int:
        """Returns how many were new."""
        self._pool(workspace)
        return commits.store(self._engine, found, author(self._scope), workspace, tags)

    def bookmark(self, name: str) -> str | None:
        """How far that transcript has been read."""
        with self._engine.database.read() as tx:
            return sources.progress(tx, self._scope, [validation.text("name", name)]).get(name)

    def set_bookmark(self, name: str, bookmark: str) -> None:
        name, bookmark = validation.text("name", name), validation.text("bookmark", bookmark)
        with self._engine.database.write() as tx:
            sources.record(pools.change_named(tx, self._pool(None)), {name: bookmark})

    def predates_turns(self) -> bool:
        with self._engine.database.read() as tx:
            return upgrade.predates_turns(tx)

    def turns(
        self, found: Sequence[Turn], rewound: Sequence[Turn], tags: Sequence[str], reason: Reason
    ) -> dict[str, int]:
        """Logs a transcript's turns. It counts the new `turns`, and the `episodes` that were taken from them."""
        with self._engine.database.read() as tx:
            found, before = upgrade.admitted(tx, self._scope, found, reason), self._episodes(tx)
        added = log.record(self._engine, self._scope, found, rewound, tags)
        with self._engine.database.read() as tx:
            return {"turns": added, "episodes": max(self._episodes(tx) - before, 0)}

    def _episodes(self, tx: Transaction) -> int:
        condition, values = self._scope.condition()
        return int(scalar(tx, f"select count(*) from memories where {condition} and origin = 'capture'", values))

    def _pool(self, workspace: str | None) -> str:
        workspace = None if workspace is None else validation.name("workspace", workspace)
        self._scope.require_workspace(workspace)
        return pools.pool_name(author(self._scope), workspace)
