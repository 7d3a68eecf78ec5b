"""`sync`: short transactions, in each of which the files are saved last.

If it stops half-way, the store has the finished steps and some files are ahead. The next sync finds that they say
what their notes say, and goes on.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from awm import checks
from awm.engine import Engine
from awm.errors import StoreBusy
from awm.records import MemoryClass, SyncChange, Synced
from awm.store import pools, scratch, syncing
from awm.store.database import WRITE_WAIT_SECONDS, Database
from awm.store.pools import Scope
from awm.store.rows import digest
from awm.store.steps import Steps
from awm.store.syncing import Choice
from awm.sync.folder import Folder, locate
from awm.sync.reconciling import Reconciling
from awm.sync.versions import Versions
from awm.text.decoding import checked_encoding
from awm.upkeep import catch_up
from awm.writing import notes
from awm.writing.write import author

DEFAULT_CHOICE = Choice(tags=(), classes=("canonical",))
# Each is flushed to the disk while the step holds the lock.
FILES_PER_STEP = 20


class _Overtaken(Exception):
    """A memory was deleted between two steps, so the sync starts anew from what it has saved."""


def sync(
    engine: Engine,
    scope: Scope,
    given: str | os.PathLike[str],
    tags: Sequence[str],
    classes: Sequence[MemoryClass],
    keep_both: bool,
    restore: bool,
    encoding: str | None,
    dry_run: bool,
) -> Synced:
    path, asked = locate(given), _asked(tags, classes)
    # Only the agent's own pool: its workspaces, the personal one among them, are not the project's to share.
    pool = pools.pool_name(author(scope))
    changes: list[SyncChange] = []
    with _database(engine, pool, dry_run) as database:
        while True:
            folder = Folder(path, keep_both, checked_encoding(encoding))
            with suppress(_Overtaken), Steps(database) as steps:
                versions = Versions(engine, scope, pools.change_named(steps.tx, pool), engine.now())
                choice = asked or syncing.choice(versions.change, str(path)) or DEFAULT_CHOICE
                syncing.choose(versions.change, str(path), choice)
                pause = (lambda: None) if dry_run else partial(_pause, steps, folder, versions)
                Reconciling(folder, versions, choice, restore, changes, pause).run()
                if not dry_run:
                    folder.save()
                break
    if not dry_run:
        catch_up.after_write(engine, versions.added)
    return Synced(
        folder=str(path),
        tags=choice.tags,
        classes=choice.classes,
        files=len(folder.pages),
        changes=tuple(dict.fromkeys(changes)),
        problems=tuple(folder.problems),
        dry_run=dry_run,
    )


@contextmanager
def _database(engine: Engine, pool: str, dry_run: bool) -> Iterator[Database]:
    if dry_run:
        with scratch.copy_of(engine.database, [pool]) as copy:
            yield copy
        return
    with engine.claims.claim(f"sync-{digest(pool) % 16}", WRITE_WAIT_SECONDS) as ours:
        if not ours:
            raise StoreBusy("Another sync is running. Try again when it has finished.")
        yield engine.database


def _pause(steps: Steps, folder: Folder, versions: Versions) -> None:
    if steps.is_due or folder.unsaved >= FILES_PER_STEP:
        folder.save()
        deletions = syncing.deletions(versions.change)
        name = pools.name_of(steps.tx, versions.change.pool)
        steps.next()
        versions.change = pools.change_named(steps.tx, name)
        if syncing.deletions(versions.change) != deletions:
            raise _Overtaken


def _asked(tags: Sequence[str], classes: Sequence[MemoryClass]) -> Choice | None:
    listed = checks.items("classes", classes, checks.MAX_TAGS)
    asked = Choice(
        notes.clean_tags("tags", tags), tuple(checks.choice("classes", each, MemoryClass) for each in listed)
    )
    return asked if asked.tags or asked.classes else None
