import json
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest
import toon_format

from mwa.errors import AwmError
from mwa.tools.catalog import add_server, connectors, disable_connector, enable_connector
from mwa.tools.mcp import probe_servers
from tests.agent.tools import stub_server
from tests.support import until

STUB = ["-S", str(Path(__file__).with_name("stub_server.py"))]
RESULTS = """<div class="result result--ad"><a class="result__a" href="https://ads.invalid">Buy</a></div>
<div class="result"><a class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Ftea.invalid%2F%3Fa%3D1">Green
<b>tea</b></a><a class="result__snippet">Steep for <b>two</b> minutes</a></div>"""


def stub(*flags, **settings):
    return {"command": sys.executable, "args": [*STUB, *flags], "tier": "read", **settings}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_servers_tools_are_namespaced_and_their_text_is_outside_text(bench):
    bench.configure(mcpServers={"shop": stub()}).open()
    names = [name for name in bench.names() if name.startswith("shop__")]
    assert len(names) == 9 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    rows = bench.call("shop__rows")
    assert rows.ok and rows.outside and rows.text == "[3]{id,city}:\n  0,Oslo\n  1,Oslo\n  2,Oslo"
    assert bench.call(names[-1], a=1).text == "a: 1" and not bench.call("shop__failing").ok


def test_scenario_43_a_server_that_is_down_or_restarted_harms_no_other(bench):
    servers = {"down": stub("--down"), "absent": {"command": str(bench.root / "nothing")}, "flaky": stub()}
    bench.configure(mcpServers=servers).open()
    assert len(bench.box.problems) == 2 and "cannot log in" in bench.call("down__echo").text
    first = int(bench.call("flaky__pid").text)
    os.kill(first, signal.SIGKILL)
    until(lambda: is_gone(first))
    second = bench.call("flaky__pid")
    assert second.ok and int(second.text) != first and bench.call("list_files").ok


def test_scenario_43_a_silent_server_times_out(bench):
    servers = {"mute": stub("--mute", timeoutSeconds=0.2), "slow": stub()}
    bench.configure(mcpServers=servers).open()
    assert bench.box.problems == ["The MCP server mute did not start within 0.2 s."]
    # Shortened only now, since a busy machine may be slow to start the server.
    connection = bench.box._servers._open["slow"][0]
    connection._seconds = 0.5
    assert "within 0.5 s" in bench.call("slow__silent").text
    connection._seconds = 60
    assert bench.call("slow__echo", a=1).ok


def test_a_call_that_crashes_its_server_is_not_sent_again(bench):
    log = bench.root / "calls"
    result = bench.configure(mcpServers={"shop": stub()}).open().call("shop__crash", log=str(log))
    assert not result.ok and "out of memory" in result.text and log.read_text() == "called\n"
    assert bench.call("shop__echo", a=1).ok


def test_no_server_and_no_child_of_one_outlives_the_run(bench):
    bench.configure(mcpServers={"shop": stub()}).open()
    pids = [int(bench.call(name).text) for name in ("shop__pid", "shop__spawn")]
    bench.box.close()
    until(lambda: all(map(is_gone, pids)))


def test_scenario_46_a_server_gets_only_the_variables_granted_to_it(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-in-the-process")
    granted = {"STUB_TOKEN": "${SHOP_TOKEN}"}
    servers = {"shop": stub(env=granted), "down": stub("--down", env=granted), "unset": stub(env={"A": "${NOT_SET}"})}
    bench.configure({"SHOP_TOKEN": "made-up-shop", "ANTHROPIC_API_KEY": "made-up-model"}, mcpServers=servers).open()
    seen = bench.call("shop__environment").text
    assert "STUB_TOKEN: <SECRET>" in seen and "_API_KEY" not in seen and "SHOP_TOKEN" not in seen
    problems = " ".join(bench.box.problems)
    assert "cannot log in with <SECRET>" in problems and "needs NOT_SET" in problems


def test_the_owner_sets_the_tier_and_a_servers_own_hint_does_not(bench, site):
    server = stub(tier=None, tiers={"rows": "read", "echo": "egress", "environment": "write"})
    bench.configure(preset="assistant", mcpServers={"shop": server}, egress={"allow": ["*"]})
    bench.start(attended=False).open()
    assert bench.call("shop__pid").held and bench.call("shop__environment").held and bench.call("shop__rows").ok
    assert bench.call("shop__echo", word="tea").ok and bench.audit() == ['Allowed: {"word": "tea"}']
    assert "private address" in bench.call("shop__echo", pages=[{"url": site.url}]).text
    bench.ledger.egress.set_killed(True)
    assert not bench.call("shop__echo", word="tea").ok


def test_a_server_at_a_url_gets_its_headers_and_obeys_the_kill_switch(bench, site):
    def serve(request):
        if request.method != "POST":
            return 405, {}, ""
        message = json.loads(request.body)
        return (
            (200, {}, {"jsonrpc": "2.0", "id": message["id"], **stub_server.answer(message)})
            if "id" in message
            else (202, {}, "")
        )

    site.pages["/mcp"] = serve
    server = {"url": f"{site.url}/mcp", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}, "tier": "read"}
    assert bench.configure({"SHOP_TOKEN": "made-up"}, mcpServers={"shop": server}).open().call("shop__echo", a=1).ok
    assert {request.headers["Authorization"] for request in site.requests} == {"Bearer made-up"}
    bench.ledger.egress.set_killed(True)
    assert "switched off" in bench.call("shop__echo", a=1).text and "switched off" in bench.open().box.problems[0]


def test_adding_a_server_always_needs_the_owner_and_removing_never(bench):
    adding = {"name": "shop", "command": sys.executable, "args": STUB}
    assert bench.open().call("add_mcp_server", **adding).held and not bench.config.tools.mcp_servers
    assert "shop__echo" in bench.approved("add_mcp_server", **adding).text
    pid = int(bench.call("shop__pid").text)
    assert bench.config.tools.mcp_servers["shop"].enabled

    assert bench.call("remove_mcp_server", name="shop").ok and "shop__echo" not in bench.names()
    until(lambda: is_gone(pid))
    assert not bench.config.tools.mcp_servers["shop"].enabled
    assert [each.ok for each in bench.undo()] == [True] and "shop__echo" in bench.open().names()


def test_the_install_policy_is_checked_before_the_owner_is_asked(bench):
    bench.configure(installPolicy="curated-only").open()
    for arguments, reason in [
        ({"name": "shop", "command": "true"}, "curated-only"),
        ({"name": "tavily"}, "needs TAVILY_API_KEY"),
        ({"name": "nothing"}, "The curated ones are"),
    ]:
        result = bench.call("add_mcp_server", **arguments)
        assert not result.held and reason in result.text
    assert "fetch__fetch_url" in bench.approved("add_mcp_server", name="fetch").text
    assert "add_mcp_server" not in bench.configure(installPolicy="off").open().names()


def test_the_owner_manages_connectors(bench):
    def listed():
        return {each.id: each for each in connectors(bench.config)}

    assert listed()["notion"].missing == ("NOTION_TOKEN",) and not any(each.on for each in listed().values())
    enable_connector(bench.config, "search")
    add_server(bench.config, "shop", sys.executable, [*STUB, "--down"])
    assert [(id, each.custom) for id, each in listed().items() if each.on] == [("search", False), ("shop", True)]
    probed = probe_servers(bench.config, bench.folder, bench.start().ledger, bench.memory)
    assert probed["search"] == ["search__web_search"] and "did not start" in probed["shop"]
    disable_connector(bench.config, "shop")
    assert not listed()["shop"].on
    for name in ("shop", "a b", "a__b"):
        with pytest.raises(AwmError):
            add_server(bench.config, name, "true")


def bundled(bench, site, allow=None, **variables):
    rules = {"allow": [site.host] if allow is None else allow}
    return bench.configure(variables, mcpServers={"search": {}, "fetch": {}}, searchUrl=site.url, egress=rules).open()


def test_search_reads_duckduckgos_page_and_knows_its_puzzle_from_no_hits(bench, site):
    site.pages["/"] = (200, {}, RESULTS)
    result = bundled(bench, site).call("search__web_search", query="tea & milk")
    hit = {"title": "Green tea", "url": "https://tea.invalid/?a=1", "snippet": "Steep for two minutes"}
    assert result.outside and toon_format.decode(result.text) == {"hits": [hit]}
    assert site.requests[0].query == {"q": "tea & milk"} and len(bench.audit()) == 1
    site.pages["/"] = (202, {}, '<div class="anomaly-modal">Select all ducks</div>')
    assert "declined" in bench.call("search__web_search", query="tea").text
    site.pages["/"] = (200, {}, '<div class="no-results">No results.</div>')
    assert bench.call("search__web_search", query="tea").text == "The search found nothing."


def test_search_uses_brave_when_there_is_a_key(bench, site):
    def brave(request):
        if request.headers["X-Subscription-Token"] != "made-up-brave":
            return 422, {}, {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}
        hit = {"title": "Tea", "url": "https://tea.invalid", "description": "<strong>Green</strong> &amp; black"}
        return 200, {}, {"web": {"results": [hit] * int(request.query["count"])}}

    site.pages["/"] = brave
    found = bundled(bench, site, BRAVE_API_KEY="made-up-brave").call("search__web_search", query="tea", count=99)
    assert [hit["snippet"] for hit in toon_format.decode(found.text)["hits"]] == ["Green & black"] * 8
    assert (
        "Check BRAVE_API_KEY"
        in bundled(bench, site, BRAVE_API_KEY="wrong-key").call("search__web_search", query="a").text
    )


def test_the_bundled_servers_obey_the_egress_rules(bench, site):
    site.pages["/"] = (200, {"Content-Type": "text/html"}, "<p>Open at nine</p>")
    fetched = bundled(bench, site).call("fetch__fetch_url", url=site.url)
    assert (fetched.text, fetched.outside) == ("Open at nine", True)
    bench.ledger.egress.set_killed(True)
    assert "switched off" in bench.call("fetch__fetch_url", url=site.url).text
    bench.ledger.egress.set_killed(False)
    bundled(bench, site, allow=[])
    assert not bench.call("fetch__fetch_url", url=site.url).ok and not bench.call("search__web_search", query="a").ok
    assert len(site.requests) == 1
