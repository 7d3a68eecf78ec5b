"""Listing memories by exact conditions, with no ranking."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from awm import checks
from awm.records import Order, SortKey, Stage, Status
from awm.store import entries, memories, ordering
from awm.store.database import Transaction, marks
from awm.store.pools import Scope
from awm.store.rows import Row, concept_key

_STATUS = {
    "current": "m.retired_at is null",
    "superseded": "m.superseded_by is not null and m.retracted_at is null",
    "retracted": "m.retracted_at is not null",
    "removed": "m.retired_at is not null and m.superseded_by is null and m.retracted_at is null",
}
_LAST_CHARACTER = "\U0010ffff"
_HAS_TAG = "exists (select 1 from tags t where t.pool = m.pool and t.seq = m.seq and t.tag in ({}))"


@dataclass(frozen=True, kw_only=True)
class Filter:
    text: str | None = None
    concept: str | None = None
    tags: Sequence[str] = ()
    any_tags: Sequence[str] = ()
    no_tags: Sequence[str] = ()
    stage: Stage | None = None
    statuses: Sequence[Status] = ("current",)

    def condition(self, scope: Scope) -> tuple[str, list[Any]]:
        """SQL on `memories m`, and its values."""
        statuses = [_STATUS[checks.choice("status", status, Status)] for status in self.statuses]
        parts: list[tuple[str, Sequence[Any]]] = [scope.condition("m.pool"), (" or ".join(statuses) or "1 = 0", [])]
        if self.text:
            text = checks.text("text", self.text)
            parts.append(("strpos(lower(m.concept), lower(?)) + strpos(lower(m.content), lower(?)) > 0", [text, text]))
        if self.concept is not None:
            concept = checks.text("concept", self.concept).strip()
            parts.append(("m.concept_key = ? and m.concept = ?", [concept_key(concept), concept]))
        if self.stage is not None:
            parts.append(("m.stage = ?", [checks.choice("stage", self.stage, Stage)]))
        tags, any_tags = _folded("tags", self.tags), _folded("any_tags", self.any_tags)
        parts += [(_HAS_TAG.format("?"), [tag]) for tag in tags]
        if any_tags:
            parts.append((_HAS_TAG.format(marks(any_tags)), any_tags))
        if entries.SYNTHESIS_TAG not in tags + any_tags:
            parts.append(
                ("m.memory_class <> 'structural' or strpos(m.reason_codes, ?) = 0", [entries.SYNTHESIS_REASON])
            )
        if no_tags := _folded("no_tags", self.no_tags):
            parts.append(("not " + _HAS_TAG.format(marks(no_tags)), no_tags))
        return " and ".join(f"({sql})" for sql, _ in parts), [value for _, values in parts for value in values]


def search(
    tx: Transaction, scope: Scope, wanted: Filter, sort_by: SortKey, order: Order, limit: int, offset: int
) -> list[Row]:
    condition, values = wanted.condition(scope)
    checks.choice("sort_by", sort_by, SortKey)
    checks.choice("order", order, Order)
    page = [checks.integer("limit", limit, 1, checks.MAX_RESULTS), checks.integer("offset", offset, 0)]
    nulls = " nulls last" if sort_by == "sequence" else ""
    ordering = f"m.{sort_by} {order}{nulls}, m.seq {order}, m.pool {order}"
    return memories.select(tx, f"where {condition} order by {ordering} limit ? offset ?", [*values, *page])


class Tagged(NamedTuple):
    pool: int
    seq: int
    value: str
    created_at: int
    sequence: int | None


def tagged(tx: Transaction, scope: Scope, wanted: Filter, prefix: str) -> list[Tagged]:
    """Each tag that starts with the prefix, with the rest of it as its value."""
    condition, values = wanted.condition(scope)
    prefix = prefix.casefold()
    found = tx.all(
        f"select m.pool, m.seq, p.tag, {ordering.DATED}, m.sequence from tags p "
        f"join memories m on m.pool = p.pool and m.seq = p.seq where p.tag >= ? and p.tag < ? and {condition}",
        [prefix, prefix + _LAST_CHARACTER, *values],
    )
    return [Tagged(pool, seq, tag[len(prefix) :].strip(), *rest) for pool, seq, tag, *rest in found]


def _folded(field: str, tags: Sequence[str]) -> list[str]:
    return [tag.casefold() for tag in checks.tags(field, tags)]
