"""One store, its models and its background server."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from awm.client import faults, files, server, spool
from awm.errors import AwmError
from awm.memory import Memory
from awm.settings import Settings
from awm.setup.doctor import team
from awm.setup.doctor.findings import Finding

START_SECONDS = 30


def check(environ: Mapping[str, str], project: Path) -> Iterator[Finding]:
    # A server that starts well clears it.
    fault = faults.last(environ)
    yield from team.check(environ, project) if files.is_remote(environ) else _store(environ)
    yield _server(environ)
    yield _spool(environ)
    if fault:
        yield Finding("warning", "last fault", fault, "Nothing, if the rest is well: a hook that works clears it.")
    else:
        yield Finding("ok", "last fault", "none")


def _store(environ: Mapping[str, str]) -> Iterator[Finding]:
    try:
        with Memory(settings=Settings.from_env(environ)) as memory:
            health = memory.health()
    except (AwmError, OSError) as error:
        yield Finding("failure", "store", str(error), "Repair or restore it, or name another: `awm setup --db-path`.")
        return
    yield Finding("ok", "store", health.store)
    if health.masked:
        yield Finding("ok", "old secrets", f"{health.masked} Change those credentials, if they are still in use.")
    if health.degraded:
        fix = "Check the AWM_*_MODEL variables and the network, and run `awm health`. Keyword recall still works."
        yield Finding("warning", "models", health.degraded, fix)
    else:
        yield Finding("ok", "models", health.embedder or "switched off")


def _server(environ: Mapping[str, str]) -> Finding:
    if running := server.ensure(environ, START_SECONDS):
        return Finding("ok", "server", f"process {running.pid}, port {running.port}")
    fix = f"Read {files.path(environ, server.LOG)}, run `awm stop`, and try again."
    return Finding("failure", "server", faults.last(environ) or "It does not answer.", fix)


def _spool(environ: Mapping[str, str]) -> Finding:
    try:
        waiting, set_aside = spool.waiting(environ), spool.set_aside(environ)
    except OSError as error:
        return Finding("failure", "spool", str(error), f"Make {files.path(environ)} readable.")
    if set_aside:
        fix = f"Read them in {files.path(environ, spool.SET_ASIDE)}, and delete them."
        return Finding("warning", "spool", f"{set_aside} could not be applied", fix)
    if waiting:
        return Finding("warning", "spool", f"{waiting} waiting", "Nothing is lost: a running server applies them.")
    return Finding("ok", "spool", "empty")
