"""The state machine, through `memory.hive`."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from awm import Conflict, Forbidden, InvalidInput, NotFound
from awm.hive.workers import sweep
from tests.support import stored_bytes


def queue(hive, task, **details):
    return hive.assign(task, **details).assignment.id


def test_a_name_that_is_alive_needs_its_token_until_it_falls_silent(hive, join, clock, store):
    ann = join("ann", role="dev-lead", capabilities=["sql"])
    task = queue(hive, "Index the table", worker_name="ann")
    for token in (None, "awms_wrong"):
        with pytest.raises(Forbidden, match="checked in already"):
            hive.check_in("ann", token=token)
    again = hive.check_in("ann", token=ann.token)
    assert (again.action, again.token, again.worker.role) == ("heartbeat", ann.token, "dev-lead")

    clock.advance(seconds=300)
    after_crash = hive.check_in("ann")

    assert (after_crash.action, after_crash.worker.id, after_crash.worker.assignment_id) == (
        "reconnected",
        ann.id,
        task,
    )
    with pytest.raises(Forbidden, match="session token"):
        ann.pulse()
    assert after_crash.token.encode() not in stored_bytes(store)


def test_claims_go_by_reservation_then_priority_then_age_and_wait_for_blockers(hive, join):
    join("ann", workspace="shop").check_out()
    [away] = hive.workers(status="dead")
    old, new = queue(hive, "old"), queue(hive, "new", workspace="shop")
    waiting = queue(hive, "waits for old", priority=10, blocked_by=old)
    urgent, reserved = queue(hive, "urgent", priority=5), queue(hive, "reserved", worker_id=away.id)
    queue(hive, "elsewhere", priority=10, workspace="bank")
    ann, bob = join("ann"), join("bob", workspace="shop")
    for refused in (waiting, reserved):
        with pytest.raises(Conflict):
            bob.claim(refused)

    order = []
    while assignment := ann.take():
        assert ann.take() == assignment
        order.append(ann.finish(assignment.id).id)

    assert order == [reserved, urgent, old, waiting, new]


def test_only_the_holder_reports_and_only_along_the_allowed_transitions(hive, join):
    ann, bob = join("ann"), join("bob")
    first = queue(hive, "first", worker_name="bob")
    id = queue(hive, "second", worker_name="ann", blocked_by=first)
    with pytest.raises(Forbidden):
        bob.update(id, "in_progress")
    with pytest.raises(InvalidInput, match="only in_progress or failed"):
        ann.update(id, "completed", result="Fixed it, and tested the fix.")
    ann.update(id, "in_progress")
    for result in (None, "fixed", "I shall look at this tomorrow."):
        with pytest.raises(InvalidInput, match="what was done"):
            ann.update(id, "completed", result=result)
    ann.update(id, "blocked")

    bob.finish(first)

    assert hive.assignment(id).status == "assigned"
    ann.update(id, "in_progress")
    assert ann.update(id, "completed", result="Der Index ist jetzt angelegt.", commit_sha="abc1234").completed_at
    with pytest.raises(InvalidInput, match="final"):
        ann.fail(id)
    with pytest.raises(InvalidInput, match="final"):
        hive.reassign(id)


def test_work_is_retried_three_times_and_five_failures_open_the_circuit(hive, join, clock):
    ann, id = join("ann"), queue(hive, "flaky", description="Try it.")
    results = ["timed out", "merge conflict in a.py", "3 tests failed", "no idea"]
    ends = [ann.fail(ann.take().id, result=result) for result in results]
    assert [(end.status, end.attempts, end.failure_mode) for end in ends] == [
        ("pending", 1, "timeout"),
        ("pending", 2, "merge_conflict"),
        ("pending", 3, "test_fail"),
        ("failed", 3, "unknown"),
    ]
    assert hive.assignment(id).description.startswith("Try it.\n\nRetry 1 of 3: It ran out of time.")

    queue(hive, "another")
    for _ in range(2):
        ann.fail(ann.take().id)
        assert (ann.take(), hive.worker(ann.id).circuit) == (None, "open")
        with pytest.raises(Conflict, match="resting"):
            hive.push("hello", worker_id=ann.id)
        clock.advance(seconds=30)
        assert hive.worker(ann.id).circuit == "half_open"
    ann.finish(ann.take().id)
    assert (hive.worker(ann.id).circuit, hive.worker(ann.id).failures) == ("closed", 0)


def test_a_file_has_one_holder_in_a_workspace_however_it_is_spelled(hive, join):
    ann, bob, eve = join("ann", workspace="shop"), join("bob", workspace="shop"), join("eve", workspace="bank")
    assert (ann.lock("src/a.py", reason="rename"), ann.lock("./src//a.py"), eve.lock("src/a.py")) == (True, False, True)
    with pytest.raises(Conflict, match="locked by ann"):
        bob.lock("src\\a.py")
    with pytest.raises(NotFound):
        bob.unlock("src/a.py")
    with pytest.raises(Conflict, match="Check out before"):
        hive.check_in("ann", token=ann.token, workspace="bank")
    assert [lock.reason for lock in hive.locks(workspace="shop")] == ["rename"]
    id = queue(hive, "for anyone")
    assert ann.take().workspace == "shop"

    ann.check_out()

    assert bob.lock("src/a.py")
    assert (eve.take().id, hive.assignment(id).attempts) == (id, 0)


def test_the_chores_retry_a_silent_workers_task_once_however_many_servers_do_them(open_hive, hive, join, clock):
    engines = [open_hive()._engine for _ in range(2)]
    ann, bob = join("ann"), join("bob")
    id = queue(hive, "long job", worker_name="ann")
    ann.lock("a.py")

    def minutes(count):
        for _ in range(count):
            clock.advance(seconds=60)
            bob.pulse()
            for engine in engines:
                sweep(engine)

    minutes(2)
    # Every server is down for an hour, so nobody can pulse.
    clock.advance(hours=1)
    minutes(10)
    assert hive.worker(ann.id).status == "working"

    minutes(1)
    retried = hive.assignment(id)
    assert (retried.status, retried.attempts, retried.failure_mode) == ("pending", 1, "agent_stale")
    assert (hive.locks(), [each.name for each in hive.workers()], hive.worker(ann.id).failures) == ([], ["bob"], 1)
    with pytest.raises(Forbidden, match="Check in again"):
        ann.pulse()

    clock.advance(days=31)
    minutes(1)
    assert (hive.workers(status="dead"), hive.events()) == ([], [])


def test_decisions_and_context_surface_in_peers_recall(memory, hive, join):
    ann, loner = join("ann", workspace="shop"), join("loner")
    join("drifter")
    decision = ann.decide("Prices are stored in cents.", tags="money, schema")
    loner.decide("Logs are kept for a week.")
    queue(hive, "Refunds", context={"rule": "refunds go to the original card"}, workspace="shop")

    def recalled(agent, query, workspace=None):
        return [(hit.engram.agent, hit.content) for hit in memory.scoped(agent, workspace=workspace).recall(query)]

    assert recalled("bob", "prices", "shop") == [("ann", "Prices are stored in cents.")]
    assert recalled("bob", "refunds", "shop") == [("hive", '{"rule": "refunds go to the original card"}')]
    assert recalled("drifter", "logs") == [("loner", "Logs are kept for a week.")]
    assert recalled("bob", "prices logs refunds", "bank") == []

    memory.forget(decision.memory_id)
    assert [each.summary for each in hive.decisions()] == ["Logs are kept for a week."]
    assert "cents" not in repr(hive.events())


def test_a_named_workspace_spans_its_live_workers_for_reading_only(open_hive, memory, join):
    note = memory.scoped("ann").write("Deploys", "Deploys to the staging cluster need the blue flag.")
    ann, bob = join("ann", workspace="shop"), memory.scoped("bob", workspace="shop")

    def keyed(*agents):
        token = memory.keys.create(agents[-1], agents=agents, workspaces=["shop"]).token
        return memory.with_key(token).scoped("bob", workspace="shop")

    views = [bob, keyed("bob", "ann"), keyed("bob"), memory.scoped("bob")]
    views.append(open_hive(coordination=False).scoped("bob", workspace="shop"))
    assert [len(view.recall("deploys")) for view in views] == [1, 1, 0, 0, 0]
    bob.learn(bob.prime("Which flag do deploys to the staging cluster need?", session="one"), "The blue flag.")
    with pytest.raises(NotFound):
        bob.retract(note.id)

    ann.check_out()
    assert note.id not in [hit.id for hit in bob.recall("deploys")]


def test_no_secret_is_stored(hive, join, store):
    secret = "PASSWORD=hunter22 <private>hunter23</private> ok"
    ann = join("ann", capabilities=[secret], metadata={"password": "hunter24", "note": secret})
    id = queue(hive, secret, description=secret, context=secret, worker_name="ann")
    ann.lock(secret, reason=secret)
    ann.decide(secret, tags=secret)
    hive.update_finding(ann.report("bug", secret, path=secret, suggestion=secret).id, suggestion=secret)
    ann.update(id, "in_progress", result=secret, commit_sha=secret)
    ann.fail(id, result=secret)
    hive.command("PAUSE", reason=secret, issued_by=secret)
    hive.push(secret, worker_id=ann.id)

    assert hive.assignment(id).task == "PASSWORD=<SECRET>  ok"
    assert b"hunter2" not in stored_bytes(store)


def test_a_backup_brings_the_hive_back(memory, hive, join, tmp_path):
    ann = join("ann", workspace="shop", capabilities=["sql"])
    id = queue(hive, "Index the table", worker_name="ann")
    ann.lock("a.py"), ann.decide("Use a partial index."), ann.report("sql", "Slow"), hive.command("PAUSE")
    before, backup = (hive.state(), hive.decisions(), hive.events()), memory.backups.create(tmp_path / "hive.bak")
    ann.next(), ann.finish(id), ann.check_out(), hive.resume()

    memory.backups.restore(backup.path)

    state, *logs = before
    assert logs == [hive.decisions(), hive.events()]
    for part in ("workers", "assignments", "locks", "commands", "findings"):
        assert getattr(hive.state(), part) == getattr(state, part) != ()
    assert [each.message for each in ann.next().mailbox] == ["New assignment: Index the table"]
    assert ann.report("sql", "Still slow").id > state.findings[0].id


def test_the_hive_is_off_by_default(open_hive):
    with pytest.raises(InvalidInput, match="AWM_COORDINATION=1"):
        open_hive(coordination=False).hive.check_in("ann")


def test_no_order_of_calls_strands_work_or_a_lock(hive, join, clock):
    chance, bees, ids, done = random.Random(7), {}, [], Counter()
    places = [None, "shop", "bank"]
    acts = {
        "join": lambda name, bee, id: bees.update({name: join(name, workspace=chance.choice(places))}),
        "assign": lambda name, bee, id: ids.append(queue(hive, "t", workspace=chance.choice(places))),
        "give": lambda name, bee, id: ids.append(queue(hive, "t", worker_id=bee.id, blocked_by=id)),
        "next": lambda name, bee, id: bee.next(),
        "claim": lambda name, bee, id: bee.claim(id),
        "finish": lambda name, bee, id: bee.finish(hive.worker(bee.id).assignment_id),
        "fail": lambda name, bee, id: bee.fail(hive.worker(bee.id).assignment_id),
        "reassign": lambda name, bee, id: hive.reassign(id, worker_id=chance.choice([None, bee.id])),
        "lock": lambda name, bee, id: bee.lock(chance.choice("ab")),
        "leave": lambda name, bee, id: bee.check_out() if chance.random() < 0.5 else hive.remove(bee.id),
        "sweep": lambda name, bee, id: (clock.advance(seconds=100), hive.stale(500, clean=True)),
    }
    bees.update({name: join(name) for name in ("ann", "bob", "eve")})
    ids.append(queue(hive, "t"))
    for _ in range(200):
        name, act = chance.choice(list(bees)), chance.choice([*acts, "join", "join"])
        with suppress(Conflict, Forbidden, InvalidInput):
            acts[act](name, bees[name], chance.choice(ids))
            done[act] += 1
        state = hive.state()
        live = {worker.id: worker for worker in state.workers}
        for held in (each for each in state.assignments if each.status != "pending"):
            assert live[held.worker_id].assignment_id == held.id
            assert live[held.worker_id].workspace in (None, held.workspace)
        assert all(live[lock.worker_id].workspace == lock.workspace for lock in state.locks)
        assert sum(state.figures.assignments.values()) == len(ids)
    assert done.keys() == acts.keys()
