"""LangGraph's operations, as calls to a memory."""

import asyncio
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
    validate_op_namespace,
)

from awm import Conflict, Engram, InvalidInput, Memory, Note, NotFound
from awm.adapters.langgraph import layout, matching, values
from awm.adapters.langgraph.layout import ITEM, NAMESPACE, RECORD, TEXT, Labels

log = logging.getLogger("awm")

# The most that one recall ranks, and that one search by tags names.
MAX_RANKED = 1000
MAX_TAGS = 200
PAGE = 2000
# A write loses only to another that succeeds, so this many writers can race for one key.
ATTEMPTS = 50
# Another process has replaced or deleted the item meanwhile.
_OVERTAKEN = (Conflict, NotFound)


class AwmStore(BaseStore):
    """A LangGraph store in one agent's memory, searched by that memory's recall.

    `fields` are the paths that a query searches, where a put names none. By default it is the whole value.
    """

    def __init__(self, memory: Memory, *, fields: Sequence[str] = ("$",)) -> None:
        if not isinstance(memory, Memory):
            raise InvalidInput("AwmStore takes a Memory. Of an AsyncMemory, pass `await memory.synchronous()`.")
        self._memory, self._fields = memory, _paths("fields", fields)
        self._writing = threading.Lock()
        self._degraded: str | None = None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads see what was there before the batch, and a key's last put wins."""
        ops = list(ops)
        for op in ops:
            _check(op)
        results = [self._read(op) for op in ops]
        if puts := {layout.tag(ITEM, [*op.namespace, op.key]): op for op in ops if isinstance(op, PutOp)}:
            with self._writing:
                self._change(puts)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return next(_items(self._tagged([layout.tag(ITEM, [*op.namespace, op.key]), RECORD])), None)
        if isinstance(op, SearchOp):
            return self._search(op)
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _search(self, op: SearchOp) -> list[SearchItem]:
        passes, end = matching.test_of(op.filter or {}), op.offset + op.limit
        under = layout.under(op.namespace_prefix)
        scores = self._scores(op.query, under, MAX_RANKED if op.filter else end) if op.query and op.limit else {}
        page = PAGE if op.filter else min(end + 1, PAGE)
        records = chain(self._records(list(scores)), self._tagged([*under, RECORD], page=page))
        found = islice((item for item in _items(records) if passes(item.value)), op.offset, end)
        return [_scored(item, scores.get(layout.tag(ITEM, [*item.namespace, item.key]))) for item in found]

    def _scores(self, query: str, under: list[str], limit: int) -> dict[str, float]:
        # A recall that counted as a use would reorder the next page.
        found = self._memory.read_only().recall(
            query, tags=[*under, TEXT], include_structural=True, limit=min(limit, MAX_RANKED)
        )
        if found.degraded and found.degraded != self._degraded:
            log.warning("The store's search is degraded. %s", found.degraded)
        self._degraded = found.degraded
        return {layout.item_tag(hit.engram): hit.confidence for hit in found}

    def _records(self, items: list[str]) -> Iterator[Engram]:
        for start in range(0, len(items), MAX_TAGS):
            some = items[start : start + MAX_TAGS]
            places = {item: place for place, item in enumerate(some)}
            yield from sorted(self._tagged([RECORD], any_tags=some), key=lambda each: places[layout.item_tag(each)])

    def _namespaces(self, op: ListNamespacesOp) -> list[Labels]:
        namespaces = {item.namespace for item in _items(self._memory.records.latest_by_tag(NAMESPACE, tags=[RECORD]))}
        fitting = (each for each in namespaces if all(matching.fits(each, c) for c in op.match_conditions or ()))
        return sorted({each[: op.max_depth] for each in fitting})[op.offset : op.offset + op.limit]

    def _change(self, puts: Mapping[str, PutOp]) -> None:
        kept = {item: (op, values.cleaned(op.value)) for item, op in puts.items() if op.value is not None}
        for attempt in range(1, ATTEMPTS + 1) if kept else ():
            try:
                self._put(kept)
                break
            except _OVERTAKEN:
                if attempt == ATTEMPTS:
                    raise
        for item in puts.keys() - kept.keys():
            self._delete(item)

    def _put(self, puts: Mapping[str, tuple[PutOp, dict[str, Any]]]) -> None:
        notes: list[Note] = []
        current: list[Engram] = []
        for item, (op, value) in puts.items():
            old = list(self._tagged([item]))
            notes += layout.notes(op.namespace, op.key, value, self._text(op, value), old)
            current += old
        records = {layout.item_tag(each): each.id for each in self._memory.write_many(notes) if RECORD in each.tags}
        # What is left is a text that is no longer indexed, or the loser of a race to make the item.
        superseded = {note.supersedes for note in notes}
        for left in (each for each in current if each.id not in superseded):
            with suppress(*_OVERTAKEN):
                self._memory.supersede(left.id, by=records[layout.item_tag(left)])

    def _text(self, op: PutOp, value: dict[str, Any]) -> str:
        paths = self._fields if op.index is None else op.index or ()
        found = (values.as_lines(value) if path == "$" else get_text_at_path(value, path) for path in paths)
        return "\n".join(chain.from_iterable(found))

    def _delete(self, item: str) -> None:
        versions = self._tagged([item], statuses=("current", "superseded", "retracted", "removed"))
        # The current record goes last, so an interrupted delete leaves an item that can be deleted again.
        for version in sorted(versions, key=lambda each: (each.status == "current", RECORD in each.tags)):
            with suppress(*_OVERTAKEN):
                self._memory.forget(version.id)

    def _tagged(self, tags: list[str], page: int = PAGE, **conditions: Any) -> Iterator[Engram]:
        """Newest first."""
        for offset in count(0, page):
            found = self._memory.search(tags=tags, limit=page, offset=offset, **conditions)
            yield from found
            if len(found) < page:
                return


def _check(op: Op) -> None:
    if not isinstance(op, GetOp | SearchOp | PutOp | ListNamespacesOp):
        raise InvalidInput(f"A store has no operation {type(op).__name__}.")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
        raise InvalidInput("limit and offset must be at least 0.")
    if isinstance(op, PutOp):
        if op.ttl is not None:
            raise NotImplementedError("TTL is not supported by AwmStore: nothing expires. Set ttl=None.")
        if not isinstance(op.value, Mapping | None):
            raise InvalidInput(f"value must be a mapping, not {type(op.value).__name__}.")
        _paths("index", op.index or ())


def _paths(field: str, paths: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise InvalidInput(f'{field} must be a list of paths, such as ["title", "sections[*].text"].')
    return tuple(paths)


def _items(records: Iterable[Engram]) -> Iterator[Item]:
    """Each item once, from its first record."""
    seen = set()
    for record in records:
        if (tag := layout.item_tag(record)) not in seen and (item := layout.read(record)):
            seen.add(tag)
            yield item


def _scored(item: Item, score: float | None) -> SearchItem:
    return SearchItem(item.namespace, item.key, item.value, item.created_at, item.updated_at, score)
