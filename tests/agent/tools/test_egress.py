"""Every request here goes to a mock on loopback. Other addresses meet only the pure functions."""

import gzip
import socket
import ssl
import subprocess
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwa.errors import ConfigError
from mwa.tools import Tool, egress
from mwa.tools.egress import Allowlist, is_public
from tests.agent.tools.bench import Site

PAGE = (200, {"Content-Type": "text/plain"}, "the page")


def allowing(bench, *hosts, per_minute=30, **variables):
    rules = {"allow": list(hosts), "perMinute": per_minute}
    return bench.configure(variables, builtins=["http_request", "read_document"], egress=rules).open()


@pytest.fixture
def names(monkeypatch):
    """Makes every name lead to loopback, and lists those that were looked up."""
    asked, real = [], socket.getaddrinfo

    def look_up(host, *arguments, **options):
        asked.extend([host] * (host != "127.0.0.1"))
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def test_a_request_is_outside_text_and_is_audited_without_reaching_recall(bench, site):
    site.pages["/orders"] = (201, {}, {"orders": [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Rome"}]})
    result = allowing(bench, site.host).call("http_request", url=f"{site.url}/orders", method="POST", body='{"a": 1}')
    assert result.outside and result.text == "[HTTP 201]\norders[2]{id,city}:\n  1,Oslo\n  2,Rome"
    assert (site.requests[0].body, site.requests[0].headers["Content-Type"]) == (b'{"a": 1}', "application/json")
    assert bench.audit() == [f"Allowed: POST {site.url}/orders"]
    assert not list(bench.memory.recall("egress POST orders"))


def test_requests_work_without_a_memory_to_audit_them_in(bench, site):
    site.pages["/"], memory = PAGE, allowing(bench, site.host).memory
    for bench.memory in (None, memory.read_only()):
        assert bench.open().call("http_request", url=site.url).ok
    assert bench.audit() == []


def test_a_wildcard_does_not_reach_a_private_address(bench, site, names):
    allowing(bench, "*", "*.shop.invalid")
    for host in ("127.0.0.1", "localhost", "api.shop.invalid"):
        assert "private address" in bench.call("read_document", source=f"http://{host}:{site.port}/").text
    assert site.requests == [] and [line.split(":")[0] for line in bench.audit()] == ["Refused"] * 3


def test_a_name_that_is_not_allowed_is_not_even_looked_up(bench, site, names):
    result = allowing(bench, "shop.invalid").call("http_request", url=f"http://data.other.invalid:{site.port}/")
    assert "not in tools.egress.allow" in result.text and names == []


def test_the_connection_goes_to_the_address_that_was_checked(bench, site, names):
    site.pages["/"] = PAGE
    assert allowing(bench, "shop.invalid").call("http_request", url=f"http://shop.invalid:{site.port}/").ok
    assert names == ["shop.invalid"] and site.requests[0].headers["Host"] == f"shop.invalid:{site.port}"


def test_a_certificate_is_checked_against_the_name_not_the_address(bench, names, tmp_path, monkeypatch):
    pem = tmp_path / "site.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop.invalid"
    naming = ["-addext", "subjectAltName=DNS:shop.invalid", "-keyout", pem, "-out", pem]
    subprocess.run([*making.split(), *naming], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    monkeypatch.setattr(egress, "tls_context", lambda: ssl.create_default_context(cafile=pem))
    with Site({"/": PAGE}, tls) as site:
        allowing(bench, "shop.invalid", "other.invalid")
        assert bench.call("http_request", url=f"https://shop.invalid:{site.port}/").ok
        assert "certificate" in bench.call("http_request", url=f"https://other.invalid:{site.port}/").text


def test_each_redirect_is_checked_again_and_credentials_stay_behind(bench, site):
    with Site({"/": PAGE}) as other:
        site.pages["/"] = (302, {"Location": "/next"}, "")
        site.pages["/next"] = (302, {"Location": other.url}, "")
        assert "Refused" in allowing(bench, site.host, "*").call("http_request", url=site.url).text
        assert other.requests == []

        headers = {"Authorization": "Bearer mine", "User-Agent": "a browser"}
        result = allowing(bench, site.host, other.host).call("http_request", url=site.url, headers=headers)
        assert result.text.endswith("the page")
        assert site.requests[-1].headers["Authorization"] and not other.requests[0].headers["Authorization"]
        assert site.requests[-1].headers.get_all("User-Agent") == [egress.USER_AGENT]


def test_the_rate_limit_and_the_kill_switch_hold_for_every_egress_tool(bench, site):
    site.pages["/"], sent = PAGE, []
    allowing(bench, site.host, per_minute=2).open(extra=[Tool.of(lambda: sent.append(1), "egress", name="notify")])
    assert bench.call("http_request", url=site.url).ok and bench.call("notify").ok
    assert "2 outside requests a minute" in bench.call("read_document", source=site.url).text
    bench.clock.advance(seconds=61)
    assert bench.call("read_document", source=site.url).ok
    bench.ledger.egress.set_killed(True)
    assert "switched off" in bench.call("http_request", url=site.url).text and not bench.call("notify").ok
    assert (len(site.requests), sent) == (2, [1])


def test_bad_addresses_and_bad_answers_get_a_reason(bench, site):
    site.pages["/loop"] = (302, {"Location": "/loop"}, "")
    site.pages["/file"] = (302, {"Location": f"file://{bench.root}/x"}, "")
    site.pages["/bomb"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(21 << 20), 1))
    allowing(bench, site.host)
    for url, reason in [
        (f"{site.url}/loop", "redirects more than 5"),
        (f"{site.url}/file", "not an http"),
        (f"{site.url}/bomb", "over 20 MB"),
        (f"{site.url}/missing", "HTTP 404"),
        (f"http://me:pw@{site.host}/", "user name"),
        ("not an address", "not an http"),
    ]:
        result = bench.call("http_request", url=url)
        assert not result.ok and reason in result.text
    requests = len(site.requests)
    assert not bench.call("http_request", url=site.url, headers={"a": "b\r\nc: d"}).ok
    assert len(site.requests) == requests


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1"),
    ],
)
def test_what_is_not_public(address):
    assert not is_public(address)


@given(st.ip_addresses(v=4) | st.just(IPv4Address("93.184.216.34")))
def test_an_ipv6_form_of_an_ipv4_address_is_as_public_as_that(address):
    forms = [f"::ffff:{address}", f"64:ff9b::{address}", str(IPv6Address(0x2002 << 112 | int(address) << 80))]
    assert {is_public(form) for form in forms} == {is_public(str(address))}
    assert is_public("93.184.216.34") and is_public("2606:4700::1")


def test_the_allowlist_matches_whole_labels_and_ports():
    allowlist = Allowlist(["Shop.example", "*.docs.example", "https://api.example:8443/", "::1", "bücher.example"])
    expected = {
        ("shop.example.", 443): "named",
        ("myshop.example", 443): "unlisted",
        ("shop.example.evil.example", 443): "unlisted",
        ("a.docs.example", 80): "wildcard",
        ("baddocs.example", 80): "unlisted",
        ("api.example", 8443): "named",
        ("api.example", 443): "unlisted",
        ("::1", 80): "named",
        ("xn--bcher-kva.example", 80): "named",
    }
    assert {endpoint: allowlist.match(*endpoint) for endpoint in expected} == expected
    for entry in ("shop.example/path", "*shop.example", "shop.example:port"):
        with pytest.raises(ConfigError, match="is not a host"):
            Allowlist([entry])
