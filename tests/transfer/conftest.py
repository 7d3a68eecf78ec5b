import json
from contextlib import ExitStack

import pytest

from awm import Memory, Settings
from tests.cli.conftest import awm  # noqa: F401


@pytest.fixture
def open_store(clock):
    """Opens any store, with no models."""
    with ExitStack() as stack:
        yield lambda store: stack.enter_context(
            Memory(store, agent="billing", clock=clock, settings=Settings(embed_model=None))
        )


@pytest.fixture
def target(open_store, store):
    return open_store(store)


@pytest.fixture
def source(open_store, tmp_path):
    return open_store(tmp_path / "source.db")


@pytest.fixture
def save(tmp_path):
    """Writes a file of bytes, of text, or of records as JSON Lines."""

    def write(content, name="notes"):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
