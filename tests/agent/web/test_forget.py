import pytest

from tests.agent.providers import call, say

FACT = "The quokka has gout in its left foot."


@pytest.mark.parametrize("door", ["command", "page", "memory page"])
def test_a_forget_through_the_agent_cleans_its_runs_and_logs(door, open_web, mwa, provider, project, home, environ):
    web = open_web(working=False)
    provider.script(call("list_files"), say(f"Noted. {FACT} The van is red."), say("It is red."))
    run = web.agent.run(f"For your records: {FACT} List the files.", folder=project, conversation="one")
    note = web.agent.memory.write("Pet", FACT)

    if door == "command":
        assert "Forgot" in mwa("forget", "--text", "quokka", stdin="y\n").out
    elif door == "page":
        web.delete(f"/api/memories/{note.id}").raise_for_status()
    else:
        web.delete(f"/memory/memory/{note.id}", params={"agentId": note.agent}).raise_for_status()

    files = [file for folder in (home, home.with_name("awm")) for file in folder.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"quokka" in file.read_bytes()] == []
    assert "The van is red." in web.agent.get(run.id).summary
    assert web.agent.run("What colour is it?", folder=project, conversation="one").summary == "It is red."
    assert ("The van is red." in provider.requests[-1].text, "quokka" in provider.requests[-1].text) == (True, False)


def test_the_memory_alone_names_the_ledger_that_it_cannot_reach(agent, home, monkeypatch):
    monkeypatch.setenv("MWA_HOME", str(home))
    assert str(home / "ledger.db") in " ".join(agent.memory.forget(text="quokka").unreached)
    assert "ledger.db" not in " ".join(agent.forget(text="quokka").unreached)
