import shutil
import subprocess

import pytest

from awm import Memory, Settings
from tests.support import stored_bytes


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def repository(folder, first_commit):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", first_commit)
    return folder


@pytest.fixture
def agent_in(store, monkeypatch):
    def resolve(folder):
        monkeypatch.chdir(folder)
        with Memory(store, settings=Settings(embed_model=None)) as memory:
            return memory.agent

    return resolve


def test_namesakes_never_mix_and_one_project_never_splits(agent_in, tmp_path):
    north, south = repository(tmp_path / "north/api", "north"), repository(tmp_path / "south/api", "south")
    (north / "src").mkdir()
    git(north, "worktree", "add", str(tmp_path / "hotfix"))

    assert [agent_in(folder) for folder in (north, south, north / "src", tmp_path / "hotfix")] == [
        "api",
        "api-2",
        "api",
        "api",
    ]
    assert agent_in(north.rename(tmp_path / "moved")) == "api"
    assert agent_in(repository(north, "a stranger in the old place")) == "api-3"


def test_a_folder_keeps_its_pool_as_it_gains_a_commit_and_a_remote(agent_in, tmp_path, store):
    folder = tmp_path / "shop"
    folder.mkdir()
    assert agent_in(folder) == "shop"
    assert agent_in(repository(folder, "first")) == "shop"
    git(folder, "remote", "add", "origin", "https://me:madeuptoken@git.invalid/Team/webshop.git")
    assert agent_in(folder) == "shop"

    shallow_clone = repository(tmp_path / "elsewhere", "another root")
    git(shallow_clone, "remote", "add", "origin", "git@git.invalid:team/webshop")
    assert agent_in(shallow_clone) == "shop"
    assert b"madeuptoken" not in stored_bytes(store)


def test_a_fork_has_its_own_pool_and_a_renamed_remote_does_not(agent_in, tmp_path):
    template = repository(tmp_path / "template", "first")
    git(template, "remote", "add", "origin", "https://git.invalid/team/template")
    fork = shutil.copytree(template, tmp_path / "fork")
    git(fork, "remote", "set-url", "origin", "https://git.invalid/team/product")
    assert (agent_in(template), agent_in(fork)) == ("template", "product")

    git(template, "remote", "set-url", "origin", "https://git.invalid/team/starter")
    assert agent_in(template) == "template"


def test_the_environment_names_the_agent_outright(store, monkeypatch):
    monkeypatch.setenv("AWM_AGENT_ID", "chosen")
    monkeypatch.setenv("AWM_STORE_URL" if "://" in store else "AWM_DB_PATH", store)
    with Memory() as memory, Memory(agent="given") as other:
        assert (memory.agent, other.agent) == ("chosen", "given")
