"""Gives a project another pool."""

from pathlib import Path

from awm.access.resolver import agent_for
from awm.engine import Engine
from awm.errors import NotFound
from awm.store import pools
from awm.store.pools import Scope


def tie(engine: Engine, scope: Scope, agent: str, folder: Path) -> str:
    """Returns the agent whose pool the project had."""
    scope.require_administrator()
    name = pools.pool_name(agent)
    with engine.database.read() as tx:
        if name not in (each for _, each, _ in pools.in_scope(tx, scope)):
            raise NotFound(f"There is no pool named {agent}. See `awm pools`.")
    previous, _ = agent_for(engine.database, folder)
    with engine.database.write() as tx:
        tx.lock_all_pools()
        pools.set_aliases(tx, pools.aliases_of(tx, previous), agent)
    return previous
