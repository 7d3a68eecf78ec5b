"""A hive with no models, a client of its routes, and channels on loopback ports of their own."""

import json
import re
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fastapi.testclient import TestClient

from awm import Memory, Settings
from awm.http.app import create_app


@pytest.fixture
def open_hive(store, clock):
    """Opens the test's store as another server would. Keywords are settings."""

    def open(**settings):
        settings = Settings(**{"embed_model": None, "coordination": True, "keep_backups": 0} | settings)
        return stack.enter_context(Memory(store, agent="operator", settings=settings, clock=clock)).unscoped()

    with ExitStack() as stack:
        yield open


@pytest.fixture
def memory(open_hive):
    return open_hive()


@pytest.fixture
def hive(memory):
    return memory.hive


class Bee:
    """A worker that is checked in, and passes its own id and token."""

    def __init__(self, hive, name, **details):
        arrival = hive.check_in(name, **details)
        self.hive, self.id, self.token = hive, arrival.worker.id, arrival.token

    def __getattr__(self, verb):
        own_id = [] if verb in ("update", "fail") else [self.id]
        return lambda *values, **named: getattr(self.hive, verb)(*own_id, *values, token=self.token, **named)

    def claim(self, id):
        return self.hive.claim(id, self.id, token=self.token)

    def take(self):
        return self.next().assignment

    def finish(self, id):
        self.update(id, "in_progress")
        return self.update(id, "completed", result="Fixed it, and tested the fix.")


@pytest.fixture
def join(hive):
    return lambda name, hive=hive, **details: Bee(hive, name, **details)


@pytest.fixture
def client(memory):
    return TestClient(create_app(memory), base_url="http://127.0.0.1")


@pytest.fixture
def http(client):
    """Calls "METHOD /path", as the worker `by` if given, checks the status and returns the body."""

    def call(route, status=200, /, by=None, **fields):
        method, path = route.split()
        headers = {"x-session-token": by["sessionToken"]} if by else {}
        # Elsewhere a name or the token says who calls.
        takes_id = by and not re.fullmatch(r"/checkin|/next|/assignment/[^/]+(/fail|/update)?", path)
        fields = ({"agentId": by["agentId"]} if takes_id else {}) | fields
        reply = client.request(method, path, headers=headers, **{"params" if method == "GET" else "json": fields})
        assert reply.status_code == status, reply.text
        return reply.json()

    return call


class Channel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.status, self.location = [], 200, None
        self.hangs_up, self.answers = False, threading.Event()
        self.answers.set()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append((self.path, json.loads(body or "null")))
        self.server.answers.wait()
        if not self.server.hangs_up:
            self.send_response(self.server.status)
            self.send_header("location", self.server.location or "/")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def new_channel():
    def start():
        channel = stack.enter_context(Channel())
        threading.Thread(target=channel.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(channel.shutdown)
        stack.callback(channel.answers.set)
        return channel

    with ExitStack() as stack:
        yield start
