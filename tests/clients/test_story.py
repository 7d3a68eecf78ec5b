"""What the model is sent, when the real clients run on what set-up wrote."""

import os
import re
import shutil
from pathlib import Path

import pytest

from awm.client import files, server
from tests.clients.drivers import SCRIPTS
from tests.clients.mock_models import ToolCall
from tests.conftest import ROOT

pytestmark = pytest.mark.clients

TOOLS = "mcp__agent-working-memory"
DECISION = "We decided to store invoice amounts as integer cents, because floats caused rounding errors."
QUESTION = "How do we store invoice amounts?"
WARNING = "Run `git status` with --short here, because the long form floods the log."
TASK = "Move the courier webhooks from the old queue to the outbox table"
COMPLAINT = "why do you keep using npm?? it's pnpm here"
UNFINISHED = "The webhooks now write to the outbox table. The retry worker still reads the old queue, and is next."
RULE = "Never push straight to main, always open a pull request."
ORDER = "Never edit the lockfile."


def memories(request):
    return " ".join(re.findall(r"<memories[^<]*</memories>", request))


def test_the_whole_story(client):
    client.awm("setup", client.name, "--global")

    first = client.say(DECISION)[0]
    assert "## Memory (AWM)" in first
    assert "old_engram_id" in first, "the tools' schemas are in the very first request"
    assert not memories(first)

    assert "integer cents" in memories(client.say(QUESTION)[0])

    client.say("Take a note.", ToolCall("memory_write", {"concept": "Short status", "content": WARNING}, TOOLS))
    assert "floods the log" in client.awm("list", "--json")

    before, after = client.say("Have a look around.", client.shell("git status"))
    assert "floods the log" not in before
    assert "floods the log" in memories(after)

    client.say(RULE)
    compacted = memories(client.after_compaction(TASK))
    assert TASK in compacted and RULE in compacted

    assert files.last_fault(client.environ) is None
    client.awm("doctor", client.name)
    assert client.run("git", "status", "--porcelain", "--ignored") == ""

    client.awm("setup", client.name, "--global", "--uninstall")
    last = client.say(QUESTION)[0]
    assert not any(ours in last for ours in ("integer cents", "<memories", "memory_write"))


def test_a_complaint_unfinished_work_and_a_fix_reach_the_next_conversation(client):
    client.awm("setup", client.name, "--global")
    (client.project / "report.sh").write_text("echo done")
    failing, working = client.shell("./report.sh"), client.shell("sh report.sh")

    client.say(COMPLAINT)
    client.models.answer = UNFINISHED
    client.say(TASK, failing, working)
    client.models.answer = "Okay."

    opening, after_failure = client.say("continue where we left off", failing)
    assert all(words in memories(opening) for words in ("it's pnpm here", "courier webhooks", "retry worker"))
    assert "sh report.sh" not in memories(opening)
    assert "sh report.sh" in memories(after_failure)

    requests = client.say("Have someone look around.", client.subagent(ORDER), client.shell("sleep 2"))
    helpers = [each for each in requests if ORDER in each and "Have someone look" not in each]
    assert "it's pnpm here" in memories(helpers[0])
    assert "lockfile" not in client.awm("list", "--json")
    assert files.last_fault(client.environ) is None


def test_a_private_turn_stays_out_when_its_conversation_goes_on(client):
    client.awm("setup", client.name, "--global")
    client.say(DECISION)
    client.environ["AWM_INCOGNITO"] = "1"
    client.resume("We decided to rename the service to zanzibar.")
    del client.environ["AWM_INCOGNITO"]
    assert "zanzibar" in client.resume(QUESTION, fork=True)[0]
    client.awm("stop")
    assert "0 turns added" in client.awm("init", "--yes")
    stored = b"".join(path.read_bytes() for path in Path(client.environ["AWM_HOME"]).rglob("*") if path.is_file())
    assert QUESTION.encode() in stored and b"zanzibar" not in stored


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
