from tests.support import ids


def test_each_conversation_keeps_its_own_checkpoint(keyword_memory):
    checkpoints = keyword_memory.checkpoints
    checkpoints.save("Draft the parser", session_id="a")
    second = checkpoints.save("Fix the login", session_id="b", notes="Ask Ana. <private>She is ill.</private>")
    first = checkpoints.save("Test the parser", session_id="a", decisions=["No regexes"], active_files=["parse.py"])

    assert (checkpoints.get("a"), checkpoints.get("b"), checkpoints.get()) == (first, second, first)
    assert "ill" not in second.notes
    assert keyword_memory.scoped("stranger").checkpoints.list() == []
    assert (checkpoints.delete("a"), checkpoints.delete("a"), checkpoints.list()) == (True, False, [second])


def test_restoring_recalls_by_the_task_or_else_by_the_last_query(memory, clock):
    rounding = memory.write("Rounding", "Invoices round half to even.", session_id="a")
    geese = memory.write("Geese", "Geese fly south in autumn.", session_id="b")
    memory.checkpoints.save("Fix how invoices round", session_id="a")
    memory.recall("where do geese fly?", session_id="b")
    clock.advance(minutes=10)

    saved, unsaved = memory.checkpoints.restore("a"), memory.checkpoints.restore("b")

    assert (ids(saved.recalled)[0], saved.last_write.id, saved.idle_ms // 60_000) == (rounding.id, rounding.id, 10)
    assert (unsaved.checkpoint, ids(unsaved.recalled)[0]) == (None, geese.id)
