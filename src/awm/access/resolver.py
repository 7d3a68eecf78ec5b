"""The one rule that gives a folder its pool: by git remote, else by root commit, else by the folder itself.

Each of the three is kept as an alias of a readable name, so a project keeps its pool when it moves, gets its first
commit or gains a remote.
"""

import os
from pathlib import Path

from awm.access.project import Project
from awm.errors import ReadOnly, StoreBusy, StoreError
from awm.store import pools
from awm.store.database import Database, Transaction


def agent_for(database: Database, folder: Path) -> tuple[str, bool]:
    """The pool, and whether that is settled. On a full or read-only disk it is not, and must be asked for again."""
    project = Project(folder)
    with database.read() as tx:
        best = next(iter(_aliases(project, with_commit=not project.remote).values()))
        if known := pools.aliased(tx, [best]):
            return known[best], True
    aliases = _aliases(project, with_commit=True)
    try:
        with database.write() as tx:
            tx.lock_all_pools()
            agent, owners = _choose(tx, project, aliases)
            # A fork leaves the shared root commit with the project that had it first.
            own = [alias for kind, alias in aliases.items() if kind != "commit" or kind not in owners]
            pools.set_aliases(tx, own, agent)
    except StoreBusy:
        raise
    except (ReadOnly, StoreError) as error:
        with database.read() as tx:
            return _choose(tx, project, aliases)[0], isinstance(error, ReadOnly)
    return agent, True


def _choose(tx: Transaction, project: Project, aliases: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The project's pool, and by kind, the pool that each of its aliases leads to so far."""
    known = pools.aliased(tx, list(aliases.values()))
    owners = {kind: known[alias] for kind, alias in aliases.items() if alias in known}
    return _earlier_pool(tx, aliases, owners) or _free_name(tx, project.name), owners


def _aliases(project: Project, *, with_commit: bool) -> dict[str, str]:
    """The strongest first."""
    identities = {
        "remote": project.remote,
        "commit": project.root_commit if with_commit else None,
        "folder": os.fsencode(project.root).decode(errors="replace"),
    }
    return {kind: f"{kind}:{identity}" for kind, identity in identities.items() if identity}


def _earlier_pool(tx: Transaction, aliases: dict[str, str], owners: dict[str, str]) -> str | None:
    """A weaker alias counts unless a stronger one shows that its pool is another project's."""
    if "commit" in owners and owners["commit"] == owners.get("folder") and "remote" not in owners:
        return owners["commit"]
    stronger: tuple[str, ...] = ()
    for kind in aliases:
        if kind in owners and not any(alias.startswith(stronger) for alias in pools.aliases_of(tx, owners[kind])):
            return owners[kind]
        stronger += (f"{kind}:",)
    return None


def _free_name(tx: Transaction, wanted: str) -> str:
    name, number = wanted, 1
    while pools.aliases_of(tx, name) or pools.state(tx, pools.pool_name(name)):
        number += 1
        name = f"{wanted}-{number}"
    return name
