"""Keeps memories in step with files. A file takes one transaction, so a bad one or an interruption spoils no other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from awm.engine import Engine
from awm.ingest import matching
from awm.ingest.sections import Section
from awm.records import Engram
from awm.store import memories, pins, pools, sections, tombstones
from awm.store.pools import Change
from awm.store.rows import Row
from awm.upkeep import catch_up
from awm.writing import placing

if TYPE_CHECKING:
    from awm.ingest.intake import Intake

CHANGED = "the section changed in its file"
REMOVED = "the section is no longer in its file"


class Follower:
    """One run over a pool's files. Its methods return counts of sections."""

    def __init__(self, intake: "Intake", tags: Sequence[str], workspace: str | None) -> None:
        self._intake, self._tags, self._workspace = intake, tags, workspace
        self._followed = set(intake.documents(workspace))
        gone = sorted(filter(_is_gone, self._followed))
        # The ingested files that are no longer where they were, each with the text of its sections.
        self._vanished = dict(zip(gone, intake.texts(gone, workspace) if gone else (), strict=True))

    def update(self, path: str, found: list[Section]) -> Counter[str]:
        former = None if path in self._followed else _former_path(path, found, self._vanished)
        counted = Counter(self._intake.follow(path, found, former, self._tags, self._workspace))
        self._followed.add(path)
        self._vanished.pop(former or "", None)
        return counted

    def retire_vanished(self, folders: Sequence[Path]) -> Counter[str]:
        # Only a folder that is there says that its files are gone. One that is missing may just be unmounted.
        present = [folder.resolve() for folder in folders if folder.is_dir()]
        gone = [path for path in self._vanished if any(Path(path).is_relative_to(folder) for folder in present)]
        return sum((self.update(path, []) for path in gone), Counter[str]())


def update(engine: Engine, pool: str, path: str, engrams: list[Engram], former: str | None) -> Counter[str]:
    with engine.database.write() as tx:
        change = pools.change_named(tx, pool)
        before = sections.of_document(tx, change.pool, path)
        if not before and former:
            before = sections.of_document(tx, change.pool, former)
            sections.track(change, former, [])
        # A section that was forgotten stays so, though its file still has it.
        forgotten, held = tombstones.load(tx), {row.engram.content for row in before}
        engrams = [each for each in engrams if each.content in held or not forgotten.has_memory(each)]
        counted = _apply(change, path, matching.plan(before, engrams), engine.now())
    catch_up.after_write(engine, engrams[: counted["added"] + counted["changed"]])
    return counted


def _is_gone(path: str) -> bool:
    try:
        Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        # A name that is not UTF-8 is stored escaped, and cannot be looked up again.
        return "\\x" not in path
    except OSError:
        return False
    return False


def _former_path(path: str, found: list[Section], vanished: dict[str, set[str]]) -> str | None:
    """A file has moved or been renamed if a vanished one held half of its sections, or had its name and one of them."""
    contents = {section.text for section in found}
    shared, _, former = max(
        ((len(contents & held), Path(old).name == Path(path).name, old) for old, held in vanished.items()),
        default=(0, False, ""),
    )
    return former if shared and (2 * shared >= len(contents) or Path(former).name == Path(path).name) else None


def _apply(change: Change, path: str, plan: matching.Plan, now: datetime) -> Counter[str]:
    """A section that somebody has superseded or retracted stays so for as long as the file says the same."""
    plan, marked = _without_marked(change, plan)
    kept = [row.changed(source=new.source, anchors=new.anchors) for row, new in plan.unchanged]
    memories.save(change, *(row for row, (old, _) in zip(kept, plan.unchanged, strict=True) if row != old))
    successors = [
        replace(new, supersedes=None if old.engram.retired_at else old.engram.id) for old, new in plan.changed
    ]
    written = placing.place(change, [*successors, *plan.added], CHANGED)
    removed = [row for row in plan.removed if not row.engram.retired_at]
    memories.save(change, *(row.changed(retired_at=now, retired_reason=REMOVED, stage="archived") for row in removed))
    sections.track(change, path, kept + written + marked)
    return Counter(added=len(plan.added), changed=len(successors), removed=len(removed), unchanged=len(kept))


def _without_marked(change: Change, plan: matching.Plan) -> tuple[matching.Plan, list[Row]]:
    """Anyone may edit a file, and only a person ends a pin or a guard. The file's new text stands beside such a one."""
    leaving = [*(old for old, _ in plan.changed), *plan.removed]
    marked = {row.seq: row for row in leaving if not row.engram.retired_at and pins.is_marked(change.tx, row)}
    rest = replace(
        plan,
        changed=[(old, new) for old, new in plan.changed if old.seq not in marked],
        added=[*plan.added, *(new for old, new in plan.changed if old.seq in marked)],
        removed=[row for row in plan.removed if row.seq not in marked],
    )
    return rest, list(marked.values())
