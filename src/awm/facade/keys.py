"""`memory.keys`."""

from collections.abc import Sequence

from awm import checks
from awm.access import keys
from awm.access.gate import Gate
from awm.facade.group import Group
from awm.records import DEFAULT_RATE_LIMIT, Key, KeyUse, NewKey
from awm.store import keys as stored
from awm.store.database import Database


class Keys(Group):
    """Keys that limit a server's callers to some agents and workspaces. They are the administrator's to manage."""

    def create(
        self,
        name: str,
        *,
        agents: Sequence[str],
        workspaces: Sequence[str] = (),
        read_only_workspaces: Sequence[str] = (),
        read_only: bool = False,
        rate_limit: int | None = DEFAULT_RATE_LIMIT,
    ) -> NewKey:
        """`rate_limit` is in requests a minute, and `None` lifts it. The token cannot be shown again."""
        return keys.create(
            self._database(), name, agents, workspaces, read_only_workspaces, read_only, rate_limit, self._engine.now()
        )

    def revoke(self, key: str) -> Key:
        """By id or name. It holds at once, on every server."""
        return keys.revoke(self._database(), key, self._engine.now())

    def audit(self, key: str | None = None, *, limit: int = 50) -> list[KeyUse]:
        """The requests made with that key, or with any, newest first."""
        limit = checks.integer("limit", limit, 1, checks.MAX_RESULTS)
        with self._database().read() as tx:
            return stored.uses(tx, None if key is None else keys.find(tx, key).id, limit)

    def list(self) -> list[Key]:
        """Revoked ones too, oldest first."""
        with self._database().read() as tx:
            return stored.listed(tx)

    def _database(self) -> Database:
        self._scope.require_administrator()
        return self._engine.database


def gate_of(group: Keys) -> Gate:
    """For the HTTP door. It is no part of the public API."""
    return Gate(group._database(), group._engine.now)
