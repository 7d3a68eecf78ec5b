import os

import pytest

from awm import Fix, Primed, preferences
from tests.support import ids, stored_bytes

DECISION = "We decided to use RabbitMQ for the job queue, because we need priorities."
CHATTER = [
    ("hi!", "Hello! How can I help?"),
    ("ok continue", "Continuing. Let me look at the next file."),
    ("Please fix the typo in the header", "I'll fix the typo in the header now."),
    ("thanks", "You're welcome!"),
    ("run the tests", "Running the tests. All 42 pass."),
]


def turn(memory, prompt, answer, session="monday", **details):
    return memory.learn(memory.prime(prompt, session=session), answer, **details)


def test_24_decisions_are_kept_verbatim_and_chatter_and_guesses_are_not(memory):
    for prompt, answer in CHATTER * 11:
        turn(memory, prompt, answer)
    turn(memory, f"Thanks. {DECISION} Can you wire it up?", "Sure, I'll use RabbitMQ for the job queue.")
    turn(memory, "Let's go with pnpm instead of npm from now on.", "Understood.")
    turn(memory, "Why is the export slow?", "It is probably because the database is in another region.")

    stored = memory.search(order="asc")

    assert [(each.content, each.concept, each.origin) for each in stored] == [
        (DECISION, "The user said", "capture"),
        ("Let's go with pnpm instead of npm from now on.", "The user said", "capture"),
    ]
    assert DECISION in memory.prime("Which broker does the job queue use?", session="friday").text
    assert "pnpm" in memory.prime("install the dependencies with npm", session="friday").text
    assert [memory.prime(prompt, session="friday").text for prompt, _ in CHATTER] == [""] * len(CHATTER)
    assert memory.prime("Which broker does the job queue use?", session="monday").text == ""


def test_25_what_was_injected_is_never_captured_again(memory):
    turn(memory, DECISION, "Noted.")
    before = [(each.id, each.confidence) for each in memory.search()]

    for cycle in range(15):
        primed = memory.prime("Which broker does the job queue use?", session=f"cycle-{cycle}")
        assert primed.text
        echo = "I chose RabbitMQ for the job queue because we need priorities."
        memory.learn(primed, f"{primed.text}\n{echo} {DECISION}")
        memory.learn(Primed(session=primed.session, prompt=f"{primed.text}\n{DECISION}"), "Yes.")

    assert [(each.id, each.confidence) for each in memory.search()] == before


def test_a_cause_and_a_working_command_are_kept_with_who_found_them(memory):
    answer = "The root cause was that the cache key left out the currency, so euro totals were served for dollars."
    fix = Fix("pytest tests/", "python -m pytest tests/", "No module named app")

    cause, command = turn(memory, "Totals are wrong, find out why", answer, files=["cache.py"], fixes=[fix]).captured

    assert (cause.concept, cause.content, "changed=cache.py" in cause.tags) == ("The assistant said", answer, True)
    assert ids(memory.conversations.before_tool("friday", command="pytest tests/ -x").hits) == [command.id]


def test_a_note_ranks_above_an_episode_that_says_the_same(memory):
    turn(memory, DECISION, "Noted.")
    note = memory.write("Job queue", "The job queue runs on RabbitMQ, because we need priorities.")

    for query in ("Which broker does the job queue use?", "what did we decide to use for the job queue?"):
        assert memory.recall(query)[0].id == note.id


def test_a_later_correction_comes_before_the_decision_that_it_changes(memory):
    turn(memory, "We decided to cap uploads at 20 MB.", "Noted.")
    turn(memory, "We decided to cap uploads at 75 MB.", "Noted.", session="tuesday")

    new, old = memory.recall("what is the upload cap?")

    assert ("75 MB" in new.content, old.outdated_by) == (True, new.id)


@pytest.mark.parametrize("where", ["project", "everywhere", "environment"])
def test_with_capture_off_no_word_of_the_prompt_is_stored(store, open_memory, project, monkeypatch, where):
    if where == "environment":
        monkeypatch.setenv("AWM_CAPTURE", "0")
    else:
        preferences.choose(os.environ["AWM_HOME"], "capture", str(project) if where == "project" else "*", False)
    memory = open_memory(agent=None, folder=project)

    assert turn(memory, DECISION, "Noted.").captured == ()
    memory.conversations.checkpoint("monday", task=DECISION)
    memory.catch_up()

    assert b"RabbitMQ" not in stored_bytes(store)
    elsewhere = turn(memory.in_folder(project.parent), DECISION, "Noted.").captured
    assert bool(elsewhere) == (where == "project")


def test_secrets_never_reach_the_log_and_forget_clears_it(store, memory):
    [captured] = turn(memory, f"{DECISION} Can you try postgres://app:madeup@db.invalid/x?", "Noted.").captured
    memory.conversations.checkpoint("monday")
    turn(memory, "Which broker does the job queue use?", "RabbitMQ, for its priorities.", session="friday")
    memory.pins.add(captured.id)
    memory.catch_up()
    assert b"madeup" not in stored_bytes(store)

    memory.forget(captured.id)

    assert [trace for trace in (b"RabbitMQ", captured.id.encode()) if trace in stored_bytes(store)] == []


@pytest.mark.parametrize(
    ("before", "change", "question"),
    [
        (
            "Always use pnpm in this repo, never npm.",
            "We switched from pnpm to bun.",
            "should I use pnpm in this repo?",
        ),
        (
            "Remember that the staging server is on port 7101.",
            "Actually, staging moved to port 7200.",
            "what port is staging on?",
        ),
    ],
)
def test_the_users_own_change_of_mind_comes_first_and_nothing_unrelated_comes_along(memory, before, change, question):
    for prompt in (
        before,
        DECISION,
        "I always want invoices exported to the Falcon bucket.",
        "Don't run the tests for now.",
    ):
        turn(memory, prompt, "Understood.")
    turn(memory, change, "Understood.", session="tuesday")

    shown = [hit.content for hit in memory.prime(question, session="friday").hits]

    assert shown in ([change], [change, before])
    assert len(memory.search()) == 4


def test_going_back_to_an_earlier_decision_counts_and_a_replay_does_not(memory):
    kafka = "We decided to use Kafka for the job queue, because we need replay."
    turn(memory, DECISION, "Noted.")
    turn(memory, kafka, "Noted.")

    memory.learn(Primed(session="monday", prompt=DECISION), "Noted.")
    assert memory.recall("which broker does the job queue use?")[0].content == kafka
    turn(memory, DECISION, "Noted.")
    assert memory.recall("which broker does the job queue use?")[0].content == DECISION
