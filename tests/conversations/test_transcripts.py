import json
import os
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awm.conversations import transcripts
from awm.conversations.transcripts import Turn, last_turns, turns
from awm.errors import InvalidInput
from awm.records import Fix

STAMP = "2026-03-02T09:00:00.000Z"
EXPECTED = Turn(
    "s1",
    datetime(2026, 3, 2, 9, tzinfo=UTC),
    "/repo",
    "use café names",
    "Renamed.",
    ("/repo/a.py",),
    (Fix("pytest", "uv run pytest", "pytest: command not found"),),
)


def user(content, **more):
    place = {"sessionId": "s1", "cwd": "/repo", "timestamp": STAMP}
    return {"type": "user", **place, "message": {"content": content}, **more}


def assistant(content, message="m", **more):
    return {"type": "assistant", "message": {"id": message, "content": content}, **more}


def tool(name, given, error=""):
    result = {"type": "tool_result", "tool_use_id": "t", "is_error": bool(error), "content": error}
    return [assistant([{"type": "tool_use", "id": "t", "name": name, "input": given}]), user([result])]


def bash(command, error=""):
    return tool("Bash", {"command": command}, error)


def codex(kind, **payload):
    return {"timestamp": STAMP, "type": kind, "payload": payload}


def item(**fields):
    return codex("event_msg", type="item_completed", item=fields)


CLAUDE = [
    user("<system-reminder>Be brief.</system-reminder>\nuse café names"),
    {"type": "api-request-blob", "message": {"role": "user", "content": "blob"}},
    assistant("Looking."),
    *bash("pytest", "Exit code 127\npytest: command not found"),
    *bash("uv run pytest"),
    user("Summary.", isCompactSummary=True),
    user("Skill text.", isMeta=True),
    user("Search the code.", isSidechain=True),
    *tool("Edit", {"file_path": "/repo/a.py"}),
    *tool("Write", {"file_path": "/repo/refused.py"}, "denied"),
    assistant("Renamed."),
    assistant("Found nothing.", isSidechain=True),
    user("<command-name>/compact</command-name>"),
    user("<task-notification>done</task-notification>"),
    assistant("The job ended."),
]
META = codex("session_meta", id="s1", cwd="/repo")
CODEX = [
    META,
    codex("response_item", type="message", role="user", content=[{"type": "input_text", "text": "generated"}]),
    codex("event_msg", type="user_message", message="use café names"),
    item(type="UserMessage", content=[{"type": "text", "text": "use café names"}]),
    codex("response_item", type="function_call", name="exec_command", call_id="c", arguments='{"cmd": "pytest"}'),
    codex(
        "response_item",
        type="function_call_output",
        call_id="c",
        output="Process exited with code 127\nOutput:\npytest: command not found",
    ),
    item(type="CommandExecution", id="d", command=["bash", "-lc", "uv run pytest"], exit_code=0),
    item(type="FileChange", id="e", changes={"/repo/a.py": {}}, status="completed"),
    item(type="AgentMessage", content=[{"type": "Text", "text": "Renamed."}]),
    codex("compacted", message="Summary."),
]
both_clients = pytest.mark.parametrize("rows", [CLAUDE, CODEX], ids=["claude", "codex"])


@pytest.fixture
def saved(tmp_path):
    def save(rows, between="\n", before="", after="\n"):
        path = tmp_path / "transcript"
        path.write_bytes((before + between.join(json.dumps(row, ensure_ascii=False) for row in rows) + after).encode())
        return path

    return save


@both_clients
@pytest.mark.parametrize(
    "damage",
    [
        {},
        {"before": "\ufeff", "between": "\r\n"},
        {"after": '\n{"type": "user", "mess'},
        {"between": '\n\njunk\n[1]\nnull\n{"type": "new"}\n' + "[" * 5000 + "\n"},
    ],
)
def test_only_the_conversation_is_read(saved, rows, damage):
    path = saved(rows, **damage)
    assert list(turns(path)) == last_turns(path, 5) == [EXPECTED]


@both_clients
def test_the_last_turns_come_from_the_end_alone(saved, rows, monkeypatch):
    path = saved([rows[0], *(rows[1:] if rows is CODEX else rows) * 3000])
    read, real = [], transcripts._read
    monkeypatch.setattr(transcripts, "_read", lambda line: read.append(len(line)) or real(line))
    assert last_turns(path, 2) == [EXPECTED] * 2
    assert sum(read) < path.stat().st_size / 10
    assert last_turns(path, 500) == [EXPECTED] * 500
    assert last_turns(path, 0) == []


def test_an_enormous_prompt_does_not_lend_its_answer_to_the_one_before(saved, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_LINE_BYTES", 1000)
    path = saved([user("one"), assistant("1"), user("x" * 5000), assistant("2", "n"), user("three")])
    assert [(turn.prompt, turn.answer) for turn in turns(path)] == [("one", "1"), ("three", "")]


def test_a_subagents_session_has_no_turns(saved):
    assert list(turns(saved([codex("session_meta", source={"subagent": "review"}), *CODEX[1:]]))) == []


@pytest.mark.parametrize(
    ("failed", "worked", "is_fix"),
    [
        ("python x.py", "python3 x.py", True),
        ("npm install", "npm install --legacy-peer-deps", True),
        ("npm test", "cd web && pnpm test", True),
        ("docker-compose up", "docker compose up -d", True),
        ("make", "make", False),
        ("make", "make clean", False),
        ("pytest", "pip install pytest", False),
        ("git push", "git status", False),
        ("pytest a.py", "pytest b.py", False),
        ("pytest test_a.py", "pytest test_b.py", False),
        ("cat a/x", "cat b/x", False),
        ("tool", "tool --help", False),
    ],
)
def test_a_fix_is_a_variant_of_the_same_command(saved, failed, worked, is_fix):
    (turn,) = turns(saved([user("go"), *bash(failed, "no"), *bash(worked)]))
    assert turn.fixes == ((Fix(failed, worked, "no"),) if is_fix else ())


@pytest.mark.parametrize(("error", "between"), [("1 failed", []), ("boom", tool("Edit", {"file_path": "a.py"}))])
def test_a_test_that_passes_later_is_no_fix(saved, error, between):
    (turn,) = turns(saved([user("go"), *bash("pytest", error), *between, *bash("pytest -q")]))
    assert turn.fixes == ()


def mistyped(value, data):
    if data.draw(st.integers(0, 12)) == 7:
        return data.draw(st.sampled_from([None, 1, True, "", "\ud800", [], [1], [{}], {}, {"type": []}]))
    if isinstance(value, dict):
        return {key: mistyped(each, data) for key, each in value.items()}
    return [mistyped(each, data) for each in value] if isinstance(value, list) else value


@settings(max_examples=25)
@given(data=st.data())
def test_wrong_types_anywhere_are_survived(tmp_path, data):
    path = tmp_path / "transcript"
    path.write_text("\n".join(json.dumps(row) for row in [*(mistyped(row, data) for row in CLAUDE + CODEX), *CODEX]))
    assert list(turns(path))[-1].answer == "Renamed."


@pytest.mark.parametrize("read", [lambda path: list(turns(path)), lambda path: last_turns(path, 1)])
def test_what_is_no_transcript_is_refused(tmp_path, read):
    (tmp_path / "wide").write_text(json.dumps(user("hi")), encoding="utf-16")
    (tmp_path / "array").write_text(json.dumps(CLAUDE))
    (tmp_path / "cr").write_text("\r".join(map(json.dumps, CLAUDE)))
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    for name in ("missing", "wide", "array", "cr", "pipe", "."):
        with pytest.raises(InvalidInput, match=tmp_path.name):
            read(tmp_path / name)


def test_real_record_shapes(shared_data):
    first = next(turns(shared_data / "transcripts" / "codex.jsonl"))
    assert (first.prompt, first.answer, first.files) == ("List the files", "Found 2 files.", ("/tmp/repo/a.txt",))
    path = shared_data / "transcripts" / "claude.jsonl"
    assert {turn.prompt for turn in turns(path)} == {"[trimmed for fixture]"}
    assert last_turns(path, 2) == list(turns(path))[-2:]
