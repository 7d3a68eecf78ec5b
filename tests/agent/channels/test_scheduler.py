from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awm import Conflict, InvalidInput
from mwa import Runner
from mwa.channels.scheduler import Scheduler
from mwa.records import Outcome
from mwa.runs import jobs
from mwa.runs.jobs import describe
from tests.agent.providers import call, fail, say
from tests.support import until

MADRID = ZoneInfo("Europe/Madrid")
ANSWER = say("The tide is high at noon today.")


@pytest.fixture
def agent(open_agent, clock):
    return open_agent(clock=clock)


def tick_and_work(agent):
    """What the channel `chat` then has to deliver."""
    Scheduler(agent).tick()
    with Runner(agent):
        until(lambda: all(run.status == "ended" for run in agent.runs()))
    runs = agent.engine.ledger.runs
    return [run for run in runs.unreported("chat") if runs.mark_reported(run.id)]


def test_two_servers_and_a_restart_give_one_run_and_one_message_for_each_due_time(agent, open_agent, provider, clock):
    """Scenario 48."""
    provider.script(ANSWER)
    other = open_agent(clock=clock)
    job = agent.jobs.add("When is high tide?", every_minutes=60, channel="chat", conversation="42")
    clock.advance(minutes=60)
    stale = other.engine.ledger.jobs.upcoming(clock())
    Scheduler(agent).tick()
    slow = agent.engine.ledger.queue.claim_next(1)
    for _ in range(3):
        clock.advance(minutes=1)
        Scheduler(agent).tick()
        Scheduler(other).tick()
    agent.engine.ledger.queue.release(slow.id, Outcome("done", "At noon."))
    # The second server read the job before the first had moved it on.
    Scheduler(other)._fire(stale[0], clock())
    assert [(run.id, run.job, run.conversation) for run in tick_and_work(agent)] == [(slow.id, job.id, "42")]
    assert tick_and_work(other) == tick_and_work(open_agent(clock=clock)) == []
    clock.advance(minutes=57)
    assert [run.reason for run in tick_and_work(other)] == ["done"]
    assert len(agent.runs()) == 2


def test_failures_and_misses_are_reported_and_the_job_goes_on(agent, provider, clock, project):
    """Scenario 49."""
    agent.jobs.add("When is high tide?", daily_at="10:00", channel="chat")
    homeless = agent.jobs.add("Tidy up.", at="10:00", channel="chat", folder=project)
    project.rmdir()
    provider.script(fail(400, "No."))
    clock.advance(hours=1)
    failed, unstarted = tick_and_work(agent)
    assert (failed.reason, unstarted.reason, unstarted.job) == ("error", "error", homeless.id)
    assert f"could not start. The folder to work in, {project}, does not exist" in unstarted.summary

    provider.script(ANSWER)
    clock.advance(days=1)
    assert [run.reason for run in tick_and_work(agent)] == ["done"]

    clock.advance(days=2, hours=5)
    notice, catch_up = tick_and_work(agent)
    assert (notice.reason, catch_up.reason) == ("missed", "done")
    assert "due 2 times from Wed 2026-03-04 10:00" in notice.summary
    assert [job.due for job in agent.jobs.list()] == [datetime(2026, 3, 6, 10, tzinfo=UTC)]


def test_a_slow_jobs_due_times_do_not_pile_up(agent, clock):
    agent.jobs.add("When is high tide?", every_minutes=1)
    for _ in range(5):
        clock.advance(minutes=1)
        Scheduler(agent).tick()
    assert len(agent.runs()) == 1


@pytest.mark.parametrize("start", [datetime(2026, 3, 27, 12, tzinfo=UTC), datetime(2026, 10, 23, 12, tzinfo=UTC)])
def test_the_model_schedules_in_the_owners_zone_across_both_clock_changes(agent, configure, provider, clock, start):
    """Scenario 50."""
    configure(timezone="Europe/Madrid")
    clock.now = start
    provider.script(call("schedule", instruction="When is high tide?", daily_at="07:15"), lambda r: say(r.results[-1]))
    agent.submit("Tell me the tide each day at 7:15.", channel="chat", conversation="42")
    [confirmed] = tick_and_work(agent)
    assert confirmed.reason == "done"
    assert "07:15 (Europe/Madrid)" in confirmed.summary

    provider.script(ANSWER)
    fired = []
    for _ in range(3):
        clock.now = agent.jobs.list()[0].due - timedelta(seconds=1)
        assert tick_and_work(agent) == []
        clock.advance(seconds=1)
        fired += tick_and_work(agent)
    assert [f"{run.created_at.astimezone(MADRID):%d %H:%M}" for run in fired] == [
        f"{start.day + days} 07:15" for days in (1, 2, 3)
    ]
    assert len({run.created_at.hour for run in fired}) == 2
    assert {(run.conversation, run.attended, run.from_owner) for run in fired} == {("42", False, False)}
    assert "daily_at" not in provider.requests[-1].text


@settings(max_examples=40)
@given(
    st.sampled_from(["Europe/Madrid", "America/New_York", "Australia/Lord_Howe"]), st.integers(0, 4), st.integers(0, 59)
)
def test_a_daily_job_comes_once_a_day_even_in_a_skipped_or_repeated_hour(zone, hour, minute):
    zone, days = ZoneInfo(zone), []
    for month, day in [(3, 6), (3, 27), (4, 3), (10, 2), (10, 23), (10, 30)]:
        due = first = datetime(2026, month, day, 12, tzinfo=zone)
        for _ in range(4):
            due = next(jobs.by_cron(f"{minute} {hour} * * *", due, zone))
            days.append((due.astimezone(zone).date() - first.date()).days)
    assert days == [1, 2, 3, 4] * 6


def test_a_job_stands_in_the_memorys_task_list_until_it_is_over(agent, provider, clock):
    provider.script(ANSWER)
    once = agent.jobs.add("When is high tide?", in_minutes=5)
    weekly = agent.jobs.add("Water the ferns.", cron="0 8 * * sat")
    assert describe(weekly) == "at 08:00 on Saturday, next on Sat 2026-03-07 08:00 (UTC)"
    assert {task.id for task in agent.memory.tasks.list()} == {once.task, weekly.task}
    agent.jobs.cancel(weekly.id)
    assert [task.concept for task in agent.memory.tasks.list()] == ["scheduled: When is high tide?"]
    clock.advance(days=7)
    tick_and_work(agent)
    Scheduler(agent).tick()
    assert agent.memory.tasks.list() == agent.jobs.list() == []
    assert {run.job for run in agent.runs()} == {once.id}
    with pytest.raises(Conflict, match="no longer scheduled"):
        agent.jobs.cancel(once.id)


def test_undo_cancels_what_a_run_scheduled(agent, provider, project):
    provider.script(
        call("schedule", instruction="Say hello.", every_minutes=5), lambda request: say(request.results[-1])
    )
    assert "No scheduler is running" in agent.run("Greet me every five minutes.", folder=project).summary
    assert [each.ok for each in agent.undo()] == [True]
    assert agent.jobs.list() == []


def test_a_bad_time_is_refused_with_the_fix(agent):
    for when, words in [
        ({}, "exactly one"),
        ({"in_minutes": 5, "cron": "@daily"}, "exactly one"),
        ({"every_minutes": 0}, "from 1"),
        ({"in_minutes": 10**12}, "from 1"),
        ({"daily_at": "25:00"}, "HH:MM"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "five fields"),
        ({"at": "tomorrow"}, "YYYY-MM-DD"),
        ({"at": "2020-01-01 10:00"}, "It is now Mon 2026-03-02"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            agent.jobs.add("Say hello.", **when)
    assert agent.jobs.list() == []
