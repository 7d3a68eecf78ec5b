"""Past transcripts: which are the project's, and which of their turns an upgraded store may have."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from awm import Memory, Settings
from awm.store.rows import digest, to_millis
from tests.formats.sample import FOLDER
from tests.hooks.host import NO_MODELS, hosting, row
from tests.support import git, repository, until


def day(number):
    return datetime(2020, 3, number, 9, tzinfo=UTC)


def claude(home, name, cwd, *prompts, on=1, branch="main", read=None):
    common = {"sessionId": name, "cwd": str(cwd), "gitBranch": branch, "timestamp": day(on).isoformat()}
    rows = [row("user", prompt, **common) for prompt in prompts]
    if read:
        call = {"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": f"{cwd}/{read}"}}
        rows += [row("assistant", [call]), row("user", [{"type": "tool_result", "tool_use_id": "t"}])]
    return put(home / ".claude/projects/any" / f"{name}.jsonl", rows)


def put(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path.resolve()


def prompts(memory):
    found = memory.conversations
    return sorted(turn.prompt for thread in found.list(limit=100) for turn in found.turns(thread.session))


def test_worktrees_that_are_gone_are_read_newest_first_and_strangers_are_not(tmp_path):
    root = repository(tmp_path.resolve() / "shop", "first")
    put(root / "src/cart.py", [])
    git(root, "remote", "add", "origin", "https://git.invalid/team/shop.git")
    for name in ("removed", "deleted"):
        git(root, "worktree", "add", str(tmp_path / name))
    git(root, "worktree", "remove", str(tmp_path / "removed"))
    shutil.rmtree(tmp_path / "deleted")
    claude(tmp_path, "removed", tmp_path / "removed", "one", branch="removed", on=2)
    claude(tmp_path, "deleted", tmp_path / "deleted", "two", branch="HEAD", on=4)
    claude(tmp_path, "squashed", tmp_path / "shop-cart", "three", branch="cart", read="src/cart.py", on=3)
    claude(tmp_path, "inside", root / ".claude/worktrees/a", "four", read="src/cart.py", on=5)
    claude(tmp_path, "stranger", tmp_path / "blog", "no", read="src/cart.py")
    claude(tmp_path, "namesake", tmp_path / "shop-admin", "no", branch="users", read="src/users.py")
    for name, prompt, remote in [("codex", "five", "shop"), ("foreign", "no", "blog")]:
        origin = {"branch": "removed", "repository_url": f"git@git.invalid:team/{remote}"}
        meta = {"type": "session_meta", "payload": {"id": name, "cwd": str(tmp_path / name), "git": origin}}
        said = {"type": "event_msg", "payload": {"type": "user_message", "message": prompt}}
        put(tmp_path / f".codex/sessions/{name}.jsonl", [meta, said])

    with Memory(folder=root, settings=Settings(home=tmp_path / "awm", embed_model=None)) as memory:
        survey = memory.survey(claude_code=tmp_path / ".claude", codex=tmp_path / ".codex", skip=["commits"])
        names = [Path(path).stem for path in survey.found[0].paths]
        assert names == ["inside", "deleted", "squashed", "removed", "codex"]
        assert memory.load(survey).turns == 5
        assert prompts(memory) == ["five", "four", "one", "three", "two"]
        assert memory.conversations.turns("inside")[0].read == ("src/cart.py",)


@pytest.fixture
def upgraded(tmp_path):
    """A store that release 0.2.0 made on the 5th, and its transcripts."""
    with hosting(tmp_path, AWM_AGENT_ID="billing", **NO_MODELS) as host:
        forgotten = "We decided to rename the service to Zanzibar."
        claude(tmp_path, "before", host.project, "from before the store", on=1)
        claude(tmp_path, "hooked", host.project, "heard", "capture was off", f"Look. {forgotten} Go on.", on=6)
        claude(tmp_path, "unseen", host.project, "perhaps incognito", on=7)
        read = claude(tmp_path, "read", host.project, "read by init", f"- {forgotten}\n- more", on=8)
        host.home.mkdir()
        (host.home / "memory.db").write_bytes(gzip.decompress((FOLDER / "2.db.gz").read_bytes()))
        with closing(sqlite3.connect(host.home / "memory.db")) as database, database:
            database.execute("update migrations set applied_at = ? where number > 0", [day(5).isoformat()])
            database.executemany(
                "insert into primings values (null, ?, 'billing', 'hooked', ?, 'prompt', 0, '[]', '[]', '[]', '[]', ?)",
                [(f"id{text}", to_millis(day(6)), text) for text in ("heard", "", f"Look. {forgotten} Go on.")],
            )
            database.executemany(
                "insert into sources select distinct pool, ?, ? from memories where agent = 'billing'",
                [(digest(f"episode:user {forgotten.casefold()}"), ""), (digest(f"transcript:{read}"), '{"turns": 2}')],
            )
        yield host


def test_an_upgraded_store_gains_the_turns_that_are_known_to_be_public(upgraded):
    upgraded.send("SessionStart", source="startup")
    with upgraded.memory() as memory:
        until(lambda: prompts(memory) == ["heard", "read by init"])
        assert memory.load(memory.survey(claude_code=upgraded.root / ".claude")).turns == 1
        assert prompts(memory) == ["from before the store", "heard", "read by init"]
        assert memory.ingest(upgraded.root / ".claude").turns == 1
        assert prompts(memory) == ["from before the store", "heard", "perhaps incognito", "read by init"]
