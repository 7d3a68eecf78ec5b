from awm import Note, Reference

NOTES = [
    Note("Deploy failure", "Deploys fail when the registry token has expired."),
    Note("Vault", "Marta keeps the spare credentials in the blue safe."),
    Note("Geese", "Geese fly south in autumn."),
]
QUESTION = "why do deploys fail?"


def edges(memory, type):
    return {frozenset((edge.source, edge.target)): edge for edge in memory.associations() if edge.type == type}


def test_only_memories_that_helped_together_are_associated_and_that_helps_recall(memory):
    failure, vault, geese = memory.write_many(NOTES)
    before = memory.why(QUESTION, vault.id).score
    for _ in range(3):
        found = memory.recall(QUESTION)
    memory.feedback(vault.id, useful=True, recall_id=memory.recall("who has the safe?").id)
    assert memory.feedback(failure.id, useful=True, recall_id=found.id).confidence > failure.confidence
    assert memory.feedback(geese.id, useful=False, recall_id=found.id).confidence < geese.confidence
    assert edges(memory, "hebbian") == {}

    memory.feedback(vault.id, useful=True, recall_id=found.id)
    [(pair, edge)] = edges(memory, "hebbian").items()
    memory.feedback(vault.id, useful=True, recall_id=found.id)

    assert pair == {failure.id, vault.id}
    assert edges(memory, "hebbian")[pair].weight == edge.weight
    after = memory.why(QUESTION, vault.id)
    assert after.signals["graph"] > 0
    assert after.score > before
    assert memory.recall(QUESTION)[0].id == failure.id

    successor = memory.supersede(vault.id, "Marta keeps the spare credentials in the red cabinet.")
    assert 0 < edges(memory, "hebbian")[frozenset((failure.id, successor.id))].weight < edge.weight


def test_feedback_finds_its_recall_unnamed_or_in_another_process(open_memory):
    memory, other = open_memory(), open_memory()
    failure, vault, geese = memory.write_many(NOTES)
    memory.recall("deploy failure and vault credentials")
    for engram in (failure, vault):
        memory.feedback(engram.id, useful=True)
    recall_id = other.recall("geese and vault credentials").id
    for engram in (geese, vault):
        memory.feedback(engram.id, useful=True, recall_id=recall_id)

    assert edges(memory, "hebbian").keys() == {frozenset((vault.id, each.id)) for each in (failure, geese)}


def test_writes_are_linked_by_time_cause_and_likeness(memory, clock):
    first = memory.write("Outage", "The shop was unreachable at noon.", session_id="a")
    memory.write("Geese", "Geese fly south in autumn.", session_id="b")
    cause = memory.write("Certificate", "A TLS certificate had expired.", session_id="a", event_type="causal")
    third = memory.write("Tomatoes", "Tomato plants need plenty of sun.", session_id="a")
    clock.advance(hours=2)
    later = memory.write("Tomatoes", "Tomato plants need water every morning.", session_id="a")

    assert edges(memory, "causal").keys() == {frozenset((first.id, cause.id))}
    assert edges(memory, "temporal").keys() == {frozenset((cause.id, third.id))}
    assert edges(memory, "connection").keys() == {frozenset((third.id, later.id))}
    assert first.episode_id == third.episode_id != later.episode_id


def test_a_retraction_casts_less_doubt_with_each_hop_and_none_beyond_two(keyword_memory):
    chain = keyword_memory.write_many([Note("Step 0", "Premise.")])
    for n in range(1, 4):
        reference = Reference("extends", chain[-1].id)
        chain += keyword_memory.write_many([Note(f"Step {n}", f"Conclusion {n}.", references=[reference])])

    retraction = keyword_memory.retract(chain[0].id)

    near, far, beyond = (each.confidence - keyword_memory.get(each.id).confidence for each in chain[1:])
    assert near > far > beyond == 0
    assert retraction.neighbours_affected == 2
