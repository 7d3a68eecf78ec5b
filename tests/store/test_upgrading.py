from awm import Settings
from awm.store import migrations
from tests.support import ids, sql


def insert_memory(store, seq, content, memory_class):
    """A row as format 1 had it, with no terms: `reindex` makes those."""
    sql(
        store,
        "insert into memories (pool, seq, concept_key, id, agent, origin, created_at, recorded_at, last_accessed, "
        "memory_class, memory_type, stage, confidence, salience, access_count, features, reason_codes, refs, tags, "
        f"concept, content) select key, {seq}, 0, '0000000{seq}', 'billing', 'agent', {seq}, {seq}, {seq}, "
        f"'{memory_class}', 'unclassified', 'active', 0.5, 0.5, 0, '{{}}', '[]', '[]', '[]', 'Upload cap', "
        f"'{content}' from pools",
    )
    sql(store, f"insert into entries select key, {seq}, 1, 1, 0, {seq}, null, 0, 0, {empty_blob(store)} from pools")


def empty_blob(store):
    return "cast('' as bytea)" if "://" in store else "x''"


def test_a_store_of_format_1_keeps_its_memories_and_has_them_checked(store, open_memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:1])
        open_memory(settings=Settings(embed_model=None)).close()
    sql(store, "insert into pools (name, version, size) values ('agent:billing', 1, 3)")
    for seq, (size, memory_class) in enumerate([(20, "working"), (75, "working"), (99, "structural")]):
        insert_memory(store, seq, f"Uploads are capped at {size} MB.", memory_class)

    memory = open_memory()
    memory.catch_up()

    assert (memory.health().format, memory.health().pending_checks) == (len(migrations.STEPS), 0)
    assert [(each.older.id, each.newer.id) for each in memory.conflicts.list()] == [("00000000", "00000001")]
    memory.reindex()
    assert ids(memory.recall("upload cap")) == ["00000001", "00000000"]
    assert memory.feedback("00000001", useful=True).useful_count == 1
    assert memory.consolidate().engrams_processed == 3
