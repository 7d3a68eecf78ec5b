"""`ingest`: each file is brought up to date in one transaction, so a bad file or an interruption spoils no other."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from awm import checks
from awm.engine import Engine, Progress
from awm.errors import InvalidInput
from awm.ingest import documents, matching
from awm.ingest.discovery import discover
from awm.records import Engram, Ingested, Skipped
from awm.settings import user_path
from awm.store import memories, pools, sections
from awm.store.pools import Change, Scope
from awm.upkeep import catch_up
from awm.writing import notes, placing
from awm.writing.write import author

CHANGED = "the section changed in its file"
REMOVED = "the section is no longer in its file"

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def ingest(
    engine: Engine, scope: Scope, paths: Paths, tags: Sequence[str], workspace: str | None, progress: Progress | None
) -> Ingested:
    roots, tags = _roots(paths), notes.clean_tags("tags", tags)
    pool = pools.pool_name(author(scope), workspace and checks.name("workspace", workspace))
    found = discover(roots)
    vanished = _vanished(engine, pool)
    skipped = [Skipped(path=documents.path_text(path), reason=reason) for path, reason in found.problems]
    counts: Counter[str] = Counter()
    for done, path in enumerate(found.files, start=1):
        try:
            engrams = documents.read(path, author(scope), workspace, tags, engine.now())
        except InvalidInput as error:
            skipped.append(Skipped(path=documents.path_text(path), reason=str(error)))
        else:
            counted = _update(engine, pool, documents.path_text(path), engrams, vanished)
            catch_up.after_write(engine, engrams[: counted["added"] + counted["changed"]])
            counts.update(counted, files=1)
        if progress:
            progress(done, len(found.files))
    # Only a folder that is there says that its files are gone. One that is missing may just be unmounted.
    folders = [root.resolve() for root in roots if root.is_dir()]
    for gone in list(vanished):
        if any(Path(gone).is_relative_to(folder) for folder in folders):
            counts.update(_update(engine, pool, gone, [], {}))
    return Ingested(**counts, skipped=tuple(skipped))


def _roots(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else checks.items("paths", paths, checks.MAX_INTEGER)
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in listed):
        raise InvalidInput("Each of paths must name a file or a folder.")
    return [user_path(path) for path in listed]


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
    kept = [row.changed(source=new.source) for row, new in plan.unchanged]
    memories.save(change, *(row for row, (old, _) in zip(kept, plan.unchanged, strict=True) if row != old))
    successors = [
        replace(new, supersedes=None if old.engram.retired_at else old.engram.id) for old, new in plan.changed
    ]
    written = placing.place(change, [*successors, *plan.added], CHANGED)
    removed = [row for row in plan.removed if not row.engram.retired_at]
    memories.save(change, *(row.changed(retired_at=now, retired_reason=REMOVED, stage="archived") for row in removed))
    sections.track(change, path, kept + written)
    return Counter(added=len(plan.added), changed=len(successors), removed=len(removed), unchanged=len(kept))
