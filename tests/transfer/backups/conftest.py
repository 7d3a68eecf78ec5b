from functools import partial

import pytest

from awm import Settings
from tests.support import WordEmbedder


@pytest.fixture
def open_stub(open_memory):
    """Opens the test's store with stub vectors."""
    return partial(open_memory, embedder=WordEmbedder(), settings=Settings(reranker_model=None, inference_model=None))


@pytest.fixture
def lived_in(open_stub, clock):
    """A memory with something in most tables."""
    memory = open_stub()
    cap = memory.write("Upload cap", "Uploads are capped at 20 MB.", tags=["Limits"], session_id="monday")
    raised = memory.supersede(cap.id, "Uploads are capped at 75 MB.")
    memory.retract(memory.write("Port", "The port is 80.").id, correction="The port is 8080.")
    memory.write("Handbook", " ".join(f"Rule {n} is about invoices." for n in range(150)))
    for _ in range(2):
        memory.write("Rounding", "Invoices round half to even.")
    first = memory.tasks.add("Migrate", "Move the ledger.")
    memory.tasks.add("Announce", "Tell the customers.", blocked_by=first.id)
    memory.forget(memory.write("Secret", "The safe is behind the clock.").id)
    memory.recall("uploads capped")
    memory.feedback(raised.id, useful=True)
    memory.catch_up()
    memory.sleep.time_warp(90)
    memory.consolidate()
    return memory
