"""A team's server in a thread of the test's process, and a stand-in for whatever else may answer at a URL."""

import json
import socket
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from awm import Memory, Settings
from awm.http.app import create_app
from awm.http.server import web_server
from tests.support import until

ADMIN = "the-administrators-dummy-key"


class Team:
    def __init__(self, store, url):
        self.store, self.url = store, url

    def key(self, *agents, **options):
        options = {"rate_limit": None} | options
        return self.store.unscoped().keys.create(uuid.uuid4().hex, agents=agents, **options).token


@contextmanager
def serving(store):
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    web = web_server(create_app(store, api_key=ADMIN), 5)
    thread = threading.Thread(target=web.run, args=([listener],))
    thread.start()
    try:
        until(lambda: web.started)
        yield Team(store, f"http://127.0.0.1:{listener.getsockname()[1]}")
    finally:
        web.should_exit = True
        thread.join()


def keyword_store(path, **settings):
    return Memory(path, settings=Settings(home=path.parent, embed_model=None, **settings), agent="server")


class Gateway(ThreadingHTTPServer):
    """Passes requests on to `behind`, unless `reply` gives a status, headers and body, or "drop" to hang up."""

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Passing)
        self.behind, self.url = behind, f"http://127.0.0.1:{self.server_port}"
        self.onward = httpx2.Client(trust_env=False, timeout=60)
        self.requests = []
        self.reply = lambda verb, body, forward: forward(body)

    def verbs(self):
        return [verb for verb, _ in self.requests]


class _Passing(BaseHTTPRequestHandler):
    def do_POST(self):
        body, verb = self.rfile.read(int(self.headers["content-length"])), self.path.rpartition("/")[2]
        self.server.requests.append((verb, body))

        def forward(body):
            headers = {name: self.headers[name] for name in ("authorization", "content-type") if name in self.headers}
            reply = self.server.onward.post(self.server.behind + self.path, content=body, headers=headers)
            return reply.status_code, {"retry-after": reply.headers.get("retry-after", "")}, reply.json()

        if (reply := self.server.reply(verb, body, forward)) != "drop":
            status, headers, content = reply
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in (headers | {"content-length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def gateway_to(url):
    with Gateway(url) as gateway, gateway.onward:
        thread = threading.Thread(target=gateway.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield gateway
        finally:
            gateway.shutdown()
            thread.join()


@contextmanager
def dead_url():
    """The port is ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
