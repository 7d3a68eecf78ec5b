"""The server's life: it opens the store, listens, tells its clients where, and serves until it is ended."""

import json
import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from fastapi import APIRouter, Response

from awm import __version__, places
from awm.client import faults, files, launching, server
from awm.client.connection import LOOPBACK
from awm.daemon import logs, page, sidecar, verbs
from awm.daemon.chores import Chores
from awm.daemon.door import Door, Use
from awm.daemon.draining import Appliers
from awm.daemon.events import Events
from awm.daemon.options import Options
from awm.daemon.uplink import Hosted, Uplink
from awm.hooks.context import Event, as_reply, view
from awm.hooks.handling import PATH as HOOK_PATH
from awm.http.app import create_app
from awm.http.listening import web_server
from awm.http.routing import reply, topic
from awm.mcp import hosting
from awm.remote.link import Away
from awm.settings import Settings

SHUTDOWN_SECONDS = 5

log = logging.getLogger("awm.daemon")


def run(environ: Mapping[str, str]) -> None:
    """The caller holds the server's lock."""
    logs.write_to(files.path(environ, server.LOG))
    installed, token, use = server.installed(), secrets.token_urlsafe(32), Use()
    options, given = Options.from_env(environ), Settings.from_env(environ)
    # Each client brings its own pool.
    settings = replace(given, agent=None, workspace=None)

    def end() -> None:
        web.should_exit = True

    with Hosted(settings=settings, background=True) as memory, _listen(options.port) as listener:
        events = Events(memory, settings, environ)
        uplink = Uplink(memory)
        appliers: Appliers = {
            "hook": uplink.when_there(events.apply, repeatable=True),
            "tool": uplink.when_there(partial(hosting.apply_spooled, memory, view=view), repeatable=False),
        }
        chores = Chores(memory, environ, appliers, events.catch_up, use, options.idle_seconds, end)
        app = create_app(memory, api_key=token, scoped_keys=False)
        hosting.mount(app, memory, view)
        api = len(app.router.routes)
        app.include_router(_own_routes(memory, events, uplink, chores.wake, end))
        app.include_router(verbs.routes(memory, settings))
        app.include_router(page.routes(app))
        app.include_router(sidecar.routes(memory, events, settings.home, given.agent))
        # Ours go first, because the sidecar's /health adds to the API's.
        app.router.routes[:] = [*app.router.routes[api:], *app.router.routes[:api]]
        web = web_server(Door(app, token=token, secret=options.secret, use=use), SHUTDOWN_SECONDS)
        for number in (signal.SIGINT, signal.SIGTERM):
            # uvicorn raises the signal again once it has stopped, which by default would leave the store open.
            signal.signal(number, web.handle_exit)
        with _published(environ, listener.getsockname()[1], token, installed), chores:
            use.touch()
            web.run([listener])


def _own_routes(
    memory: Hosted, events: Events, uplink: Uplink, wake: Callable[[], None], end: Callable[[], None]
) -> APIRouter:
    router = topic("background")

    @router.post(HOOK_PATH, include_in_schema=False)
    def hook(event: Event) -> Response:
        try:
            with uplink.unless_away():
                given = events.answer(event)
        finally:
            wake()
        return reply(as_reply(memory, given))

    @router.get(server.REACH_PATH, include_in_schema=False)
    def reach() -> Response:
        try:
            uplink.check()
        except Away as error:
            return reply({"away": str(error)})
        return reply({"away": None})

    @router.post(server.STOP_PATH, include_in_schema=False)
    async def stop() -> Response:
        end()
        return reply({"status": "stopping"})

    return router


def _listen(port: int) -> socket.socket:
    try:
        bound = socket.create_server((LOOPBACK, port))
    except OSError:
        log.info("Port %d is taken", port)
        bound = socket.create_server((LOOPBACK, 0))
    # asyncio sets TCP_NODELAY only where the socket names its protocol.
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


@contextmanager
def _published(environ: Mapping[str, str], port: int, token: str, installed: int) -> Iterator[None]:
    state = {"pid": os.getpid(), "port": port, "version": __version__, "installed": installed, "token": token}
    state["hive"] = places.coordinates(environ)
    faults.clear(environ)
    files.write(files.path(environ, server.STATE), json.dumps(state).encode())
    launching.forget(environ)
    log.info("Process %d listens on port %d", os.getpid(), port)
    try:
        yield
    finally:
        files.remove(files.path(environ, server.STATE))
        log.info("Process %d ends", os.getpid())
