"""`reindex` and `health`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import click

from awm import checks
from awm.cli import views
from awm.cli.app import command
from awm.cli.call import Call
from awm.cli.output import Line
from awm.records import Health
from awm.text.timestamps import timestamp


@command("reindex")
@click.option("--missing", is_flag=True, help="Only make the missing vectors and checks. This resumes a reindex.")
def reindex(call: Call, missing: bool) -> None:
    """Rebuild the keyword and vector indexes from the text.

    It covers every agent's memories, unless `--agent` is given. The store stays in use meanwhile.
    """
    memory = call.memory.unscoped() if call.agent is None else call.memory
    with call.output.progress("Embedding") as progress:
        count = memory.catch_up(progress) if missing else memory.reindex(progress)
    call.reply({"indexed": count}, [Line(("Indexed ", "green"), views.counted(count, "memory", "memories"), ".")])


@command("health")
@click.option("--port", metavar="N", type=int, help="Ask the server on this loopback port instead.")
def health(call: Call, port: int | None) -> None:
    """Check the store and the models, or a running server.

    Without its models the memory still works, on keywords: that is a warning, and the exit code is 0.
    """
    if port is None:
        state = call.memory.health()
        call.reply(state, _local(state))
        call.output.warn(state.degraded and f"Degraded, because {state.degraded}.")
    else:
        from awm.cli.probe import server_health

        reply = server_health(checks.integer("port", port, 1, 65535))
        call.reply(reply, [_verdict(reply["version"], reply["timestamp"])])
        call.output.warn(reply.get("degraded") and f"Degraded, because {reply['degraded']}.")


def _local(state: Health) -> Iterator[Line]:
    yield _verdict(state.version, timestamp(datetime.now(UTC)))
    yield from views.fields(
        [
            ("store", state.store),
            ("format", state.format),
            ("embedder", state.embedder or "none"),
            ("no vector", _backlog(state.pending_embeddings)),
            ("unchecked", _backlog(state.pending_checks)),
        ]
    )


def _backlog(count: int) -> str | None:
    return f"{views.counted(count, 'memory', 'memories')}; run `awm reindex --missing`" if count else None


def _verdict(version: str, time: str) -> Line:
    return Line(("OK", "bold green"), f" — v{version} ({time})")
