import logging
import os
import sys
from pathlib import Path

import pytest

from awm import ReadOnly, StoreBusy, StoreFull
from awm.client import files, server, spool
from awm.daemon.log import WithoutText
from awm.daemon.spool import MAX_ATTEMPTS, drain


@pytest.fixture
def environ():
    return dict(os.environ)


def test_entries_are_applied_once_in_order_and_a_poisoned_one_is_set_aside(environ):
    for payload in ({"n": 1}, {}, {"n": 2}):
        spool.put(environ, "count", payload)
    seen = []
    appliers = {"count": lambda payload: seen.append(payload["n"])}
    assert [drain(environ, appliers), drain(environ, appliers)] == [3, 0]
    assert (seen, spool.set_aside(environ)) == ([1, 2], 1)
    assert "could not be applied" in files.last_fault(environ)


@pytest.mark.parametrize(("failure", "left"), [(StoreBusy, 1), (SystemExit, 0)])
def test_an_entry_outlasts_a_failing_store_but_not_repeated_crashes(environ, failure, left):
    def fail(payload):
        raise failure

    spool.put(environ, "fail", {})
    for _ in range(MAX_ATTEMPTS):
        with pytest.raises(failure):
            drain(environ, {"fail": fail})
    kept = []
    drain(environ, {"fail": kept.append})
    assert (len(kept), spool.set_aside(environ)) == (left, 1 - left)


def test_the_spool_is_redacted_and_bounded(environ, monkeypatch):
    monkeypatch.setattr(spool, "MAX_ENTRIES", 1)
    with pytest.raises(ReadOnly):
        spool.put(environ | {"AWM_INCOGNITO": "read"}, "tool", {})
    spool.put(environ, "tool", {"tags": ["postgres://app:madeup9@db.invalid/x"]})
    assert "madeup9" not in Path(spool.entries(environ)[0]).read_text()
    with pytest.raises(StoreFull):
        spool.put(environ, "tool", {})


def test_the_server_inherits_no_key_and_no_relative_path(environ):
    given = {"AWM_HOME": "home", "AWM_DB_PATH": "a.db", "ANTHROPIC_API_KEY": "dummy", "AWM_CAPTURE": "0", "TZ": "UTC"}
    here = Path.cwd()
    assert server.inherited(given) == {
        "AWM_HOME": str(here / "home"),
        "AWM_DB_PATH": str(here / "a.db"),
        "TZ": "UTC",
    }


@pytest.mark.parametrize(("name", "message"), [("awm", "Failed: %s"), ("mcp", "Got zanzibar: %s")])
def test_the_log_holds_nobodys_text(name, message):
    try:
        raise ValueError("zanzibar")
    except ValueError:
        record = logging.LogRecord(name, logging.ERROR, __file__, 1, message, ("zanzibar",), sys.exc_info())
    line = WithoutText().format(record)
    assert "ValueError" in line
    assert "zanzibar" not in line


def test_entries_keep_their_order_when_the_clock_steps_back(environ, monkeypatch):
    seen = []
    for hour in (9, 8, 7):
        monkeypatch.setattr(spool.time, "time_ns", lambda hour=hour: hour * 3600 * 10**9)
        spool.put(environ, "count", {"hour": hour})
    drain(environ, {"count": lambda payload: seen.append(payload["hour"])})
    assert seen == [9, 8, 7]
