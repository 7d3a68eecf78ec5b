"""What the model is sent, when the real clients run on what set-up wrote."""

import os
import re
import shutil

import pytest

from awm.client import faults, server
from tests.clients.drivers import SCRIPTS
from tests.clients.mock_models import ToolCall
from tests.conftest import ROOT

pytestmark = pytest.mark.clients

TOOLS = "mcp__agent-working-memory"
DECISION = "We decided to store invoice amounts as integer cents, because floats caused rounding errors."
QUESTION = "How do we store invoice amounts?"
WARNING = "Run `git status` with --short here, because the long form floods the log."
TASK = "Move the courier webhooks from the old queue to the outbox table"


def memories(request):
    return " ".join(re.findall(r"<memories[^<]*</memories>", request))


def test_the_whole_story(client):
    client.awm("setup", client.name, "--global")

    first = client.say(DECISION)[0]
    assert "## Memory (AWM)" in first
    assert "old_engram_id" in first, "the tools' schemas are in the very first request"
    assert not memories(first)

    assert "integer cents" in memories(client.say(QUESTION)[0])
    assert not memories(client.say("Write a haiku about autumn leaves.")[0])

    client.say("Take a note.", ToolCall("memory_write", {"concept": "Short status", "content": WARNING}, TOOLS))
    assert "floods the log" in client.awm("list", "--json")

    before, after = client.say("Have a look around.", client.shell("git status"))
    assert "floods the log" not in before
    assert "floods the log" in memories(after)

    assert re.search(f"checkpoint.*{TASK}", memories(client.after_compaction(TASK)))

    assert faults.last(client.environ) is None
    client.awm("doctor", client.name)
    assert client.run("git", "status", "--porcelain", "--ignored") == ""

    client.awm("setup", client.name, "--global", "--uninstall")
    last = client.say(QUESTION)[0]
    assert not any(ours in last for ours in ("integer cents", "<memories", "memory_write"))


def test_a_projects_store_and_agent_reach_tools_and_hooks(client):
    store = f"{client.environ['HOME']}/the team's.db"
    client.awm("setup", client.name, "--db-path", store, "--agent-id", "billing")
    try:
        client.say("Take a note.", ToolCall("memory_write", {"concept": "Invoices", "content": DECISION}, TOOLS))
        assert "integer cents" in client.awm("list", "--json", "--db", store, "--agent", "billing")
        assert "integer cents" in memories(client.say(QUESTION)[0])
    finally:
        server.stop(client.environ | {"AWM_DB_PATH": store})
    client.awm("setup", client.name, "--uninstall")
    assert [path.name for path in client.project.iterdir()] == [".git"]


def test_a_moved_folder_and_incognito(client, tmp_path):
    if client.name == "codex":
        shutil.move(f"{client.environ['HOME']}/.codex", tmp_path / "moved")
    client.environ |= dict.fromkeys(["CLAUDE_CONFIG_DIR", "CODEX_HOME"], str(tmp_path / "moved"))
    client.awm("setup", client.name, "--global")
    assert "old_engram_id" in client.say(DECISION)[0]
    assert "integer cents" in memories(client.say(QUESTION)[0])

    client.environ["AWM_INCOGNITO"] = "1"
    private = client.say(QUESTION)[0]
    assert "old_engram_id" not in private and "integer cents" not in private


def test_the_plugin(client, tmp_path):
    for name in (".claude-plugin", "plugin"):
        shutil.copytree(ROOT / name, tmp_path / "marketplace" / name)
    client.environ["PATH"] = f"{SCRIPTS}{os.pathsep}{os.defpath}"
    client.install_plugin(tmp_path / "marketplace")

    assert "old_engram_id" in client.say(DECISION)[0]
    assert "integer cents" in memories(client.say(QUESTION)[0])
