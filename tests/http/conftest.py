"""An in-process client, and real server processes on loopback ports of their own."""

import os
import subprocess
import sys
from urllib.parse import urljoin

import httpx2
import pytest
from fastapi.testclient import TestClient

from awm.http.app import create_app

SERVE = "from awm import Settings; from awm.http.server import serve; serve(Settings.from_env(), port=0)"


@pytest.fixture
def connect():
    """Makes a client of a memory. Keywords are `create_app`'s."""
    return lambda memory, **options: TestClient(create_app(memory, **options), base_url="http://127.0.0.1:8400")


@pytest.fixture
def client(connect, memory):
    return connect(memory)


@pytest.fixture
def post(client):
    """Posts to a path, or to /memory/ROUTE, as the agent billing, checks the status and returns the body."""

    def call(route, status=200, /, **fields):
        reply = client.post(urljoin("/memory/", route), json={"agentId": "billing"} | fields)
        assert reply.status_code == status, reply.text
        return reply.json()

    return call


@pytest.fixture
def get(client):
    """Gets a path with these query parameters, checks that it succeeds and returns the body."""

    def call(path, **parameters):
        reply = client.get(path, params=parameters)
        assert reply.status_code == 200, reply.text
        return reply.json()

    return call


@pytest.fixture
def start_server():
    """Starts a server on a store, with more environment variables. Returns the process and a client."""
    started = []

    def start(store, **variables):
        variables["AWM_STORE_URL" if "://" in store else "AWM_DB_PATH"] = store
        process = subprocess.Popen(
            [sys.executable, "-c", SERVE], env=os.environ | variables, stderr=subprocess.PIPE, text=True
        )
        client = httpx2.Client(trust_env=False, timeout=60)
        started.append((process, client))
        client.base_url = next(line.split()[-1] for line in process.stderr if "listening on" in line)
        return process, client

    yield start
    for process, client in started:
        client.close()
        process.kill()
        process.wait()
        process.stderr.close()
