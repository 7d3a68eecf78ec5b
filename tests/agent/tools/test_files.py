import codecs
import os
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwa.tools import ToolError, files
from mwa.tools.files import decode
from mwa.tools.sandbox import Roots

LONG = "".join(f"line {number}\n" for number in range(1, 301))


def test_a_write_is_read_back_and_can_be_undone(bench):
    result = bench.open().call("write_file", path="a/b/new.txt", content="hello\n")
    assert result.ok and result.evidence.written == (str(bench.folder / "a/b/new.txt"),)
    assert bench.call("read_file", path="a/b/new.txt").text == "hello\n"
    assert [each.ok for each in bench.undo()] == [True]
    assert list(bench.folder.iterdir()) == [] and bench.undo() == []


def test_scenario_42_a_write_never_wipes_what_the_model_did_not_see(bench):
    unread, edited = bench.write("unread.txt", LONG), bench.write("edited.txt", "first\n")
    bench.open().call("read_file", path="edited.txt")
    edited.write_text("first\nthe owner's line\n")

    over_unread = bench.call("write_file", path="unread.txt", content="x")
    over_edited = bench.call("write_file", path="edited.txt", content="x")
    assert not over_unread.ok and "300 lines, and you have not read" in over_unread.text
    assert not over_edited.ok and "changed since you read it" in over_edited.text
    assert (unread.read_text(), edited.read_text()) == (LONG, "first\nthe owner's line\n")

    bench.call("read_file", path="unread.txt")
    assert bench.call("write_file", path="unread.txt", content="x").ok
    assert bench.call("write_file", path="unread.txt", content="y").ok
    assert [each.ok for each in bench.undo()] == [True]
    assert unread.read_text() == LONG


def test_a_file_counts_as_read_only_when_all_of_it_was_shown(bench):
    bench.write("long.txt", LONG)
    bench.open()
    write = bench.request("write_file", path="long.txt", content="x")
    (page, early) = bench.box.run([bench.request("read_file", path="long.txt"), write], max_chars=900)
    assert not early.ok
    while mark := re.search(r"read_more\(result=(\d+), offset=(\d+)\)", page.text):
        assert not bench.box.run([write])[0].ok
        (page,) = bench.box.run([bench.request("read_more", result=mark[1], offset=mark[2])], max_chars=900)
    assert bench.box.run([write])[0].ok


def test_reading_by_lines_adds_up_and_survives_a_resume(bench):
    bench.write("long.txt", LONG)
    assert (
        bench.open().call("read_file", path="long.txt", start_line=299).text
        == "[Lines 299-300 of 300]\nline 299\nline 300\n"
    )
    bench.call("read_file", path="long.txt", max_lines=200)
    assert "past line 200" in bench.call("write_file", path="long.txt", content="x").text
    bench.open(saved=bench.box.saved()).call("read_file", path="long.txt", start_line=201)
    assert bench.call("write_file", path="long.txt", content="x").ok


def test_an_edit_needs_one_exact_match_and_does_not_count_as_reading(bench):
    file = bench.write("run.sh", "a = 1\nb = 1\n")
    file.chmod(0o755)
    bench.open()
    assert "2 times" in bench.call("edit_file", path="run.sh", old_text="= 1", new_text="= 2").text
    assert "not in run.sh" in bench.call("edit_file", path="run.sh", old_text="c", new_text="d").text
    assert bench.call("edit_file", path="run.sh", old_text="= 1", new_text="= 2", replace_all=True).ok
    assert file.read_text() == "a = 2\nb = 2\n" and file.stat().st_mode & 0o777 == 0o755
    assert not bench.call("write_file", path="run.sh", content="").ok


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"", "cp1252")]
)
def test_an_edit_keeps_the_encoding_and_the_line_ends(bench, mark, encoding):
    file = bench.write("menu.txt", mark + "café 3 €\r\nthé\r\n".encode(encoding))
    assert (
        bench.open().call("read_file", path="menu.txt", **({} if mark else {"encoding": encoding})).text
        == "café 3 €\nthé\n"
    )
    assert bench.call("edit_file", path="menu.txt", old_text="3 €\nthé", new_text="4 €\nmaté").ok
    assert file.read_bytes() == mark + "café 4 €\r\nmaté\r\n".encode(encoding)


@given(st.binary() | st.text("ab\r\né").map(str.encode))
def test_whatever_reads_as_text_is_saved_back_byte_for_byte(data):
    with suppress(ToolError):
        text = decode(data)
        assert text is None or text.saved_alike(text.content) == data


def test_undo_leaves_what_the_owner_changed_afterwards(bench):
    bench.open().call("write_file", path="a.txt", content="one")
    file = bench.write("a.txt", "the owner's")
    assert [each.ok for each in bench.undo()] == [False] and file.read_text() == "the owner's"
    assert [each.ok for each in bench.undo(force=True)] == [True] and not file.exists()


def test_a_write_that_fails_or_reads_back_wrong_is_no_evidence(bench, monkeypatch):
    bench.write("file", "")
    failed = bench.open().call("write_file", path="file/inner.txt", content="x")
    assert not failed.ok and not failed.evidence.written and bench.undo() == []
    monkeypatch.setattr(files, "replace_bytes", lambda path, data: path.write_bytes(data[:1]))
    torn = bench.call("write_file", path="b.txt", content="whole")
    assert not torn.ok and not torn.evidence.written and "reads back differently" in torn.text


def test_roots_hold_against_dots_and_links(bench):
    (outside := bench.root / "work-other").mkdir()
    (outside / "private.txt").write_text("private words")
    (bench.folder / "door").symlink_to(outside)
    (bench.folder / "link.txt").symlink_to(outside / "private.txt")
    (bench.folder / "dangling.txt").symlink_to(outside / "new.txt")
    bench.open()
    for path in (
        "../work-other/private.txt",
        str(outside / "private.txt"),
        "door/private.txt",
        "link.txt",
        "dangling.txt",
    ):
        assert "outside the folders" in bench.call("read_file", path=path).text
        assert "outside the folders" in bench.call("read_document", source=path).text
        assert "outside the folders" in bench.call("write_file", path=path, content="x").text
    assert bench.call("search_files", pattern="private").text == "No line matches."
    assert bench.call("list_files").text == ". is empty."
    assert [file.name for file in outside.iterdir()] == ["private.txt"]


def test_no_path_resolves_outside_the_root(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "up").symlink_to(tmp_path)
    (root / "loop").symlink_to(root / "loop")
    roots = Roots(root, (), (), ())

    @given(st.lists(st.sampled_from(["..", ".", "up", "loop", "root", "a", "", "\0"]), max_size=6).map("/".join))
    def check(name):
        try:
            path = roots.writable(name)
        except ToolError:
            return
        assert os.path.realpath(path) == str(path) and path.is_relative_to(root)

    check()


@pytest.mark.parametrize(("preset", "allowed"), [("assistant", True), ("locked-down", False)])
def test_granted_roots_follow_the_preset(bench, preset, allowed):
    (granted := bench.root / "granted").mkdir()
    bench.configure(access={"preset": preset, "grantedRoots": [str(granted)]}).open()
    assert bench.call("write_file", path=str(granted / "a.txt"), content="x").ok == allowed


def test_an_attachment_can_be_read_wherever_it_is_but_not_changed(bench):
    (file := bench.root / "sent.txt").write_text("attached")
    bench.start(attachments=[file]).open()
    assert bench.call("read_file", path=str(file)).text == "attached"
    assert not bench.call("write_file", path=str(file), content="x").ok


def test_the_agents_own_files_are_out_of_reach_even_inside_a_root(bench):
    bench.configure({"MWA_HOME": str(bench.folder / "home"), "AWM_HOME": str(bench.folder / "memory")})
    bench.write("home/.env", "NOTE=hidden-words\n")
    bench.open()
    os.link(bench.folder / "home/.env", bench.folder / "second-name")
    for path in ("home/.env", "home/mwa.config.json", "home/ledger.db", "memory/memory.db", "second-name"):
        assert "no tool may touch" in bench.call("read_file", path=path).text
        assert "no tool may touch" in bench.call("write_file", path=path, content="").text
    assert bench.call("search_files", pattern="hidden-words").text == "No line matches."
    assert bench.call("list_files").text == ". is empty."
    for path in ("mwa.config.json", "sub/mwa.config.json", ".git/hooks/pre-commit", ".mcp.json"):
        assert not bench.call("write_file", path=path, content="{}").ok
        assert not (bench.folder / path).exists()


def test_a_secret_in_a_file_is_neither_shown_nor_overwritten_by_its_placeholder(bench):
    file = bench.write("settings.py", f"{'#' * 230} KEY = 'made-up-key-123456'\n")
    shown = bench.configure({"SHOP_API_KEY": "made-up-key-123456"}).open().call("read_file", path="settings.py").text
    assert "made-up" not in shown + bench.call("search_files", pattern="#").text
    assert not bench.call("write_file", path="settings.py", content=f"{shown}DEBUG = 1\n").ok
    assert "made-up-key-123456" in file.read_text()


def test_listing_and_searching_skip_what_git_ignores(bench):
    bench.write(".gitignore", "build/\n")
    for name in ("src/app.py", "build/app.py", "node_modules/x/app.py"):
        bench.write(name, "import os\nPORT = 80\n")
    bench.write("src/logo.py", b"\0\1PORT\0")
    bench.open()
    assert bench.call("list_files", glob="app.*").text == "files[1]{name,bytes}:\n  src/app.py,20"
    found = bench.call("search_files", pattern=r"port = \d", ignore_case=True)
    assert found.text == "matches[1]{file,line,text}:\n  src/app.py,2,PORT = 80"
    assert "build/" in bench.call("list_files").text


def test_bad_input_gets_a_reason(bench):
    os.mkfifo(bench.folder / "pipe")
    bench.write("image.png", b"\x89PNG\0\0\0\1")
    bench.write("russian.txt", "Привет, как дела сегодня?".encode("cp1251"))
    bench.open()
    for tool, arguments, reason in [
        ("read_file", {"path": "russian.txt"}, "Give read_file its encoding"),
        ("read_file", {"path": "missing.txt"}, "No such file or directory: missing.txt"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "."}, "is a folder"),
        ("read_file", {"path": "image.png"}, "not a text file"),
        ("read_file", {"path": "a\0b"}, "not a valid path"),
        ("read_file", {"file": "a"}, "The parameters are: path, start_line"),
        ("write_file", {"path": "image.png", "content": ""}, "not a text file"),
        ("write_file", {"path": "x" * 300, "content": ""}, "too long"),
        ("search_files", {"pattern": "("}, "not a valid regular expression"),
        ("list_files", {"dir": "nowhere"}, "not a folder"),
        ("read_fil", {}, "Did you mean read_file?"),
    ]:
        result = bench.call(tool, **arguments)
        assert not result.ok and reason in result.text
