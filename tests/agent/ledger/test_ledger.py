import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from mwa import Limits, Usage
from mwa.errors import Conflict, LedgerError
from mwa.ledger import Ledger
from mwa.records import Outcome
from tests.support import sql


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def open_ledger(path, clock):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Ledger(path, clock=clock))


def add(ledger, **options):
    return ledger.runs.add("Sort the post.", **{"folder": "/x", "limits": Limits(), "background": True} | options)


def test_a_newer_format_is_refused_untouched(open_ledger, path):
    open_ledger().close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    sql(str(path), "pragma user_version = 99")
    before = path.read_bytes()
    with pytest.raises(LedgerError, match=r"format 99.*Upgrade"):
        open_ledger()
    assert path.read_bytes() == before


def test_another_programs_file_is_refused(open_ledger, path):
    sql(str(path), "create table theirs (a)")
    with pytest.raises(LedgerError, match="another program's"):
        open_ledger()
    path.write_text("not a database, " * 100)
    with pytest.raises(LedgerError, match="damaged"):
        open_ledger()


def test_an_older_format_is_backed_up_and_upgraded_whole_or_not_at_all(open_ledger, path, monkeypatch):
    from mwa.ledger import database

    run = add(open_ledger())
    steps = database.format_steps()
    monkeypatch.setattr(database, "format_steps", lambda: [*steps, "create table later (a); select nonsense"])
    with pytest.raises(Exception, match="nonsense"):
        open_ledger()
    monkeypatch.setattr(database, "format_steps", lambda: [*steps, "create table later (a)"])
    assert open_ledger().runs.get(run.id) == run
    assert sql(str(path.with_name(f"ledger-format-{len(steps)}.db")), "select id from runs") == [(run.id,)]


def test_racing_connections_add_and_claim_each_key_once(path):
    def race(_):
        with Ledger(path) as ledger:
            for key in range(15):
                add(ledger, key=str(key))
            return [run.id for run in iter(lambda: ledger.queue.claim_next(100), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [id for ids in pool.map(race, range(4)) for id in ids]
    assert len(claimed) == len(set(claimed)) == 15


def test_the_cap_and_a_conversations_order_hold_across_connections(open_ledger):
    one, other = open_ledger(), open_ledger()
    first, second, third, _ = (add(one, conversation=name) for name in "aabc")
    assert [one.queue.claim_next(2).id, other.queue.claim_next(2).id] == [first.id, third.id]
    assert other.queue.claim_next(2) is None
    one.queue.release(first.id, Outcome("done", "Sorted."))
    assert other.queue.claim_next(2).id == second.id
    assert [turn.summary for turn in other.runs.before(second, 10)] == ["Sorted."]


def test_a_dead_workers_run_is_queued_again_but_not_forever(open_ledger):
    watcher = open_ledger()
    run = add(watcher)
    for afterwards in ("queued", "queued", "ended"):
        worker = open_ledger()
        worker.queue.claim(run.id)
        watcher.tidy()
        assert watcher.runs.get(run.id).status == "running"
        worker.close()
        watcher.tidy()
        assert watcher.runs.get(run.id).status == afterwards
    assert "died 3 times" in watcher.runs.get(run.id).summary


def test_an_approval_is_for_exactly_its_arguments_and_lapses_with_its_run(open_ledger):
    ledger = open_ledger()
    run = ledger.queue.claim(add(ledger).id)

    def request(command):
        return ledger.approvals.request(
            run.id, "call", "run_command", {"command": command}, command, timedelta(hours=1)
        )

    approved = ledger.approvals.decide(request("ls").id, approved=True, by="test")
    assert (request("ls").status, request("rm -r .").status) == ("approved", "pending")
    ledger.queue.release(run.id, Outcome("stopped", ""))
    assert not ledger.approvals.use(approved.id)
    assert ledger.approvals.pending() == []


def test_the_day_is_the_owners_and_deleting_a_run_refunds_nothing(open_ledger, clock):
    ledger, kathmandu = open_ledger(), ZoneInfo("Asia/Kathmandu")
    run = ledger.queue.claim(add(ledger, channel="web", conversation="c").id)
    ledger.spend.add(run.id, Usage(usd=3))
    with pytest.raises(Conflict, match="Stop it first"):
        ledger.runs.delete_conversation("web", "c")
    ledger.queue.release(run.id, Outcome("done", ""))
    ledger.runs.delete_conversation("web", "c")
    clock.advance(hours=9, minutes=14)
    assert ledger.spend.today(kathmandu).usd == 3
    clock.advance(minutes=2)
    assert (ledger.spend.today(kathmandu).usd, ledger.spend.today(ZoneInfo("UTC")).usd) == (0, 3)


def test_old_file_contents_are_pruned_but_not_what_a_resume_or_a_later_turn_needs(open_ledger, clock):
    ledger, state = open_ledger(), {"outside": True, "lead": {"steps": ["the text of a file"]}}
    ids = []
    for reason, days in (("done", 0), ("budget", 2), ("done", 29)):
        ids.append(id := ledger.queue.claim(add(ledger).id).id)
        ledger.runs.save_state(id, state)
        ledger.changes.add(id, "file", "/x/a", b"before")
        ledger.queue.release(id, Outcome(reason, "Sorted."))
        clock.advance(days=days)
    ledger.prune()
    assert [ledger.runs.state(id) for id in ids] == [{"outside": True}, state, state]
    assert [len(ledger.changes.of(id)) for id in ids] == [0, 0, 1]
