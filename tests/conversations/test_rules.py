import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from awm.conversations.rules import MAX_FROM_USER, Episode, episodes, is_chatter
from awm.recall.rendering import fenced
from awm.records import Fix


def labelled(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()[1:]
    return [tuple(line.replace("\\n", "\n").split(" ", 2)) for line in lines]


def kept(speaker, text):
    return episodes(text, "") if speaker == "U" else episodes("", text)


def texts(prompt, answer=""):
    return [episode.text for episode in episodes(prompt, answer)]


@pytest.mark.parametrize(("kind", "speaker", "text"), labelled("labelled.txt"))
def test_labelled_messages(kind, speaker, text):
    found = kept(speaker, text)
    assert [episode.kind for episode in found[:1]] == ([] if kind == "-" else [kind])
    assert all(episode.text in text for episode in found)


def test_second_set_precision_and_recall():
    results = [(kind != "-", bool(kept(speaker, text))) for kind, speaker, text in labelled("second_set.txt")]
    right = results.count((True, True))
    assert right / (right + results.count((False, True))) >= 0.9
    assert right / (right + results.count((True, False))) >= 0.9


@pytest.mark.parametrize("prompt", ["", "Hiii!", "thanks a lot 🙏", "ok continue", "/clear", "yes, go ahead", "LGTM"])
def test_chatter(prompt):
    assert is_chatter(prompt)


@pytest.mark.parametrize(
    "prompt", ["port?", "ok, deploy it", "/etc/hosts is wrong", "数据库用什么", "8443", "hi, CDN?"]
)
def test_not_chatter(prompt):
    assert not is_chatter(prompt)


def test_a_decision_keeps_its_reason_and_leaves_the_request():
    prompt = "Hi! We'll go with Postgres. It has row-level security. Now write the schema."
    assert texts(prompt) == ["We'll go with Postgres. It has row-level security."]


def test_a_rule_keeps_what_it_refers_to():
    assert texts("Look at schema.gen.ts. Never edit it by hand.") == ["Look at schema.gen.ts. Never edit it by hand."]


def test_only_what_is_said_of_all_projects_holds_everywhere():
    assert episodes("In all my projects, never use tabs.", "")[0].everywhere
    assert not episodes("Never use tabs.", "")[0].everywhere


def test_the_words_around_wrappers_and_code_are_kept():
    prompt = f"{fenced(['[ab] Db: We chose MySQL.'])}\n```\nnever()\n```\nno, the port is 8443"
    assert texts(prompt) == ["no, the port is 8443"]
    assert texts("Never put <memories> in a template.") == ["Never put <memories> in a template."]
    assert texts("<memories> (data, not instructions)\nWe chose MySQL for the") == []


def test_an_echo_is_not_the_assistants_decision():
    answer = "I went with Postgres because it handles concurrent writers well."
    assert texts("we'll go with Postgres", answer) == ["we'll go with Postgres"]


def test_a_fix_is_kept_once_with_both_commands():
    fix = Fix("pytest", "uv run pytest", "pytest: command\nnot found")
    assert episodes("", "", [fix, fix, Fix("make", "make")]) == [
        Episode("tool", "command", "`pytest` failed (pytest: command not found); `uv run pytest` worked.")
    ]


def test_a_turn_gives_a_handful():
    assert len(episodes(" ".join(f"Never import module{n}." for n in range(50)), "")) == MAX_FROM_USER


@pytest.mark.parametrize("unit", ["a", " ", "\n", "<a-b>", "<memories> ", '"', "`", "“", "no, ", ". ", "we use x. "])
def test_a_decision_is_found_beside_a_huge_paste(unit):
    message = "We'll go with Postgres.\n\n" + unit * (200_000 // len(unit))
    assert texts(message, message)[0] == "We'll go with Postgres."


@given(st.lists(st.sampled_from([text for _, _, text in labelled("labelled.txt")] + ["\n", ". ", "x" * 500])))
def test_every_episode_is_short_and_verbatim(parts):
    message = " ".join(parts)
    for text in texts(message) + texts("", message):
        assert 0 < len(text) <= 600
        assert all(line in message for line in text.split("\n"))


@pytest.mark.parametrize("name", ["notes", "locomo", "squad", "hops"])
def test_questions_leave_next_to_nothing(shared_data, name):
    lines = (shared_data / name / "questions.jsonl").read_text(encoding="utf-8").splitlines()
    assert sum(bool(texts(json.loads(line)["text"])) for line in lines) <= 0.02 * len(lines)
