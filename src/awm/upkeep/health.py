"""The state of the store and the models, for people and for load balancers."""

from awm import __version__
from awm.engine import Engine
from awm.records import Health
from awm.store import migrations
from awm.store.pools import EVERYONE
from awm.upkeep import old_secrets
from awm.upkeep.catch_up import pending_checks
from awm.writing import embedding


def health(engine: Engine, worker_failure: str | None) -> Health:
    if not engine.background:
        engine.models.load()
    embedder = engine.embedder()
    with engine.database.read() as tx:
        found = migrations.format_of(tx)
    return Health(
        version=__version__,
        store=engine.database.description,
        format=found,
        embedder=embedder.name if embedder else None,
        ready=engine.models.ready,
        degraded=engine.models.trouble or worker_failure,
        pending_embeddings=embedding.pending(engine, EVERYONE),
        pending_checks=pending_checks(engine, EVERYONE),
        masked=old_secrets.report(engine),
    )
