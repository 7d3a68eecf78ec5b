"""Stores with a random history, and their tables read without the exporter's help."""

from random import Random

from awm import Memory, Settings
from awm.records import Reference
from tests.support import raw_connection, sql

WORDS = ["queue", "retry", "ledger", "Größe", "数据库", "🙂", '"quoted"', "back\\slash", "two\nlines", "a\u2028b", "{}"]
# Each table's columns that hold a memory's number, which differs between stores.
TABLES = {
    "memories": ("seq",),
    "revisions": ("seq",),
    "edges": ("source", "target"),
    "conflicts": ("older", "newer"),
    "sections": ("seq",),
    "captured": ("seq",),
    "citations": ("seq",),
    "tags": ("seq",),
    "sources": (),
    "checkpoints": (),
    "pool_aliases": (),
}


def without_models(store, clock):
    return Memory(store, agent="billing", clock=clock, settings=Settings(embed_model=None))


def contents(store):
    """Every column of every row, with names and ids in place of keys."""
    store = str(store)
    pools = dict(sql(store, "select key, name from pools"))
    ids = {(pool, seq): id for pool, seq, id in sql(store, "select pool, seq, id from memories")}
    found = {}
    for table, ends in TABLES.items():
        rows = _rows(store, table)
        for row in rows:
            row.update({end: ids[row["pool"], row[end]] for end in ends}, pool=pools.get(row.get("pool")))
        found[table] = sorted(rows, key=repr)
    return found


def _rows(store, table):
    with raw_connection(store) as connection:
        cursor = connection.execute(f"select * from {table}")
        return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]


def live(memory, clock, seed, steps=60):
    """Does random things, as two agents that share a workspace."""
    random = Random(seed)
    views = [memory.scoped("billing"), memory.scoped("search"), memory.scoped("billing", workspace="team")]
    for step in range(steps):
        clock.advance(hours=random.randrange(9))
        view = random.choice(views)
        concept, text = f"Note {seed} {step}", " ".join([f"Fact {step}", *random.choices(WORDS, k=5)])
        notes = [each for each in view.search() if not each.task_status]
        old = random.choice(notes) if notes else None
        match random.randrange(12) if old else None:
            case 0:
                view.supersede(old.id, text, reason="It changed.")
            case 1:
                view.retract(old.id, reason="It was wrong.", correction=random.choice([None, text]))
            case 2:
                view.feedback(old.id, useful=random.random() < 0.5)
            case 3:
                view.write(old.concept, old.content, tags=[f"again{step}"])
            case 4:
                view.forget(old.id)
            case 5:
                first = view.tasks.add(concept, text, priority="high")
                view.tasks.add(f"After {concept}", text, blocked_by=first.id)
                view.tasks.update(first.id, status=random.choice(["in_progress", "done"]))
            case 6:
                view.checkpoints.save(text, session_id=random.choice([None, "s1"]), related_memory_ids=[old.id])
            case 7:
                view.write(concept, text, references=[Reference(type="advances", id=old.id)], sequence=step)
            case _:
                memory_class = random.choice(["working", "canonical"])
                view.write(concept, text, tags=random.sample(WORDS[:6], 2), memory_class=memory_class, session_id="s1")
