"""Every route and tool of the hive is called with a key that is foreign, or may only read."""

import copy
import re
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from awm import Forbidden, NotFound
from awm.http.app import create_app
from awm.mcp import endpoint
from tests.hive.requests import READS, ROUTES, TOOLS, Cast, mcp, send
from tests.support import sql

SECRET = "xylophone"
ON_SQLITE = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
TABLES = "workers assignments locks commands findings decisions pushes events"


@pytest.fixture
def clock(clock):
    """It stands still, so that two replies can be compared."""

    def still():
        return clock.now

    still.advance = clock.advance
    return still


@pytest.fixture
def connect(memory):
    def connect(agents, workspaces, **options):
        app = create_app(memory, api_key="administrator")
        endpoint.mount(app, memory)
        token = memory.keys.create("key", agents=agents, workspaces=workspaces, rate_limit=None, **options).token
        return stack.enter_context(TestClient(app, "http://127.0.0.1", headers={"authorization": f"Bearer {token}"}))

    with ExitStack() as stack:
        yield connect


def call(client, tool, cast):
    return mcp(client, "tools/call", name=tool, arguments=TOOLS[tool](cast))


def rows(store, where="1 = 1"):
    found = [sql(store, f"select * from hive_{table} where {where}") for table in TABLES.split()]
    return [sorted(map(repr, each)) for each in (*found, sql(store, "select * from hive_mail"))]


def test_a_foreign_key_sees_and_changes_nothing(memory, hive, connect, new_channel, store, clock):
    # The intruder's pattern begins like the victim's workspace, but for its letter case.
    client, channel = connect(["eve"], ["Shop*"]), new_channel()
    document = client.app.openapi()["paths"]
    described = {
        f"{way.upper()} {path}" for path in document for way, it in document[path].items() if "hive" in it["tags"]
    }
    listed = {tool["name"] for tool in mcp(client, "tools/list")["tools"] if not tool["name"].startswith("memory_")}
    assert described == ROUTES.keys(), "Add the route to tests/hive/requests.py"
    assert listed - {"compress_output", "retrieve_original"} == TOOLS.keys(), "Add the tool to tests/hive/requests.py"

    own = Cast(hive, "eve", "Shop-2", new_channel().url)
    broad = copy.copy(own)
    broad.workspace = None
    clock.advance(seconds=400)

    def seen():
        texts = [send(client, route, broad).text for route in READS] + [client.get("/events").text]
        texts += [repr(call(client, tool, broad)) for tool in list(TOOLS)[:4]]
        return [re.sub(r'uptime_seconds"?[: ][\d.]+', "", text) for text in texts]

    alone = seen()
    clock.advance(seconds=-400)
    victims = [Cast(hive, name, place, channel.url, SECRET) for name, place in (("ann", "shop"), ("bob", None))]
    clock.advance(seconds=400)
    assert seen() == alone

    theirs = "workspace is null or workspace = 'shop'"
    before, channel.received = rows(store, theirs)[:-1], []
    mail = sql(store, f"select * from hive_mail where worker_id <> '{own.id}'")
    replies = []
    for victim in victims:
        # With the victim's token even, and then as the intruder's own worker on the victim's things.
        mixed = copy.copy(victim)
        mixed.id, mixed.token, mixed.name, mixed.url = own.id, own.token, own.name, own.url
        for cast in (victim, mixed):
            replies += [repr(call(client, tool, cast)) for tool in TOOLS if cast is victim or tool != "coord_checkout"]
            replies += [send(client, route, cast).text for route in ROUTES]
            mixed.token = own.token = hive.check_in("eve", token=own.token).token
        aimed = {
            "POST /assign": {"worker_name": victim.name, "workspace": None, "blocked_by": None},
            "POST /reassign": {"assignmentId": own.pending, "targetAgentId": victim.id},
            "POST /channel/push": {"agentId": None, "role": "worker", "workspace": victim.workspace},
        }
        refusals = [send(client, route, own, body=body) for route, body in aimed.items()]
        assert {each.status_code for each in refusals} <= {403, 404}
        replies += [each.text for each in refusals]

    private = [SECRET, '"ann"', '"bob"', channel.url, *(id for v in victims for id in (v.id, v.held, v.pending))]
    assert [word for word in private if word in "".join(replies)] == []
    assert (rows(store, theirs)[:-1], channel.received) == (before, [])
    assert sql(store, f"select * from hive_mail where worker_id <> '{own.id}'") == mail
    recalled = client.post("/memory/activate", json={"agentId": "eve", "workspace": "Shop-2", "context": SECRET})
    assert (recalled.status_code, SECRET in recalled.text) == (200, False)


@ON_SQLITE
def test_the_same_walk_works_with_the_owners_key(hive, connect, new_channel):
    """So the walk above is refused for its key, and not for its requests."""
    client, cast = connect(["ann"], ["shop"]), Cast(hive, "ann", "shop", new_channel().url, SECRET)

    replies = {route: send(client, route, cast) for route in ROUTES}

    refused = {route: reply.status_code for route, reply in replies.items() if not reply.is_success}
    # RESUME has cleared the command, and the worker is busy.
    assert refused == {"DELETE /command/{number}": 404, "POST /assignment/{id}/claim": 409, "POST /shutdown": 403}
    assert SECRET in replies["GET /status"].text


@ON_SQLITE
def test_a_read_only_key_only_reads(hive, connect, new_channel, store):
    channel = new_channel()
    client, cast = connect(["ann"], ["shop"], read_only=True), Cast(hive, "ann", "shop", channel.url)
    hive.pulse(cast.id, token=cast.token)
    before = rows(store)

    statuses = {route: send(client, route, cast).status_code for route in ROUTES}
    failed = [call(client, tool, cast)["isError"] for tool in TOOLS]

    assert statuses == {route: 200 if route in READS else 403 for route in ROUTES}
    assert client.get("/stale?cleanup=1&seconds=0").status_code == 403
    assert failed == [False] * 4 + [True] * 9
    assert (rows(store), channel.received) == (before, [])


def test_teammates_see_each_other_but_act_only_as_themselves(memory, hive, join):
    def keyed(name, workspaces):
        return memory.with_key(memory.keys.create(name, agents=[name], workspaces=workspaces).token).hive

    anns, bobs = keyed("ann", ["shop"]), keyed("bob", ["shop"])
    ann, everyones = join("ann", anns), hive.command("PAUSE")
    administrators = hive.assign("Not for a key").assignment
    given = bobs.assign("From a teammate").assignment

    work = ann.next()
    assert (work.assignment.id, work.worker.workspace, work.commands) == (given.id, "shop", (everyones,))
    assert [worker.name for worker in bobs.workers()] == ["ann"]
    assert bobs.resume(workspace="shop") == 0
    for forbidden in (
        lambda: bobs.pulse(ann.id, token=ann.token),
        lambda: bobs.check_in("eve"),
        lambda: bobs.check_in("bob", workspace="bank"),
        lambda: bobs.command("SHUTDOWN"),
        lambda: bobs.clear_command(everyones.id),
        bobs.resume,
        lambda: keyed("eve", []).check_in("eve"),
    ):
        with pytest.raises(Forbidden):
            forbidden()
    with pytest.raises(NotFound):
        ann.claim(administrators.id)
