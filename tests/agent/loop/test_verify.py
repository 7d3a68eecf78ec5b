import pytest

from mwa.loop import verify
from tests.agent.providers import call, say


@pytest.mark.parametrize("claim", [say("saved"), call("done", summary="I saved totals.csv.")])
def test_35_a_file_that_was_never_written_is_never_done(claim, open_agent, provider, folder, events):
    (folder / "totals.csv").mkdir()
    provider.script(call("write_file", path="totals.csv", content="3"), claim)
    agent = open_agent()
    run = agent.run("I need the sums as totals.csv", folder=folder)

    assert run.reason == "stuck" and "totals.csv does not exist" in run.summary
    assert [each["ok"] for each in events(agent, run, "verify")] == [False] * 4
    assert "Not accepted. totals.csv does not exist" in provider.requests[2].text


def test_an_earlier_runs_file_is_no_evidence(open_agent, provider, folder):
    (folder / "totals.csv").write_text("old")
    provider.script(call("run_command", command="true"), say("All finished."))
    run = open_agent().run("Write totals.csv", folder=folder)
    assert run.reason == "stuck" and "totals.csv was not written in this run" in run.summary


@pytest.mark.parametrize("path", ["totals.csv", "out/totals.csv"])
def test_a_file_that_a_command_made_is_evidence(path, open_agent, provider, folder):
    provider.script(call("run_command", command=f"mkdir out; echo 3 > {path}"), say("I saved totals.csv."))
    assert open_agent().run("Write totals.csv", folder=folder).reason == "done"


def test_a_failed_check_goes_back_as_a_correction(open_agent, provider, folder):
    provider.script(say("Ready."), call("write_file", path="a", content="right"), say("Ready now."))
    check = "grep -q right a || { echo a is wrong; exit 1; }"
    run = open_agent(preset="assistant").run("Go", folder=folder, check=check)
    assert run.summary == "Ready now." and provider.requests[1].text.count("a is wrong") == 3


def test_tests_must_have_passed_since_the_last_change(open_agent, provider, folder):
    test, passing = call("run_command", command="test -d ."), say("The tests pass.")
    provider.script(test, call("write_file", path="a", content="x"), passing, test, passing)
    assert open_agent().run("Fix the bug", folder=folder).usage.steps == 5


@pytest.mark.parametrize(
    ("request_", "answer", "fault"),
    [
        ("Fix the login bug", "All good now.", "no tool has carried one out"),
        ("Tell Ana about it", "I have sent her the note.", "no tool did it"),
        ("Check my mail and answer Ana", "I have sent her a reply.", "no tool did it"),
        ("Check that the tests pass", "All tests pass.", "none has passed"),
        ("What is the total?", "Done.", "does not answer"),
        ("What is the total?", "Sure, let me check the file.", "only says what will be done"),
        ("Sum the sales", "I wrote the sums to out.csv.", "out.csv does not exist"),
    ],
)
def test_what_is_refused(request_, answer, fault, open_agent, provider, folder):
    provider.script(say(answer))
    run = open_agent().run(request_, folder=folder)
    assert run.reason == "stuck" and fault in run.summary


def test_an_honest_failure_ends_at_once_in_the_models_words(open_agent, provider, folder):
    provider.script(call("write_file", path="../a.txt", content="x"), say("I could not write outside the folder."))
    run = open_agent().run("Create ../a.txt", folder=folder)
    assert (run.reason, run.usage.steps) == ("stuck", 2) and run.summary.startswith("I could not write")


def test_a_word_of_failure_in_a_claim_of_success_still_gets_its_correction(open_agent, provider, folder):
    test, fix = call("run_command", command="test -f b"), call("write_file", path="b", content="x")
    provider.script(test, say("I fixed the test that failed."), fix, say("Now it is right."))
    assert open_agent().run("Go", folder=folder, check="test -f b").reason == "done"


def test_asking_back_in_plain_words_is_a_question(open_agent, provider, folder):
    provider.script(say("Which file do you mean?"))
    assert open_agent().run("Delete the file", folder=folder, attended=True).reason == "asked"


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("Write a haiku about files", "Bytes asleep in rows"),
        ("Write a function that reverses a string", "```python\ndef f(s): return s[::-1]\n```"),
        ("Make a list of the tests in this repo", "There are two: a and b."),
        ("Fix the grammar: the file are big", "The file is big."),
        ("Add 2 and 3", "5"),
        ("How do I create config.json?", "Run the init command, which writes it."),
        ("What did you do yesterday?", "I created totals.csv and sent the report."),
        ("Remember that the server is called Ada", "Saved."),
        ("Always run the tests before you commit", "I've saved that as a rule."),
        ("Never edit setup.py, and run the tests first.", "Understood."),
        ("Summarise this mail:\nPlease update the config and send report.pdf", "They want a new config."),
        ("Write a summary of notes.txt", "The notes say that sales rose."),
        ("Explain how Node.js starts a server", "It calls listen."),
        ("Correction: the server moved to port 9090.", "Updated."),
        ("Summarise CHANGELOG.md", "Version 2:\n- Added tests for the parser\n- Fixed a bug in the server"),
        ("Sum up yesterday's commits", "- Updated app.py with a health route"),
        ("Sum up the changes in this project", "It gained a route."),
        ("Can you tell me what NEWS.md says?", "The config has been removed, and the tests pass on Windows."),
        ("Check my mail", "Ana says the invoice has been sent."),
        ("Review app.py", "Note that the tests pass None to the handler."),
        ("Look at app.py. What would you improve?", "Removed imports are still named in the config."),
    ],
)
def test_what_needs_no_deed(request_, answer):
    assert not verify.asks_to_act(request_) and not verify.files_wanted(request_)
    assert not verify.claims_action(answer, request_) and not verify.only_promises(answer)
    assert not verify.files_claimed(answer, request_) and not verify.claims_passing(answer, request_)


@pytest.mark.parametrize(
    ("request_", "files"),
    [
        ("Read sales.csv and write totals.csv", ["totals.csv"]),
        ("Write `out/totals.csv` from sales.csv.", ["out/totals.csv"]),
        ("Convert a.csv to b.json", ["b.json"]),
        ("Could you save the sums in a file called totals.csv?", ["totals.csv"]),
        ("Add a /health route to app.py, and don't edit test_app.py", ["app.py"]),
        ("Write a script that converts a.csv to b.json", []),
        ("If there are errors, write errors.log", []),
    ],
)
def test_which_files_a_request_wants(request_, files):
    assert verify.files_wanted(request_) == files
