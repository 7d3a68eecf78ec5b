"""Checks, restores or copies a store as a whole. It needs no engine, so it works on a store that no longer opens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from awm.client import files
from awm.engine import Progress
from awm.errors import Conflict, InvalidInput, NotFound, ReadOnly, StoreError
from awm.records import Checked, Fault, Restoration
from awm.settings import Settings
from awm.store import (
    described,
    integrity,
    keys,
    memories,
    migrations,
    open_database,
    pools,
    snapshots,
    tombstones,
    untouched,
)
from awm.store.database import StoreDamaged, Transaction, scalar
from awm.store.pools import EVERYONE
from awm.store.sqlite import SqliteDatabase, new_store
from awm.store.tombstones import Tombstone
from awm.transfer import backups
from awm.write.erase import erase

_BATCH = 1000
_REINDEX = "Run `awm reindex`."
_RESTORE = "Run `awm restore FILE` with one of `awm backup --list`."


@dataclass(frozen=True, slots=True, kw_only=True)
class Migration:
    """`rows` counts each table's. With `source_changed`, the source was used meanwhile, and the target lacks that."""

    source: str
    target: str
    rows: dict[str, int]
    source_changed: bool


def check(settings: Settings, progress: Progress | None = None) -> Checked:
    """Checks one snapshot: the database's structure, the rows' links, and then each derived row against its text.

    It embeds nothing, so a well-formed but wrong vector passes.
    """
    try:
        with backups.existing(settings) as database, database.read() as tx:
            if found := snapshots.damage(tx):
                return _damaged(database.description, found[0])
            faults = [
                Fault(problem=problem, count=count, fix=_REINDEX if mendable else _RESTORE)
                for problem, count, mendable in integrity.broken(tx)
            ]
            total = memories.count(tx, EVERYONE)
            faults += _against_the_text(tx, total, progress)
            return Checked(store=database.description, memories=total, faults=tuple(faults))
    except StoreDamaged as error:
        return _damaged(settings.location, str(error.__cause__ or error))


def restore(settings: Settings, file: Path) -> Restoration:
    """Puts a backup in the store's place, while other processes may have that open."""
    store = backups.store_file(settings)
    _require_possible(settings, file, store)
    with (
        backups.explained(f"restore {file}"),
        backups.locked(settings) as folder,
        backups.draft_file(folder) as draft,
        closing(snapshots.stage(file, draft)) as staged,
    ):
        is_sound = store is None or _is_sound(store)
        _forget_again(staged, _forgotten(settings, is_sound))
        with staged.read() as tx:
            count = memories.count(tx, EVERYONE)
        if store is None or is_sound:
            name, kept = _replace_rows(settings, staged)
            return Restoration(store=name, memories=count, kept=str(kept))
        aside = _replace_file(settings, staged, store)
        return Restoration(store=settings.location, memories=count, kept=str(aside) if aside else None)


def migrate(settings: Settings, source: str, target: str) -> Migration:
    """Copies a store into an empty one, in one transaction that commits only if the rows read back as the source's."""
    if settings.incognito != "off":
        raise ReadOnly("AWM_INCOGNITO is set, so nothing was copied.")
    name = described(source)
    if name == described(target):
        raise InvalidInput(f"{name} is both the source and the target. Name two stores.")
    with untouched(source) as old:
        if old is None:
            raise NotFound(f"There is no store at {name}. Check the source's name.")
        # Before it is opened, which would upgrade it.
        with untouched(target) as existing:
            _require_empty(existing, target)
        before = _changes(old)
        with _upgraded(settings, old, name) as current, closing(open_database(target)) as new, new.write() as tx:
            tx.lock_all_tables()
            _require_empty(tx, target)
            rows = _copy(current, tx, name)
    with untouched(source) as old:
        changed = old is None or _changes(old) != before
    return Migration(source=name, target=new.description, rows=rows, source_changed=changed)


def _damaged(store: str, cause: str) -> Checked:
    fault = Fault(problem=f"the database is damaged ({cause})", count=1, fix=_RESTORE)
    return Checked(store=store, memories=0, faults=(fault,))


def _against_the_text(tx: Transaction, total: int, progress: Progress | None) -> list[Fault]:
    widths, done, unreadable = integrity.widths(tx), 0, 0
    found: Counter[str] = Counter()
    for pool, _, size in pools.in_scope(tx, EVERYONE):
        for start in range(0, size, _BATCH):
            rows, failed = integrity.readable(tx, pool, range(start, min(start + _BATCH, size)))
            found += integrity.mismatches(tx, rows, widths)
            done, unreadable = done + len(rows), unreadable + failed
            if progress:
                progress(done + unreadable, total)
    lost = [Fault(problem="memories that cannot be read", count=unreadable, fix=_RESTORE)] if unreadable else []
    return lost + [Fault(problem=problem, count=count, fix=_REINDEX) for problem, count in found.items()]


def _forgotten(settings: Settings, is_sound: bool) -> list[Tombstone]:
    """A damaged store may no longer tell what it forgot. Its backups do, as each forget has changed them."""
    if is_sound:
        with closing(open_database(settings.location)) as database, database.read() as tx:
            return list(tombstones.load(tx).each)
    found: dict[str, Tombstone] = {}
    for file in (Path(settings.location), *(Path(backup.path) for backup in backups.listed(settings))):
        with suppress(StoreError, ValueError):
            if copy := snapshots.readable(file):
                with copy.read() as tx:
                    found |= {each.id: each for each in tombstones.load(tx).each}
    return sorted(found.values(), key=lambda each: each.at)


def _forget_again(staged: SqliteDatabase, forgotten: Sequence[Tombstone]) -> None:
    """A backup that has a tombstone is newer than that, and what it holds was written again on purpose."""
    with staged.read() as tx:
        known = tombstones.ids(tx)
        unfinished = tombstones.pending(tx)
    for tombstone in [*unfinished, *(each for each in forgotten if each.id not in known)]:
        erase(staged, tombstone, resumed=tombstone.id in known)
        with staged.write() as tx:
            tombstones.add(tx, tombstone, pending=False)


def _require_possible(settings: Settings, file: Path, store: Path | None) -> None:
    if settings.incognito != "off":
        raise ReadOnly("AWM_INCOGNITO is set, so nothing was restored.")
    if not file.is_file():
        raise NotFound(f"There is no file {file}. `awm backup --list` shows this store's backups.")
    if store and store.exists() and file.samefile(store):
        raise InvalidInput(f"{file} is the store itself. `awm backup --list` shows its backups.")


def _is_sound(store: Path) -> bool:
    """A newer store, or another program's database, is not damaged: opening it raises, and ends the restore."""
    if not store.exists() or store.stat().st_size == 0:
        return False
    try:
        with closing(SqliteDatabase(store)) as database, database.read() as tx:
            return not snapshots.damage(tx)
    except StoreDamaged:
        return False


def _replace_rows(settings: Settings, staged: SqliteDatabase) -> tuple[str, Path]:
    """One transaction, which also keeps writers out from before the copy: no acknowledged write falls between."""
    with (
        closing(open_database(settings.location)) as database,
        database.graphs.dropped(),
        staged.read() as source,
        database.write() as tx,
    ):
        if "://" in database.description and (found := snapshots.damage(tx)):
            raise StoreError(
                f"{database.description} is damaged ({found[0]}). "
                "Set it aside with ALTER SCHEMA awm RENAME TO awm_damaged, and restore again."
            )
        tx.lock_all_tables()
        backups.write(database, kept := backups.new_path(settings, "replaced"))
        # A forget may have begun since the backup was cleaned, or still have other copies to clean.
        unfinished = [*tombstones.pending(tx), *tombstones.load(tx, but=tombstones.ids(source)).each]
        try:
            # A key that was revoked since the backup must stay so, and one that was made since must go on working.
            snapshots.replace_all(source, tx, but=keys.TABLES if keys.any_made(tx) else ())
        except (ValueError, TypeError) as error:
            raise StoreError(
                f"The backup holds an unreadable row ({error}). Run `awm reindex --db FILE` on it, and restore again."
            ) from error
        for tombstone in unfinished:
            tombstones.add(tx, tombstone, pending=True)
    return database.description, kept


def _replace_file(settings: Settings, staged: SqliteDatabase, store: Path) -> Path | None:
    """No transaction can be trusted in a damaged file, so it is set aside as it is, with its log."""
    with staged.write() as tx:
        migrations.start_generation(tx)
    # The file moves without its log, and closing would not report a failure to empty that.
    staged.erase_deleted()
    staged.close()
    kept, log = backups.new_path(settings, "damaged"), Path(f"{store}-wal")
    if existed := store.exists():
        try:
            # With a second name, there is no moment at which another process could find no store and create one.
            kept.hardlink_to(store)
        except OSError:
            store.rename(kept)
    if log.exists():
        log.rename(f"{kept}-wal")
    Path(f"{store}-shm").unlink(missing_ok=True)
    backups.publish(staged.path, store)
    return kept if existed else None


def _require_empty(tx: Transaction | None, target: str) -> None:
    if tx and not snapshots.is_empty(tx):
        raise Conflict(
            f"{described(target)} is not empty, so nothing was copied. "
            "Name a new store. To merge two, use `awm export` and `awm import`."
        )


@contextmanager
def _upgraded(settings: Settings, source: Transaction, name: str) -> Iterator[Transaction]:
    """An older format is upgraded in a scratch copy."""
    format = migrations.format_of(source)
    is_current = migrations.is_current(format, name)
    if found := snapshots.damage(source, format):
        raise StoreError(f"{name} is damaged ({found[0]}). Restore it first: see `awm backup --list`.")
    if is_current:
        yield source
        return
    with backups.explained(f"make a scratch copy in {settings.home}"):
        files.make_folder(str(settings.home))
        with backups.draft_file(settings.home) as draft:
            with new_store(str(draft), format) as tx:
                _copy(source, tx, name)
            with closing(SqliteDatabase(draft)) as staged, staged.read() as tx:
                yield tx


def _copy(source: Transaction, target: Transaction, name: str) -> dict[str, int]:
    try:
        snapshots.replace_all(source, target)
        tables = list(snapshots.compared(source, target))
    except (ValueError, TypeError) as error:
        raise StoreError(
            f"{name} holds an unreadable row ({error}). Run `awm reindex` on it, and migrate again."
        ) from error
    if differing := [table for table, _, same in tables if not same]:
        raise StoreError(
            f"The copy of {', '.join(differing)} differs from {name}, so none of it was kept. "
            "Run `awm check` on the source."
        )
    return {table: count for table, count, _ in tables}


def _changes(tx: Transaction) -> list[object]:
    """What moves when a store of any format is written to."""
    return [scalar(tx, "select sum(version) from pools"), scalar(tx, "select max(saved_at) from checkpoints")]
