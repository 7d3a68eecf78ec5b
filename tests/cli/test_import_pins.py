import pytest


@pytest.mark.parametrize(
    ("answer", "flags", "taken"), [(None, [], 0), (None, ["--take-pins"], 1), (b"y\n", [], 1), (b"n\n", [], 0)]
)
def test_an_import_shows_pins_and_guards_and_sets_them_when_told(awm, tmp_path, monkeypatch, answer, flags, taken):
    id, new = awm.write("Wiping", "Never run `just wipe`."), ("--db", tmp_path / "new.db")
    awm("pin", id)
    awm("guard", id)
    awm("export", "-o", "all.jsonl")
    monkeypatch.setattr("awm.cli.app.is_interactive", lambda: answer is not None)

    done = awm("import", "all.jsonl", *flags, *new, stdin=answer or b"")

    assert "Guard on the command just wipe" in done.out
    assert done.out.count("Never run `just wipe`.") == 2
    assert ("--take-pins" in done.err) == (answer is None and not flags)
    assert [len(awm.json(verb, *new)) for verb in ("pin", "guard")] == [taken, taken]
