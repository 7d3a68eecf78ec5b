import hashlib
import os
import subprocess

import pytest

from awm.anchors import record, states
from awm.git import branch
from awm.records import Anchor

NOTE = "`pick_rate()` in tax/rates.py ignores exempt items"
PICK = "def pick_rate(item):\n    return 20\n"
OTHER = "def other():\n    first = 'something long enough'\n    return first + 'to be recognised again'\n"


def git(root, *arguments):
    environment = {"PATH": os.environ["PATH"], "HOME": str(root.parent), "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True, capture_output=True)


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-m", "Change")


def marks(root, anchors):
    return [(state.state, state.moved_to) for state in states(root, anchors)]


def named(folder, text):
    return [(anchor.path, anchor.symbol) for anchor in record(folder, text, [])]


@pytest.fixture
def plain(tmp_path):
    root = tmp_path / "shop"
    (root / "tax").mkdir(parents=True)
    (root / "tax/rates.py").write_text(PICK + OTHER)
    return root


@pytest.fixture
def repo(plain):
    git(plain, "init", "-b", "main")
    commit(plain)
    return plain


@pytest.mark.parametrize(
    ("source", "state"),
    [
        (OTHER.replace("first", "second") + PICK, "fresh"),
        ((PICK + OTHER).replace("\n", "  \r\n"), "fresh"),
        (PICK + "def half_written(:\n", "fresh"),
        (PICK.replace("20", "21") + OTHER, "changed"),
        ("@cache\n" + PICK + OTHER, "changed"),
        (OTHER + "pick_rate(1)\n", "missing"),
    ],
)
def test_edits(repo, source, state):
    anchors = record(repo, NOTE, [])
    (repo / "tax/rates.py").write_bytes(source.encode())
    assert marks(repo, anchors) == [(state, None)]


@pytest.mark.parametrize("note", [NOTE, "tax/rates.py is generated"])
def test_a_file_is_followed_until_it_is_deleted(repo, note):
    anchors = record(repo, note, [])
    git(repo, "mv", "tax/rates.py", "tax/vat.py")
    assert marks(repo, anchors) == [("moved", "tax/vat.py")]
    commit(repo)
    assert marks(repo / "tax", anchors) == [("moved", "tax/vat.py")]
    (repo / "tax/vat.py").write_text(PICK.replace("20", "5") + OTHER)
    assert marks(repo, anchors) == [("changed", "tax/vat.py")]
    (repo / "tax/vat.py").write_text(PICK + OTHER)
    (repo / "tax/vat.py").rename(repo / "é duty.py")
    assert marks(repo, anchors) == [("moved", "é duty.py")]
    (repo / "é duty.py").unlink()
    assert marks(repo, anchors) == [("missing", None)]


@pytest.mark.parametrize("kind", ["plain", "repo"])
def test_it_works_without_git(kind, request, monkeypatch):
    root = request.getfixturevalue(kind)
    monkeypatch.setenv("PATH", "")
    anchors = record(root, "pick_rate() in rates.py", [])
    (root / "tax/rates.py").rename(root / "vat.py")
    assert marks(root, anchors) == [("moved", "vat.py")]


def test_a_symbol_moves_to_another_file_but_not_to_an_old_copy(repo):
    (repo / "copy.py").write_text(PICK)
    commit(repo)
    anchors = record(repo, NOTE, [])
    (repo / "new.py").write_text(PICK)
    (repo / "tax/rates.py").write_text(OTHER)
    assert marks(repo, anchors) == [("moved", "new.py")]
    (repo / "new.py").unlink()
    assert marks(repo, anchors) == [("missing", None)]


def test_the_stored_format(repo):
    digest = hashlib.sha256(PICK.strip().encode()).hexdigest()
    assert [anchor.fingerprint for anchor in record(repo, NOTE, [])] == [f"v1:{digest[:20]}"]


def test_how_files_are_named(repo):
    assert named(repo, "rates.py has no `such_thing`") == [("tax/rates.py", None)]
    assert named(repo, f"`rates.pick_rate` in {repo}/tax/rates.py:1") == [("tax/rates.py", "pick_rate")]
    (repo / "old").mkdir()
    (repo / "old/rates.py").write_text(PICK)
    commit(repo)
    assert named(repo, "rates.py, tax/ and absent.py") == []
    assert named(repo / "old", "rates.py and tax/rates.py") == [("old/rates.py", None), ("tax/rates.py", None)]


def test_a_handful_at_most(plain):
    for number in range(10):
        (plain / f"f{number}.py").write_text(PICK + OTHER)
    found = named(plain, "pick_rate() and other() in " + " ".join(f"f{number}.py" for number in range(10)))
    assert found == [(f"f{number}.py", "pick_rate") for number in range(6)]


def test_only_ordinary_files_inside_the_checkout_are_read(repo):
    outside = repo.parent / "outside.py"
    outside.write_text(PICK)
    (repo / "link.py").symlink_to(outside)
    (repo / "loop.py").symlink_to("loop.py")
    (repo / "huge.py").write_bytes(b"#" * (2 << 20))
    os.mkfifo(repo / "pipe.py")
    assert record(repo, f"../outside.py {outside} link.py loop.py huge.py pipe.py .git/config", ["file=a\0b"]) == ()
    for path in ("../outside.py", str(outside), "link.py", "a\0b"):
        anchor = Anchor(path=path, symbol=None, fingerprint="v1:0", commit="--output=x")
        assert marks(repo, [anchor]) == [("missing", None)]


def test_usual_cases_start_no_process(repo, monkeypatch):
    (repo / "gone.txt").write_text("soon")
    anchors = record(repo, NOTE, [])
    gone = record(repo, "gone.txt", [])
    (repo / "gone.txt").unlink()
    states(repo, gone)
    monkeypatch.delattr(subprocess, "run")
    assert marks(repo, anchors + gone) == [("fresh", None), ("missing", None)]
    assert record(repo, "We chose Postgres", []) == ()
    assert branch(repo) == "main"


def test_git_writes_nothing_and_runs_no_configured_program(repo):
    (repo / ".gitattributes").write_text("* filter=mark diff=mark\n")
    commit(repo)
    anchors = record(repo, NOTE, [])
    git(repo, "mv", "tax/rates.py", "tax/vat.py")
    for key in ("core.fsmonitor", "diff.external", "diff.mark.textconv", "filter.mark.clean"):
        git(repo, "config", key, "touch ran; cat")
    before = {path: path.stat().st_mtime_ns for path in repo.rglob("*")}
    assert marks(repo, anchors) == [("moved", "tax/vat.py")]
    assert named(repo, "vat.py") == [("tax/vat.py", None)]
    assert {path: path.stat().st_mtime_ns for path in repo.rglob("*")} == before


def test_branch(repo):
    worktree = repo.parent / "second"
    git(repo, "worktree", "add", "-b", "fix/rates", str(worktree))
    assert (branch(repo / "tax"), branch(worktree / "tax"), branch(repo.parent)) == ("main", "fix/rates", None)
    assert marks(worktree, record(repo, NOTE, [])) == [("fresh", None)]
    git(repo, "checkout", "--detach")
    assert branch(repo) is None


# In each source, 111 is inside the symbol and 222 is outside.
@pytest.mark.parametrize(
    ("suffix", "symbol", "source"),
    [
        ("py", "A.pick", "class A:\n  def pick(s): return 111\nclass B:\n  def pick(s): return 222\n"),
        ("py", "RATE", "RATE = {\n  1: 111,\n}\ndef f():\n  RATE = 222\n"),
        ("js", "pick", "export function pick({a}) {\n  // }\n  f('}');\n  return 111;\n}\npick(222);\n"),
        ("ts", "pick", "export const pick = (a: T) =>\n  a + 111;\nconst b = pick(222);\n"),
        ("ts", "A.pick", "class A {\n  async pick(\n    a: T,\n  ): P<T> {\n    111\n  }\n  b() { 222 }\n}\n"),
        ("go", "A.Pick", "func (a *A) Pick() int {\n\treturn 111\n}\nfunc (b B) Pick() int {\n\treturn 222\n}\n"),
        ("rs", "A.pick", "impl A {\n  fn pick<'a>(a: &'a str) {\n    111\n  }\n}\nfn pick() { 222 }\n"),
        ("java", "pick", "class A {\n  int pick() throws E {\n    111;\n  }\n  void b() {\n    pick(222);\n  }\n}\n"),
        ("c", "pick", "static int *pick(int a)\n{\n  111;\n}\nint b() {\n  if (pick(222)) {\n  }\n}\n"),
        ("rb", "pick", "class A\n  def self.pick\n    a\n  rescue E\n    111\n  end\n  def b\n    222\n  end\nend\n"),
    ],
)
def test_languages(plain, suffix, symbol, source):
    file = plain / f"code.{suffix}"
    file.write_text(source)
    anchors = record(plain, f"`{symbol}` in {file.name}", [])
    assert [anchor.symbol for anchor in anchors] == [symbol]
    file.write_text(source.replace("222", "333"))
    assert marks(plain, anchors) == [("fresh", None)]
    file.write_text(source.replace("111", "333"))
    assert marks(plain, anchors) == [("changed", None)]
