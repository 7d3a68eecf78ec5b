import pytest

from tests.support import repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "shop", "first")


@pytest.fixture
def memory(open_memory, project):
    """The memory as a hook in that project sees it."""
    return open_memory(agent=None, folder=project)


@pytest.fixture
def say(memory, clock):
    """One whole turn, a minute after the last."""

    def turn(prompt, answer="Understood.", session="monday", branch=None, **details):
        clock.advance(minutes=1)
        return memory.learn(memory.prime(prompt, session=session, branch=branch), answer, **details)

    return turn
