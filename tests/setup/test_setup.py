"""Scenarios 3 and 4, and what else set-up promises about other programs' files."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from awm import __version__, preferences
from awm.setup import clients, files, receipts
from awm.setup.edits import SERVER
from awm.setup.receipts import Installation
from tests.conftest import ROOT
from tests.setup.conftest import put, snapshot

SETTINGS = """\ufeff{
\t"permissions": {"allow": ["Bash(ls:*)"], "deny": []},
\t"hooks": {
\t\t"Stop": [{"hooks": [{"type": "command", "command": "./chime.sh"}]}],
\t\t"PreCompact": []
\t},
\t"unknown": [1.50, "caf\\u00e9"]
}""".replace("\n", "\r\n")
CONFIG = """\
model = "big"  # mine

[mcp_servers.other]
command = "other"

# About the profile.
[profiles.fast]
model = "small"
"""


def read(path):
    return json.loads(path.read_text("utf-8-sig"))


def commands(path, event):
    return [handler["command"] for group in read(path)["hooks"][event] for handler in group["hooks"]]


def test_foreign_entries_survive_and_uninstall_restores_every_byte(awm, home):
    settings = put(home / "dotfiles" / "settings.json", SETTINGS)
    settings.chmod(0o640)
    put(home / ".claude" / "CLAUDE.md", "# Mine\r\n\r\nNo final line end")
    (link := home / ".claude" / "settings.json").symlink_to(settings)
    before = snapshot(home)

    assert "Would have changed" in awm("setup", "--global", "--dry-run").out
    assert snapshot(home) == before
    awm.json("setup", "--global")
    assert awm.json("setup", "--global")["changed"] == []

    chime, ours = commands(settings, "Stop")
    assert chime == "./chime.sh" and ours.endswith("awm-hook --client claude-code")
    assert read(settings)["permissions"]["allow"] == ["Bash(ls:*)", f"mcp__{SERVER}"]
    assert Path(read(home / ".claude.json")["mcpServers"][SERVER]["command"]).is_absolute()
    assert link.is_symlink() and settings.stat().st_mode & 0o777 == 0o640
    assert b"\n" not in settings.read_bytes().replace(b"\r\n", b"")

    awm.json("setup", "--global", "--uninstall")
    assert snapshot(home) == before


@pytest.mark.parametrize(
    "target", ["claude-code", "codex", "cursor", "http", "claude-code --global", "codex --global", "cursor --global"]
)
def test_uninstall_removes_the_files_that_set_up_made(awm, home, target):
    before = snapshot(home)
    assert {change["action"] for change in awm.json("setup", *target.split())["changed"]} == {"created"}
    assert awm.json("setup", *target.split())["changed"] == []
    awm.json("setup", *target.split(), "--uninstall")
    assert snapshot(home) == before


@pytest.mark.parametrize(
    "config", [CONFIG, CONFIG.rstrip().replace("\n", "\r\n"), 'mcp_servers = {a = {command = "a"}}\n']
)
def test_codex_keeps_its_comments_in_its_own_home(awm, home, monkeypatch, config):
    monkeypatch.setenv("CODEX_HOME", str(home / "moved"))
    path = put(home / "moved" / "config.toml", config)
    awm.json("setup", "codex", "--global")
    entry = tomllib.loads(path.read_text())["mcp_servers"][SERVER]
    assert "AWM_INCOGNITO" in entry["env_vars"] and "AWM_AGENT_ID" not in entry["env"]
    awm.json("setup", "codex", "--global", "--uninstall")
    assert path.read_bytes() == config.encode()


@pytest.mark.parametrize("broken", ['{"hooks": {', '{"hooks": []}', "[]", '{"permissions": {"allow": "all"}}'])
def test_a_broken_file_stops_everything(awm, home, broken):
    settings = put(home / ".claude" / "settings.json", broken)
    before = snapshot(home)
    result = awm("setup", "--global")
    assert result.code == 1 and str(settings) in result.err
    assert snapshot(home) == before


def test_a_failed_write_undoes_the_others(awm, home, monkeypatch):
    put(home / ".claude.json", '{"numStartups": 3}')
    before, write = snapshot(home), files._put

    def full_disk(path, *arguments):
        if path.name == "CLAUDE.md":
            raise OSError(28, "No space left on device")
        write(path, *arguments)

    monkeypatch.setattr(files, "_put", full_disk)
    assert "nothing was changed" in awm("setup", "--global").err
    assert snapshot(home) == before


def test_the_originals_entries_are_replaced(awm, home):
    old = {"Stop": "echo 'Call memory_write now'", "PreCompact": "curl -d {} http://127.0.0.1:8401/hooks/checkpoint"}
    groups = {event: [{"hooks": [{"command": line}, {"command": "./chime.sh"}]}] for event, line in old.items()}
    settings = put(home / ".claude" / "settings.json", json.dumps({"hooks": groups}))
    servers = put(home / ".mcp.json", json.dumps({"mcpServers": {SERVER: {"env": {"AWM_DB_PATH": "old.db"}}, "a": {}}}))
    notes = put(
        home / ".claude" / "CLAUDE.md", "## Memory (AWM)\nStale\n```\n# stale\n```\n### Stale\n\n## Mine\nKept\n"
    )

    assert "AWM_DB_PATH" in awm("setup", "--global").err
    assert [len(commands(settings, event)) for event in old] == [2, 2]
    assert read(servers) == {"mcpServers": {"a": {}}}
    assert notes.read_text().count("Memory (AWM)") == 1 and "stale" not in notes.read_text().lower()
    assert notes.read_text().endswith("\n\n## Mine\nKept\n")


def test_instructions_stay_while_another_client_reads_them(awm, project):
    (project / "CLAUDE.md").symlink_to(notes := put(project / "AGENTS.md", "Mine\n"))
    awm.json("setup")
    awm.json("setup", "codex")
    awm.json("setup", "--uninstall")
    assert "memory_write" in notes.read_text()
    awm.json("setup", "codex", "--no-instructions")
    assert notes.read_text() == "Mine\n"


def test_a_hook_runs_from_an_awkward_path_with_its_store_and_agent(awm, home, project, monkeypatch):
    program = put(home / "it's $here" / "awm-hook", '#!/bin/sh\necho "$AWM_DB_PATH|$AWM_AGENT_ID|$*"\n')
    program.chmod(0o755)
    monkeypatch.setattr(clients, "find_program", lambda name: str(program.with_name(name)))
    assert "temporary" in awm("setup", "--db-path", "my notes.db", "--agent-id", "billing").err
    [line] = commands(project / ".claude" / "settings.local.json", "Stop")
    said = subprocess.run(line, shell=True, cwd=home, env={"PATH": os.defpath}, capture_output=True, text=True).stdout
    assert said == f"{project / 'my notes.db'}|billing|--client claude-code\n"


@pytest.mark.parametrize(
    ("client", "line"),
    [
        ("claude-code", "env AWM_AGENT_ID=a 'C:/Users/Démo user/awm-hook.exe' --client claude-code"),
        ("codex", r"$env:AWM_AGENT_ID='a'; & 'C:\Users\Démo user\awm-hook.exe' --client codex"),
    ],
)
def test_quoting_on_windows(client, line):
    program, chosen = r"C:\Users\Démo user\awm-hook.exe", {"AWM_AGENT_ID": "a"}
    installation = Installation(client=client, everywhere=True, folder="", hook_program=program, variables=chosen)
    assert clients.hook_command(installation, "win32") == line


@pytest.mark.parametrize("url", ["ann:hunter2@db/m", "ann:hunter2?x@db/m", "ann@db/m?password=hunter2"])
def test_no_password_is_written(awm, home, url):
    assert ".pgpass" in awm("setup", "--no-models", "--db-path", f"postgresql://{url}").out
    written = b"".join(filter(None, (snapshot(home) | snapshot(Path(os.environ["AWM_HOME"]))).values()))
    assert b"postgresql://ann@db/m" in written and b"hunter2" not in written


def test_a_project_is_trusted_only_for_our_own_agent(awm, project):
    def trusted(*arguments):
        awm.json("setup", *arguments)
        return preferences.trusts(os.environ["AWM_HOME"], str(project))

    assert [trusted(), trusted("--agent-id", "billing"), trusted("--uninstall")] == [False, True, False]
    put(project / ".mcp.json", json.dumps({"mcpServers": {"theirs": {"env": {"AWM_AGENT_ID": "other"}}}}))
    assert not trusted("--agent-id", "billing")
    assert read(project / ".claude" / "settings.local.json")["enabledMcpjsonServers"] == [SERVER]


def test_the_plugin_is_in_step_with_set_up():
    plugin, on_path = ROOT / "plugin", Installation(client="claude-code", everywhere=True, folder="")
    entry = clients.claude_server_entry(on_path) | {"env_vars": receipts.passed_on({})}
    assert read(plugin / ".mcp.json")["mcpServers"] == {SERVER: entry}
    groups = {event: [group] for event, group in clients.nested_hooks("awm-hook", "claude-code", "codex").items()}
    assert read(plugin / "hooks" / "hooks.json")["hooks"] == groups
    assert read(plugin / ".claude-plugin" / "plugin.json")["version"] == __version__
