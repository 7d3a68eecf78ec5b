"""Keeps memories in step with files. A file takes one transaction, so a bad one or an interruption spoils no other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from awm.engine import Engine
from awm.ingest import matching
from awm.records import Engram
from awm.store import memories, pools, sections
from awm.store.pools import Change
from awm.upkeep import catch_up
from awm.writing import placing

CHANGED = "the section changed in its file"
REMOVED = "the section is no longer in its file"


class Follower:
    """One run over a pool's files. Its methods return counts of sections."""

    def __init__(self, engine: Engine, pool: str) -> None:
        self._engine, self._pool = engine, pool
        self._vanished = _vanished(engine, pool)

    def update(self, path: str, engrams: list[Engram]) -> Counter[str]:
        counted = _update(self._engine, self._pool, path, engrams, self._vanished)
        catch_up.after_write(self._engine, engrams[: counted["added"] + counted["changed"]])
        return counted

    def retire_vanished(self, folders: Sequence[Path]) -> Counter[str]:
        # Only a folder that is there says that its files are gone. One that is missing may just be unmounted.
        present = [folder.resolve() for folder in folders if folder.is_dir()]
        gone = [path for path in self._vanished if any(Path(path).is_relative_to(folder) for folder in present)]
        return sum((_update(self._engine, self._pool, path, [], {}) for path in gone), Counter[str]())


def _vanished(engine: Engine, pool: str) -> dict[str, set[str]]:
    """The ingested files that are no longer where they were, each with the text of its sections."""
    with engine.database.read() as tx:
        if (state := pools.state(tx, pool)) is None:
            return {}
        return {
            path: {row.engram.content for row in sections.of_document(tx, state[0], path)}
            for path in sections.documents(tx, state[0])
            if _is_gone(path)
        }


def _is_gone(path: str) -> bool:
    try:
        Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        # A name that is not UTF-8 is stored escaped, and cannot be looked up again.
        return "\\x" not in path
    except OSError:
        return False
    return False


def _update(engine: Engine, pool: str, path: str, engrams: list[Engram], vanished: dict[str, set[str]]) -> Counter[str]:
    with engine.database.write() as tx:
        change = pools.change_named(tx, pool)
        before = sections.of_document(tx, change.pool, path)
        if not before and (former := _former_path(path, engrams, vanished)):
            del vanished[former]
            before = sections.of_document(tx, change.pool, former)
            sections.track(change, former, [])
        return _apply(change, path, matching.plan(before, engrams), engine.now())


def _former_path(path: str, engrams: list[Engram], vanished: dict[str, set[str]]) -> str | None:
    """A file has moved or been renamed if a vanished one held half of its sections, or had its name and one of them."""
    contents = {engram.content for engram in engrams}
    shared, _, former = max(
        ((len(contents & held), Path(old).name == Path(path).name, old) for old, held in vanished.items()),
        default=(0, False, ""),
    )
    return former if shared and (2 * shared >= len(contents) or Path(former).name == Path(path).name) else None


def _apply(change: Change, path: str, plan: matching.Plan, now: datetime) -> Counter[str]:
    """A section that somebody has superseded or retracted stays so for as long as the file says the same."""
    kept = [row.changed(source=new.source, anchors=new.anchors) for row, new in plan.unchanged]
    memories.save(change, *(row for row, (old, _) in zip(kept, plan.unchanged, strict=True) if row != old))
    successors = [
        replace(new, supersedes=None if old.engram.retired_at else old.engram.id) for old, new in plan.changed
    ]
    written = placing.place(change, [*successors, *plan.added], CHANGED)
    removed = [row for row in plan.removed if not row.engram.retired_at]
    memories.save(change, *(row.changed(retired_at=now, retired_reason=REMOVED, stage="archived") for row in removed))
    sections.track(change, path, kept + written)
    return Counter(added=len(plan.added), changed=len(successors), removed=len(removed), unchanged=len(kept))
