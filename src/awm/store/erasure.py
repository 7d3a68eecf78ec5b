"""The SQL of forgetting: finding what a tombstone stands for, and removing ids from the logs and whole pools."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from awm.store import entries, turns
from awm.store.database import Database, Transaction, in_steps, marks, scalar
from awm.store.memories import MIN_ID_CHARS
from awm.store.rewrite import owned_rows
from awm.store.rows import digest, to_json, to_millis
from awm.store.tombstones import Tombstone
from awm.store.turns import TurnRow
from awm.text.phrases import cut_words, words
from awm.text.terms import terms_of_word

_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Each log's lists of ids, and the text that led to those memories.
_LOGS = {"activity": (("memory_ids",), "query"), "primings": (("shown", "used", "captured"), "prompt")}
_OF_AGENT = ("activity", "primings", "checkpoints", "pool_aliases")

# What each memory said, by its id.
Gone = Mapping[str, str]


def pools_of(tx: Transaction, tombstone: Tombstone) -> list[tuple[int, str]]:
    return [(key, name) for key, name in tx.all("select key, name from pools order by key") if tombstone.pools(name)]


def wordings(tx: Transaction, pool: int) -> Iterator[tuple[Any, ...]]:
    """Each memory's number, id, time of recording, origin, file, concept and content, and whether it is a synthesis."""
    columns = "seq, id, recorded_at, origin, source_path, concept, content, reason_codes"
    for page in tx.pages(f"select {columns} from memories where pool = ?", [pool]):
        yield from ((*row[:-1], entries.SYNTHESIS_REASON in row[-1]) for row in page)


def tagged(tx: Transaction, pool: int, label: int | None) -> set[int]:
    tags = [tag for (tag,) in tx.all("select distinct tag from tags where pool = ?", [pool]) if digest(tag) == label]
    return {seq for tag in tags for seq in entries.tagged(tx, pool, tag)}


def turns_of(tx: Transaction, tombstone: Tombstone, *, resumed: bool) -> list[TurnRow]:
    if tombstone.kind not in ("pool", "tag") and not tombstone.turn:
        return []

    def is_chosen(owner: str, tags: str) -> bool:
        if tombstone.kind != "tag":
            return tombstone.kind == "pool"
        return tombstone.key in (None, owner) and any(
            digest(tag.casefold()) == tombstone.label for tag in json.loads(tags)
        )

    keys = [
        key
        for pool, _ in pools_of(tx, tombstone)
        for key, id, at, owner, tags in tx.all("select key, id, at, owner, tags from turns where pool = ?", [pool])
        if digest(id) in tombstone.ids or (is_chosen(owner, tags) and not (resumed and at > to_millis(tombstone.at)))
    ]
    return list(turns.by_key(tx, keys).values())


def synced_files(tx: Transaction, keys: Sequence[tuple[int, int]]) -> list[str]:
    """The folders that hold a file for any of these memories."""
    wanted = set(keys)
    found = tx.all("select pool, seq, folder from sync_links where seq is not null")
    return sorted({folder for pool, seq, folder in found if (pool, seq) in wanted})


def drop_pointers(
    database: Database, tombstone: Tombstone, gone: Gone, *, is_shared: bool, dry_run: bool
) -> Counter[str]:
    """A log's line stays, without the ids and without the words that it shares with those memories."""
    if not gone:
        return Counter()
    # Anyone may have been shown a workspace's memory.
    owned = None if is_shared else tombstone.logs
    jobs: dict[str, tuple[list[Any], Callable[[Transaction, Sequence[Any]], None]]] = {}
    with database.read() as tx:
        for name, (lists, _) in _LOGS.items():
            jobs[name] = (
                [
                    key
                    for condition, values in owned_rows(tx, name, owned)
                    for page in tx.pages(f"select key, {', '.join(lists)} from {name} where {condition}", values)
                    for key, *texts in page
                    if not gone.keys().isdisjoint(_ID.findall(" ".join(filter(None, texts))))
                ],
                partial(_drop_from_lines, name, gone),
            )
        starts = {id[:length] for id in gone for length in range(MIN_ID_CHARS, len(id) + 1)}
        saved = [each for page in tx.pages("select agent, session_id, state from checkpoints") for each in page]
        saved = [each for each in saved if not starts.isdisjoint(json.loads(each[2]).get("related_memory_ids", ()))]
        jobs["checkpoints"] = [each[:2] for each in saved], partial(_drop_from_checkpoints, starts)
        decisions = [id for id, memory in tx.all("select id, memory_id from hive_decisions") if memory in gone]
        jobs["hive_decisions"] = decisions, partial(_delete, "hive_decisions", "id")
    for keys, step in () if dry_run else jobs.values():
        in_steps(database, keys, step)
    return +Counter({name: len(keys) for name, (keys, _) in jobs.items()})


def drop_pools(database: Database, tombstone: Tombstone, *, resumed: bool, dry_run: bool) -> Counter[str]:
    """Removes the logs of pools whose memories have gone, and then the pools, unless they were written to meanwhile."""
    dropped: dict[tuple[str, str], int] = {}
    with database.read() as tx:
        found = pools_of(tx, tombstone)
        for table in _OF_AGENT:
            names = [name for (name,) in tx.all(f"select distinct agent from {table}")]
            for agent in filter(lambda name: tombstone.pools(f"agent:{name}"), names):
                dropped[table, agent] = scalar(tx, f"select count(*) from {table} where agent = ?", [agent])
    if not dry_run and (found or dropped):
        with database.write() as tx:
            tx.lock_all_pools()
            for table, agent in dropped:
                tx.run(f"delete from {table} where agent = ?", [agent])
            for key, _ in found:
                if not any(
                    tx.all(f"select 1 from {each} where pool = ? limit 1", [key]) for each in ("memories", "turns")
                ):
                    for table in (name for name, columns in tx.tables().items() if "pool" in columns):
                        tx.run(f"delete from {table} where pool = ?", [key])
                    tx.run("delete from pools where key = ?", [key])
    return +Counter({table: count for (table, _), count in dropped.items()} | {"pools": len(found)})


def _delete(table: str, column: str, tx: Transaction, keys: Sequence[int]) -> None:
    tx.run(f"delete from {table} where {column} in ({marks(keys)})", keys)


def _drop_from_lines(name: str, gone: Gone, tx: Transaction, keys: Sequence[int]) -> None:
    tx.lock_all_pools()
    lists, asked = _LOGS[name]
    columns = (*lists, asked)
    for key, *stored, text in tx.all(
        f"select key, {', '.join(columns)} from {name} where key in ({marks(keys)})", keys
    ):
        named = [gone[id] for id in set(_ID.findall(" ".join(filter(None, stored)))) if id in gone]
        kept = [each and to_json([item for item in json.loads(each) if _id_of(item) not in gone]) for each in stored]
        if text is None and kept == ["[]"]:
            _delete(name, "key", tx, [key])
            continue
        # A question that found a memory often repeats it in part.
        said = {word for each in named for word in words(each) if terms_of_word(word)}
        assignments = ", ".join(f"{column} = ?" for column in columns)
        tx.run(
            f"update {name} set {assignments} where key = ?", [*kept, text and cut_words(text, said.__contains__), key]
        )


def _id_of(item: str | dict[str, str]) -> str:
    return item if isinstance(item, str) else item["id"]


def _drop_from_checkpoints(starts: set[str], tx: Transaction, keys: Sequence[tuple[str, str]]) -> None:
    """An id may stand there whole or shortened."""
    which = "where agent = ? and session_id = ?"
    for key in keys:
        # Saving a checkpoint locks no pool, so the row itself is locked before it is read again.
        for (state,) in tx.all(f"update checkpoints set state = state {which} returning state", key):
            fields = json.loads(state)
            fields["related_memory_ids"] = [id for id in fields["related_memory_ids"] if id not in starts]
            tx.run(f"update checkpoints set state = ? {which}", [to_json(fields), *key])
