"""Which memories sleep has grouped together. A cluster is named after its first member."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from awm.store.database import Transaction, batches, marks
from awm.store.pools import Change


def leaders(tx: Transaction, pool: int, seqs: Sequence[int]) -> dict[int, int]:
    return {
        seq: leader
        for batch in batches(seqs)
        for seq, leader in tx.all(
            f"select seq, leader from clusters where pool = ? and seq in ({marks(batch)})", [pool, *batch]
        )
    }


def members(tx: Transaction, pool: int, of: Sequence[int]) -> dict[int, list[int]]:
    """Each cluster's current members, oldest first."""
    found = defaultdict(list)
    for batch in batches(of):
        for leader, seq in tx.all(
            "select c.leader, c.seq from clusters c join entries e on e.pool = c.pool and e.seq = c.seq "
            f"where c.pool = ? and c.leader in ({marks(batch)}) and e.retired_at is null order by c.leader, c.seq",
            [pool, *batch],
        ):
            found[leader].append(seq)
    return found


def join(change: Change, leader_of: Mapping[int, int]) -> None:
    change.tx.run_many(
        "insert into clusters values (?, ?, ?) on conflict do nothing",
        [(change.pool, *pair) for pair in leader_of.items()],
    )


def inherit(change: Change, old: int, new: int) -> None:
    change.tx.run(
        "insert into clusters select pool, ?, leader from clusters where pool = ? and seq = ? on conflict do nothing",
        [new, change.pool, old],
    )


def syntheses_citing(tx: Transaction, pool: int, id: str) -> list[int]:
    return [seq for (seq,) in tx.all("select seq from citations where pool = ? and member = ?", [pool, id])]


def cited_among(tx: Transaction, pool: int, ids: Sequence[str]) -> set[str]:
    query = f"select member from citations where pool = ? and member in ({marks(ids)})"
    return {id for (id,) in tx.all(query, [pool, *ids])}


def cite(change: Change, synthesis: int, ids: Sequence[str]) -> None:
    change.tx.run("delete from citations where pool = ? and seq = ?", [change.pool, synthesis])
    change.tx.run_many("insert into citations values (?, ?, ?)", [(change.pool, synthesis, id) for id in ids])
