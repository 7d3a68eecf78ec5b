"""Two people: Ann on the test's store, and Bob on a SQLite file of his own."""

import pytest

from awm import Memory, Settings

NO_MODELS = Settings(embed_model=None)


@pytest.fixture
def ann(store, clock):
    with Memory(store, agent="billing", clock=clock, settings=NO_MODELS) as memory:
        yield memory


@pytest.fixture
def bob(tmp_path, clock):
    with Memory(tmp_path / "bob.db", agent="billing", clock=clock, settings=NO_MODELS) as memory:
        yield memory


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "memory"
