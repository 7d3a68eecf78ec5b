import os
import subprocess
import threading
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from awm import AwmError, Memory, StoreError, worker
from awm.http.app import create_app
from tests.conftest import ROOT
from tests.support import sql, until


@pytest.fixture
def cluster(postgres_database):
    """A server that this test may stop: a function that runs a verb of the script, and returns the URL."""
    if not (ROOT / ".postgres" / "url").exists():
        pytest.skip("needs the PostgreSQL of `make postgres`")
    name = f"test-{os.getpid()}"

    def run(verb):
        subprocess.run([ROOT / "scripts" / "postgres.sh", verb, name], check=True, stdout=subprocess.DEVNULL)
        return verb == "stop" or (ROOT / ".postgres" / f"{name}.url").read_text().strip()

    yield run
    run("stop")


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://nobody:swordfish@{server}/postgres", "Check the user and the password"),
        ("postgresql://{server}/postgres?user=nobody&password=swordfish", "Check the user and the password"),
        ("postgresql://{login}@{server}/no_such_database", "Create it"),
        ("postgresql://nobody:a@swordfish@{server}/postgres", "%40 for an @"),
        ("postgresql://nobody:12/swordfish@{server}/postgres", "%2F for a /"),
        ("postgresql://nobody:swordfish%zz@{server}/postgres", "%25 for a %"),
        ("postgresql://nobody:swordfish/postgres", "USER:PASSWORD@HOST"),
        ("postgresql://nobody:swordfish@{server}/postgres?sslmode=maybe", "sslmode"),
        ("postgresql:/nobody:swordfish@{server}/postgres", "postgresql://"),
    ],
)
def test_a_wrong_url_names_the_fix_and_never_the_password(postgres_database, tmp_path, monkeypatch, url, advice):
    monkeypatch.chdir(tmp_path)
    login, _, server = urlsplit(postgres_database).netloc.rpartition("@")

    with pytest.raises(AwmError, match=advice) as refused:
        Memory(url.format(login=login, server=server), agent="a")

    logged = "".join(traceback.format_exception(refused.value))
    assert "swordfish" not in logged
    assert login.partition(":")[2] not in logged
    assert not list(tmp_path.iterdir())


def test_a_user_who_may_not_add_pgvector_is_told_what_to_ask_for(postgres_url, open_at):
    parts, user = urlsplit(postgres_url), f"user_{uuid.uuid4().hex}"
    url = parts._replace(netloc=f"{user}:swordfish@{parts.netloc.rpartition('@')[2]}").geturl()
    sql(postgres_url, f"drop extension if exists vector; create role {user} login password 'swordfish'")
    try:
        with pytest.raises(StoreError, match=r"lacks pgvector.*CREATE EXTENSION vector"):
            open_at(url)
        sql(postgres_url, "create extension vector schema public")
        with pytest.raises(StoreError, match="GRANT CREATE"):
            open_at(url)
        sql(postgres_url, f"grant create on database {parts.path[1:]} to {user}")
        with open_at(url) as memory:
            assert memory.write("Title", "Text").id == memory.recall("text")[0].id
    finally:
        sql(postgres_url, f"drop owned by {user} cascade; drop role {user}")


def test_a_crash_under_load_loses_no_acknowledged_write_and_the_servers_recover(cluster, open_at, monkeypatch, caplog):
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.05)
    url = cluster("start")
    # With this, the server itself would lose the last ten seconds.
    for statement in ("synchronous_commit = off", "wal_writer_delay = '10s'"):
        sql(url, f"alter system set {statement}")
    sql(url, "select pg_reload_conf()")
    servers = [open_at(url, background=True) for _ in range(2)]
    clients = [TestClient(create_app(each), base_url="http://127.0.0.1") for each in servers]
    acknowledged, refusals, done = {}, [], threading.Event()

    def write(writer):
        for n in count():
            note = {"concept": "Note", "content": f"Writer {writer} says number{n}."}
            reply = clients[writer % 2].post("/memory/write-batch", json={"agentId": "load", "memories": [note]})
            if reply.is_success:
                acknowledged[reply.json()["results"][0]["id"]] = note["content"]
            else:
                refusals.append((reply.status_code, reply.text))
            if done.wait(0 if reply.is_success else 0.05):
                return

    def more_are_written():
        before = len(acknowledged)
        until(lambda: len(acknowledged) >= before + 20)

    with ThreadPoolExecutor() as run:
        writers = [run.submit(write, n) for n in range(4)]
        try:
            for verb in ("crash", "restart"):
                more_are_written()
                cluster(verb)
            more_are_written()
        finally:
            done.set()
    assert [each.result() for each in writers] == [None] * 4

    assert acknowledged.items() <= dict(sql(url, "select id, content from memories")).items()
    assert {status for status, _ in refusals} == {503}
    for client in clients:
        until(lambda client=client: client.get("/health").json()["degraded"] is None)
    until(lambda: not servers[0].health().pending_embeddings)
    assert not servers[0].backups.check().faults

    cluster("halt")
    assert clients[0].get("/health").status_code == 503
    away = clients[0].post("/memory/activate", json={"agentId": "load", "context": "number1"})
    assert (away.status_code, "PostgreSQL is running" in away.text) == (503, True)
    assert urlsplit(url).password not in repr([refusals, away.text, caplog.text])
