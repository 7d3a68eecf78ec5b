"""`awm ui`, against a real background server and a team's."""

import json
import os
from urllib.parse import parse_qsl

import httpx2
import pytest

from awm import Memory, Settings
from awm.cli import main
from awm.client import server
from awm.http.app import create_app
from tests.browser import serving
from tests.support import repository


@pytest.fixture
def link(capsys):
    """Runs the command, and gives a client that has followed its link as the page does, and the link's fields."""

    def follow():
        assert main(["ui", "--json"]) == 0
        url = json.loads(capsys.readouterr().out)["url"]
        address, _, query = url.partition("/ui/#/?")
        client, fields = httpx2.Client(base_url=address, trust_env=False, timeout=60), dict(parse_qsl(query))
        key = client.get("/key/redeem", headers={"X-Ticket": fields["ticket"]}).json()["key"]
        assert key not in url
        client.headers["Authorization"] = f"Bearer {key}"
        return client, fields

    return follow


def test_it_opens_this_folders_project_with_its_checkout(link, tmp_path, monkeypatch):
    folder = repository(tmp_path / "shop", "first")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AWM_EMBED_MODEL", "none")
    monkeypatch.setenv("AWM_HOOK_PORT", "0")
    (folder / "limits.py").write_text("CAP = 20\n")
    with Memory() as memory:
        notes = {view.agent: view.write("Cap", "See limits.py.") for view in (memory, memory.in_folder(".", agent="x"))}
    (folder / "limits.py").write_text("CAP = 75\n")

    def drifted(agent):
        return [each["engram"]["id"] for each in client.get(f"/memory/drifted?agentId={agent}").json()["results"]]

    try:
        monkeypatch.setenv("AWM_AGENT_ID", "x")
        client, fields = link()
        assert fields["agent"] == "x"
        # The one is known by where the command ran, and the other by where the store has seen it.
        assert {agent: drifted(agent) for agent in ("x", "shop")} == {agent: [note.id] for agent, note in notes.items()}
        monkeypatch.delenv("AWM_AGENT_ID")
        assert link()[1]["agent"] == "shop"
    finally:
        server.stop(os.environ)


def test_it_opens_a_teams_server_with_the_users_own_key(link, tmp_path, monkeypatch, capsys):
    with Memory(tmp_path / "team.db", settings=Settings(embed_model=None)) as store, serving(create_app(store)) as url:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("AWM_URL", url)
        monkeypatch.setenv("AWM_API_KEY", store.keys.create("laptop", agents=["billing"]).token)
        client, fields = link()
        assert (fields["agent"], client.get("/key").json()["name"]) == ("billing", "laptop")

        store.keys.revoke("laptop")
        assert main(["ui", "--no-browser"]) != 0
        assert "revoked" in capsys.readouterr().err
