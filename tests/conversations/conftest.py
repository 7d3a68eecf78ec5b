import pytest

from tests.support import repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "shop", "first")


@pytest.fixture
def memory(open_memory, project):
    """The memory as a hook in that project sees it."""
    return open_memory(agent=None, folder=project)
