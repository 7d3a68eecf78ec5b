import os
from pathlib import Path

from awm import Memory

QUESTION = "What is the size cap on uploads?"


def test_a_personal_note_is_read_by_every_project(awm):
    awm.write("Indentation", "I prefer tabs.", "--personal")
    awm.write("Port", "The port is 80.")
    assert awm.contents("--agent", "ops") == ["I prefer tabs."]


def test_recall_and_show_say_that_the_code_has_changed(awm):
    Path(".git").mkdir()
    Path(".git/HEAD").write_text("ref: refs/heads/uploads\n")
    Path("limits.py").write_text("CAP = 20\n")
    id = awm.write("Upload cap", "The upload cap is set in ./limits.py.")
    assert "(limits.py fresh)" in awm("recall", QUESTION).out
    Path("limits.py").write_text("CAP = 750\n")
    assert "(limits.py changed)" in awm("recall", QUESTION).out
    shown = awm("show", id).out
    assert "(limits.py changed)" in shown
    assert ["branch", "uploads"] in [line.split() for line in shown.splitlines()]


def test_pins_and_guards_are_set_listed_and_removed(awm):
    id = awm.write("Pushing", "Never run `git push --force` on main.")
    awm("pin", id)
    awm("guard", id)
    awm("guard", id, "--path", "deploy/")
    assert [each["id"] for each in awm.json("pin")] == [id]
    assert sorted(each["pattern"] for each in awm.json("guard")) == ["deploy/", "git push --force"]
    assert awm("guard").out.count(id[:8]) == 1
    for verb in ("pin", "guard"):
        assert [awm(verb, "--remove", id).code for _ in range(2)] == [0, 1]
        assert awm.json(verb) == []


def test_a_quote_is_named_by_its_words(awm):
    with Memory() as memory:
        memory.learn(memory.prime("never push to main", session="monday"), "OK.")
    [quote] = awm.json("list")
    id = quote["id"][:8]
    assert awm("pin", id).out == f'Pinned {id}: "never push to main"\n'
    assert awm("retract", id).out == f'Retracted {id}: "never push to main"\n'
    assert "push to main" not in awm("forget", id).out


def test_text_for_a_prompt_ends_its_last_line(awm):
    awm.write("Upload cap", "Uploads are capped at 20 MB.")
    assert awm("prime", QUESTION).out.endswith("</memories>\n")
    assert awm("recall", QUESTION, "--prompt").out.endswith("</memories>\n")


def test_the_log_shows_real_turns_and_no_trial(awm):
    id = awm.write("Upload cap", "Uploads are capped at 20 MB.")
    assert "20 MB" in awm("prime", QUESTION).out
    assert awm.json("log", "--all") == []
    with Memory() as memory:
        primed = memory.prime(QUESTION, session="monday\x1b[2J")
        memory.learn(primed, "Uploads are capped at 20 MB.")
        memory.prime("thanks", session="friday")
    out = awm("log", "--limit", 1).out
    assert f"used {id[:8]}" in out
    assert f"{primed.tokens} tokens in 1 entry: 1 memory injected, 1 used, 0 captured." in out
    assert "\x1b" not in out
    assert len(awm.json("log", "--all")) == 2


def test_trust_lets_a_project_choose_its_pool_and_pools_claims_none(awm, monkeypatch):
    awm.write("Port", "The port is 80.")
    monkeypatch.delenv("AWM_AGENT_ID")
    Path(".mcp.json").write_text('{"mcpServers": {"awm": {"env": {"AWM_AGENT_ID": "billing"}}}}')

    def pools():
        return [(pool["name"], pool["memories"], pool["here"]) for pool in awm.json("pools")]

    assert pools() == [("billing", 1, False)]
    awm("trust")
    assert pools() == [("billing", 1, True)]
    awm("trust", "--remove")
    assert pools() == [("billing", 1, False)]


def test_capture_is_chosen_for_the_whole_checkout(awm, monkeypatch, tmp_path):
    for folder in (".git", "src"):
        Path(folder).mkdir()
    monkeypatch.chdir("src")
    awm("capture", "off")
    monkeypatch.chdir(tmp_path)
    assert awm("capture").out == f"Capture is off here: it was switched off for {tmp_path}.\n"
    awm("capture", "off", "--global")
    assert "off for all projects" in awm("capture", "on").out
    assert awm.json("capture", "on", "--global")["capture"]


def test_incognito_leaves_no_file(awm, monkeypatch):
    monkeypatch.setenv("AWM_INCOGNITO", "1")
    for arguments in (["write", "a", "b"], ["recall", "a"], ["pools"], ["log"], ["trust"], ["capture", "off"]):
        result = awm(*arguments)
        assert (result.code, result.err.count("\n")) == (1, 1)
        assert "AWM_INCOGNITO" in result.err
    assert list(Path(os.environ["AWM_HOME"]).iterdir()) == []


def test_incognito_read_lets_only_reading_commands_work(awm, monkeypatch):
    id = awm.write("Upload cap", "Uploads are capped at 20 MB.")
    before = awm.json("activity")
    monkeypatch.setenv("AWM_INCOGNITO", "read")
    for arguments in (["recall", QUESTION], ["prime", QUESTION], ["show", id], ["list"], ["pools"], ["log"], ["stats"]):
        assert awm(*arguments).code == 0, arguments
    for arguments in (["write", "a", "b"], ["pin", id], ["forget", id], ["trust"]):
        assert awm(*arguments).code == 1, arguments
    assert awm.json("activity") == before
