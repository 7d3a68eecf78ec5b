"""What each synced folder shares, and what its files and their notes said when they last agreed."""

import json
from typing import NamedTuple

from awm.records import MemoryClass
from awm.store import migrations
from awm.store.database import marks, scalar
from awm.store.pools import Change
from awm.store.rows import digest, to_json

# In place of a digest: there was no file, or no note to share.
ABSENT = 0


class Choice(NamedTuple):
    tags: tuple[str, ...]
    classes: tuple[MemoryClass, ...]


class Link(NamedTuple):
    """Ties a file to a version of its note. The last three are digests. Forgetting clears the first two."""

    name: str | None
    seq: int | None
    in_file: int
    in_store: int
    remark: int


def choice(change: Change, folder: str) -> Choice | None:
    found = change.tx.all("select tags, classes from sync_folders where pool = ? and folder = ?", [change.pool, folder])
    return next((Choice(tuple(json.loads(tags)), tuple(json.loads(classes))) for tags, classes in found), None)


def choose(change: Change, folder: str, chosen: Choice) -> None:
    change.tx.run(
        "insert into sync_folders values (?, ?, ?, ?) "
        "on conflict (pool, folder) do update set tags = excluded.tags, classes = excluded.classes",
        [change.pool, folder, *map(to_json, chosen)],
    )


def chosen(change: Change, by: Choice) -> list[int]:
    """The numbers of the current memories with any of the tags or classes."""
    tags = [tag.casefold() for tag in by.tags]
    found = change.tx.all(
        "select seq from memories m "
        f"where m.pool = ? and m.retired_at is null and (m.memory_class in ({marks(by.classes)}) "
        f"or m.seq in (select seq from tags where pool = ? and tag in ({marks(tags)}))) order by m.seq",
        [change.pool, *by.classes, change.pool, *tags],
    )
    return [seq for (seq,) in found]


def deletions(change: Change) -> tuple[object, ...]:
    """It changes when one of the pool's memories is deleted, something is forgotten, or the store is restored."""
    holes = "select size - (select count(*) from memories where pool = ?) from pools where key = ?"
    forgotten = scalar(change.tx, "select count(*) from tombstones")
    return change.pool, scalar(change.tx, holes, [change.pool] * 2), forgotten, migrations.generation(change.tx)


def links(change: Change, folder: str, *, elsewhere: bool = False) -> dict[int, Link]:
    """By the digest of the file's name: this folder's, or those of the pool's other folders."""
    found = change.tx.all(
        "select file, name, seq, in_file, in_store, remark from sync_links "
        f"where pool = ? and folder {'<>' if elsewhere else '='} ? order by folder",
        [change.pool, folder],
    )
    return {file: Link(*link) for file, *link in found}


def link(change: Change, folder: str, name: str, tie: Link) -> None:
    unlink(change, folder, name)
    change.tx.run("insert into sync_links values (?, ?, ?, ?, ?, ?, ?, ?)", [change.pool, folder, digest(name), *tie])


def unlink(change: Change, folder: str, name: str) -> None:
    change.tx.run(
        "delete from sync_links where pool = ? and folder = ? and file = ?", [change.pool, folder, digest(name)]
    )
