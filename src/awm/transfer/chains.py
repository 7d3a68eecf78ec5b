"""Joins a pool's incoming memories to its stored ones, so that no link dangles and none closes a circle."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from awm.records import Engram
from awm.store import pins, transfer
from awm.store.pools import Change
from awm.store.rows import Row
from awm.transfer.batch import Cargo
from awm.transfer.format import LINKS

_RETIREMENT = ("superseded_by", "retracted_by", "retired_at", "retracted_at", "retired_reason")
_ROLES = dict(zip(LINKS, ("predecessor", "successor", "correction", "blocker"), strict=True))


def joined(change: Change, cargo: Cargo, incoming: Sequence[Engram], stored: Mapping[str, Row]) -> dict[str, Engram]:
    """What each memory is to be. `stored` holds those of the pool that the incoming ones are or name."""
    chains = _Chains(change, cargo, stored)
    for engram in incoming:
        chains.take(engram)
    chains.retire_predecessors()
    chains.spare_the_marked()
    chains.drop_dangling()
    for links in (("superseded_by", "retracted_by"), ("blocked_by",), ("supersedes",)):
        chains.break_circles(links)
    chains.date_retirements()
    return chains.memories


class _Chains:
    def __init__(self, change: Change, cargo: Cargo, stored: Mapping[str, Row]) -> None:
        self._change, self._cargo, self._stored = change, cargo, stored
        self.memories = {id: row.engram for id, row in stored.items()}

    def take(self, engram: Engram) -> None:
        """Retirement and finishing only ever add to what is stored, so the order of two imports does not matter."""
        if (old := self.memories.get(engram.id)) is None:
            self.memories[engram.id] = engram
            return
        if old.superseded_by and engram.superseded_by not in (None, old.superseded_by):
            self._remark(old.id, "The store has another successor for it, and keeps that one. See `awm review`.")
        self._set(
            old.id, **{name: getattr(old, name) or getattr(engram, name) for name in (*_RETIREMENT, "supersedes")}
        )
        if old.task_status and engram.task_status == "done":
            self._set(old.id, task_status="done", blocked_by=engram.blocked_by if old.blocked_by else None)

    def retire_predecessors(self) -> None:
        for engram in list(self.memories.values()):
            old = self.memories.get(engram.supersedes or "")
            if old and old.status == "current" and old.id != engram.id:
                self._set(old.id, superseded_by=engram.id)

    def spare_the_marked(self) -> None:
        """Else a file could lift a guard, or put its own words in a pinned note's place."""
        for id, row in self._stored.items():
            retiring = not row.engram.retired_at and _is_retired(self.memories[id])
            if retiring and pins.is_marked(self._change.tx, row):
                self._set(id, **dict.fromkeys(_RETIREMENT))
                self._remark(id, f"{id} is pinned or guarded, so it stays current. Only you can retire it.")

    def drop_dangling(self) -> None:
        for engram in list(self.memories.values()):
            for link in LINKS:
                if self._is_new(engram.id, link) and getattr(engram, link) not in self.memories:
                    self._cut(engram.id, link)
                    stays = link in _RETIREMENT
                    if stays:
                        self._set(engram.id, retired_at=engram.retired_at or _last_seen(engram))
                    outcome = "It stays retired." if stays else "The link was removed."
                    self._remark(engram.id, f"Its {_ROLES[link]} is missing from its pool. {outcome}")

    def break_circles(self, links: Sequence[str]) -> None:
        """The stored links have no circle, so each circle has a new link. That of its newest memory goes."""
        known = transfer.links_from(self._change.tx, list(self._stored), links)
        while circle := _circle(known + self._new_links(links)):
            id, link = max(
                (
                    (id, link)
                    for target, id in pairwise(circle)
                    for link in links
                    if self._is_new(id, link) and getattr(self.memories[id], link) == target
                ),
                key=lambda found: (self.memories[found[0]].created_at.timestamp() * _sign(found[1]), found),
                default=(None, ""),
            )
            if id is None:
                raise self._cargo.refusal(None, "the store's own links run in a circle. See `awm check`.")
            self._cut(id, link)
            if link == "superseded_by" and not self.memories[id].retracted_at:
                was = self._stored.get(id)
                self._set(id, **{name: was and getattr(was.engram, name) for name in ("retired_at", "retired_reason")})
            self._remark(id, f"The link to its {_ROLES[link]} closed a circle, and was removed.")

    def date_retirements(self) -> None:
        for engram in list(self.memories.values()):
            if engram.retracted_by and not engram.retracted_at:
                self._set(engram.id, retracted_at=self.memories[engram.retracted_by].created_at)
            if _is_retired(engram) and not engram.retired_at:
                successor = self.memories.get(engram.superseded_by or "")
                since = successor.created_at if successor else self.memories[engram.id].retracted_at
                self._set(engram.id, retired_at=max(since or engram.created_at, engram.created_at))
            old = self.memories.get(engram.supersedes or "")
            if old and not _is_retired(old):
                self._set(engram.id, supersedes=None)

    def _new_links(self, links: Sequence[str]) -> list[tuple[str, str]]:
        return [
            (id, getattr(each, link)) for id, each in self.memories.items() for link in links if self._is_new(id, link)
        ]

    def _is_new(self, id: str, link: str) -> bool:
        was = self._stored.get(id)
        return getattr(self.memories[id], link) not in (None, was and getattr(was.engram, link))

    def _cut(self, id: str, link: str) -> None:
        engram = self.memories[id]
        self._set(id, **{link: None})
        if link == "retracted_by":
            self._set(id, retracted_at=engram.retracted_at or _last_seen(engram))
        elif link == "blocked_by" and engram.task_status == "blocked":
            self._set(id, task_status="open")

    def _set(self, id: str, **fields: Any) -> None:
        self.memories[id] = replace(self.memories[id], **fields)

    def _remark(self, id: str, message: str) -> None:
        self._cargo.remark(self._cargo.places.get(id), message)


def _is_retired(engram: Engram) -> bool:
    return engram.status != "current" or engram.retracted_by is not None


def _last_seen(engram: Engram) -> datetime:
    return max(engram.created_at, engram.last_accessed)


def _sign(link: str) -> int:
    """`supersedes` points back in time, so there it is the oldest memory whose link is wrong."""
    return -1 if link == "supersedes" else 1


def _circle(links: Sequence[tuple[str, str]]) -> list[str]:
    """In it, each memory is the target of the next one's link."""
    targets = defaultdict(list)
    for id, target in links:
        targets[id].append(target)
    try:
        TopologicalSorter(targets).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
