"""The store's side of a sync: reading a note's versions, and making one more from a page."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from awm.engine import Engine
from awm.records import Engram, Note
from awm.store import conflicts, memories, ordering
from awm.store.pools import Change, Scope
from awm.store.rows import Row
from awm.sync import pages
from awm.sync.pages import Page
from awm.writing import notes, placing, retiring
from awm.writing.write import author

CHANGED = "its file changed"
DELETED = "its file was deleted"


@dataclass
class Versions:
    engine: Engine
    scope: Scope
    change: Change
    now: datetime
    added: list[Engram] = field(default_factory=list)

    def newest(self, seq: int) -> Row:
        [row] = memories.by_seq(self.change.tx, self.change.pool, [seq])
        while successor := row.engram.superseded_by or row.engram.retracted_by:
            row = memories.by_id(self.change.tx, self.scope, [successor])[successor]
        return row

    def lineage(self, row: Row) -> Iterator[Row]:
        """Newest first."""
        found = [row]
        for each in found:
            yield each
            found += memories.predecessors(self.change.tx, each)

    def explained(self, row: Row, page: Page) -> Page:
        """The page, with why this version replaced the one before."""
        for _, _, earlier in memories.predecessors(self.change.tx, row):
            if earlier.id == row.engram.supersedes and not page.retracted and not pages.is_private(earlier):
                status: pages.PageStatus = "corrected" if earlier.retracted_at else "current"
                return replace(page, status=status, reason=earlier.retired_reason)
        return page

    def add(self, page: Page) -> Row:
        [row] = placing.place(self.change, [self._engram(page, min(page.date or self.now, self.now))])
        return self._retract(row, page.reason) if page.retracted else row

    def follow(self, row: Row, page: Page | None) -> Row:
        """Brings a note to what its file now says, and returns its newest version."""
        if page is None:
            return row if row.engram.retired_at else self._retire(row, retired_reason=DELETED)
        if row.engram.status == "removed" and row.engram.retired_reason == DELETED:
            row = row.changed(retired_at=None, retired_reason=None)
            memories.save(self.change, row)
        if pages.is_private(row.engram):
            return self.add(page)
        if row.engram.retired_at:
            is_known = pages.wording(page) == pages.wording(replace(pages.of_note(row.engram), status="retracted"))
            return row if is_known else self.add(page)
        if pages.wording(replace(page, status="current")) != pages.wording(pages.of_note(row.engram)):
            row = self._supersede(row, page)
        return self._retract(row, page.reason) if page.retracted else row

    def flag(self, first: Row, second: Row) -> bool:
        """Puts two current notes up for review."""
        if first.seq == second.seq or first.engram.retired_at or second.engram.retired_at:
            return False
        older, newer = sorted([first, second], key=lambda row: (ordering.position(row.engram), row.seq))
        conflicts.add(self.change, conflicts.Pair(older.seq, newer.seq, 1.0, flagged=True), self.now)
        return True

    def _supersede(self, old: Row, page: Page) -> Row:
        since = page.date if page.date and old.engram.created_at < page.date < self.now else self.now
        engram = replace(self._engram(page, since), supersedes=old.engram.id)
        [new] = placing.place(self.change, [engram], CHANGED if page.retracted else page.reason or CHANGED)
        if page.status == "corrected":
            [old] = memories.by_seq(self.change.tx, old.pool, [old.seq])
            memories.save(self.change, old.changed(superseded_by=None, retracted_by=engram.id, retracted_at=self.now))
        return new

    def _retract(self, row: Row, reason: str | None) -> Row:
        return self._retire(row, retracted_at=self.now, retired_reason=reason)

    def _retire(self, row: Row, **fields: object) -> Row:
        row = row.changed(retired_at=self.now, **fields)
        memories.save(self.change, row)
        retiring.let_go(self.change, row)
        return row

    def _engram(self, page: Page, since: datetime) -> Engram:
        note = Note(
            page.title,
            page.text,
            tags=page.tags,
            memory_class=page.memory_class,
            memory_type=page.memory_type,
            origin="import",
            created_at=since,
        )
        engram = notes.anchored(notes.to_engram(note, author(self.scope), self.now), self.scope, self.engine.settings)
        self.added.append(engram)
        return engram
