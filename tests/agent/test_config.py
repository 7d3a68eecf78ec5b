import json
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awm.cli import main as awm
from mwa import ConfigError, Limits
from mwa.config import edit_config, load_config, save_variables


def test_the_originals_keys_and_variables_are_read(environ, configure, home):
    configure(
        models={"fetch": "azure:gpt-5-4-mini", "reason": "claude-sonnet-5-5", "installer": "claude-sonnet-5-5"},
        awm={"workspace": "team"},
        workspace="../desk",
        tools={
            "builtins": ["read_file"],
            "mcpServers": {"notes": {"command": "notes", "args": ["-q"], "env": {"TOKEN": "${NOTES_TOKEN}"}}},
            "installPolicy": "curated-only",
            "access": {"preset": "developer", "grantedRoots": ["../papers"]},
        },
        escalation={"maxFetchFailures": 3},
    )
    variables = {"MWA_MAX_TOKENS": "9000", "MWA_PLAN": "off", "MWA_APPROVAL_TTL_MS": "5000", "MWA_DB": "/data/a.db"}
    config = load_config(environ | variables)
    assert (config.memory.workspace, config.memory.store, config.plan) == ("team", "/data/a.db", False)
    assert (config.workspace, config.granted_roots) == (home.parent / "desk", (home.parent / "papers",))
    assert config.limits == Limits(steps=40, minutes=10, tokens=9000, usd=2)
    assert config.approval_ttl.total_seconds() == 5
    assert config.tools.mcp_servers["notes"].args == ("-q",)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"models": {},}', "not valid JSON at line 1"),
        (b"[]", "must hold an object"),
        (b'{"limits": {"run": {"step": 5}}}', "limits.run: there is no key 'step'. Did you mean 'steps'?"),
        (b'{"limits": {"day": {"usd": "5"}}}', "limits.day.usd must be a valid number."),
        (b'{"limits": {"day": {"usd": NaN}}}', "limits.day.usd must be a finite number."),
        (b'{"tools": {"access": {"preset": "root"}}}', "must be 'locked-down', 'assistant' or 'developer'"),
        (b'{"tools": {"builtins": "read_file"}}', "tools.builtins must be a list."),
        (b'{"tools": {"mcpServers": {"a b": {}}}}', "a server's name has"),
        (b'{"timezone": "Mars/Olympus"}', "Use a name such as Europe/Madrid"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "mwa.config.json"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(environ, home, content, expected):
    (home / "mwa.config.json").write_bytes(content)
    with pytest.raises(ConfigError, match=r"mwa\.config\.json") as raised:
        load_config(environ)
    assert expected in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_by_a_windows_editor_are_read(environ, home, encoding):
    (home / "mwa.config.json").write_text('{"awm":\r\n{"workspace": "équipe"}}', encoding=encoding)
    (home / ".env").write_text("# keys\r\nBRAVE_API_KEY=made-up-key\r\n", encoding=encoding)
    config = load_config(environ)
    assert (config.memory.workspace, config.env["BRAVE_API_KEY"]) == ("équipe", "made-up-key")


def test_a_broken_env_line_is_numbered_and_not_quoted(environ, home):
    (home / ".env").write_text("A=1\n\nsk-made-up-key\n")
    with pytest.raises(ConfigError, match="Line 3") as raised:
        load_config(environ)
    assert "sk-made" not in str(raised.value)


def test_the_environment_overrides_the_file_and_both_keys_stay_hidden(environ, home):
    (home / ".env").write_text("BRAVE_API_KEY=from-the-file\n")
    env = load_config(environ | {"BRAVE_API_KEY": "from-the-shell"}).env
    assert env["BRAVE_API_KEY"] == "from-the-shell"
    assert env.scrub("from-the-file from-the-shell") == "<SECRET> <SECRET>"


def test_a_cloned_repositorys_settings_count_only_once_it_is_trusted(environ, project, monkeypatch):
    (project / "mwa.config.json").write_text('{"tools": {"access": {"preset": "developer"}}}')
    (project / ".env").write_text("BRAVE_API_KEY=the-projects\n")
    stranger = load_config(environ, project)
    assert (stranger.tools.access.preset, stranger.untrusted) == ("assistant", project / "mwa.config.json")
    assert "BRAVE_API_KEY" not in stranger.env

    monkeypatch.setenv("AWM_HOME", environ["AWM_HOME"])
    monkeypatch.chdir(project)
    assert awm(["trust"]) == 0
    trusted = load_config(environ, project)
    assert (trusted.tools.access.preset, trusted.env["BRAVE_API_KEY"]) == ("developer", "the-projects")
    assert (trusted.models.fetch, trusted.tools.mcp_servers) == ("anthropic:mock-small", {})
    assert {project / "mwa.config.json", project / ".env"} <= set(trusted.protected)


@settings(max_examples=40)
@given(st.text("ab '\"\\$#{}=é", min_size=1).filter(str.strip))
def test_any_saved_value_reads_back_and_other_lines_stay(environ, home, value):
    (home / ".env").write_text("# mine\nOTHER=kept")
    save_variables(load_config(environ).home, {"SOME_TOKEN": value, "LAST": "x"})
    env = load_config(environ).env
    assert (env["SOME_TOKEN"], env["OTHER"], env["LAST"]) == (value.strip(), "kept", "x")
    assert (home / ".env").read_text().startswith("# mine\n")
    assert stat.S_IMODE((home / ".env").stat().st_mode) == 0o600


def test_a_value_cannot_smuggle_in_a_second_variable(environ):
    with pytest.raises(ConfigError, match="one line"):
        save_variables(load_config(environ).home, {"A_KEY": "x\nMWA_DB=elsewhere"})


def test_an_invalid_edit_is_not_saved(environ, home):
    with pytest.raises(ConfigError, match="was not changed"), edit_config(load_config(environ).home) as document:
        document["limits"] = {"run": {"steps": 0}}
    assert "limits" not in json.loads((home / "mwa.config.json").read_text())
