"""`sync`: one transaction, in which the files are saved last.

If it stops half-way, the store is as it was and some files are ahead. The next sync finds that they say what their
notes say, and goes on.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from awm import checks
from awm.engine import Engine
from awm.records import MemoryClass, Synced
from awm.store import pools, syncing
from awm.store.pools import Scope
from awm.store.syncing import Choice
from awm.sync.folder import Folder, locate
from awm.sync.reconciling import Reconciling
from awm.sync.versions import Versions
from awm.upkeep import catch_up
from awm.writing import notes
from awm.writing.write import author

DEFAULT_CHOICE = Choice(tags=(), classes=("canonical",))


class _RollBack(Exception):
    """Ends a dry run, which is a real one up to that point."""


def sync(
    engine: Engine,
    scope: Scope,
    given: str | os.PathLike[str],
    tags: Sequence[str],
    classes: Sequence[MemoryClass],
    keep_both: bool,
    restore: bool,
    dry_run: bool,
) -> Synced:
    path, asked = locate(given), _asked(tags, classes)
    with suppress(_RollBack), engine.database.write() as tx:
        # Only the agent's own pool: its workspaces, the personal one among them, are not the project's to share.
        change = pools.change_named(tx, pools.pool_name(author(scope)))
        choice = asked or syncing.choice(change, str(path)) or DEFAULT_CHOICE
        syncing.choose(change, str(path), choice)
        folder, versions = Folder(path, keep_both), Versions(engine, scope, change, engine.now())
        reconciling = Reconciling(folder, versions, choice, restore)
        reconciling.run()
        if dry_run:
            raise _RollBack
        folder.save()
    if not dry_run:
        catch_up.after_write(engine, versions.added)
    return Synced(
        folder=str(path),
        tags=choice.tags,
        classes=choice.classes,
        files=len(folder.pages),
        changes=tuple(dict.fromkeys(reconciling.changes)),
        problems=tuple(folder.problems),
        dry_run=dry_run,
    )


def _asked(tags: Sequence[str], classes: Sequence[MemoryClass]) -> Choice | None:
    listed = checks.items("classes", classes, checks.MAX_TAGS)
    asked = Choice(
        notes.clean_tags("tags", tags), tuple(checks.choice("classes", each, MemoryClass) for each in listed)
    )
    return asked if asked.tags or asked.classes else None
