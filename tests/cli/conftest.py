"""`awm(...)` runs the command in this process, on a SQLite file unless the test also asks for `store`."""

import io
import json
from dataclasses import dataclass

import pytest

from awm.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str


class Command:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *arguments, stdin=b""):
        self._monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main([str(argument) for argument in arguments])
        return Result(code, *self._capsys.readouterr())

    def json(self, *arguments, **options):
        result = self(*arguments, "--json", **options)
        assert result.code == 0, result.err
        return json.loads(result.out)

    def write(self, *arguments):
        return self.json("write", *arguments)["id"]

    def contents(self, *arguments):
        return sorted(memory["content"] for memory in self.json("list", *arguments))


@pytest.fixture
def awm(request, capsys, monkeypatch, tmp_path, loaded_models):
    if "store" in request.fixturenames:
        store = request.getfixturevalue("store")
        monkeypatch.setenv("AWM_STORE_URL" if "://" in store else "AWM_DB_PATH", store)
    monkeypatch.setenv("AWM_AGENT_ID", "billing")
    monkeypatch.chdir(tmp_path)
    return Command(capsys, monkeypatch)
