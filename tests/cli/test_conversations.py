from awm import Command, Memory


def test_the_log_is_listed_searched_shown_and_limited_and_the_brief_printed(awm):
    assert "awm init" in awm("conversations").err
    assert "awm init" in awm("brief").err
    with Memory(agent="billing") as memory:
        for prompt, answer in [
            ("Why is the \x1b[31minvoice export slow?", "It lacks an index."),
            ("never push to main", "OK."),
        ]:
            primed = memory.prime(prompt, session="monday", branch="fix-export")
            memory.learn(primed, answer, commands=[Command("make export", "timeout")])
        first, brief = memory.conversations.turns("monday")[0].id[:8], memory.conversations.brief().text

    listed, found, shown = (
        awm("conversations"),
        awm("conversations", "search", "index"),
        awm("conversations", "show", first),
    )

    assert all(part in listed.out for part in ("fix-export", "2 turns", "invoice export slow?"))
    assert found.out.startswith(first)
    assert all(part in shown.out for part in ("It lacks an index.", "make export (failed)"))
    assert "\x1b" not in listed.out + found.out + shown.out
    assert (
        len(awm.json("conversations", "show", "monday")) == len(awm.json("conversations", "show", first, "--all")) == 2
    )
    assert "No turn or conversation" in awm("conversations", "show", "tuesday").err
    assert awm("brief").out == brief + "\n"
    assert "forever" in awm("conversations", "keep").out
    assert awm.json("conversations", "keep", "90", "--yes") == {"days": 90, "deleted": 0}
    assert "whole number" in awm("conversations", "keep", "3 months").err
    assert awm.json("conversations", "keep", "forever")["days"] is None
